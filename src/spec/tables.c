#include "spec/tables.h"

#include <float.h>
#include <math.h>

#include "core/names.h"
#include "embedding/table.h"

enum {
    MAX_ALIGNMENT = 4096,
    MAX_POSITIONS = 1 << 20,
};

typedef struct model_context {
    kjti_name_index features;
    kjt_table_kind *kinds;
    unsigned *stated;
} model_context;

/* NULL in a spec without features, where keys come from the caller. */
static const kjti_feature_spec *find_feature(kjti_fields *fields, const model_context *context,
                                             const char *name)
{
    if (fields->spec->num_features == 0 || fields->status != KJT_OK)
        return NULL;
    const int64_t index = kjti_name_index_find(&context->features, name);
    if (index >= 0)
        return &fields->spec->features[index];
    kjti_fields_fail(fields, "it reads '%.60s', but no feature has that name", name);
    return NULL;
}

/* Catches at once what would otherwise fail on some row, perhaps only in production. */
static void check_rows(kjti_fields *fields, const kjt_table_desc *table, const kjti_feature_spec *feature)
{
    if (!feature || table->bad_ids != KJT_BAD_ID_ERROR || table->vocabulary)
        return;
    if (feature->ids.buckets == 0 && (feature->is_cross || feature->ids.kind == KJTI_IDS_HASH))
        kjti_fields_fail(fields,
                         "feature '%s' keeps all 64 bits of a hash, so the table needs a \"vocabulary\"",
                         feature->name);
    if (feature->ids.buckets > table->num_embeddings && !feature->selection.keep_listed)
        kjti_fields_fail(fields, "feature '%s' has %" PRId64 " buckets, but \"num_embeddings\" is %" PRId64,
                         feature->name, feature->ids.buckets, table->num_embeddings);
    if (feature->has_default && (feature->default_id < 0 || feature->default_id >= table->num_embeddings))
        kjti_fields_fail(fields,
                         "feature '%s' has the default %" PRId64 ", outside the rows [0, %" PRId64 ")",
                         feature->name, feature->default_id, table->num_embeddings);
}

static void read_feature_names(kjti_fields *fields, kjt_table_desc *table)
{
    json_t *list = kjti_field_list(fields, "feature_names", KJTI_JSON_STRING, "strings");
    if (json_array_size(list) == 0) {
        list = json_pack("[s]", table->name);
        kjti_field_set(fields, "feature_names", list);
    }
    if (fields->status != KJT_OK)
        return;
    table->num_features = (int64_t)json_array_size(list);
    const char **names = kjti_fields_alloc(fields, table->num_features, sizeof *names);
    for (int64_t i = 0; names && i < table->num_features; i++)
        names[i] = json_string_value(json_array_get(list, (size_t)i));
    table->feature_names = names;
}

static void read_bound(kjti_fields *fields, const char *field, uint64_t flag, float *bound, uint64_t *flags)
{
    double value = 0;
    if (!kjti_field_number(fields, field, &value))
        return;
    if (fabs(value) > FLT_MAX)
        kjti_fields_fail(fields, "\"%s\" is too large for fp32", field);
    else
        *bound = (float)value;
    *flags |= flag;
}

/* Reads how rows are stored, resolves the table, and spells out what that settles. */
static void read_rows(kjti_fields *fields, kjt_table_desc *table)
{
    int64_t alignment = 1;
    table->format = kjti_field_choice(fields, "data_type", kjti_data_type_names);
    table->layout = kjti_field_choice(fields, "row_layout", kjti_row_layout_names);
    const bool has_stride = kjti_field_integer(fields, "row_stride", 1, KJT_MAX_COUNT, &table->row_stride);
    (void)kjti_field_integer(fields, "row_alignment", 1, MAX_ALIGNMENT, &alignment);
    KJTI_FIELDS_CHECK(fields, kjti_table_resolve(table, fields->err));
    if (has_stride && table->row_stride % alignment != 0)
        kjti_fields_fail(fields, "\"row_stride\" is no multiple of \"row_alignment\"");
    table->row_stride = kjti_round_up(table->row_stride, alignment);

    kjti_field_set(fields, "num_embeddings", json_integer(table->num_embeddings));
    kjti_field_set(fields, "row_stride", json_integer(table->row_stride));
    kjti_field_set(fields, "row_alignment", json_integer(alignment));
    if (table->flags & KJT_TABLE_PADDING)
        kjti_field_set(fields, "padding_idx", json_integer(table->padding_idx));
    kjti_field_set(fields, "weight_init_min", json_real(table->init_min));
    kjti_field_set(fields, "weight_init_max", json_real(table->init_max));
}

