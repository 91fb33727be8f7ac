/* Samples that come as columns. The first is added like any other, which settles where each field goes. The
 * rest then follow a column at a time, unless some bag depends on several. */
#include <kjt/request.h>

#include "rows/request/entries.h"
#include "rows/runs.h"

enum {
    MOST_PREFETCHED = 4096 /* bytes of a column */
};

typedef struct table {
    kjt_request *request;
    const kjt_column *columns;
    int64_t num_columns;
    kjt_field *fields; /* of one sample */
} table;

/* ---- Reading columns ---- */

/* Whether they start at 0 or later, never fall, and end among the values. */
static bool are_sound(kjt_array offsets, int64_t num_values)
{
    uint64_t signs = (uint64_t)kjt_int_at(offsets, 0);
    for (int64_t i = 1; i < offsets.count; i++) {
        const uint64_t offset = (uint64_t)kjt_int_at(offsets, i);
        signs |= offset | (offset - (uint64_t)kjt_int_at(offsets, i - 1));
    }
    return signs >> 63 == 0 && kjt_int_at(offsets, offsets.count - 1) <= num_values;
}

static kjt_status check_offsets(kjt_array offsets, int64_t num_samples, int64_t num_values, kjt_error *err)
{
    KJTI_TRY(kjti_check_array(offsets, KJTI_INTEGERS, "offsets", err));
    if (offsets.count != num_samples + 1)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "it has %" PRId64 " offsets, but %" PRId64 " samples need one more", offsets.count,
                         num_samples);
    if (are_sound(offsets, num_values))
        return KJT_OK;
    KJTI_TRY(kjti_check_indices(offsets, 0, num_values + 1, "offsets", err));
    for (int64_t i = 1; i < offsets.count; i++)
        if (kjt_int_at(offsets, i) < kjt_int_at(offsets, i - 1))
            return kjti_fail(err, KJT_ERR_INVALID, "offsets[%" PRId64 "] is less than the one before", i);
    return KJT_OK;
}

static kjt_status check_column(const kjt_column *column, int64_t num_samples, kjt_error *err)
{
    KJTI_TRY(kjti_check_array(column->values, KJTI_FIELD_TYPES, "values", err));
    const bool has_offsets = column->offsets.type != KJT_NONE;
    if (column->texts && (column->values.count > 0 || has_offsets))
        return kjti_fail(err, KJT_ERR_INVALID, "it has texts, and also values or offsets");
    if (has_offsets)
        return check_offsets(column->offsets, num_samples, column->values.count, err);
    if (!column->texts && column->values.count != num_samples)
        return kjti_fail(err, KJT_ERR_INVALID, "it has %" PRId64 " values for %" PRId64 " samples",
                         column->values.count, num_samples);
    return KJT_OK;
}

static inline int64_t first_value(kjt_array offsets, int64_t sample)
{
    return offsets.type != KJT_NONE ? kjt_int_at(offsets, sample) : sample;
}

static inline kjt_field field_at(const kjt_column *column, int64_t sample)
{
    const int64_t first = first_value(column->offsets, sample);
    kjt_field field = kjt_text_field(column->name, column->texts ? column->texts[sample] : NULL);
    field.weights = column->weights ? column->weights + first : NULL;
    if (!column->texts) {
        field.values = column->values;
        field.values.data = kjti_advance(field.values.data, first * kjti_type_size(field.values.type));
        field.values.count = first_value(column->offsets, sample + 1) - first;
    }
    return field;
}

static const kjt_field *fields_at(const table *given, int64_t sample)
{
    for (int64_t c = 0; c < given->num_columns; c++)
        given->fields[c] = field_at(&given->columns[c], sample);
    return given->fields;
}

/* ---- Runs. Their failures have no message: the samples are then added one by one, to find it. ---- */

typedef struct run {
    const table *given;
    int64_t first;
    int64_t count;
    kjti_cell cells[KJTI_RUN_ROWS];
} run;

