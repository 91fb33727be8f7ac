#include "rank/stored.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <jansson.h>

#define COUPLES KJTI_RANK "couples"

typedef struct tensor_name {
    char text[sizeof KJTI_RANK + sizeof((kjti_parameter *)NULL)->name];
} tensor_name;

static tensor_name name_of(const kjti_parameter *parameter)
{
    tensor_name name;
    (void)snprintf(name.text, sizeof name.text, KJTI_RANK "%s", parameter->name);
    return name;
}

static int64_t count_of(const kjti_parameter *parameter)
{
    return kjti_max(parameter->rows, 1) * parameter->cols;
}

/* ---- Loading ---- */

static bool read_widths(const json_t *list, kjti_widths *widths)
{
    widths->count = (int64_t)json_array_size(list);
    for (int64_t i = 0; i < kjti_min(widths->count, KJT_MAX_LAYERS); i++)
        widths->of[i] = json_integer_value(json_array_get(list, (size_t)i));
    return json_is_array(list);
}

static kjt_status read_shape(const char *text, const kjt_spec *spec, kjti_shape *shape, kjt_error *err)
{
    json_error_t fault = {0};
    json_t *top = json_loads(text, 0, &fault);
    const char *kind = "";
    const char *label = "";
    int is_torchrecs = 0;
    int is_binary = 0;
    json_t *bottom = NULL;
    json_t *hidden = NULL;
    json_int_t layers = 0;
    json_int_t rank = 0;
    const bool sound =
        top &&
        json_unpack_ex(top, &fault, JSON_STRICT, "{ss sb ss sb sF sF so so sI sI sF}", "kind", &kind,
                       "torchrec", &is_torchrecs, "label", &label, "binary", &is_binary, "label_mean",
                       &shape->label_mean, "label_scale", &shape->label_scale, "bottom", &bottom, "hidden",
                       &hidden, "cross_layers", &layers, "cross_rank", &rank, "l2", &shape->l2) == 0 &&
        read_widths(bottom, &shape->bottom) && read_widths(hidden, &shape->hidden);
    shape->is_torchrecs = is_torchrecs;
    shape->is_binary = is_binary;
    shape->label = kjti_find_label(spec, label);
    shape->cross_layers = layers;
    shape->cross_rank = rank;
    for (kjt_network known = KJT_NETWORK_LINEAR; kjt_network_name(known); known++)
        shape->kind = strcmp(kind, kjt_network_name(known)) == 0 ? known : shape->kind;
    json_decref(top);
    if (!sound || shape->kind == KJT_NETWORK_DEFAULT)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "metadata '" KJTI_NETWORK_KEY "' is damaged, or needs a newer kjt: %s",
                         sound ? "its kind is unknown" : fault.text);
    return KJT_OK;
}

const float *kjti_find_floats(const kjt_model *model, const char *name, int64_t count)
{
    const kjt_extra *extra = NULL;
    const bool fits = kjt_model_find_extra(model, name, &extra, NULL) == KJT_OK &&
                      strcmp(extra->dtype, "F32") == 0 && extra->size == count * (int64_t)sizeof(float);
    return fits ? extra->data : NULL;
}

kjt_status kjti_require_finite(const char *name, const void *floats, int64_t count, kjt_error *err)
{
    for (int64_t i = 0; i < count; i++) {
        float value = 0; /* an extra that a caller made need not be aligned */
        memcpy(&value, (const char *)floats + i * (int64_t)sizeof value, sizeof value);
        if (!isfinite(value))
            return kjti_fail(err, KJT_ERR_FORMAT, "tensor '%s' is damaged: it holds %g", name, value);
    }
    return KJT_OK;
}

static const char *find_metadata(const kjt_model_desc *desc, const char *key)
{
    for (int64_t i = 0; i < desc->num_metadata; i++)
        if (strcmp(desc->metadata_keys[i], key) == 0)
            return desc->metadata_values[i];
    return NULL;
}

