#include "rows/encoder.h"

#include <float.h>
#include <math.h>

/* ---- Values ---- */

static kjt_status narrow(double value, float *narrowed, kjt_error *err)
{
    if (!(fabs(value) <= FLT_MAX))
        return kjti_fail(err, KJT_ERR_FORMAT, "%g is outside the range of fp32", value);
    *narrowed = (float)value;
    return KJT_OK;
}

static kjt_status read_any_weight(const kjti_lexer *lexer, const kjti_value *given, float *weight,
                                  kjt_error *err)
{
    const bool is_text = given->kind == KJTI_TEXT;
    if (!kjti_has_value(given) || (is_text && kjti_trim(given->text).size == 0))
        return kjti_fail(err, KJT_ERR_FORMAT, "an id has no weight");
    double number = is_text ? 0 : given->number;
    if (is_text && kjti_parse_number(lexer, kjti_trim(given->text), &number, NULL) != KJT_OK)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the weight '%.*s' is not a number with the decimal mark '%c' (see --decimal)",
                         KJTI_QUOTED(given->text), lexer->decimal);
    return narrow(number, weight, err);
}

static inline kjt_status read_weight(const kjti_lexer *lexer, const kjti_value *given, float *weight,
                                     kjt_error *err)
{
    double number = 0;
    if (given->kind != KJTI_TEXT || !kjti_read_few_decimals(lexer, given->text, &number))
        return read_any_weight(lexer, given, weight, err);
    *weight = (float)number;
    return KJT_OK;
}

/* Trims text, and finds whether the value is there and is not listed as missing. */
static inline kjt_status is_present(kjti_lexer *lexer, const kjti_missing *missing, const kjti_id_rule *rule,
                                    kjti_value *value, bool *present, kjt_error *err)
{
    if (value->kind == KJTI_TEXT)
        value->text = kjti_trim(value->text);
    *present = value->kind == KJTI_TEXT ? value->text.size > 0 : kjti_has_value(value);
    if (!*present || missing->count == 0)
        return KJT_OK;
    bool listed = false;
    KJTI_TRY(kjti_is_missing(missing, rule, lexer, value, &listed, err));
    *present = !listed;
    return KJT_OK;
}

/* The weight may be NULL, and is judged only once the value has proved to be an id. */
static inline kjt_status add_value(kjti_encoder *encoder, int64_t key, kjti_value *value,
                                   const kjti_value *weight, float scale, kjt_error *err)
{
    const kjti_feature_spec *feature = &encoder->spec->features[key];
    bool present = false;
    KJTI_TRY(is_present(&encoder->lexer, &feature->missing, &feature->ids, value, &present, err));
    if (!present)
        return KJT_OK;
    int64_t id = 0;
    if (value->kind == KJTI_INTEGER && feature->ids.kind < KJTI_IDS_BOOL)
        id = kjti_id_of_integer(&feature->ids, value->integer);
    else if (value->kind != KJTI_TEXT || !kjti_id_of_digits(&feature->ids, value->text, &id))
        KJTI_TRY(kjti_id_of_value(&feature->ids, &encoder->lexer, value, &id, err));
    float own = 1;
    if (weight)
        KJTI_TRY(read_weight(&encoder->lexer, weight, &own, err));
    return kjti_open_push(encoder->builder, key, id, own * scale, err);
}

/* ---- Cells of ids ---- */

static kjt_status refuse_extra_weights(kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_FORMAT, "there are more weights than ids");
}

