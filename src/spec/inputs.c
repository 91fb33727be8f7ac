#include "spec/inputs.h"

#include <float.h>
#include <math.h>

#include "core/names.h"
#include "spec/columns.h"
#include "spec/joins.h"
#include "text/numbers.h"

/* ---- What features and numbers have in common ---- */

typedef struct input_context {
    kjti_name_index features;
    bool *has_vocabulary; /* for each feature, whether such a table reads it */
} input_context;

static kjti_missing read_missing(kjti_fields *fields, const kjti_id_rule *rule)
{
    const json_t *list =
        kjti_field_list(fields, "missing", KJTI_JSON_STRING | KJTI_JSON_INTEGER, "strings or integers");
    if (!list)
        kjti_field_set(fields, "missing", json_array());
    kjti_missing missing = {0};
    const int64_t count = (int64_t)json_array_size(list);
    kjti_span *tokens = count ? kjti_fields_alloc(fields, count, sizeof *tokens + KJTI_INTEGER_TEXT) : NULL;
    if (!tokens)
        return missing;
    char *room = (char *)(tokens + count);
    for (int64_t i = 0; i < count; i++, room += KJTI_INTEGER_TEXT) {
        const json_t *item = json_array_get(list, (size_t)i);
        tokens[i] = json_is_string(item) ? kjti_trim(kjti_span_of(json_string_value(item)))
                                         : kjti_integer_text(json_integer_value(item), room);
    }
    KJTI_FIELDS_CHECK(fields,
                      kjti_missing_init(&missing, rule, tokens, count, &fields->spec->arena, fields->err));
    return missing;
}

/* ---- Features ---- */

/* The rule's all_bits comes in as its default. It is spelled out, so that it stays if the tables are cut off.
 */
static void read_buckets(kjti_fields *fields, kjti_id_rule *rule)
{
    const bool has_buckets = kjti_field_integer(fields, "buckets", 1, INT64_MAX, &rule->buckets);
    rule->all_bits = kjti_field_bool(fields, "all_bits", rule->all_bits && !has_buckets);
    if (!rule->all_bits)
        kjti_field_omit(fields, "all_bits");
    else if (has_buckets)
        kjti_fields_fail(fields, "give \"buckets\" or \"all_bits\", not both");
}

static void read_hashing(kjti_fields *fields, kjti_id_rule *rule)
{
    int64_t seed = 0;
    read_buckets(fields, rule);
    if (!rule->all_bits && rule->buckets == 0)
        kjti_fields_fail(
            fields,
            "\"buckets\" is required, or \"all_bits\" for a vocabulary that is not among the spec's tables");
    if (!kjti_field_integer(fields, "seed", 0, INT64_MAX, &seed))
        kjti_field_set(fields, "seed", json_integer(0));
    rule->seed = (uint64_t)seed;
}

static void read_boundaries(kjti_fields *fields, kjti_id_rule *rule)
{
    kjti_field_require(fields, "boundaries");
    const json_t *list = kjti_field_list(fields, "boundaries", KJTI_JSON_NUMBER, "numbers");
    rule->num_boundaries = (int64_t)json_array_size(list);
    double *boundaries = kjti_fields_alloc(fields, rule->num_boundaries, sizeof *boundaries);
    for (int64_t i = 0; boundaries && i < rule->num_boundaries; i++)
        boundaries[i] = json_number_value(json_array_get(list, (size_t)i));
    KJTI_FIELDS_CHECK(fields, kjti_check_boundaries(boundaries, rule->num_boundaries, fields->err));
    rule->boundaries = boundaries;
    rule->buckets = rule->num_boundaries + 1;
}

static void read_time(kjti_fields *fields, kjti_id_rule *rule)
{
    static const char *const formats[] = {"iso", "unix", "unix_ms"};
    static const char *const parts[] = {"hour", "weekday", "day", "month", NULL};
    kjti_time_rule *time = &rule->time;
    time->pattern = kjti_field_string(fields, "format", formats[0]);
    while (time->format < KJTI_TIME_PATTERN && strcmp(time->pattern, formats[time->format]) != 0)
        time->format++;
    kjti_field_require(fields, "part");
    time->part = kjti_field_choice(fields, "part", parts);
    if (!kjti_field_integer(fields, "utc_offset", -1439, 1439, &time->utc_offset))
        kjti_field_set(fields, "utc_offset", json_integer(0));
    KJTI_FIELDS_CHECK(fields, kjti_check_time_rule(time, fields->err));
    rule->buckets = kjti_time_buckets(time->part);
}

