/* Saving a model with its optimizer, and resuming from that file. */
#include <unistd.h>

#include <kjt/checkpoint.h>

#include "core/parallel.h"
#include "embedding/table_vocabulary.h"
#include "embedding/writer.h"
#include "model/checkpoint_format.h"
#include "model/damage.h"

/* The model's table of this name, or NULL. */
static kjt_table *find_table(const kjt_model *model, const char *name)
{
    const kjti_model_spec *spec = &model->desc.spec->model;
    for (int64_t i = 0; i < spec->num_tables; i++)
        if (strcmp(spec->tables[i].name, name) == 0)
            return model->tables[i];
    return NULL;
}

/* The optimizer's state as the tensors of a file, whose data is the optimizer's own. It has as many rows as
 * the model's tables. */
static kjt_status list_state(const kjt_optimizer *optimizer, const kjt_model *model, kjti_arena *arena,
                             const kjt_extra **state, int64_t *count, kjt_error *err)
{
    const kjt_optimizer_desc *desc = kjt_optimizer_describe(optimizer);
    kjt_extra *tensors = kjti_arena_alloc(arena, desc->num_tables * KJTI_STATE_SLOTS, sizeof *tensors, err);
    if (!tensors)
        return KJT_ERR_NO_MEMORY;
    *state = tensors;
    *count = 0;
    for (int64_t t = 0; t < desc->num_tables; t++) {
        for (int64_t slot = 0; slot < KJTI_STATE_SLOTS; slot++) {
            kjt_matrix values = kjt_optimizer_state(optimizer, t, slot);
            if (desc->tables[t]->vocabulary)
                values.rows = find_table(model, desc->tables[t]->desc.name)->rows.num_rows;
            if (values.data)
                KJTI_TRY(kjti_state_tensor(arena, kjt_table_describe(desc->tables[t])->name, desc->algorithm,
                                           slot, values, &tensors[(*count)++], err));
        }
    }
    return KJT_OK;
}

/* ---- Saving ---- */

static kjt_status save(const kjt_model *model, const kjt_optimizer *optimizer, const char *path,
                       kjti_save_plan *plan, kjti_arena *arena, kjt_error *err)
{
    const kjt_optimizer_desc *desc = kjt_optimizer_describe(optimizer);
    const char **names = kjti_arena_alloc(arena, desc->num_tables, sizeof(char *), err);
    if (!names)
        return KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; t < desc->num_tables; t++) {
        names[t] = kjt_table_describe(desc->tables[t])->name;
        if (find_table(model, names[t]) != desc->tables[t])
            return kjti_fail(err, KJT_ERR_INVALID, "the optimizer's table '%s' is not one of the model's",
                             names[t]);
    }
    KJTI_TRY(kjti_require_stepped(optimizer, err));
    KJTI_TRY(kjti_save_plan_init(plan, model, arena, err));
    KJTI_TRY(kjti_settings_to_json(&(kjti_settings){*desc, names}, arena, &plan->settings, err));
    KJTI_TRY(list_state(optimizer, model, arena, &plan->state, &plan->num_state, err));
    return kjti_model_write(model, plan, path, err);
}

kjt_status kjt_checkpoint_save(const kjt_model *model, const kjt_optimizer *optimizer, const char *path,
                               const kjt_save_options *options, kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    KJTI_REQUIRE(optimizer, err);
    kjt_save_options given = {0};
    if (options)
        KJTI_TRY(kjti_read_desc(options, &given, sizeof given, err));
    kjti_save_plan plan = {
        .drop_record = true,
        .progress = given.progress,
        .progress_context = given.progress_context,
    };
    kjti_arena arena = {0};
    const kjt_status status = save(model, optimizer, path, &plan, &arena, err);
    kjti_arena_free(&arena);
    return status;
}

/* ---- Reading the optimizer ---- */

typedef struct resumption {
    kjti_safetensors file;
    kjt_model *stored;
    kjt_optimizer *optimizer;
    kjti_name_index state_index;
    kjti_arena arena;
} resumption;

static kjt_status create_optimizer(resumption *job, const char *json, const kjt_model *model, kjt_error *err)
{
    kjti_settings settings;
    KJTI_TRY(kjti_settings_parse(json, &job->arena, &settings, err));
    kjt_table **tables = kjti_arena_alloc(&job->arena, settings.desc.num_tables, sizeof(kjt_table *), err);
    if (!tables)
        return KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; t < settings.desc.num_tables; t++) {
        tables[t] = find_table(model, settings.table_names[t]);
        if (!tables[t])
            return kjti_fail(err, KJT_ERR_FORMAT, "the optimizer trains table '%s', but there is none",
                             settings.table_names[t]);
    }
    settings.desc.tables = tables;
    return kjt_optimizer_create(&settings.desc, &job->optimizer, err);
}