static kjt_status add_written_list(kjti_encoder *encoder, int64_t key, kjti_span text,
                                   const kjti_span *weight_text, float scale, kjt_error *err)
{
    const kjti_feature_spec *feature = &encoder->spec->features[key];
    kjti_list items = kjti_open_list(&feature->list, text);
    kjti_list weights = weight_text ? kjti_open_list(&feature->list, *weight_text) : (kjti_list){0};
    while (items.rest.data) {
        kjti_span item;
        kjti_value weight = {KJTI_TEXT};
        bool weighted = weight_text != NULL;
        KJTI_TRY(kjti_take_item(&items, &item, err));
        if (weights.rest.data)
            KJTI_TRY(kjti_take_item(&weights, &weight.text, err));
        if (feature->weight_separator.size > 0)
            weighted = kjti_cut_weight(&item, feature->weight_separator, &weight.text);
        KJTI_TRY(add_value(encoder, key, &(kjti_value){KJTI_TEXT, .text = item}, weighted ? &weight : NULL,
                           scale, err));
    }
    /* A single weight may stay behind when its id is missing. */
    return feature->list.split.size > 0 && kjti_trim(weights.rest).size > 0 ? refuse_extra_weights(err)
                                                                            : KJT_OK;
}

static kjt_status add_items(kjti_encoder *encoder, int64_t key, const kjti_cell *cell,
                            const kjti_cell *weights, kjt_error *err)
{
    kjti_cell own_weights = *cell;
    if (cell->kind == KJTI_CELL_LIST && cell->list.weight) {
        own_weights.list.item = cell->list.weight;
        weights = &own_weights;
    }
    if (weights && weights->kind != KJTI_CELL_VALUE && kjti_count_items(weights) > kjti_count_items(cell))
        return refuse_extra_weights(err);
    const bool weights_in_text = encoder->spec->features[key].weight_separator.size > 0 && !weights;
    for (int64_t i = 0; i < kjti_count_items(cell); i++) {
        const float scale = !cell->scales ? 1 : cell->scales[cell->kind == KJTI_CELL_NUMBERS ? i : 0];
        kjti_value item;
        kjti_value weight;
        KJTI_TRY(kjti_read_item(cell, i, &item, err));
        if (weights)
            KJTI_TRY(kjti_read_item(weights, i, &weight, err));
        KJTI_TRY(weights_in_text && item.kind == KJTI_TEXT
                     ? add_written_list(encoder, key, item.text, NULL, scale, err)
                     : add_value(encoder, key, &item, weights ? &weight : NULL, scale, err));
    }
    return KJT_OK;
}

kjt_status kjti_encode_ids(kjti_encoder *encoder, int64_t feature, const kjti_cell *cell,
                           const kjti_cell *weights, kjt_error *err)
{
    if (cell->kind == KJTI_CELL_NUMBERS && !weights) {
        for (int64_t i = 0; i < cell->numbers.count; i++) {
            kjti_value number = kjti_value_at(cell->numbers, i);
            KJTI_TRY(add_value(encoder, feature, &number, NULL, cell->scales ? cell->scales[i] : 1, err));
        }
        return KJT_OK;
    }
    if (!kjti_is_text_cell(cell) || kjti_is_one_token(&encoder->spec->features[feature]))
        return add_items(encoder, feature, cell, weights, err);
    if (weights && !kjti_is_text_cell(weights))
        return kjti_fail(err, KJT_ERR_FORMAT, "it is text to split, so its weights must be such text too");
    return add_written_list(encoder, feature, cell->value.text, weights ? &weights->value.text : NULL,
                            cell->scales ? *cell->scales : 1, err);
}

/* ---- Numbers ---- */

kjt_status kjti_transform_number(const kjti_number_spec *spec, double value, float *result, kjt_error *err)
{
    if (spec->transform == KJTI_LOG)
        value = value + spec->shift > 1 ? log(value + spec->shift) : 0;
    else if (spec->transform == KJTI_STANDARDIZE)
        value = (value + spec->shift) / spec->std;
    else if (spec->transform == KJTI_THRESHOLD && isfinite(value))
        value = value >= spec->threshold || value == (float)spec->threshold; /* 0.7f is less than 0.7 */
    return narrow(value, result, err);
}