static void read_id_rule(kjti_fields *fields, kjti_id_rule *rule)
{
    static const char *const kinds[] = {"int", "hex", "hash", "number", "bool", "time", NULL};
    rule->kind = kjti_field_choice(fields, "ids", kinds);
    if (rule->kind == KJTI_IDS_NUMBER) {
        read_boundaries(fields, rule);
    } else if (rule->kind == KJTI_IDS_BOOL) {
        rule->buckets = 2;
    } else if (rule->kind == KJTI_IDS_TIME) {
        read_time(fields, rule);
    } else if (rule->kind == KJTI_IDS_HASH) {
        read_hashing(fields, rule);
        rule->fold_case = kjti_field_bool(fields, "fold_case", false);
        rule->raw = kjti_field_bool(fields, "raw", false);
        if (rule->raw && rule->fold_case)
            kjti_fields_fail(fields, "\"raw\" hashes bytes as they are, so it cannot go with \"fold_case\"");
    } else {
        read_buckets(fields, rule);
        rule->wrap_int32 = kjti_field_bool(fields, "wrap_int32", false);
    }
}

typedef struct range {
    kjti_feature_spec *feature;
    const kjt_spec *file;
} range;

static void read_ends(kjti_fields *fields, void *object)
{
    const range *columns = object;
    kjti_field_require(fields, "first");
    columns->feature->column = kjti_read_column(fields, "first", NULL, columns->file);
    columns->feature->last_column = kjti_read_column(fields, "last", NULL, columns->file);
    /* It may stand here or beside "columns". */
    columns->feature->flags = kjti_field_bool(fields, "flags", false);
}

static void read_columns(kjti_fields *fields, kjti_feature_spec *feature, const kjt_spec *file)
{
    feature->weight_column = feature->last_column = KJTI_NO_COLUMN;
    feature->is_range = kjti_field_object(fields, "columns", read_ends, &(range){feature, file});
    if (feature->is_range) {
        feature->flags = kjti_field_bool(fields, "flags", feature->flags);
        return;
    }
    kjti_field_omit(fields, "columns");
    feature->column = kjti_read_column(fields, "column", feature->name, file);
    feature->origin = kjti_origin_of_column(fields->spec, feature->column, feature->origin);
}

static void read_cells(kjti_fields *fields, kjti_feature_spec *feature)
{
    const kjt_spec *file = kjti_read_from(fields, &feature->origin);
    read_columns(fields, feature, file);
    read_id_rule(fields, &feature->ids);
    feature->missing = read_missing(fields, &feature->ids);
    feature->list.split = kjti_read_delimiter(fields, "split");
    feature->list.brackets = kjti_field_bool(fields, "brackets", false);
    if (!feature->is_range)
        feature->weight_column = kjti_read_column(fields, "weight_column", NULL, file);
    feature->weight_separator = kjti_read_delimiter(fields, "weight_separator");

    if (feature->flags && (feature->ids.kind != KJTI_IDS_INT || feature->list.split.size > 0 ||
                           feature->weight_separator.size > 0))
        kjti_fields_fail(
            fields, "\"flags\" gives offsets as ids, so it takes no other \"ids\", \"split\" or weights");
    if (feature->list.brackets && feature->list.split.size == 0)
        kjti_fields_fail(fields, "\"brackets\" needs \"split\"");
    if (feature->weight_separator.size > 0 && kjti_has_column(feature->weight_column))
        kjti_fields_fail(fields, "give \"weight_column\" or \"weight_separator\", not both");
    if (feature->weight_separator.size > 0 && kjti_span_equal(feature->weight_separator, feature->list.split))
        kjti_fields_fail(fields, "\"weight_separator\" must differ from \"split\"");
    fields->spec->has_weights |=
        feature->weight_separator.size > 0 || kjti_has_column(feature->weight_column);
}