/* State goes from the file straight into the optimizer, so that it is never in memory twice. */
static kjt_status read_state(resumption *job, kjt_error *err)
{
    const kjt_extra *state = NULL;
    int64_t count = 0;
    KJTI_TRY(list_state(job->optimizer, job->stored, &job->arena, &state, &count, err));
    const char **names = kjti_arena_alloc(&job->arena, count, sizeof(char *), err);
    bool *found = kjti_arena_zeroed(&job->arena, count, sizeof *found, err);
    if (!names || !found)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++)
        names[i] = state[i].name;
    KJTI_TRY(kjti_name_index_init(&job->state_index, names, count, err));

    for (int64_t i = 0; i < job->file.num_tensors; i++) {
        const kjti_stored *stored = &job->file.tensors[i];
        if (!kjti_starts_with(stored->tensor.name, KJTI_OPTIMIZER_STATE))
            continue;
        const int64_t at = kjti_name_index_find(&job->state_index, stored->tensor.name);
        if (at < 0)
            return kjti_fail(err, KJT_ERR_FORMAT, "tensor '%s' is no part of the optimizer's state",
                             stored->tensor.name);
        KJTI_TRY(kjti_check_state_tensor(&stored->tensor, &state[at], err));
        KJTI_TRY(kjti_safetensors_read_tensor(&job->file, stored, (void *)state[at].data, err));
        found[at] = true;
    }
    for (int64_t i = 0; i < count; i++)
        if (!found[i])
            return kjti_fail(err, KJT_ERR_FORMAT, "the optimizer needs a tensor '%s', but there is none",
                             names[i]);
    return KJT_OK;
}

/* ---- Restoring a live model's rows ---- */

static kjt_status check_table(resumption *job, int64_t index, const kjt_table_desc *live, kjt_error *err)
{
    const kjt_table_desc *stored = kjt_table_describe(job->stored->tables[index]);
    const char *name = kjti_weight_name(&job->arena, &job->stored->desc.spec->model, index, err);
    if (!name)
        return KJT_ERR_NO_MEMORY;
    if ((!stored->vocabulary && !live->vocabulary && stored->num_embeddings != live->num_embeddings) ||
        stored->embedding_dim != live->embedding_dim)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "tensor '%s' has the shape [%" PRId64 ", %" PRId64
                         "], but the model's table has [%" PRId64 ", %" PRId64 "]",
                         name, stored->num_embeddings, stored->embedding_dim, live->num_embeddings,
                         live->embedding_dim);
    if (stored->vocabulary && live->vocabulary &&
        (stored->init_min != live->init_min || stored->init_max != live->init_max))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "table '%s' draws new rows between %g and %g, but the file's between %g and %g",
                         live->name, live->init_min, live->init_max, stored->init_min, stored->init_max);
    const kjti_vocabulary *vocabulary = job->stored->tables[index]->vocabulary;
    if (vocabulary && vocabulary->num_slots > live->num_embeddings)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "table '%s' has a capacity of %" PRId64 ", but the file has rows for %" PRId64
                         " ids",
                         live->name, live->num_embeddings, vocabulary->num_slots);
    if (kjti_needs_conversion(stored, live))
        return kjti_fail(err, KJT_ERR_INVALID, "tensor '%s' has %s rows, but the model's table has %s rows%s",
                         name, kjti_data_type_names[stored->format], kjti_data_type_names[live->format],
                         stored->format == live->format ? " of another layout" : "");
    return KJT_OK;
}

/* Copies the stored rows into a writable table, and compares them with any other's. */
static bool restore_rows(const kjt_model *from, const kjti_rows *stored, kjt_table *live)
{
    enum {
        ROWS_AT_ONCE = 1 << 14
    };
    const bool writable = live->desc.flags & KJT_TABLE_WRITABLE;
    for (int64_t first = 0; first < stored->num_rows; first += ROWS_AT_ONCE) {
        const int64_t count = kjti_min(ROWS_AT_ONCE, stored->num_rows - first);
        const uint8_t *block = stored->data + first * stored->stride;
        if (writable)
            kjti_write_bytes(live, first, count, stored, block, 0);
        for (int64_t i = 0; i < count && !writable; i++)
            if (!kjti_same_bytes(live->rows.data + (first + i) * live->rows.stride,
                                 block + i * stored->stride, stored->size))
                return false;
        kjti_mapping_done_with(from->mapping, block, count * stored->stride);
    }
    return true;
}

static bool same_vocabulary(const kjt_table *a, const kjt_table *b)
{
    kjti_vocabulary_bytes bytes[2];
    kjti_vocabulary_to_bytes(a->vocabulary, &bytes[0]);
    kjti_vocabulary_to_bytes(b->vocabulary, &bytes[1]);
    return kjti_same_bytes(&bytes[0].head, &bytes[1].head, sizeof bytes[0].head);
}

/* Also makes room in the new optimizer, which follows the tables by now. */
static kjt_status reserve_vocabularies(const kjt_model *from, const kjt_model *model, kjt_error *err)
{
    for (int64_t i = 0; i < kjt_spec_num_tables(from->desc.spec); i++) {
        kjt_table *live = from->tables[i]->vocabulary ? find_table(model, from->tables[i]->desc.name) : NULL;
        if (live && live->growth)
            KJTI_TRY(kjti_reserve_replacement(live, from->tables[i], err));
    }
    return KJT_OK;
}