static bool is_given(const kjt_request *request, int64_t input)
{
    return request->inputs[input].given_in == request->call;
}

static bool is_from_side(const kjt_request *request, int64_t input)
{
    return is_given(request, input) && request->inputs[input].given_by == KJTI_BY_SIDE_TABLE;
}

static bool takes_runs(const kjt_request *request)
{
    const kjt_spec *spec = request->encoder.spec;
    for (int64_t k = 0; k < spec->num_features; k++) {
        const kjti_request_input *input = &request->inputs[k];
        const bool is_involved = spec->features[k].is_cross || input->sharing ||
                                 is_given(request, spec->num_features + k) ||
                                 (is_given(request, k) && input->given_by == KJTI_BY_SEVERAL_FIELDS);
        if (is_involved && !request->encoder.builder->columns[k].shared)
            return false;
    }
    return true;
}

/* NULL if the input has none. */
static const kjt_column *column_of(const run *samples, int64_t input)
{
    const kjt_request *request = samples->given->request;
    return is_given(request, input) ? &samples->given->columns[request->inputs[input].given_by] : NULL;
}

static bool has_single_values(const kjt_column *column)
{
    return column && !column->texts && !column->weights && column->offsets.type == KJT_NONE;
}

/* key is the feature that reads them, or -1. */
static kjt_status read_cells(run *samples, const kjt_column *column, int64_t key)
{
    if (!column) {
        memset(samples->cells, 0, (size_t)samples->count * sizeof *samples->cells);
        return KJT_OK;
    }
    if (has_single_values(column)) {
        const kjt_array values = column->values;
        for (int64_t i = 0; i < samples->count; i++) {
            samples->cells[i].kind = KJTI_CELL_VALUE;
            samples->cells[i].value = kjti_value_at(values, samples->first + i);
            samples->cells[i].scales = NULL;
        }
        return KJT_OK;
    }
    const kjt_request *request = samples->given->request;
    for (int64_t i = 0; i < samples->count; i++) {
        const kjt_field field = field_at(column, samples->first + i);
        if (field.size > KJT_MAX_ROW_BYTES || (key >= 0 && (kjti_has_several_items(request, key, &field) ||
                                                            kjti_has_entries(request, key, &field))))
            return KJT_ERR_INVALID;
        samples->cells[i] = kjti_cell_of_field(&field);
    }
    return KJT_OK;
}

static int64_t *ends_of(const kjt_builder *builder, int64_t sample)
{
    return (int64_t *)builder->ends.data + sample * builder->num_keys;
}

/* Whether each value is an id, by itself. Such a column needs no cells. */
static bool has_plain_integers(const kjt_column *column, const kjti_encoder *encoder, int64_t key)
{
    const kjti_feature_spec *feature = &encoder->spec->features[key];
    return column && !column->texts && (KJTI_INTEGERS >> column->values.type & 1) &&
           feature->ids.kind < KJTI_IDS_BOOL && feature->missing.count == 0 && !feature->selects &&
           !encoder->builder->weighted && !(feature->has_default && column->offsets.type != KJT_NONE);
}

