/* Samples that come as columns. The first is added like any other, which settles where each field goes. The
 * rest then follow a column at a time, unless some bag depends on several. */
#include <kjt/request.h>

#include "rows/request/state.h"
#include "rows/runs.h"

typedef struct table {
    kjt_request *request;
    const kjt_column *columns;
    int64_t num_columns;
    kjt_field *fields; /* of one sample */
} table;

/* ---- Reading columns ---- */

static kjt_status check_offsets(kjt_array offsets, int64_t num_samples, int64_t num_values, kjt_error *err)
{
    KJTI_TRY(kjti_check_indices(offsets, 0, num_values + 1, "offsets", err));
    if (offsets.count != num_samples + 1)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "it has %" PRId64 " offsets, but %" PRId64 " samples need one more", offsets.count,
                         num_samples);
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

static inline kjt_field field_at(const kjt_column *column, int64_t sample)
{
    const bool has_offsets = column->offsets.type != KJT_NONE;
    const int64_t first = has_offsets ? kjt_int_at(column->offsets, sample) : sample;
    kjt_field field = kjt_text_field(column->name, column->texts ? column->texts[sample] : NULL);
    field.weights = column->weights ? column->weights + first : NULL;
    if (!column->texts) {
        field.values = column->values;
        field.values.data = kjti_advance(field.values.data, first * kjti_type_size(field.values.type));
        field.values.count = has_offsets ? kjt_int_at(column->offsets, sample + 1) - first : 1;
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

static kjt_status read_cells(run *samples, int64_t input)
{
    const kjt_request *request = samples->given->request;
    if (!is_given(request, input)) {
        memset(samples->cells, 0, (size_t)samples->count * sizeof *samples->cells);
        return KJT_OK;
    }
    const kjt_column *column = &samples->given->columns[request->inputs[input].given_by];
    if (!column->texts && !column->weights && column->offsets.type == KJT_NONE) {
        const kjt_array values = column->values;
        for (int64_t i = 0; i < samples->count; i++) {
            samples->cells[i].kind = KJTI_CELL_VALUE;
            samples->cells[i].value = kjti_value_at(values, samples->first + i);
            samples->cells[i].scales = NULL;
        }
        return KJT_OK;
    }
    for (int64_t i = 0; i < samples->count; i++) {
        const kjt_field field = field_at(column, samples->first + i);
        if (field.size > KJT_MAX_ROW_BYTES ||
            (input < request->encoder.spec->num_features && kjti_has_several_items(request, input, &field)))
            return KJT_ERR_INVALID;
        samples->cells[i] = kjti_cell_of_field(&field);
    }
    return KJT_OK;
}

static int64_t *ends_of(const kjt_builder *builder, int64_t sample)
{
    return (int64_t *)builder->ends.data + sample * builder->num_keys;
}

static kjt_status add_feature(run *samples, int64_t key)
{
    kjt_request *request = samples->given->request;
    const kjt_builder *builder = request->encoder.builder;
    if (builder->columns[key].shared) {
        for (int64_t i = 0; i < samples->count; i++)
            ends_of(builder, builder->num_samples + i)[key] = builder->columns[key].num_entries;
        return KJT_OK;
    }
    KJTI_TRY(read_cells(samples, key));
    return kjti_add_bags(&request->encoder, key, samples->cells, samples->count, NULL);
}

static kjt_status add_number(run *samples, int64_t number)
{
    kjt_request *request = samples->given->request;
    kjti_encoder *encoder = &request->encoder;
    const int64_t input = 2 * encoder->spec->num_features + number;
    if (request->inputs[input].sharing && !is_given(request, input)) {
        float *slots = kjti_encoder_slot(encoder, number);
        for (int64_t i = 0; i < samples->count; i++)
            slots[i * encoder->num_dense] = request->inputs[input].shared_number;
        return KJT_OK;
    }
    KJTI_TRY(read_cells(samples, input));
    return kjti_add_numbers(encoder, number, samples->cells, samples->count, NULL);
}

static kjt_status add_side_row(kjt_request *request, int64_t index, int64_t sample)
{
    kjti_encoder *encoder = &request->encoder;
    kjt_builder *builder = encoder->builder;
    const kjti_join_spec *join = &encoder->spec->joins[index];
    const kjti_side_table *side = &encoder->spec->sides->tables[index];
    const int64_t row = request->keys.rows[index];
    for (int64_t f = 0; f < join->num_features; f++) {
        const int64_t key = join->features[f];
        kjti_key_column *column = &builder->columns[key];
        if (!is_from_side(request, key))
            continue;
        KJTI_TRY(kjti_add_side_bag(builder, key, side, row, f, NULL));
        KJTI_TRY(kjti_encoder_close_bag(encoder, key, NULL));
        ends_of(builder, builder->num_samples + sample)[key] = column->num_ended = column->num_entries;
    }
    for (int64_t n = 0; n < join->num_dense; n++)
        if (is_from_side(request, 2 * encoder->spec->num_features + join->dense[n]))
            kjti_encoder_slot(encoder, join->dense[n])[sample * encoder->num_dense] =
                kjti_side_dense(side, row)[n];
    return KJT_OK;
}

static kjt_status add_side_rows(const run *samples)
{
    const table *given = samples->given;
    kjt_request *request = given->request;
    const kjti_word *words = (const kjti_word *)request->meanings.data;
    for (int64_t i = 0; i < samples->count; i++) {
        for (int64_t c = 0; c < given->num_columns; c++)
            if (words[c].joins | words[c].joins_of_feature)
                given->fields[c] = field_at(&given->columns[c], samples->first + i);
        KJTI_TRY(kjti_find_keys(&request->encoder, given->fields, words, given->num_columns,
                                &request->shared_keys, &request->keys, NULL));
        for (uint64_t joins = request->keys.given; joins; joins &= joins - 1)
            KJTI_TRY(add_side_row(request, __builtin_ctzll(joins), i));
        kjti_count_missing_keys(request);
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
    if (spec->num_joins > 0)
        KJTI_TRY(add_side_rows(samples));
    keep_samples(encoder->builder, encoder->builder->num_samples + samples->count);
    return KJT_OK;
}

/* ---- The call ---- */

static kjt_status add_samples(const table *given, int64_t num_samples, bool may_run, kjt_error *err)
{
    kjt_request *request = given->request;
    run samples;
    samples.given = given;
    for (samples.first = 0; samples.first < num_samples; samples.first += samples.count) {
        const bool runs = may_run && samples.first > 0 && takes_runs(request);
        samples.count = runs ? kjti_min(KJTI_RUN_ROWS, num_samples - samples.first) : 1;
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
