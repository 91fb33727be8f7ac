#include "rows/propose/writing.h"

#include <math.h>
#include <stdio.h>

#include "rows/null_words.h"
#include "rows/propose/relative.h"
#include "spec/json.h"

enum {
    EMBEDDING_DIM = 16,
    NAME_ROOM = 2 * KJTI_HEADING_ROOM,
};

typedef struct writer {
    json_t *top;
    json_t *names; /* that are taken */
    const kjti_survey *survey;
    bool failed; /* memory ran out */
} writer;

/* Adds a new value to an object, or to a list if name is NULL. */
static json_t *put(writer *w, json_t *container, const char *name, json_t *value)
{
    const bool done =
        (name ? json_object_set_new(container, name, value) : json_array_append_new(container, value)) == 0;
    w->failed |= !done;
    return done ? value : NULL;
}

static void put_text(writer *w, json_t *object, const char *name, const char *text)
{
    if (text)
        put(w, object, name, json_string(text));
}

static void put_span(writer *w, json_t *object, const char *name, kjti_span text)
{
    if (text.size > 0)
        put(w, object, name, json_stringn(text.data, (size_t)text.size));
}

/* Rounded to a ten-thousandth of the scale, since a person is to read it. */
static void put_rounded(writer *w, json_t *object, const char *name, double number, double scale)
{
    const double digits = fmin(4 - floor(log10(scale)), 300);
    const double unit = pow(10, fabs(digits));
    const double rounded = digits > 0 ? round(number * unit) / unit : round(number / unit) * unit;
    put(w, object, name, json_real(isfinite(rounded) && fabs(rounded) < 1e38 ? rounded : number));
}

static json_t *column_of(const kjti_choice *c)
{
    return c->heading->by_name ? json_string(c->heading->name) : json_integer(c->position);
}

static void put_file(writer *w, json_t *object, const kjti_excerpt *excerpt)
{
    const kjt_file_desc *file = &excerpt->file;
    /* Parquet is known by its first bytes, and the spec then reads delimited text too. */
    if (file->format && strcmp(file->format, "parquet") != 0)
        put_text(w, object, "format", file->format);
    if (excerpt->is_delimited) {
        put(w, object, "header", json_boolean(excerpt->has_header));
        put_text(w, object, "separator", file->separator);
        put_text(w, object, "quote", file->quote);
        put_text(w, object, "escape", file->escape);
        put_text(w, object, "decimal", file->decimal);
    }
    put_text(w, object, "encoding", file->encoding);
}

/* ---- Columns ---- */

/* Begins an entry, under a name that no other has. */
static json_t *put_entry(writer *w, const char *list, const char *stem, const char *ending, bool is_own_name)
{
    const bool is_side = w->survey->on;
    char name[NAME_ROOM];
    (void)snprintf(name, sizeof name, "%s%s", stem, ending);
    if (is_side && (!is_own_name || json_object_get(w->names, name)))
        (void)snprintf(name, sizeof name, "%s_%s%s", w->survey->name, stem, ending);
    for (int64_t n = 2; json_object_get(w->names, name); n++)
        (void)snprintf(name, sizeof name, "%s%s_%" PRId64, stem, ending, n);
    put(w, w->names, name, json_true());
    json_t *entry = put(w, json_object_get(w->top, list), NULL, json_pack("{ss}", "name", name));
    put_text(w, entry, "from", is_side ? w->survey->name : NULL);
    return entry;
}

static json_t *put_column(writer *w, const char *list, const kjti_choice *c, const char *ending)
{
    char stem[KJTI_HEADING_ROOM];
    const kjti_span plain = kjti_untyped_name(kjti_span_of(c->heading->name));
    (void)snprintf(stem, sizeof stem, "%.*s", (int)plain.size, plain.data);
    json_t *entry = put_entry(w, list, stem, ending, c->heading->by_name);
    const char *name = json_string_value(json_object_get(entry, "name"));
    if (c->role == KJTI_AS_RANGE || c->heading->is_rest) {
        json_t *ends = put(w, entry, "columns", json_object());
        put(w, ends, "first", column_of(c));
        if (c->role == KJTI_AS_RANGE)
            put(w, ends, "last", column_of(&w->survey->columns[c->last]));
    } else if (!name || !c->heading->by_name || strcmp(name, c->heading->name) != 0) {
        put(w, entry, "column", column_of(c));
    }
    return entry;
}

/* strays may be NULL. */
static void put_missing(writer *w, json_t *entry, const kjti_choice *c, const kjti_strays *strays)
{
    const kjti_excerpt *excerpt = &w->survey->excerpt;
    /* Rows that were not seen may have gaps. A label's should be noticed. */
    const bool may_have_gaps = excerpt->reach != KJTI_WHOLE_FILE && excerpt->is_delimited &&
                               c->role != KJTI_AS_LABEL && !c->flags && !c->heading->is_rest &&
                               !(kjti_has_ids(c) && c->ids.kind == KJTI_IDS_HEX);
    const unsigned words = c->tokens.null_words | (may_have_gaps ? KJTI_USUAL_NULL_WORDS : 0);
    json_t *list = words || (strays && strays->count) ? put(w, entry, "missing", json_array()) : NULL;
    for (unsigned i = 0; kjti_null_words[i]; i++)
        if (words >> i & 1)
            put_text(w, list, NULL, kjti_null_words[i]);
    for (int i = 0; strays && i < strays->count; i++)
        put_span(w, list, NULL, strays->tokens[i]);
}