static kjt_status add_plain_integers(const run *samples, const kjt_column *column, int64_t key)
{
    const kjti_encoder *encoder = &samples->given->request->encoder;
    const kjti_id_rule rule = encoder->spec->features[key].ids;
    const kjt_array values = column->values, offsets = column->offsets;
    const int64_t first = samples->first, count = samples->count, step = encoder->builder->num_keys;
    const int64_t start = first_value(offsets, first), size = first_value(offsets, first + count) - start;
    kjti_key_column *bags = &encoder->builder->columns[key];
    const int64_t shift = bags->num_entries - start;
    KJTI_TRY(kjti_open_resize(encoder->builder, key, size, NULL));
    int64_t *ids = kjti_open_ids(bags);
    int64_t *ends = ends_of(encoder->builder, encoder->builder->num_samples) + key;
    if (rule.kind <= KJTI_IDS_HEX && !rule.buckets && !rule.wrap_int32 && values.type == KJT_I64)
        kjti_copy(ids, kjti_advance(values.data, start * (int64_t)sizeof *ids), size * (int64_t)sizeof *ids);
    else if (rule.kind <= KJTI_IDS_HEX)
        for (int64_t i = 0; i < size; i++)
            ids[i] = kjti_reduce(&rule, kjt_int_at(values, start + i));
    else
        for (int64_t i = 0; i < size; i++)
            ids[i] = kjti_id_of_integer(&encoder->spec->features[key].ids, kjt_int_at(values, start + i));
    for (int64_t i = 0; i < count; i++)
        ends[i * step] = shift + first_value(offsets, first + i + 1);
    bags->num_ended = bags->num_entries;
    return KJT_OK;
}

static kjt_status add_feature(run *samples, int64_t key)
{
    kjt_request *request = samples->given->request;
    const kjt_builder *builder = request->encoder.builder;
    if (builder->columns[key].shared) { /* only its last end is ever read */
        ends_of(builder, builder->num_samples + samples->count - 1)[key] = builder->columns[key].num_entries;
        return KJT_OK;
    }
    const kjt_column *column = column_of(samples, key);
    if (has_plain_integers(column, &request->encoder, key))
        return add_plain_integers(samples, column, key);
    KJTI_TRY(read_cells(samples, column, key));
    return kjti_add_bags(&request->encoder, key, samples->cells, samples->count, NULL);
}

/* False if one of them needs more than a copy. */
static bool copy_floats(const float *floats, int64_t count, float *slots, int64_t step)
{
    bool are_finite = true;
    for (int64_t i = 0; i < count; i++) {
        are_finite &= __builtin_fabsf(floats[i]) <= FLT_MAX;
        slots[i * step] = floats[i];
    }
    return are_finite;
}

static kjt_status add_single_numbers(const run *samples, kjt_array values, int64_t number)
{
    const kjti_encoder *encoder = &samples->given->request->encoder;
    const kjti_number_spec *spec = &encoder->spec->dense[number];
    const int64_t first = samples->first, count = samples->count, step = encoder->num_dense;
    float *slots = kjti_encoder_slot(encoder, number);
    if (spec->transform == KJTI_AS_IT_IS && values.type == KJT_F32 &&
        copy_floats((const float *)values.data + first, count, slots, step))
        return KJT_OK;
    for (int64_t i = 0; i < count; i++) {
        const double given = kjti_value_at(values, first + i).number;
        KJTI_TRY(kjti_store_number(encoder, spec, &slots[i * step],
                                   __builtin_isnan(given) ? spec->default_value : given, NULL));
    }
    return KJT_OK;
}

static kjt_status add_number(run *samples, int64_t number)
{
    kjt_request *request = samples->given->request;
    kjti_encoder *encoder = &request->encoder;
    const int64_t input = 2 * encoder->spec->num_features + number;
    const kjt_column *column = column_of(samples, input);
    if (request->inputs[input].sharing && !column) {
        const float shared = request->inputs[input].shared_number;
        float *slots = kjti_encoder_slot(encoder, number);
        for (int64_t i = 0; i < samples->count; i++)
            slots[i * encoder->num_dense] = shared;
        return KJT_OK;
    }
    if (has_single_values(column) && encoder->spec->dense[number].missing.count == 0)
        return add_single_numbers(samples, column->values, number);
    KJTI_TRY(read_cells(samples, column, -1));
    return kjti_add_numbers(encoder, number, samples->cells, samples->count, NULL);
}