/* Under "positive" too, a number stays itself, as it does in a format with types. */
static kjt_status label_of_text(const kjti_lexer *lexer, const kjti_number_spec *spec, kjti_span text,
                                double *label, kjt_error *err)
{
    kjt_error fault;
    const int word = kjti_boolean_word(text);
    if (word < 0 && kjti_parse_number(lexer, text, label, spec->positive ? NULL : &fault) == KJT_OK)
        return KJT_OK;
    if (word < 0 && !spec->positive)
        return kjti_fail(err, fault.status, "%s; --skip-bad-rows skips such rows", fault.message);
    *label = spec->positive ? kjti_span_equal(kjti_trim(text), kjti_span_of(spec->positive)) : word % 2;
    return KJT_OK;
}

kjt_status kjti_read_number(kjti_encoder *encoder, const kjti_number_spec *spec, const kjti_cell *cell,
                            float *slot, kjt_error *err)
{
    static const kjti_id_rule as_number = {.kind = KJTI_IDS_NUMBER};
    if (kjti_count_items(cell) > 1)
        return kjti_fail(err, KJT_ERR_FORMAT, "it holds a list, but takes one number");
    kjti_value value;
    KJTI_TRY(kjti_read_item(cell, 0, &value, err));
    /* A number that fp32 can hold is listed as missing if a listed one rounds to it. */
    if (value.kind != KJTI_TEXT && value.kind != KJTI_NO_VALUE)
        value = kjti_float_value(value.number, (float)value.number == value.number);
    bool present = false;
    KJTI_TRY(is_present(&encoder->lexer, &spec->missing, &as_number, &value, &present, err));
    if (!present && !spec->has_default)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the label has no value, and no \"default\"; --skip-bad-rows skips such rows");
    double read = !present ? spec->default_value : value.kind == KJTI_TEXT ? 0 : value.number;
    if (present && value.kind == KJTI_TEXT)
        KJTI_TRY(spec->is_label ? label_of_text(&encoder->lexer, spec, value.text, &read, err)
                                : kjti_parse_number(&encoder->lexer, value.text, &read, err));
    return kjti_store_number(encoder, spec, slot, read, err);
}

/* ---- Keys ---- */

static inline kjt_status key_of_value(kjti_lexer *lexer, kjti_value value, uint64_t *key, kjt_error *err)
{
    static const kjti_id_rule rule = KJTI_KEY_RULE;
    bool present = false;
    *key = KJTI_NO_KEY;
    KJTI_TRY(is_present(lexer, &(kjti_missing){0}, &rule, &value, &present, err));
    return present ? kjti_id_of_value(&rule, lexer, &value, (int64_t *)key, err) : KJT_OK;
}

kjt_status kjti_encode_key(kjti_encoder *encoder, const kjti_cell *cell, uint64_t *key, kjt_error *err)
{
    if (kjti_count_items(cell) > 1)
        return kjti_fail(err, KJT_ERR_FORMAT, "it holds a list, but a join takes one key");
    kjti_value value;
    KJTI_TRY(kjti_read_item(cell, 0, &value, err));
    return key_of_value(&encoder->lexer, value, key, err);
}

static uint64_t *open_marks(const kjti_encoder *encoder)
{
    return (uint64_t *)(encoder->marks.data + encoder->marks.size);
}

/* ---- Bags ---- */

/* The bag of a row that is repeated came with its first sample. */
static kjti_bag open_bag(const kjti_encoder *encoder, int64_t key)
{
    const kjt_builder *builder = encoder->builder;
    const kjti_key_column *column = &builder->columns[key];
    int64_t start = kjti_open_start(column);
    if (encoder->row_sample >= 0 && encoder->spec->features[key].per_row)
        start =
            encoder->row_sample
                ? ((const int64_t *)builder->ends.data)[(encoder->row_sample - 1) * builder->num_keys + key]
                : 0;
    return (kjti_bag){kjt_i64(kjti_advance(column->values.data, start * (int64_t)sizeof(int64_t)),
                              column->num_entries - start),
                      sizeof(int64_t), kjti_advance(column->weights.data, start * (int64_t)sizeof(float))};
}

