#include "rows/encoder.h"

#include <float.h>
#include <math.h>

#include "text/numbers.h"

kjt_status kjti_encoder_init(kjti_encoder *encoder, const kjt_spec *spec, uint64_t flags, kjt_error *err)
{
    *encoder = (kjti_encoder){
        .spec = kjti_spec_retain(spec),
        .lexer = {.decimal = '.'},
        .num_dense = flags & KJT_READ_DENSE ? spec->num_dense : 0,
        .num_labels = flags & KJT_READ_LABELS ? spec->num_labels : 0,
    };
    if (spec->num_features + encoder->num_dense + encoder->num_labels == 0)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the spec has no \"features\", so it does not say how to read rows");
    for (int64_t n = 0; n < encoder->num_dense + encoder->num_labels && encoder->logs[2] == 0; n++)
        for (int i = 2; i < KJTI_KNOWN_LOGS && kjti_encoder_number(encoder, n)->log; i++)
            encoder->logs[i] = (float)log(i);
    const kjt_builder_desc desc = {
        .struct_size = sizeof desc,
        .keys = spec->feature_names,
        .num_keys = spec->num_features,
        .flags = spec->has_weights ? KJT_BUILDER_WEIGHTED : 0,
    };
    return kjt_builder_create(&desc, &encoder->builder, err);
}

void kjti_encoder_free(kjti_encoder *encoder)
{
    kjti_buffer_free(&encoder->labels);
    kjti_buffer_free(&encoder->dense);
    kjti_buffer_free(&encoder->lexer.scratch);
    kjt_builder_free(encoder->builder);
    kjt_spec_free(encoder->spec);
}

/* ---- Tokens ---- */

static bool is_listed(kjti_missing missing, kjti_span canonical)
{
    for (int64_t i = 0; i < missing.count; i++)
        if (kjti_span_equal(canonical, kjti_span_of(missing.tokens[i])))
            return true;
    return false;
}

static bool lists_integer(kjti_missing missing, int64_t value)
{
    char room[KJTI_INTEGER_TEXT];
    return missing.count > 0 && is_listed(missing, kjti_integer_text(value, room));
}

/* Whether the list has a number that equals value: "-999" stands for -999.0, and "-1.5" for -1.50. */
static bool lists_number(kjti_missing missing, double value, bool fp32)
{
    for (int64_t i = 0; i < missing.count; i++)
        if ((fp32 ? (float)missing.numbers[i] : missing.numbers[i]) == value)
            return true;
    return false;
}

/* Empties a trimmed token if it is listed as missing. */
static kjt_status clear_missing(kjti_encoder *encoder, kjti_missing missing, const kjti_id_rule *rule,
                                kjti_span *token, kjt_error *err)
{
    kjti_span canonical = *token;
    if (!rule->raw)
        KJTI_TRY(kjti_canonical_token(&encoder->lexer, *token, rule->fold_case, &canonical, err));
    kjti_integer integer;
    double number = 0;
    /* An integer is compared as one, because a double cannot tell large ids apart. */
    if (is_listed(missing, canonical) ||
        (rule->kind == KJTI_IDS_INT &&
         kjti_parse_integer(&encoder->lexer, *token, &integer, NULL) == KJT_OK &&
         integer.magnitude <= INT64_MAX &&
         lists_integer(missing, (int64_t)integer.magnitude * (integer.negative ? -1 : 1))) ||
        (rule->kind == KJTI_IDS_NUMBER &&
         kjti_parse_number(&encoder->lexer, *token, &number, NULL) == KJT_OK &&
         lists_number(missing, number, false)))
        token->size = 0;
    return KJT_OK;
}

kjt_status kjti_narrow(double value, float *narrowed, kjt_error *err)
{
    if (!(fabs(value) <= FLT_MAX))
        return kjti_fail(err, KJT_ERR_FORMAT, "%g is outside the range of fp32", value);
    *narrowed = (float)value;
    return KJT_OK;
}

kjt_status kjti_encoder_parse_weight(const kjti_encoder *encoder, kjti_span text, float *weight,
                                     kjt_error *err)
{
    double value = 0;
    if (kjti_trim(text).size == 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "an id has no weight");
    if (kjti_parse_number(&encoder->lexer, kjti_trim(text), &value, NULL) != KJT_OK)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the weight '%.*s' is not a number with the decimal mark '%c' (see --decimal)",
                         KJTI_QUOTED(text), encoder->lexer.decimal);
    return kjti_narrow(value, weight, err);
}