/* In three rounds, so that the reads of each overlap. */
static kjt_status find_side_rows(run *samples, int64_t join, int64_t *rows)
{
    kjt_request *request = samples->given->request;
    const kjti_side_table *side = &request->encoder.spec->sides->tables[join];
    uint64_t keys[KJTI_RUN_ROWS];
    KJTI_TRY(read_cells(samples, &samples->given->columns[request->keys.fields[join]], -1));
    for (int64_t i = 0; i < samples->count; i++) {
        KJTI_TRY(kjti_encode_key(&request->encoder, &samples->cells[i], &keys[i], NULL));
        __builtin_prefetch(&side->directory[keys[i] >> side->shift]);
    }
    for (int64_t i = 0; i < samples->count; i++)
        kjti_prefetch_side_row(side, side->directory[keys[i] >> side->shift]);
    for (int64_t i = 0; i < samples->count; i++) {
        rows[i] = kjti_side_row(side, keys[i]);
        request->missing_keys[join] += rows[i] == side->missing_row;
    }
    return KJT_OK;
}

static kjt_status add_side_bags(const run *samples, int64_t key, const kjti_side_table *side,
                                const int64_t *rows)
{
    kjti_encoder *encoder = &samples->given->request->encoder;
    const kjti_feature_spec *feature = &encoder->spec->features[key];
    kjt_builder *builder = encoder->builder;
    kjti_key_column *bags = &builder->columns[key];
    int64_t *ends = ends_of(builder, builder->num_samples) + key;
    for (int64_t i = 0; i < samples->count; i++) {
        KJTI_TRY(kjti_add_side_bag(builder, key, side, rows[i], feature->side_index, NULL));
        if (feature->selects || feature->has_default)
            KJTI_TRY(kjti_encoder_close_bag(encoder, key, NULL));
        ends[i * builder->num_keys] = bags->num_ended = bags->num_entries;
    }
    return KJT_OK;
}

static kjt_status add_join(run *samples, int64_t index)
{
    kjt_request *request = samples->given->request;
    const kjti_encoder *encoder = &request->encoder;
    const kjti_join_spec *join = &encoder->spec->joins[index];
    const kjti_side_table *side = &encoder->spec->sides->tables[index];
    if (!(request->keys.given >> index & 1)) {
        request->missing_keys[index] += samples->count * kjti_misses_key(request, index);
        return KJT_OK;
    }
    int64_t rows[KJTI_RUN_ROWS];
    KJTI_TRY(find_side_rows(samples, index, rows));
    for (int64_t f = 0; f < join->num_features; f++)
        if (is_from_side(request, join->features[f]))
            KJTI_TRY(add_side_bags(samples, join->features[f], side, rows));
    for (int64_t n = 0; n < join->num_dense; n++) {
        if (!is_from_side(request, 2 * encoder->spec->num_features + join->dense[n]))
            continue;
        float *slots = kjti_encoder_slot(encoder, join->dense[n]);
        for (int64_t i = 0; i < samples->count; i++)
            slots[i * encoder->num_dense] = kjti_side_dense(side, rows[i])[n];
    }
    return KJT_OK;
}

/* Keeps so many samples, whose ends have been written. */
static void keep_samples(kjt_builder *builder, int64_t count)
{
    for (int64_t k = 0; k < builder->num_keys; k++)
        builder->columns[k].num_ended = count > 0 ? ends_of(builder, count - 1)[k] : 0;
    builder->ends.size = count * builder->num_keys * (int64_t)sizeof(int64_t);
    builder->num_samples = count;
    kjt_builder_cancel_sample(builder);
}

static kjt_status add_run(run *samples)
{
    kjt_request *request = samples->given->request;
    kjti_encoder *encoder = &request->encoder;
    const kjt_spec *spec = encoder->spec;
    KJTI_TRY(kjti_encoder_begin_sample(encoder, NULL));
    KJTI_TRY(kjti_encoder_reserve(encoder, samples->count, NULL));
    for (int64_t k = 0; k < spec->num_features; k++)
        if (!is_from_side(request, k))
            KJTI_TRY(add_feature(samples, k));
    for (int64_t n = 0; n < spec->num_dense; n++)
        if (!is_from_side(request, 2 * spec->num_features + n))
            KJTI_TRY(add_number(samples, n));
    for (int64_t j = 0; j < spec->num_joins; j++)
        KJTI_TRY(add_join(samples, j));
    keep_samples(encoder->builder, encoder->builder->num_samples + samples->count);
    return KJT_OK;
}