static kjt_status cross(kjti_encoder *encoder, int64_t key, const kjti_feature_spec *feature, kjt_error *err)
{
    kjt_builder *builder = encoder->builder;
    const kjti_bag a = open_bag(encoder, feature->crossed[0]);
    const kjti_bag b = open_bag(encoder, feature->crossed[1]);
    int64_t size = 0;
    KJTI_TRY(kjti_cross_size(a.ids.count, b.ids.count, &size, err));
    kjti_key_column *column = &builder->columns[key];
    if (column->only_counted) {
        column->num_entries += kjti_max(size, feature->has_default);
        return KJT_OK;
    }
    KJTI_TRY(kjti_open_resize(builder, key, size, err));
    kjti_cross_bags(a, b, feature->ids.buckets, feature->ids.seed, kjti_open_ids(column),
                    kjti_open_weights(column));
    return KJT_OK;
}

static kjt_status thin_out(kjti_encoder *encoder, int64_t key, const kjti_selection *selection,
                           kjt_error *err)
{
    kjt_builder *builder = encoder->builder;
    const kjti_key_column *column = &builder->columns[key];
    const kjti_bag bag = open_bag(encoder, key);
    const int64_t kept = kjti_select(selection, bag, kjti_open_ids(column), kjti_open_weights(column));
    return kjti_open_resize(builder, key, kept - bag.ids.count, err);
}

static kjt_status count_pairs(kjti_encoder *encoder, int64_t key, kjt_error *err)
{
    encoder->open_pairs += kjti_open_length(&encoder->builder->columns[key]);
    encoder->batch_is_full = encoder->open_pairs > kjti_room_for_pairs(encoder);
    if (encoder->batch_is_full)
        return kjti_fail(err, KJT_ERR_LIMIT,
                         "the crosses of one batch may have %d pairs, which %" PRId64
                         " samples reach; use a smaller batch, or shorter bags with \"keep_last\"",
                         KJT_MAX_CROSS_IDS, encoder->builder->num_samples + 1);
    return KJT_OK;
}

static inline kjt_status close_bag(kjti_encoder *encoder, int64_t key, kjt_error *err)
{
    const kjti_feature_spec *feature = &encoder->spec->features[key];
    kjt_builder *builder = encoder->builder;
    if (feature->is_cross)
        KJTI_TRY(cross(encoder, key, feature, err));
    if (feature->selects)
        KJTI_TRY(thin_out(encoder, key, &feature->selection, err));
    if (feature->is_cross)
        KJTI_TRY(count_pairs(encoder, key, err));
    if (feature->has_default && kjti_open_length(&builder->columns[key]) == 0)
        KJTI_TRY(kjti_open_push(builder, key, feature->default_id, 1, err));
    return KJT_OK;
}

static kjt_status blame_feature(const kjti_encoder *encoder, int64_t key, kjt_status status, kjt_error *err)
{
    if (status != KJT_OK)
        kjti_prefix_error(err, "feature '%s'", encoder->spec->features[key].name);
    return status;
}

kjt_status kjti_encoder_close_bag(kjti_encoder *encoder, int64_t feature, kjt_error *err)
{
    return blame_feature(encoder, feature, close_bag(encoder, feature, err), err);
}

/* ---- Rows ---- */

static kjt_status blame_row(const kjti_layout *layout, const kjti_row *row, kjt_status status, kjt_error *err)
{
    if (status != KJT_OK)
        kjti_prefix_error(err, "%s %" PRId64, layout->row_noun, row->line);
    return status;
}

static kjt_status blame_cell(const kjti_layout *layout, const kjti_row *row, int64_t column,
                             const char *reader, kjt_status status, kjt_error *err)
{
    const char *name =
        layout->names ? layout->names[layout->positions[column]] : layout->columns[column].name;
    if (name)
        kjti_prefix_error(err, "%s %" PRId64 ", column '%s'", layout->row_noun, row->line, name);
    else
        kjti_prefix_error(err, "%s %" PRId64 ", column %" PRId64 " ('%s')", layout->row_noun, row->line,
                          layout->positions[column], reader);
    return status;
}