static kjt_status restore_tables(const kjt_model *from, const kjt_model *model, bool writable, kjt_error *err)
{
    for (int64_t i = 0; i < kjt_spec_num_tables(from->desc.spec); i++) {
        const kjt_table *stored = from->tables[i];
        kjt_table *live = find_table(model, stored->desc.name);
        if (((live->desc.flags & KJT_TABLE_WRITABLE) != 0) != writable)
            continue;
        if (live->vocabulary && writable)
            kjti_replace_vocabulary(live, stored);
        if ((live->vocabulary && !writable && !same_vocabulary(live, stored)) ||
            !restore_rows(from, &stored->rows, live))
            return kjti_fail(err, KJT_ERR_INVALID,
                             "table '%s' is read-only, and its rows differ from the file's", live->desc.name);
    }
    return KJT_OK;
}

static kjt_status check_position_weights(const kjt_ebc *stored_ebc, const kjt_ebc *live_ebc, kjt_error *err)
{
    const kjt_collection_desc *stored = kjt_ebc_describe(stored_ebc);
    const kjt_collection_desc *live = kjt_ebc_describe(live_ebc);
    for (int64_t i = 0; i < stored->num_position_features; i++)
        for (int64_t k = 0; k < live->num_position_features; k++)
            if (strcmp(stored->position_features[i], live->position_features[k]) == 0 &&
                !kjti_same_bytes(stored->position_weights[i].data, live->position_weights[k].data,
                                 live->position_weights[k].count * (int64_t)sizeof(float)))
                return kjti_fail(err, KJT_ERR_INVALID, "the position weights of '%s' differ from the file's",
                                 live->position_features[k]);
    return KJT_OK;
}

static kjt_status check_restorable(resumption *job, const kjt_model *model, kjt_error *err)
{
    const kjt_spec *stored = job->stored->desc.spec;
    for (int64_t i = 0; i < stored->model.num_tables; i++) {
        const kjt_table *live = find_table(model, stored->model.tables[i].name);
        if (live)
            KJTI_TRY(check_table(job, i, kjt_table_describe(live), err));
    }
    kjt_spec *agreed = NULL;
    kjti_model_spec layout = model->desc.spec->model;
    KJTI_TRY(kjti_take_policies(&stored->model, &layout, &job->arena, err));
    KJTI_TRY(kjti_model_merge_spec(stored, &layout, &agreed, err));
    kjt_spec_free(agreed);
    if (model->desc.ebc)
        KJTI_TRY(check_position_weights(job->stored->desc.ebc, model->desc.ebc, err));
    return restore_tables(job->stored, model, false, err);
}

/* ---- Resuming ---- */

/* Into the live model, or if that is NULL, into a copy of the file's. Rows are written once nothing can fail.
 */
static kjt_status read_checkpoint(resumption *job, int file, const kjt_model *live, kjt_error *err)
{
    const char *json = NULL;
    KJTI_TRY(kjti_checkpoint_open(&job->file, file, &json, err));
    KJTI_TRY(
        kjti_model_read(file, &(kjt_load_options){.flags = live ? 0 : KJT_LOAD_COPY}, &job->stored, err));
    if (live)
        KJTI_TRY(check_restorable(job, live, err));
    KJTI_TRY(create_optimizer(job, json, live ? live : job->stored, err));
    if (live)
        KJTI_TRY(reserve_vocabularies(job->stored, live, err));
    KJTI_TRY(read_state(job, err));
    KJTI_TRY(kjti_check_origin(job->stored, kjti_default_threads(), err));
    return live ? restore_tables(job->stored, live, true, err) : KJT_OK;
}

static kjt_status resume(const char *path, const kjt_model *live, kjt_model **loaded,
                         kjt_optimizer **optimizer, kjt_error *err)
{
    KJTI_REQUIRE(path, err);
    KJTI_REQUIRE(optimizer, err);
    int file = -1;
    KJTI_TRY(kjti_model_open(path, &file, err));
    resumption job = {0};
    const kjt_status status = read_checkpoint(&job, file, live, err);
    if (status == KJT_OK) {
        *optimizer = job.optimizer;
        if (loaded)
            *loaded = kjt_model_retain(job.stored);
    } else {
        kjt_optimizer_free(job.optimizer);
        kjti_prefix_error(err, "%s", path);
    }
    kjt_model_free(job.stored);
    kjti_name_index_free(&job.state_index);
    kjti_arena_free(&job.arena);
    kjti_safetensors_close(&job.file);
    (void)close(file);
    return status;
}

kjt_status kjt_checkpoint_load(const char *path, kjt_model **model, kjt_optimizer **optimizer, kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    return resume(path, NULL, model, optimizer, err);
}

kjt_status kjt_checkpoint_restore(kjt_model *model, const char *path, kjt_optimizer **optimizer,
                                  kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    return resume(path, model, NULL, optimizer, err);
}