static void read_cross(kjti_fields *fields, int64_t index, kjti_feature_spec *feature,
                       const input_context *context)
{
    const json_t *names = kjti_field_list(fields, "cross", KJTI_JSON_STRING, "two feature names");
    if (json_array_size(names) != 2)
        kjti_fields_fail(fields, "\"cross\" must be a list of two feature names");
    for (size_t i = 0; i < 2 && fields->status == KJT_OK; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        feature->crossed[i] = kjti_name_index_first(&context->features, name);
        if (feature->crossed[i] < 0 || feature->crossed[i] >= index)
            kjti_fields_fail(fields, "\"cross\" names '%.60s', which is not an earlier feature", name);
    }
    feature->is_cross = true;
    feature->column = feature->weight_column = feature->last_column = KJTI_NO_COLUMN;
    read_hashing(fields, &feature->ids);
}

static void read_filter(kjti_fields *fields, kjti_selection *selection)
{
    const json_t *keep = kjti_field_list(fields, "keep_ids", KJTI_JSON_INTEGER, "integers");
    const json_t *drop = kjti_field_list(fields, "drop_ids", KJTI_JSON_INTEGER, "integers");
    if (keep && drop)
        kjti_fields_fail(fields, "give \"keep_ids\" or \"drop_ids\", not both");
    const json_t *list = keep ? keep : drop;
    const int64_t count = (int64_t)json_array_size(list);
    int64_t *ids = list ? kjti_fields_alloc(fields, count, sizeof *ids) : NULL;
    if (!ids)
        return;
    for (int64_t i = 0; i < count; i++)
        ids[i] = json_integer_value(json_array_get(list, (size_t)i));
    kjti_sort_ids(ids, count);
    selection->listed = ids;
    selection->num_listed = count;
    selection->keep_listed = keep != NULL;
}

static void read_feature(kjti_fields *fields, int64_t index, void *element, void *context)
{
    kjti_feature_spec *feature = element;
    feature->name = kjti_field_name(fields);
    if (kjti_name_index_first(&((const input_context *)context)->features, feature->name) != index)
        kjti_fields_fail(fields, "an earlier feature has the same name");
    feature->ids.all_bits = ((const input_context *)context)->has_vocabulary[index];
    if (json_object_get(fields->given, "cross"))
        read_cross(fields, index, feature, context);
    else
        read_cells(fields, feature);

    kjti_selection *selection = &feature->selection;
    read_filter(fields, selection);
    selection->max_length = INT64_MAX;
    const bool keep_first =
        kjti_field_integer(fields, "keep_first", 1, KJT_MAX_COUNT, &selection->max_length);
    selection->keep_last = kjti_field_integer(fields, "keep_last", 1, KJT_MAX_COUNT, &selection->max_length);
    if (keep_first && selection->keep_last)
        kjti_fields_fail(fields, "give \"keep_first\" or \"keep_last\", not both");
    feature->selects = selection->listed || keep_first || selection->keep_last;
    feature->has_default = kjti_field_integer(fields, "default", INT64_MIN, INT64_MAX, &feature->default_id);
}

/* A glance at the tables, which are checked later. */
static void find_vocabularies(const json_t *tables, input_context *context)
{
    for (size_t t = 0; t < json_array_size(tables); t++) {
        const json_t *table = json_array_get(tables, t);
        const json_t *names = json_object_get(table, "feature_names");
        if (!json_is_object(json_object_get(table, "vocabulary")))
            continue;
        for (size_t i = 0; i == 0 || i < json_array_size(names); i++) {
            const char *name = json_string_value(json_array_size(names) ? json_array_get(names, i)
                                                                        : json_object_get(table, "name"));
            const int64_t feature = name ? kjti_name_index_first(&context->features, name) : -1;
            if (feature >= 0)
                context->has_vocabulary[feature] = true;
        }
    }
}

static void find_uses(kjti_feature_spec *features, kjti_feature_spec *feature, bool rows_explode)
{
    feature->per_row = rows_explode && feature->origin == KJTI_OF_ROW;
    for (int side = 0; feature->is_cross && side < 2; side++) {
        features[feature->crossed[side]].is_crossed = true;
        feature->per_row &= features[feature->crossed[side]].per_row;
    }
}