static kjt_status add_flag(kjti_encoder *encoder, int64_t key, const kjti_cell *cell, int64_t offset,
                           kjt_error *err)
{
    static const kjti_id_rule as_boolean = {.kind = KJTI_IDS_BOOL};
    const kjti_feature_spec *feature = &encoder->spec->features[key];
    if (kjti_count_items(cell) > 1)
        return kjti_fail(err, KJT_ERR_FORMAT, "it holds a list, but a flag is true or false");
    kjti_value value;
    bool present = false;
    int64_t is_set = 0;
    KJTI_TRY(kjti_read_item(cell, 0, &value, err));
    KJTI_TRY(is_present(&encoder->lexer, &feature->missing, &feature->ids, &value, &present, err));
    if (present)
        KJTI_TRY(kjti_id_of_value(&as_boolean, &encoder->lexer, &value, &is_set, err));
    return is_set ? kjti_open_push(encoder->builder, key, kjti_reduce(&feature->ids, offset), 1, err)
                  : KJT_OK;
}

static kjt_status add_range(kjti_encoder *encoder, const kjti_layout *layout, const kjti_row *row,
                            int64_t key, kjt_error *err)
{
    const int64_t first = layout->positions[key];
    const int64_t end = kjti_end_of_column(layout, key, row->count);
    for (int64_t position = first; position < end; position++) {
        const kjti_cell cell = kjti_cell_at(row, position);
        const kjt_status status = encoder->spec->features[key].flags
                                      ? add_flag(encoder, key, &cell, position - first, err)
                                      : kjti_encode_ids(encoder, key, &cell, NULL, err);
        if (status != KJT_OK) {
            if (position > first)
                kjti_prefix_error(err, "%" PRId64 " column%s after it", position - first,
                                  position - first > 1 ? "s" : "");
            return status;
        }
    }
    return KJT_OK;
}

/* Most of a side table's bags wait for the end of the batch, but a cross needs its own now. */
static kjt_status add_crossed_side_bag(kjti_encoder *encoder, int64_t key, kjt_error *err)
{
    const kjti_feature_spec *feature = &encoder->spec->features[key];
    const int64_t join = feature->origin - KJTI_OF_JOIN;
    const kjti_side_table *table = &encoder->spec->sides->tables[join];
    return kjti_add_side_bag(encoder->builder, key, table, kjti_side_row(table, open_marks(encoder)[join]),
                             feature->side_index, err);
}

static kjt_status add_cell(kjti_encoder *encoder, const kjti_layout *layout, const kjti_row *row, int64_t key,
                           kjt_error *err)
{
    if (encoder->spec->features[key].is_range)
        return add_range(encoder, layout, row, key, err);
    const int64_t weights_at = layout->positions[kjti_weights_of(layout, key)];
    const kjti_cell cell = kjti_cell_at(row, layout->positions[key]);
    const kjti_cell weights = weights_at >= 0 ? kjti_cell_at(row, weights_at) : cell;
    return kjti_encode_ids(encoder, key, &cell, weights_at >= 0 ? &weights : NULL, err);
}

static kjt_status encode_features(kjti_encoder *encoder, const kjti_layout *layout, const kjti_row row,
                                  kjt_error *err)
{
    const int64_t num_features = encoder->spec->num_features;
    const int64_t *positions = layout->positions;
    const int64_t *weights_at = positions + kjti_weights_of(layout, 0);
    const kjti_feature_spec *feature = encoder->spec->features;
    for (int64_t k = 0; k < num_features; k++, feature++) {
        kjt_status status = KJT_OK;
        if (row.texts && kjti_is_one_token(feature) && !feature->is_range && weights_at[k] < 0 &&
            positions[k] >= 0) {
            const kjti_span text = kjti_text_at(&row, positions[k]);
            int64_t id = 0;
            if (feature->missing.count == 0 && !feature->selects &&
                kjti_id_of_digits(&feature->ids, text, &id)) {
                KJTI_TRY(kjti_open_push(encoder->builder, k, id, 1, err));
                continue;
            }
            if (text.size > 0)
                status = add_value(encoder, k, &(kjti_value){KJTI_TEXT, .text = text}, NULL, 1, err);
        } else if (feature->origin >= KJTI_OF_JOIN || (row.repeats && feature->per_row)) {
            if (feature->origin >= KJTI_OF_JOIN && feature->is_crossed)
                KJTI_TRY(add_crossed_side_bag(encoder, k, err));
            continue;
        } else if (positions[k] >= 0) {
            status = add_cell(encoder, layout, &row, k, err);
        }
        if (status != KJT_OK)
            return blame_cell(layout, &row, k, feature->name, status, err);
        if ((status = close_bag(encoder, k, err)) != KJT_OK)
            return blame_row(layout, &row, blame_feature(encoder, k, status, err), err);
    }
    return KJT_OK;
}