static const char *find_feature(const kjt_spec *spec, const char *name)
{
    int64_t i = 0;
    while (kjt_spec_feature_name(spec, i) && strcmp(kjt_spec_feature_name(spec, i), name) != 0)
        i++;
    return kjt_spec_feature_name(spec, i);
}

static bool read_couples(const json_t *list, const kjt_spec *spec, kjti_couples *couples)
{
    for (; couples->count < kjti_min((int64_t)json_array_size(list), KJTI_MOST_COUPLES); couples->count++) {
        kjti_couple *couple = &couples->of[couples->count];
        const char *names[2];
        if (json_unpack(json_array_get(list, (size_t)couples->count), "[ssF!]", &names[0], &names[1],
                        &couple->l2) != 0 ||
            !(couple->features[0] = find_feature(spec, names[0])) ||
            !(couple->features[1] = find_feature(spec, names[1])) || !(couple->l2 > 0))
            return false;
    }
    return json_is_array(list) && couples->count == (int64_t)json_array_size(list);
}

static kjt_status load_couples(kjti_couples *couples, const kjt_model *model, kjt_error *err)
{
    const char *text = find_metadata(kjt_model_describe(model), COUPLES);
    const kjt_extra *cells = NULL;
    if (kjt_model_find_extra(model, COUPLES, &cells, NULL) != KJT_OK && !text)
        return KJT_OK;
    json_t *list = json_loads(text, 0, NULL);
    const bool sound = read_couples(list, kjt_model_spec(model), couples);
    json_decref(list);
    couples->num_cells = cells ? cells->size / (int64_t)sizeof(float) : 0;
    if (!sound || __builtin_popcountll((uint64_t)couples->num_cells) != 1 ||
        !kjti_find_floats(model, COUPLES, couples->num_cells))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "'" COUPLES "' is damaged, or names a feature that the spec lacks");
    if (!(couples->weights = kjt_allocate(couples->num_cells, sizeof(float), err)))
        return KJT_ERR_NO_MEMORY;
    memcpy(couples->weights, cells->data, (size_t)cells->size);
    return kjti_require_finite(COUPLES, couples->weights, couples->num_cells, err);
}

static kjt_status check_parameter(const kjt_model *model, const kjti_parameter *parameter, kjt_error *err)
{
    const tensor_name name = name_of(parameter);
    const void *values = kjti_find_floats(model, name.text, count_of(parameter));
    if (!values)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "with this spec, the network needs a tensor '%s' of %" PRId64 " fp32 values",
                         name.text, count_of(parameter));
    return kjti_require_finite(name.text, values, count_of(parameter), err);
}

kjt_status kjti_network_load(kjti_network *network, const kjt_model *model, kjt_error *err)
{
    const kjt_model_desc *desc = kjt_model_describe(model);
    const char *text = find_metadata(desc, KJTI_NETWORK_KEY);
    network->values = network->couples.weights = NULL;
    if (!text)
        return kjti_fail(err, KJT_ERR_NOT_FOUND,
                         "the model has tables but no network; `kjt train` makes one that has");
    kjti_shape shape = {0};
    KJTI_TRY(read_shape(text, desc->spec, &shape, err));
    const int64_t num_dense = kjti_count_names(desc->spec, kjt_spec_dense_name);
    /* Any other wrong number shows in the size of that tensor. */
    if (num_dense == 0 &&
        kjt_model_find_extra(model, KJTI_RANK "dense_mean", &(const kjt_extra *){0}, NULL) == KJT_OK)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "with this spec, the network lacks the dense columns that it was trained on");
    /* Sizes that the file only claims get no memory. */
    KJTI_TRY(kjti_network_plan(network, &shape, desc->ebc, num_dense, err));
    for (int64_t i = 0; i < network->num_parameters; i++)
        KJTI_TRY(check_parameter(model, &network->parameters[i], err));
    KJTI_TRY(kjti_network_init(network, &shape, desc->ebc, num_dense, err));
    for (const kjti_parameter *each = network->parameters;
         each < network->parameters + network->num_parameters; each++)
        memcpy(network->values + each->at, kjti_find_floats(model, name_of(each).text, count_of(each)),
               (size_t)count_of(each) * sizeof(float));
    return load_couples(&network->couples, model, err);
}

