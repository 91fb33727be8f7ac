#include "spec/joins.h"

#include "spec/columns.h"
#include "spec/json.h"

static void read_explode(kjti_fields *fields, void *object)
{
    kjti_explode_spec *explode = object;
    kjti_field_require(fields, "column");
    explode->column = kjti_read_column(fields, "column", NULL, fields->spec);
    explode->list.split = kjti_read_delimiter(fields, "split");
    explode->list.brackets = kjti_field_bool(fields, "brackets", false);
    explode->label_separator = kjti_read_delimiter(fields, "label_separator");
    if (explode->list.brackets && explode->list.split.size == 0)
        kjti_fields_fail(fields, "\"brackets\" needs \"split\"");
    if (explode->label_separator.size > 0 && kjti_span_equal(explode->label_separator, explode->list.split))
        kjti_fields_fail(fields, "\"label_separator\" must differ from \"split\"");
}

static void read_join(kjti_fields *fields, int64_t index, void *element, void *context)
{
    (void)index;
    (void)context;
    const kjt_spec *log = fields->spec;
    kjti_join_spec *join = element;
    join->name = kjti_field_name(fields);
    kjti_field_require(fields, "file");
    join->file = kjti_read_delimiter(fields, "file").data;
    kjti_field_require(fields, "on");
    join->on = kjti_read_column(fields, "on", NULL, log);
    join->on_item = kjti_same_column(log->explode.column, join->on);
    join->many = kjti_field_bool(fields, "many", false);
    join->pad_short_rows = kjti_field_bool(fields, "pad_short_rows", false);
    if (!(join->side = kjti_fields_alloc(fields, 1, sizeof *join->side)))
        return;
    atomic_init(&join->side->references, 1); /* the arena's */
    join->side->explode.column = KJTI_NO_COLUMN;

    if (!kjti_field(fields, "key") && join->on.position >= 0 &&
        json_object_set_new(fields->given, "key", json_integer(join->on.position)) != 0)
        KJTI_FIELDS_CHECK(fields, kjti_json_failure(fields->err));
    const json_t *key = kjti_field(fields, "key");
    kjti_read_file_fields(fields, join->side,
                          json_is_integer(key) && log->header_is_known ? &log->header : NULL);
    join->key = kjti_read_column(fields, "key", join->on.name, join->side);
}

void kjti_read_sources(kjti_fields *fields)
{
    kjt_spec *spec = fields->spec;
    spec->explode.column = KJTI_NO_COLUMN;
    if (!kjti_field_object(fields, "explode", read_explode, &spec->explode))
        kjti_field_omit(fields, "explode");
    spec->joins = kjti_field_objects(fields, "joins", sizeof *spec->joins, read_join, NULL, &spec->num_joins);
    KJTI_FIELDS_CHECK(fields,
                      kjti_check_count(spec->num_joins, KJT_MAX_JOINS, "the number of joins", fields->err));
    kjti_fields_refuse_repeats(fields, "joins", "name");
    if (spec->num_joins == 0)
        kjti_field_omit(fields, "joins");
}

const kjt_spec *kjti_read_from(kjti_fields *fields, kjti_origin_of *origin)
{
    const kjt_spec *spec = fields->spec;
    const char *name = kjti_field_string(fields, "from", NULL);
    *origin = KJTI_OF_ROW;
    for (int64_t j = 0; name && j < spec->num_joins; j++) {
        if (strcmp(spec->joins[j].name, name) == 0) {
            *origin = KJTI_OF_JOIN + (int)j;
            return spec->joins[j].side;
        }
    }
    if (name)
        kjti_fields_fail(fields, "\"from\" is '%.60s', but no join has that name", name);
    kjti_field_omit(fields, "from");
    return spec;
}

kjti_origin_of kjti_origin_of_column(const kjt_spec *spec, kjti_column column, kjti_origin_of from)
{
    return from == KJTI_OF_ROW && kjti_same_column(spec->explode.column, column) ? KJTI_OF_ITEM : from;
}

/* ---- The specs that read side files ---- */

static void deal_features(kjti_fields *fields, kjti_join_spec *join, kjti_origin_of origin)
{
    const kjt_spec *spec = fields->spec;
    for (int64_t k = 0; k < spec->num_features; k++)
        join->num_features += spec->features[k].origin == origin;
    kjti_feature_spec *features = kjti_fields_alloc(fields, join->num_features + 1, sizeof *features);
    const char **names = kjti_fields_alloc(fields, join->num_features + 1, sizeof *names);
    int64_t *indices = kjti_fields_alloc(fields, join->num_features, sizeof *indices);
    if (fields->status != KJT_OK)
        return;
    int64_t count = 0;
    for (int64_t k = 0; k < spec->num_features; k++) {
        if (spec->features[k].origin != origin)
            continue;
        indices[count] = k;
        spec->features[k].side_index = count;
        names[count] = spec->features[k].name;
        features[count] = spec->features[k];
        features[count].origin = KJTI_OF_ROW;
        features[count].selects = features[count].has_default = false; /* until a key's rows are gathered */
        count++;
    }
    names[count] = "the key";
    features[count] = (kjti_feature_spec){names[count], join->key, KJTI_KEY_RULE,
                                          .weight_column = KJTI_NO_COLUMN, .last_column = KJTI_NO_COLUMN};
    join->features = indices;
    join->side->features = features;
    join->side->feature_names = names;
    join->side->num_features = count + 1;
    join->side->has_weights = spec->has_weights;
}

static void deal_dense(kjti_fields *fields, kjti_join_spec *join, kjti_origin_of origin)
{
    const kjt_spec *spec = fields->spec;
    for (int64_t n = 0; n < spec->num_dense; n++)
        join->num_dense += spec->dense[n].origin == origin;
    kjti_number_spec *dense = kjti_fields_alloc(fields, join->num_dense, sizeof *dense);
    int64_t *indices = kjti_fields_alloc(fields, join->num_dense, sizeof *indices);
    for (int64_t n = 0, count = 0; fields->status == KJT_OK && n < spec->num_dense; n++) {
        if (spec->dense[n].origin != origin)
            continue;
        if (join->many)
            kjti_fields_fail(fields,
                             "dense column '%s' takes one value, but join '%s' has \"many\" rows for a key",
                             spec->dense[n].name, join->name);
        indices[count] = n;
        dense[count] = spec->dense[n];
        dense[count++].origin = KJTI_OF_ROW;
    }
    join->dense = indices;
    join->side->dense = dense;
    join->side->num_dense = join->num_dense;
}

void kjti_deal_to_joins(kjti_fields *fields)
{
    for (int64_t j = 0; fields->status == KJT_OK && j < fields->spec->num_joins; j++) {
        deal_features(fields, &fields->spec->joins[j], KJTI_OF_JOIN + (int)j);
        deal_dense(fields, &fields->spec->joins[j], KJTI_OF_JOIN + (int)j);
    }
}