static inline kjt_status encode_number(kjti_encoder *encoder, const kjti_row *row, int64_t number,
                                       int64_t position, kjt_error *err)
{
    const kjti_number_spec *spec = kjti_spec_of_number(encoder, number);
    const kjti_span text = row->texts ? kjti_text_at(row, position) : (kjti_span){0};
    uint64_t count = 0;
    /* Empty cells come at random, so nothing here branches on them. */
    if (row->texts && spec->missing.count == 0 && text.size + spec->has_default > 0 &&
        kjti_read_few_digits(text, &count)) {
        const double choices[] = {spec->default_value, (double)(int64_t)count};
        return kjti_store_number(encoder, spec, kjti_encoder_slot(encoder, number), choices[text.size > 0],
                                 err);
    }
    const bool is_item_label = spec->origin == KJTI_OF_ITEM && number >= encoder->num_dense;
    const kjti_cell cell = is_item_label ? *row->item_label : kjti_cell_at(row, position);
    return kjti_encode_number(encoder, number, &cell, err);
}

static kjt_status encode_marks(kjti_encoder *encoder, const kjti_layout *layout, const kjti_row *row,
                               kjt_error *err)
{
    const kjt_spec *spec = encoder->spec;
    uint64_t *marks = open_marks(encoder);
    for (int64_t j = 0; j < spec->num_joins; j++) {
        const int64_t position = layout->positions[kjti_key_of(layout, j)];
        const kjt_status status =
            row->texts
                ? key_of_value(&encoder->lexer, kjti_text_value(kjti_text_at(row, position)), &marks[j], err)
                : kjti_encode_key(encoder, position < row->count ? &row->cells[position] : &(kjti_cell){0},
                                  &marks[j], err);
        if (status != KJT_OK)
            return blame_cell(layout, row, kjti_key_of(layout, j), spec->joins[j].name, status, err);
    }
    if (encoder->num_marks > spec->num_joins)
        marks[spec->num_joins] = !row->repeats;
    if (!row->repeats || encoder->row_sample < 0)
        encoder->row_sample = row->repeats ? encoder->builder->num_samples - 1 : -1;
    return KJT_OK;
}

static kjt_status encode_cells(kjti_encoder *encoder, const kjti_layout *layout, const kjti_row *row,
                               kjt_error *err)
{
    if (encoder->num_marks > 0)
        KJTI_TRY(encode_marks(encoder, layout, row, err));
    KJTI_TRY(encode_features(encoder, layout, *row, err));
    for (int64_t n = 0, column = kjti_first_number(layout); n < layout->num_numbers; n++, column++) {
        const int64_t position = layout->positions[column];
        const kjt_status status = position >= 0 ? encode_number(encoder, row, n, position, err) : KJT_OK;
        if (status != KJT_OK)
            return blame_cell(layout, row, column, kjti_spec_of_number(encoder, n)->name, status, err);
    }
    return blame_row(layout, row, kjti_encoder_end_sample(encoder, err), err);
}

kjt_status kjti_encode_sample(kjti_encoder *encoder, const kjti_layout *layout, const kjti_row *row,
                              kjt_error *err)
{
    kjti_encoder_follow(encoder, layout);
    KJTI_TRY(kjti_encoder_begin_sample(encoder, err));
    const kjt_status status = encode_cells(encoder, layout, row, err);
    if (status != KJT_OK)
        kjti_encoder_cancel_sample(encoder);
    return status;
}