static void put_label(writer *w, const kjti_choice *c)
{
    const kjti_profile *values = &c->tokens;
    json_t *label = put_column(w, "labels", c, "");
    const bool fills_gaps = !w->survey->needs_every_label;
    put_text(w, label, "positive", w->survey->positive);
    put_missing(w, label, c, fills_gaps ? &values->not_numbers : NULL);
    if (fills_gaps && values->numbers < w->survey->excerpt.num_rows)
        put_rounded(w, label, "default", values->distinct > 2 ? values->mean : fmin(values->min, 0), 100);
    if (kjti_takes_threshold(c))
        put(w, label, "threshold", json_integer((json_int_t)values->max));
}

static void put_dense(writer *w, const kjti_choice *c)
{
    const kjti_profile *values = &c->tokens;
    json_t *dense = put_column(w, "dense", c, "");
    if (kjti_takes_log(c)) {
        put_text(w, dense, "transform", "log");
    } else if (kjti_takes_standardizing(c)) {
        const double std = values->std > 0 ? values->std : fabs(values->mean);
        put_text(w, dense, "transform", "standardize");
        put_rounded(w, dense, "mean", values->mean, std);
        put_rounded(w, dense, "std", std, std);
        put_rounded(w, dense, "default", values->mean, std);
    }
    put_missing(w, dense, c, &values->not_numbers);
}

static json_t *put_table(writer *w, const json_t *feature, int64_t rows)
{
    const char *name = json_string_value(json_object_get(feature, "name"));
    json_t *table = put(w, json_object_get(w->top, "tables"), NULL, json_pack("{ss}", "name", name));
    if (rows > 0)
        put(w, table, "num_embeddings", json_integer(rows));
    put(w, table, "embedding_dim", json_integer(EMBEDDING_DIM));
    put(w, table, "feature_names", json_pack("[s]", name));
    if (rows == 0)
        put(w, table, "vocabulary", json_object());
    return table;
}

static void put_list_syntax(writer *w, json_t *object, const kjti_choice *c)
{
    if (!c->heading->holds_lists)
        put_span(w, object, "split", c->cutting.list.split);
    if (c->cutting.list.brackets)
        put(w, object, "brackets", json_true());
    put_span(w, object, c->role == KJTI_AS_IMPRESSION ? "label_separator" : "weight_separator",
             c->cutting.before_suffix);
}

static void put_feature(writer *w, const kjti_choice *c)
{
    static const char *const kinds[] = {
        [KJTI_IDS_INT] = "int", [KJTI_IDS_HEX] = "hex", [KJTI_IDS_HASH] = "hash", [KJTI_IDS_BOOL] = "bool"};
    json_t *feature = put_column(w, "features", c, c->flags ? "_flags" : "");
    if (c->flags)
        put(w, feature, "flags", json_true());
    else
        put_text(w, feature, "ids", kinds[c->ids.kind]);
    if (c->ids.buckets > 0 && c->ids.kind != KJTI_IDS_BOOL && !c->flags)
        put(w, feature, "buckets", json_integer(c->ids.buckets));
    if (c->ids.raw)
        put(w, feature, "raw", json_true());
    if (c->role == KJTI_AS_FEATURE)
        put_list_syntax(w, feature, c);
    /* Among words, NA may be Namibia. */
    if (c->ids.kind != KJTI_IDS_HASH)
        put_missing(w, feature, c, NULL);

    json_t *table = put_table(w, feature, c->ids.buckets);
    const bool is_weighted =
        w->survey->excerpt.is_sparse || c->heading->has_weights || c->cutting.before_suffix.size > 0;
    if (c->heading->has_weights && (!w->survey->excerpt.is_sparse || w->survey->on))
        put(w, w->top, "weighted", json_true());
    if ((kjti_is_list(c) || c->role == KJTI_AS_RANGE || w->survey->many) && !is_weighted && !c->flags)
        put_text(w, table, "pooling", "mean");
}

static void put_bins(writer *w, const kjti_choice *c)
{
    json_t *feature = put_column(w, "features", c, "");
    put_text(w, feature, "ids", "number");
    json_t *boundaries = put(w, feature, "boundaries", json_array());
    for (int64_t i = 0; i < c->num_boundaries; i++)
        put(w, boundaries, NULL, json_real(c->boundaries[i]));
    put_missing(w, feature, c, &c->tokens.not_numbers);
    put_table(w, feature, c->num_boundaries + 1);
}

static void put_time(writer *w, const kjti_choice *c, kjti_time_part part, const char *ending)
{
    json_t *feature = put_column(w, "features", c, ending);
    put_text(w, feature, "ids", "time");
    put_text(w, feature, "format", c->time.rule.pattern);
    put_text(w, feature, "part", ending + 1);
    put_missing(w, feature, c, &c->time.strays);
    put_table(w, feature, kjti_time_buckets(part));
}