static void read_settings(kjti_fields *fields, void *part)
{
    kjt_vocabulary_desc *desc = part;
    kjt_vocabulary_desc given = {sizeof given};
    (void)kjti_field_integer(fields, "min_count", 1, INT32_MAX, &given.min_count);
    given.unknown = kjti_field_choice(fields, "unknown", kjti_unknown_names);
    const bool has_rows =
        kjti_field_integer(fields, "unknown_rows", 0, KJT_MAX_UNKNOWN_ROWS, &given.unknown_rows);
    given.eviction = kjti_field_choice(fields, "eviction", kjti_eviction_names);
    (void)kjti_field_integer(fields, "max_age", 0, KJT_MAX_COUNT, &given.max_age);
    if (has_rows && given.unknown_rows == 0 && given.unknown == KJT_UNKNOWN_SHARED)
        kjti_fields_fail(
            fields, "\"unknown_rows\" is 0, but unknown ids share them; to leave those out, use \"skip\"");
    KJTI_FIELDS_CHECK(fields, kjti_vocabulary_resolve(&given, desc, fields->err));
    kjti_field_set(fields, "min_count", json_integer(desc->min_count));
    kjti_field_set(fields, "unknown_rows", json_integer(desc->unknown_rows));
    kjti_field_set(fields, "max_age", json_integer(desc->max_age));
}

static const kjt_vocabulary_desc *read_vocabulary(kjti_fields *fields)
{
    if (!kjti_field(fields, "vocabulary")) {
        kjti_field_omit(fields, "vocabulary");
        return NULL;
    }
    kjt_vocabulary_desc *desc = kjti_fields_alloc(fields, 1, sizeof *desc);
    return kjti_field_object(fields, "vocabulary", read_settings, desc) ? desc : NULL;
}

static void read_table(kjti_fields *fields, int64_t index, void *element, void *context)
{
    const model_context *model = context;
    kjt_table_desc *table = element;
    table->struct_size = sizeof *table;
    table->name = kjti_field_name(fields);
    if (!json_is_object(json_object_get(fields->given, "vocabulary")))
        kjti_field_require(fields, "num_embeddings");
    kjti_field_require(fields, "embedding_dim");
    if (kjti_field_integer(fields, "num_embeddings", 0, INT64_MAX, &table->num_embeddings))
        model->stated[index] = KJTI_STATES_ROWS;
    (void)kjti_field_integer(fields, "embedding_dim", 0, INT64_MAX, &table->embedding_dim);
    read_feature_names(fields, table);
    model->kinds[index] = kjti_field_choice(fields, "kind", kjti_kind_names);
    table->pooling = kjti_field_choice(fields, "pooling", kjti_pooling_names);
    model->stated[index] |= kjti_field(fields, "bad_ids") ? KJTI_STATES_BAD_IDS : 0;
    table->bad_ids = kjti_field_choice(fields, "bad_ids", kjti_bad_id_names);
    if (kjti_field_integer(fields, "padding_idx", INT64_MIN, INT64_MAX, &table->padding_idx))
        table->flags |= KJT_TABLE_PADDING;
    read_bound(fields, "weight_init_min", KJT_TABLE_INIT_MIN, &table->init_min, &table->flags);
    read_bound(fields, "weight_init_max", KJT_TABLE_INIT_MAX, &table->init_max, &table->flags);
    model->stated[index] |= (kjti_field(fields, "data_type") ? KJTI_STATES_DATA_TYPE : 0) |
                            (kjti_field(fields, "row_layout") ? KJTI_STATES_ROW_LAYOUT : 0);
    table->vocabulary = read_vocabulary(fields);
    read_rows(fields, table);
    for (int64_t i = 0; i < table->num_features && fields->status == KJT_OK; i++)
        check_rows(fields, table, find_feature(fields, model, table->feature_names[i]));
}

static void read_position_weights(kjti_fields *fields, int64_t index, void *element, void *context)
{
    (void)index;
    kjti_position_spec *positions = element;
    kjti_field_require(fields, "feature");
    kjti_field_require(fields, "max_length");
    positions->feature = kjti_field_string(fields, "feature", "");
    (void)kjti_field_integer(fields, "max_length", 1, MAX_POSITIONS, &positions->max_length);
    (void)find_feature(fields, context, positions->feature);
}