/* ---- Saving ---- */

static json_t *list_of(const kjti_widths *widths)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < widths->count; i++)
        (void)json_array_append_new(list, json_integer(widths->of[i]));
    return list;
}

/* For free; or NULL. */
static char *text_of(const kjti_shape *shape, const kjt_spec *spec)
{
    const char *label = kjt_spec_label_name(spec, shape->label);
    json_t *top =
        json_pack("{ss sb ss sb sf sf so so sI sI sf}", "kind", kjt_network_name(shape->kind), "torchrec",
                  shape->is_torchrecs, "label", label ? label : "", "binary", shape->is_binary, "label_mean",
                  shape->label_mean, "label_scale", shape->label_scale, "bottom", list_of(&shape->bottom),
                  "hidden", list_of(&shape->hidden), "cross_layers", (json_int_t)shape->cross_layers,
                  "cross_rank", (json_int_t)shape->cross_rank, "l2", shape->l2);
    char *text = json_dumps(top, 0);
    json_decref(top);
    return text;
}

/* For free; or NULL. */
static char *text_of_couples(const kjti_couples *couples)
{
    json_t *list = json_array();
    for (const kjti_couple *each = couples->of; each < couples->of + couples->count; each++)
        (void)json_array_append_new(list, json_pack("[ssf]", each->features[0], each->features[1], each->l2));
    char *text = (int64_t)json_array_size(list) == couples->count ? json_dumps(list, 0) : NULL;
    json_decref(list);
    return text;
}

typedef struct stored_parameter {
    kjt_extra extra;
    tensor_name name;
    int64_t shape[2];
} stored_parameter;

static const kjt_extra *describe(const kjti_network *network, const kjti_parameter *parameter,
                                 stored_parameter *stored)
{
    const bool is_vector = parameter->rows == 0;
    *stored = (stored_parameter){.name = name_of(parameter), .shape = {parameter->rows, parameter->cols}};
    stored->extra = (kjt_extra){sizeof stored->extra,
                                stored->name.text,
                                "F32",
                                stored->shape + is_vector,
                                2 - is_vector,
                                network->values + parameter->at,
                                count_of(parameter) * (int64_t)sizeof(float)};
    return &stored->extra;
}

kjt_status kjti_model_with_network(const kjt_model_desc *desc, const kjti_network *network, kjt_model **model,
                                   kjt_error *err)
{
    kjt_model_desc whole = *desc;
    stored_parameter *stored = kjt_allocate(network->num_parameters, sizeof *stored, err);
    const kjt_extra **extras =
        kjt_allocate(network->num_parameters + desc->num_extras + 1, sizeof(kjt_extra *), err);
    char *text = text_of(&network->shape, desc->spec);
    const kjti_couples *couples = &network->couples;
    char *coupled = text_of_couples(couples);
    const kjt_extra cells = {sizeof cells,
                             COUPLES,
                             "F32",
                             &couples->num_cells,
                             1,
                             couples->weights,
                             couples->num_cells * (int64_t)sizeof(float)};
    kjt_status status = KJT_OK;
    if (stored && extras && text && coupled) {
        kjti_copy(extras, desc->extras, desc->num_extras * (int64_t)sizeof(kjt_extra *));
        for (int64_t i = 0; i < network->num_parameters; i++)
            extras[whole.num_extras++] = describe(network, &network->parameters[i], &stored[i]);
        if (couples->count > 0)
            extras[whole.num_extras++] = &cells;
        whole.extras = extras;
        whole.flags |= KJT_MODEL_COPY_EXTRAS;
        whole.metadata_keys = (const char *[]){KJTI_NETWORK_KEY, COUPLES};
        whole.metadata_values = (const char *[]){text, coupled};
        whole.num_metadata = 1 + (couples->count > 0);
        status = kjt_model_create(&whole, model, err);
    } else {
        status = kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while describing the network");
    }
    free(coupled);
    free(text);
    kjt_free(extras);
    kjt_free(stored);
    return status;
}