static void put_impression(writer *w, const kjti_choice *c)
{
    json_t *explode = json_object_get(w->top, "explode");
    put(w, explode, "column", column_of(c));
    put_list_syntax(w, explode, c);
    put(w, put_entry(w, "labels", "label", "", true), "column", column_of(c));
    put_feature(w, c);
}

/* A column's feature and its dense value have one name, so that a request's field gives both. */
static void put_amount(writer *w, const kjti_choice *c)
{
    const json_t *dense = json_object_get(w->top, "dense");
    put_dense(w, c);
    if (c->role == KJTI_AS_DENSE && c->num_boundaries == 0)
        return;
    const json_t *latest = json_array_get(dense, json_array_size(dense) - 1);
    (void)json_object_del(w->names, json_string_value(json_object_get(latest, "name")));
    (c->role == KJTI_AS_DENSE ? put_bins : put_feature)(w, c);
}

static void put_columns(writer *w)
{
    KJTI_EACH_COLUMN(c, w->survey)
    {
        if (c->role == KJTI_AS_LABEL)
            put_label(w, c);
        else if (c->role == KJTI_AS_DENSE || c->is_also_dense)
            put_amount(w, c);
        else if (c->role == KJTI_AS_IMPRESSION)
            put_impression(w, c);
        else if (kjti_has_ids(c))
            put_feature(w, c);
        if (c->role == KJTI_AS_TIME && c->time.has_hour)
            put_time(w, c, KJTI_HOUR, "_hour");
        if (c->role == KJTI_AS_TIME && c->time.has_weekday)
            put_time(w, c, KJTI_WEEKDAY, "_weekday");
    }
}

/* ---- Whole specs ---- */

static kjt_status put_join(writer *w, const char *spec_path, kjt_error *err)
{
    const kjti_survey *side = w->survey;
    char *path = NULL;
    KJTI_TRY(kjti_path_from_spec(side->excerpt.file.path, spec_path, &path, err));
    json_t *join = put(w, json_object_get(w->top, "joins"), NULL,
                       json_pack("{ss ss}", "name", side->name, "file", path));
    kjt_free(path);
    put(w, join, "on", column_of(side->on));
    if (!side->on->heading->by_name || !side->key->heading->by_name ||
        strcmp(side->on->heading->name, side->key->heading->name) != 0)
        put(w, join, "key", column_of(side->key));
    if (side->many)
        put(w, join, "many", json_true());
    put_file(w, join, &side->excerpt);
    if (side->excerpt.num_short_rows > 0)
        put(w, join, "pad_short_rows", json_true());
    return KJT_OK;
}

static kjt_status finish(writer *w, kjt_status status, char **json, kjt_error *err)
{
    if (status == KJT_OK)
        status = w->failed ? kjti_json_failure(err) : kjti_json_to_text(w->top, json, err);
    json_decref(w->top);
    json_decref(w->names);
    return status;
}

kjt_status kjti_write_proposal(const kjti_survey *surveys, int64_t count, const char *spec_path, char **json,
                               kjt_error *err)
{
    static const char *const lists[] = {"joins", "labels", "dense", "features", "tables", NULL};
    writer w = {json_object(), json_object()};
    put_file(&w, w.top, &surveys->excerpt);
    if (surveys->label && surveys->label->has_marks)
        put(&w, w.top, "explode", json_object());
    for (const char *const *list = lists; *list; list++)
        put(&w, w.top, *list, json_array());
    kjt_status status = KJT_OK;
    for (w.survey = surveys; status == KJT_OK && w.survey < surveys + count; w.survey++) {
        status = w.survey->on ? put_join(&w, spec_path, err) : KJT_OK;
        put_columns(&w);
    }
    for (const char *const *list = lists; strcmp(*list, "features") != 0; list++)
        if (json_array_size(json_object_get(w.top, *list)) == 0)
            (void)json_object_del(w.top, *list);
    return finish(&w, status, json, err);
}

kjt_status kjti_spec_of_key(const kjti_survey *side, const kjti_choice *key, kjt_spec **spec, kjt_error *err)
{
    writer w = {json_object()};
    put_file(&w, w.top, &side->excerpt);
    json_t *feature =
        put(&w, put(&w, w.top, "features", json_array()), NULL,
            json_pack("{ss ss sb}", "name", key->heading->name, "ids", "hash", "all_bits", true));
    put(&w, feature, "column", column_of(key));
    /* Only a feature that reads the rest of a row lets rows have any length. */
    const kjti_choice *last = &side->columns[side->excerpt.num_columns - 1];
    if (last->heading->is_rest)
        put(&w, json_object_get(w.top, "features"), NULL,
            json_pack("{ss s{sI} ss sb sb}", "name", " rest", "columns", "first", (json_int_t)last->position,
                      "ids", "hash", "all_bits", true, "raw", true));
    char *json = NULL;
    KJTI_TRY(finish(&w, KJT_OK, &json, err));
    const kjt_status status = kjt_spec_parse(json, (int64_t)strlen(json), spec, err);
    kjt_free(json);
    return status;
}