/* weight_text, unless NULL, overrides weight. It is read only if the token is an id. */
static inline kjt_status add_token(kjti_encoder *encoder, int64_t key, kjti_span token,
                                   const kjti_span *weight_text, float weight, kjt_error *err)
{
    const kjti_feature_spec *feature = &encoder->spec->features[key];
    token = kjti_trim(token);
    if (feature->missing.count > 0)
        KJTI_TRY(clear_missing(encoder, feature->missing, &feature->ids, &token, err));
    if (token.size == 0)
        return KJT_OK;
    int64_t id = 0;
    KJTI_TRY(kjti_id_of_token(&feature->ids, &encoder->lexer, token, &id, err));
    if (weight_text)
        KJTI_TRY(kjti_encoder_parse_weight(encoder, *weight_text, &weight, err));
    return kjti_open_push(encoder->builder, key, id, weight, err);
}

kjt_status kjti_encode_token(kjti_encoder *encoder, int64_t feature, kjti_span token, float weight,
                             kjt_error *err)
{
    return add_token(encoder, feature, token, NULL, weight, err);
}

kjt_status kjti_encode_values(kjti_encoder *encoder, int64_t feature, kjt_array values, const float *weights,
                              kjt_error *err)
{
    const kjti_feature_spec *spec = &encoder->spec->features[feature];
    for (int64_t i = 0; i < values.count; i++) {
        int64_t id = 0;
        if (values.type == KJT_F32) {
            const float value = ((const float *)values.data)[i];
            if (isnan(value) || lists_number(spec->missing, value, true))
                continue;
            KJTI_TRY(kjti_id_of_float(&spec->ids, value, &id, err));
        } else {
            if (lists_integer(spec->missing, kjt_int_at(values, i)))
                continue;
            id = kjti_id_of_integer(&spec->ids, kjt_int_at(values, i));
        }
        KJTI_TRY(kjti_open_push(encoder->builder, feature, id, weights ? weights[i] : 1, err));
    }
    return KJT_OK;
}

kjt_status kjti_encode_double(kjti_encoder *encoder, int64_t feature, double value, kjt_error *err)
{
    const kjti_feature_spec *spec = &encoder->spec->features[feature];
    if (isnan(value) || lists_number(spec->missing, value, false))
        return KJT_OK;
    int64_t id = 0;
    KJTI_TRY(kjti_id_of_double(&spec->ids, value, &id, err));
    return kjti_open_push(encoder->builder, feature, id, 1, err);
}

/* ---- Lists in cells ---- */

/* What is left of a list. rest.data is NULL after its last item. */
typedef struct list_cursor {
    const kjti_feature_spec *feature;
    kjti_span rest;
} list_cursor;

static list_cursor open_list(const kjti_feature_spec *feature, kjti_span cell)
{
    cell = kjti_trim(cell);
    if (feature->brackets && cell.size >= 2 && cell.data[0] == '[' && cell.data[cell.size - 1] == ']')
        cell = kjti_trim((kjti_span){cell.data + 1, cell.size - 2});
    return (list_cursor){feature, cell.size > 0 ? cell : (kjti_span){0}};
}

static const char *find(kjti_span text, kjti_span sought)
{
    if (sought.size == 1)
        return memchr(text.data, sought.data[0], (size_t)text.size);
    return sought.size > 1 ? memmem(text.data, (size_t)text.size, sought.data, (size_t)sought.size) : NULL;
}

/* Takes the text up to the next split. A run of spaces is one split, as in a list that NumPy aligned. */
static kjti_span take_until_split(list_cursor *list)
{
    const kjti_span rest = list->rest;
    const kjti_span split = list->feature->split;
    const char *stop = find(rest, split);
    if (!stop) {
        list->rest = (kjti_span){0};
        return rest;
    }
    list->rest = (kjti_span){stop + split.size, rest.size - (stop - rest.data) - split.size};
    if (split.size == 1 && split.data[0] == ' ')
        list->rest = kjti_trim(list->rest);
    return (kjti_span){rest.data, stop - rest.data};
}

static kjt_status take_item(list_cursor *list, kjti_span *item, kjt_error *err)
{
    const kjti_span rest = list->feature->brackets ? kjti_trim(list->rest) : (kjti_span){0};
    if (rest.size == 0 || (rest.data[0] != '\'' && rest.data[0] != '"')) {
        *item = take_until_split(list);
        return KJT_OK;
    }
    const char *close = memchr(rest.data + 1, rest.data[0], (size_t)rest.size - 1);
    if (close) {
        *item = (kjti_span){rest.data + 1, close - rest.data - 1};
        list->rest = (kjti_span){close + 1, rest.size - item->size - 2};
    }
    if (!close || memchr(item->data, '\\', (size_t)item->size) || kjti_trim(take_until_split(list)).size > 0)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the list item at %.*s is not one quoted string without backslash escapes",
                         KJTI_QUOTED(rest));
    return KJT_OK;
}