static void read_features(kjti_fields *fields, input_context *context)
{
    /* The names come first, so that a cross can find its features in constant time. */
    kjt_spec *spec = fields->spec;
    const json_t *list = json_object_get(fields->given, "features");
    const int64_t count = (int64_t)json_array_size(list);
    const char **names = kjti_fields_alloc(fields, count, sizeof *names);
    for (int64_t i = 0; names && i < count; i++) {
        const char *name = json_string_value(json_object_get(json_array_get(list, (size_t)i), "name"));
        names[i] = name ? name : "";
    }
    KJTI_FIELDS_CHECK(fields, kjti_name_index_init(&context->features, names, count, fields->err));
    spec->feature_names = names;
    context->has_vocabulary = kjti_fields_alloc(fields, count, sizeof(bool));
    if (fields->status == KJT_OK)
        find_vocabularies(json_object_get(fields->given, "tables"), context);
    kjti_feature_spec *features =
        kjti_field_objects(fields, "features", sizeof *features, read_feature, context, &spec->num_features);
    spec->features = features;
    kjti_name_index_free(&context->features);
    for (int64_t k = 0; k < spec->num_features; k++)
        find_uses(features, &features[k], kjti_has_column(spec->explode.column));
}

/* ---- Dense columns and labels ---- */

static void read_number(kjti_fields *fields, kjti_number_spec *number, const kjt_spec *file)
{
    number->column = kjti_read_column(fields, "column", number->name, file);
    number->origin = kjti_origin_of_column(fields->spec, number->column, number->origin);
    number->missing = read_missing(fields, &(kjti_id_rule){0});
    number->has_default = kjti_field_number(fields, "default", &number->default_value);
    if (fabs(number->default_value) > FLT_MAX)
        kjti_fields_fail(fields, "\"default\" is too large for fp32");
}

static void read_label(kjti_fields *fields, int64_t index, void *element, void *context)
{
    (void)index;
    (void)context;
    kjti_number_spec *label = element;
    label->name = kjti_field_name(fields);
    label->is_label = true;
    read_number(fields, label, fields->spec);
    if (label->origin == KJTI_OF_ITEM && fields->spec->explode.label_separator.size == 0)
        kjti_fields_fail(fields,
                         "it reads the column of \"explode\", which then needs a \"label_separator\"");
    if (kjti_field_number(fields, "threshold", &label->threshold))
        label->transform = KJTI_THRESHOLD;
    else
        kjti_field_omit(fields, "threshold");
    if (!(label->positive = kjti_field_string(fields, "positive", NULL)))
        kjti_field_omit(fields, "positive");
}

static void read_standardizing(kjti_fields *fields, kjti_number_spec *number)
{
    double mean = 0;
    kjti_field_require(fields, "mean");
    kjti_field_require(fields, "std");
    (void)kjti_field_number(fields, "mean", &mean);
    number->shift = -mean;
    if (kjti_field_number(fields, "std", &number->std) && number->std <= 0)
        kjti_fields_fail(fields, "\"std\" is %g, but must be above 0", number->std);
}

static void read_dense(kjti_fields *fields, int64_t index, void *element, void *context)
{
    (void)index;
    (void)context;
    static const char *const transforms[] = {"none", "log", "standardize", NULL};
    kjti_number_spec *number = element;
    number->name = kjti_field_name(fields);
    read_number(fields, number, kjti_read_from(fields, &number->origin));
    if (!number->has_default)
        kjti_field_set(fields, "default", json_integer(0));
    number->has_default = true;
    number->transform = kjti_field_choice(fields, "transform", transforms);
    number->shift = 1;
    if (number->transform == KJTI_LOG && !kjti_field_number(fields, "shift", &number->shift))
        kjti_field_set(fields, "shift", json_integer(1));
    if (number->transform == KJTI_STANDARDIZE)
        read_standardizing(fields, number);
}

void kjti_read_inputs(kjti_fields *fields)
{
    kjt_spec *spec = fields->spec;
    kjti_read_file_fields(fields, spec, NULL);
    kjti_read_sources(fields);
    spec->labels =
        kjti_field_objects(fields, "labels", sizeof *spec->labels, read_label, NULL, &spec->num_labels);
    spec->dense =
        kjti_field_objects(fields, "dense", sizeof *spec->dense, read_dense, NULL, &spec->num_dense);
    kjti_fields_refuse_repeats(fields, "labels", "name");
    kjti_fields_refuse_repeats(fields, "dense", "name");
    read_features(fields, &(input_context){0});
}