void kjti_read_model(kjti_fields *fields)
{
    kjt_spec *spec = fields->spec;
    kjti_model_spec *model = &spec->model;
    const size_t num_tables = json_array_size(json_object_get(fields->given, "tables"));
    model_context context = {.kinds = kjti_fields_alloc(fields, (int64_t)num_tables, sizeof *context.kinds)};
    context.stated = kjti_fields_alloc(fields, (int64_t)num_tables, sizeof *context.stated);
    KJTI_FIELDS_CHECK(fields, kjti_name_index_init(&context.features, spec->feature_names, spec->num_features,
                                                   fields->err));
    model->kinds = context.kinds;
    model->stated = context.stated;
    model->tables =
        kjti_field_objects(fields, "tables", sizeof *model->tables, read_table, &context, &model->num_tables);
    model->position_weights =
        kjti_field_objects(fields, "position_weights", sizeof *model->position_weights, read_position_weights,
                           &context, &model->num_position_weights);
    kjti_name_index_free(&context.features);
    kjti_fields_refuse_repeats(fields, "tables", "name");
    kjti_fields_refuse_repeats(fields, "position_weights", "feature");

    model->weighted = kjti_field_bool(fields, "weighted", spec->has_weights);
    spec->has_weights |= model->weighted;
}

/* ---- Writing ---- */

/* Appends a new value, which is NULL if packing it failed. */
static kjt_status append_packed(json_t *list, json_t *value, const json_error_t *fault, const char *name,
                                kjt_error *err)
{
    if (!value && json_error_code(fault) == json_error_invalid_utf8)
        return kjti_fail(err, KJT_ERR_INVALID, "the name '%s' is not UTF-8", name);
    return json_array_append_new(list, value) == 0 ? KJT_OK : kjti_json_failure(err);
}

static json_t *pack_vocabulary(const kjt_vocabulary_desc *desc)
{
    return json_pack("{sI ss sI ss sI}", "min_count", (json_int_t)desc->min_count, "unknown",
                     kjti_unknown_names[desc->unknown], "unknown_rows", (json_int_t)desc->unknown_rows,
                     "eviction", kjti_eviction_names[desc->eviction], "max_age", (json_int_t)desc->max_age);
}

static kjt_status write_table(kjt_table_desc table, kjt_table_kind kind, json_t *list, kjt_error *err)
{
    KJTI_TRY(kjti_table_resolve(&table, err));
    if (kind != KJT_KIND_BAG && kind != KJT_KIND_SEQUENCE)
        return kjti_fail(err, KJT_ERR_INVALID, "table '%s' is of the unknown kind %d", table.name, (int)kind);
    json_error_t fault;
    json_t *object = json_pack_ex(
        &fault, 0, "{ss sI sI s[] ss ss ss so sf sf ss ss sI}", "name", table.name,                         //
        "num_embeddings", (json_int_t)table.num_embeddings,                                                 //
        "embedding_dim", (json_int_t)table.embedding_dim,                                                   //
        "feature_names",                                                                                    //
        "kind", kjti_kind_names[kind],                                                                      //
        "pooling", kjti_pooling_names[table.pooling],                                                       //
        "bad_ids", kjti_bad_id_names[table.bad_ids],                                                        //
        "padding_idx", table.padding_idx >= 0 ? json_integer(table.padding_idx) : json_null(),              //
        "weight_init_min", (double)table.init_min, "weight_init_max", (double)table.init_max,               //
        "data_type", kjti_data_type_names[table.format], "row_layout", kjti_row_layout_names[table.layout], //
        "row_stride", (json_int_t)table.row_stride);
    KJTI_TRY(append_packed(list, object, &fault, table.name, err));
    if (table.vocabulary && json_object_set_new(object, "vocabulary", pack_vocabulary(table.vocabulary)) != 0)
        return kjti_json_failure(err);
    for (int64_t i = 0; i < table.num_features; i++)
        KJTI_TRY(append_packed(json_object_get(object, "feature_names"),
                               json_pack_ex(&fault, 0, "s", table.feature_names[i]), &fault,
                               table.feature_names[i], err));
    return KJT_OK;
}

kjt_status kjti_write_model(const kjti_model_spec *model, json_t *top, kjt_error *err)
{
    if (json_object_set_new(top, "tables", json_array()) != 0 ||
        json_object_set_new(top, "position_weights", json_array()) != 0 ||
        json_object_set_new(top, "weighted", json_boolean(model->weighted)) != 0)
        return kjti_json_failure(err);
    for (int64_t t = 0; t < model->num_tables; t++)
        KJTI_TRY(write_table(model->tables[t], model->kinds[t], json_object_get(top, "tables"), err));
    for (int64_t i = 0; i < model->num_position_weights; i++) {
        const kjti_position_spec *positions = &model->position_weights[i];
        json_error_t fault;
        json_t *object = json_pack_ex(&fault, 0, "{ss sI}", "feature", positions->feature, "max_length",
                                      (json_int_t)positions->max_length);
        KJTI_TRY(
            append_packed(json_object_get(top, "position_weights"), object, &fault, positions->feature, err));
    }
    return KJT_OK;
}