/* Cuts "id:weight" at its last separator, since a token may contain one too. */
static bool cut_weight(kjti_span *item, kjti_span separator, kjti_span *weight)
{
    for (int64_t at = item->size - separator.size; at >= 0; at--) {
        if (memcmp(item->data + at, separator.data, (size_t)separator.size) == 0) {
            *weight = (kjti_span){item->data + at + separator.size, item->size - at - separator.size};
            item->size = at;
            return true;
        }
    }
    return false;
}

static kjt_status encode_list(kjti_encoder *encoder, int64_t key, kjti_span cell,
                              const kjti_span *weight_cell, kjt_error *err)
{
    const kjti_feature_spec *feature = &encoder->spec->features[key];
    list_cursor items = open_list(feature, cell);
    list_cursor weights = weight_cell ? open_list(feature, *weight_cell) : (list_cursor){0};
    while (items.rest.data) {
        kjti_span item;
        kjti_span weight = {0};
        bool weighted = weight_cell != NULL;
        KJTI_TRY(take_item(&items, &item, err));
        if (weights.rest.data)
            KJTI_TRY(take_item(&weights, &weight, err));
        if (feature->weight_separator.size > 0)
            weighted = cut_weight(&item, feature->weight_separator, &weight);
        KJTI_TRY(add_token(encoder, key, item, weighted ? &weight : NULL, 1, err));
    }
    /* A single weight may stay behind when its id is missing. */
    if (feature->split.size > 0 && kjti_trim(weights.rest).size > 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "there are more weights than ids");
    return KJT_OK;
}

kjt_status kjti_encode_cell(kjti_encoder *encoder, int64_t feature, kjti_span cell, const kjti_span *weights,
                            kjt_error *err)
{
    const kjti_feature_spec *spec = &encoder->spec->features[feature];
    if (spec->split.size == 0 && spec->weight_separator.size == 0)
        return add_token(encoder, feature, cell, weights, 1, err);
    return encode_list(encoder, feature, cell, weights, err);
}

/* ---- Numbers ---- */

static kjt_status store_number(kjti_encoder *encoder, int64_t number, double value, kjt_error *err)
{
    const kjti_number_spec *spec = kjti_encoder_number(encoder, number);
    if (isnan(value) && !spec->has_default)
        return kjti_fail(err, KJT_ERR_FORMAT, "the label has no value, and no \"default\"");
    if (isnan(value))
        value = spec->default_value;
    if (spec->log)
        value = value + spec->shift > 1 ? log(value + spec->shift) : 0;
    return kjti_narrow(value, kjti_encoder_slot(encoder, number), err);
}

kjt_status kjti_encode_number(kjti_encoder *encoder, int64_t number, double value, kjt_error *err)
{
    const bool missing =
        lists_number(kjti_encoder_number(encoder, number)->missing, value, (float)value == value);
    return store_number(encoder, number, missing ? NAN : value, err);
}

kjt_status kjti_encode_number_text(kjti_encoder *encoder, int64_t number, kjti_span cell, kjt_error *err)
{
    static const kjti_id_rule as_number = {.kind = KJTI_IDS_NUMBER};
    const kjti_missing missing = kjti_encoder_number(encoder, number)->missing;
    cell = kjti_trim(cell);
    if (missing.count > 0)
        KJTI_TRY(clear_missing(encoder, missing, &as_number, &cell, err));
    double value = NAN;
    if (cell.size > 0)
        KJTI_TRY(kjti_parse_number(&encoder->lexer, cell, &value, err));
    return store_number(encoder, number, value, err);
}

/* ---- Bags ---- */

static kjti_bag open_bag(const kjti_key_column *column)
{
    return (kjti_bag){kjt_i64(kjti_open_ids(column), kjti_open_length(column)), sizeof(int64_t),
                      kjti_open_weights(column)};
}

