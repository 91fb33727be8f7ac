#include "model/checkpoint_format.h"

#include <errno.h>
#include <stdlib.h>

#include "spec/fields.h"

const char *const kjti_algorithm_names[] = {"sgd", "adagrad", "rowwise_adagrad", "adam", NULL};
static const char *const decay_names[] = {"l2", "decoupled", NULL}; /* from KJT_DECAY_L2 on */

/* ---- State ---- */

static const char *state_name(kjti_arena *arena, const char *table, kjt_algorithm algorithm, int64_t slot,
                              kjt_error *err)
{
    const char *suffix = algorithm != KJT_ADAM ? ".sum" : slot == 0 ? ".exp_avg" : ".exp_avg_sq";
    return kjti_arena_join(arena, KJTI_OPTIMIZER_STATE, table, suffix, err);
}

kjt_status kjti_state_tensor(kjti_arena *arena, const char *table, kjt_algorithm algorithm, int64_t slot,
                             kjt_matrix values, kjt_extra *tensor, kjt_error *err)
{
    *tensor = (kjt_extra){
        .name = state_name(arena, table, algorithm, slot, err),
        .dtype = "F32",
        .shape = kjti_arena_copy(arena, (int64_t[]){values.rows, values.cols}, 2, sizeof(int64_t), err),
        .rank = 2,
        .data = values.data,
        .size = values.rows * values.cols * (int64_t)sizeof(float),
    };
    return tensor->name && tensor->shape ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static bool same_form(const kjt_extra *a, const kjt_extra *b)
{
    return strcmp(a->dtype, b->dtype) == 0 && a->rank == b->rank &&
           kjti_same_bytes(a->shape, b->shape, a->rank * (int64_t)sizeof *a->shape);
}

kjt_status kjti_check_state_tensor(const kjt_extra *stored, const kjt_extra *wanted, kjt_error *err)
{
    if (!same_form(stored, wanted))
        return kjti_fail(err, KJT_ERR_FORMAT, "tensor '%s' is %s %s, but its table needs %s %s", stored->name,
                         stored->dtype, kjti_shape_to_text(stored).text, wanted->dtype,
                         kjti_shape_to_text(wanted).text);
    return KJT_OK;
}

kjt_status kjti_require_stepped(const kjt_optimizer *optimizer, kjt_error *err)
{
    const kjt_optimizer_desc *desc = kjt_optimizer_describe(optimizer);
    for (int64_t t = 0; t < desc->num_tables; t++)
        if (kjt_optimizer_pending_rows(optimizer, t).count > 0)
            return kjti_fail(err, KJT_ERR_INVALID,
                             "table '%s' has a pending gradient, which a checkpoint would lose; step or "
                             "discard it first",
                             kjt_table_describe(desc->tables[t])->name);
    return KJT_OK;
}

/* ---- Settings ---- */

kjt_status kjti_settings_to_json(const kjti_settings *settings, kjti_arena *arena, const char **json,
                                 kjt_error *err)
{
    const kjt_optimizer_desc *desc = &settings->desc;
    KJTI_TRY(kjti_check_count(desc->steps, KJT_MAX_COUNT, "steps", err));
    char seed[24]; /* as text, since JSON readers stop at 2^63 or earlier */
    (void)snprintf(seed, sizeof seed, "%" PRIu64, desc->seed);
    json_t *tables = json_array();
    bool valid = true;
    for (int64_t t = 0; valid && t < desc->num_tables; t++)
        valid = json_array_append_new(tables, json_string(settings->table_names[t])) == 0;
    json_t *top =
        json_pack("{s:s, s:f, s:f, s:f, s:f, s:f, s:s, s:f, s:b, s:s, s:I, s:o}", "algorithm",
                  kjti_algorithm_names[desc->algorithm], "lr", desc->lr, "eps", desc->eps, "beta1",
                  desc->beta1, "beta2", desc->beta2, "weight_decay", desc->weight_decay, "decay_mode",
                  decay_names[desc->decay_mode - KJT_DECAY_L2], "max_gradient", desc->max_gradient,
                  "scale_grad_by_freq", (desc->flags & KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ) != 0, "seed", seed,
                  "steps", (json_int_t)desc->steps, "tables", tables);
    const size_t size = valid && top ? json_dumpb(top, NULL, 0, 0) : 0;
    char *text = size > 0 ? kjti_arena_zeroed(arena, (int64_t)size + 1, 1, err) : NULL;
    valid = text && json_dumpb(top, text, size, 0) == size;
    json_decref(top);
    *json = text;
    return valid ? KJT_OK : kjti_json_failure(err);
}

static kjt_status choose(const char *name, const char *const *choices, int *choice, kjt_error *err)
{
    for (*choice = 0; choices[*choice]; ++*choice)
        if (strcmp(name, choices[*choice]) == 0)
            return KJT_OK;
    return kjti_fail(err, KJT_ERR_UNSUPPORTED, "kjt %s does not know '%.100s'", kjt_version(), name);
}

static kjt_status read_seed(const char *text, uint64_t *seed, kjt_error *err)
{
    errno = 0;
    *seed = strtoull(text, NULL, 10);
    if (errno != 0 || !text[0] || text[strspn(text, "0123456789")])
        return kjti_fail(err, KJT_ERR_FORMAT, "the seed '%.100s' is not a number in [0, 2^64)", text);
    return KJT_OK;
}

static kjt_status read_table_names(const json_t *tables, kjti_arena *arena, kjti_settings *settings,
                                   kjt_error *err)
{
    const int64_t count = (int64_t)json_array_size(tables);
    const char **names = kjti_arena_alloc(arena, count, sizeof(char *), err);
    if (!names)
        return KJT_ERR_NO_MEMORY;
    bool valid = json_is_array(tables);
    for (int64_t t = 0; valid && t < count; t++)
        valid = (names[t] = json_string_value(json_array_get(tables, (size_t)t))) != NULL;
    if (!valid)
        return kjti_fail(err, KJT_ERR_FORMAT, "\"tables\" must be a list of names");
    settings->desc.num_tables = count;
    settings->table_names = kjti_arena_adopt(arena, kjti_copy_names(names, count, err), err);
    return settings->table_names ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status read_settings(json_t *top, kjti_arena *arena, kjti_settings *settings, kjt_error *err)
{
    kjt_optimizer_desc *desc = &settings->desc;
    const char *algorithm = NULL;
    const char *decay_mode = NULL;
    const char *seed = NULL;
    int by_frequency = 0;
    json_int_t steps = 0;
    json_t *tables = NULL;
    json_error_t fault = {0};
    errno = 0; /* jansson takes a key that it could not note for one too many */
    if (json_unpack_ex(top, &fault, JSON_STRICT,
                       "{s:s, s:F, s:F, s:F, s:F, s:F, s:s, s:F, s:b, s:s, s:I, s:o}", "algorithm",
                       &algorithm, "lr", &desc->lr, "eps", &desc->eps, "beta1", &desc->beta1, "beta2",
                       &desc->beta2, "weight_decay", &desc->weight_decay, "decay_mode", &decay_mode,
                       "max_gradient", &desc->max_gradient, "scale_grad_by_freq", &by_frequency, "seed",
                       &seed, "steps", &steps, "tables", &tables) != 0)
        return errno == ENOMEM ? kjti_json_failure(err) : kjti_fail(err, KJT_ERR_FORMAT, "%s", fault.text);
    int choice = 0;
    KJTI_TRY(choose(algorithm, kjti_algorithm_names, &choice, err));
    desc->algorithm = (kjt_algorithm)choice;
    KJTI_TRY(choose(decay_mode, decay_names, &choice, err));
    desc->decay_mode = (kjt_decay_mode)(KJT_DECAY_L2 + choice);
    desc->steps = steps;
    desc->flags = KJT_OPTIMIZER_LR | KJT_OPTIMIZER_EPS | KJT_OPTIMIZER_BETA1 | KJT_OPTIMIZER_BETA2 |
                  (by_frequency ? KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ : 0);
    KJTI_TRY(read_seed(seed, &desc->seed, err));
    return read_table_names(tables, arena, settings, err);
}

kjt_status kjti_settings_parse(const char *json, kjti_arena *arena, kjti_settings *settings, kjt_error *err)
{
    *settings = (kjti_settings){.desc = {.struct_size = sizeof settings->desc}};
    json_error_t fault = {0};
    json_t *top = NULL;
    KJTI_TRY(kjti_json_decode(json, (int64_t)strlen(json), &top, &fault, err));
    const kjt_status status =
        top ? read_settings(top, arena, settings, err)
            : kjti_fail(err, KJT_ERR_FORMAT, "not valid JSON: %s%s", fault.text, kjti_json_advice(&fault));
    json_decref(top);
    if (status != KJT_OK)
        kjti_prefix_error(err, "metadata '" KJTI_OPTIMIZER_KEY "'");
    return status;
}

kjt_status kjti_checkpoint_open(kjti_safetensors *header, int file, const char **json, kjt_error *err)
{
    KJTI_TRY(kjti_safetensors_open(header, file, err));
    *json = json_string_value(json_object_get(header->metadata, KJTI_OPTIMIZER_KEY));
    return *json ? KJT_OK
                 : kjti_fail(err, KJT_ERR_NOT_FOUND, "not a checkpoint: the file holds no optimizer");
}