/* ---- The call ---- */

/* Runs turn from one column to the next too often for the processor to foresee their reads. */
static void prefetch_values(const table *given, int64_t first, int64_t end)
{
    for (int64_t c = 0; c < given->num_columns; c++) {
        const kjt_column *column = &given->columns[c];
        const int64_t size = column->texts ? 0 : kjti_type_size(column->values.type);
        const int64_t start = size * first_value(column->offsets, first);
        const int64_t stop = kjti_min(size * first_value(column->offsets, end), start + MOST_PREFETCHED);
        for (int64_t at = start; at < stop; at += KJTI_CACHE_LINE)
            __builtin_prefetch((const char *)column->values.data + at);
    }
}

static kjt_status add_samples(const table *given, int64_t num_samples, bool may_run, kjt_error *err)
{
    kjt_request *request = given->request;
    run samples;
    samples.given = given;
    for (samples.first = 0; samples.first < num_samples; samples.first += samples.count) {
        const bool runs = may_run && samples.first > 0 && takes_runs(request);
        samples.count = runs ? kjti_min(KJTI_RUN_ROWS, num_samples - samples.first) : 1;
        const int64_t next = samples.first + samples.count;
        if (runs || samples.first == 0)
            prefetch_values(given, next, kjti_min(next + KJTI_RUN_ROWS, num_samples));
        KJTI_TRY(runs ? add_run(&samples)
                      : kjt_request_add(request, fields_at(given, samples.first), given->num_columns, err));
    }
    return KJT_OK;
}

static kjt_status add_all_or_none(const table *given, int64_t num_samples, bool may_run, kjt_error *err)
{
    kjt_request *request = given->request;
    const int64_t samples_before = request->encoder.builder->num_samples;
    const int64_t pairs_before = request->encoder.ended_pairs;
    int64_t missing_before[KJT_MAX_JOINS];
    memcpy(missing_before, request->missing_keys, sizeof missing_before);
    const kjt_status status = add_samples(given, num_samples, may_run, err);
    if (status != KJT_OK) {
        keep_samples(request->encoder.builder, samples_before);
        request->encoder.ended_pairs = pairs_before;
        memcpy(request->missing_keys, missing_before, sizeof missing_before);
    }
    return status;
}

kjt_status kjt_request_add_columns(kjt_request *request, const kjt_column *columns, int64_t num_columns,
                                   int64_t num_samples, kjt_error *err)
{
    KJTI_REQUIRE(request, err);
    KJTI_TRY(kjti_check_count(num_columns, KJT_MAX_COUNT, "num_columns", err));
    KJTI_TRY(kjti_check_count(num_samples, KJT_MAX_COUNT, "num_samples", err));
    for (int64_t c = 0; c < num_columns; c++) {
        if (!columns || !columns[c].name)
            return kjti_fail(err, KJT_ERR_INVALID, "columns[%" PRId64 "] has no name", c);
        const kjt_status status = check_column(&columns[c], num_samples, err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "column '%s'", columns[c].name);
            return status;
        }
    }
    kjt_field *fields = kjti_buffer_reuse(&request->column_fields, num_columns, sizeof *fields, err);
    if (!fields)
        return KJT_ERR_NO_MEMORY;
    const table given = {request, columns, num_columns, fields};
    const kjt_status status = add_all_or_none(&given, num_samples, true, NULL);
    if (status == KJT_ERR_NO_MEMORY)
        return kjti_fail(err, status, "out of memory for %" PRId64 " samples", num_samples);
    return status == KJT_OK ? KJT_OK : add_all_or_none(&given, num_samples, false, err);
}