static kjt_status cross(kjt_builder *builder, int64_t key, const kjti_feature_spec *feature, kjt_error *err)
{
    const kjti_bag a = open_bag(&builder->columns[feature->crossed[0]]);
    const kjti_bag b = open_bag(&builder->columns[feature->crossed[1]]);
    int64_t size = 0;
    KJTI_TRY(kjti_cross_size(a.ids.count, b.ids.count, &size, err));
    KJTI_TRY(kjti_open_resize(builder, key, size, err));
    const kjti_key_column *column = &builder->columns[key];
    kjti_cross_bags(a, b, feature->ids.buckets, feature->ids.seed, kjti_open_ids(column),
                    kjti_open_weights(column));
    return KJT_OK;
}

static kjt_status thin_out(kjt_builder *builder, int64_t key, const kjti_selection *selection, kjt_error *err)
{
    const kjti_key_column *column = &builder->columns[key];
    const kjti_bag bag = open_bag(column);
    const int64_t kept = kjti_select(selection, bag, kjti_open_ids(column), kjti_open_weights(column));
    return kjti_open_resize(builder, key, kept - bag.ids.count, err);
}

static kjt_status close_bag(kjti_encoder *encoder, int64_t key, kjt_error *err)
{
    const kjti_feature_spec *feature = &encoder->spec->features[key];
    kjt_builder *builder = encoder->builder;
    if (feature->is_cross)
        KJTI_TRY(cross(builder, key, feature, err));
    if (feature->selects)
        KJTI_TRY(thin_out(builder, key, &feature->selection, err));
    if (feature->has_default && kjti_open_length(&builder->columns[key]) == 0)
        KJTI_TRY(kjti_open_push(builder, key, feature->default_id, 1, err));
    return KJT_OK;
}

kjt_status kjti_encoder_close_bag(kjti_encoder *encoder, int64_t feature, kjt_error *err)
{
    const kjt_status status = close_bag(encoder, feature, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "feature '%s'", encoder->spec->features[feature].name);
    return status;
}

/* ---- Samples and batches ---- */

/* A buffer's size covers the samples that have ended; the current one's row lies just past it. */
static kjt_status reserve_row(kjti_buffer *rows, int64_t num_samples, int64_t cols, kjt_error *err)
{
    rows->size = num_samples * cols * (int64_t)sizeof(float);
    return kjti_buffer_reserve(rows, cols * (int64_t)sizeof(float), err);
}

kjt_status kjti_encoder_begin_sample(kjti_encoder *encoder, kjt_error *err)
{
    encoder->num_finished = 0;
    KJTI_TRY(reserve_row(&encoder->dense, encoder->builder->num_samples, encoder->num_dense, err));
    return reserve_row(&encoder->labels, encoder->builder->num_samples, encoder->num_labels, err);
}

kjt_status kjti_encoder_end_sample(kjti_encoder *encoder, kjt_error *err)
{
    for (int64_t k = 0; k < encoder->spec->num_features; k++) {
        const kjti_feature_spec *feature = &encoder->spec->features[k];
        const kjti_key_column *column = &encoder->builder->columns[k];
        const bool takes_default = feature->has_default && kjti_open_length(column) == 0;
        if ((feature->is_cross || feature->selects || takes_default) && !column->shared)
            KJTI_TRY(kjti_encoder_close_bag(encoder, k, err));
    }
    return kjt_builder_end_sample(encoder->builder, err);
}

kjt_status kjti_encoder_append(kjti_encoder *encoder, const kjti_encoder *other, kjt_error *err)
{
    const int64_t column_size = other->builder->num_samples * (int64_t)sizeof(float);
    KJTI_TRY(kjti_encoder_begin_sample(encoder, err));
    KJTI_TRY(kjti_buffer_append(&encoder->dense, other->dense.data, encoder->num_dense * column_size, err));
    KJTI_TRY(
        kjti_buffer_append(&encoder->labels, other->labels.data, encoder->num_labels * column_size, err));
    return kjti_builder_append(encoder->builder, other->builder, err);
}

kjt_status kjti_encoder_finish(kjti_encoder *encoder, kjt_tensor **tensor, kjt_error *err)
{
    const int64_t num_samples = encoder->builder->num_samples;
    KJTI_TRY(kjt_builder_finish(encoder->builder, tensor, err));
    encoder->num_finished = num_samples;
    return KJT_OK;
}

kjt_matrix kjti_encoder_dense(const kjti_encoder *encoder)
{
    return kjt_matrix_f32((float *)encoder->dense.data, encoder->num_finished, encoder->num_dense);
}

kjt_matrix kjti_encoder_labels(const kjti_encoder *encoder)
{
    return kjt_matrix_f32((float *)encoder->labels.data, encoder->num_finished, encoder->num_labels);
}
