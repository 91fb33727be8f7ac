#include "rows/runs.h"

bool kjti_takes_runs(const kjt_spec *spec)
{
    for (const kjti_feature_spec *feature = spec->features; feature < spec->features + spec->num_features;
         feature++)
        if (feature->is_cross || feature->is_range || kjti_has_column(feature->weight_column))
            return false;
    return !kjti_has_column(spec->explode.column);
}

/* ---- Features ---- */

/* Takes cells for as long as each is empty, an integer or plain digits. Returns the first that is not. */
static int64_t add_plain_ids(const kjti_feature_spec *feature, const kjti_cell *cells, int64_t first,
                             int64_t count, kjti_key_column *column, int64_t *ends, int64_t step)
{
    const kjti_id_rule rule = feature->ids;
    const bool has_default = feature->has_default;
    const int64_t default_id = feature->default_id;
    int64_t *ids = (int64_t *)column->values.data;
    int64_t size = column->num_entries;
    int64_t i = first;
    for (; i < count && cells[i].kind == KJTI_CELL_VALUE; ends[i++ * step] = size) {
        const kjti_value *value = &cells[i].value;
        const bool is_empty =
            value->kind == KJTI_NO_VALUE || (value->kind == KJTI_TEXT && value->text.size == 0);
        if (is_empty)
            ids[size] = default_id;
        else if (value->kind == KJTI_INTEGER && rule.kind < KJTI_IDS_BOOL)
            ids[size] = rule.kind <= KJTI_IDS_HEX ? kjti_reduce(&rule, value->integer)
                                                  : kjti_id_of_integer(&feature->ids, value->integer);
        else if (value->kind != KJTI_TEXT || !kjti_id_of_digits(&rule, value->text, &ids[size]))
            break;
        size += !is_empty || has_default;
    }
    column->num_entries = column->num_ended = size;
    column->values.size = size * (int64_t)sizeof *ids;
    return i;
}

kjt_status kjti_add_bags(kjti_encoder *encoder, int64_t key, const kjti_cell *cells, int64_t count,
                         kjt_error *err)
{
    const kjti_feature_spec *feature = &encoder->spec->features[key];
    kjt_builder *builder = encoder->builder;
    kjti_key_column *column = &builder->columns[key];
    int64_t *ends = (int64_t *)(builder->ends.data + builder->ends.size) + key;
    const bool is_plain = feature->missing.count == 0 && !feature->selects && !builder->weighted;
    for (int64_t i = 0; i < count; i++) {
        if (cells && is_plain && kjti_is_one_token(feature)) {
            KJTI_TRY(kjti_buffer_reserve(&column->values, (count - i) * (int64_t)sizeof(int64_t), err));
            if ((i = add_plain_ids(feature, cells, i, count, column, ends, builder->num_keys)) == count)
                break;
        }
        if (cells) {
            KJTI_TRY(kjti_encode_ids(encoder, key, &cells[i], NULL, err));
            KJTI_TRY(kjti_encoder_close_bag(encoder, key, err));
        }
        ends[i * builder->num_keys] = column->num_ended = column->num_entries;
    }
    return KJT_OK;
}

/* ---- Numbers and keys ---- */

kjt_status kjti_add_numbers(kjti_encoder *encoder, int64_t number, const kjti_cell *cells, int64_t count,
                            kjt_error *err)
{
    const kjti_number_spec *spec = kjti_spec_of_number(encoder, number);
    const int64_t step = number < encoder->num_dense ? encoder->num_dense : encoder->num_labels;
    float *slots = kjti_encoder_slot(encoder, number);
    for (int64_t i = 0; i < count; i++) {
        const kjti_value *value = &cells[i].value;
        const bool is_plain =
            cells[i].kind == KJTI_CELL_VALUE && value->kind != KJTI_TEXT && spec->missing.count == 0;
        if (is_plain && (spec->has_default || kjti_has_value(value))) {
            const double read = kjti_has_value(value) ? value->number : spec->default_value;
            KJTI_TRY(kjti_store_number(encoder, spec, &slots[i * step], read, err));
        } else {
            KJTI_TRY(kjti_read_number(encoder, spec, &cells[i], &slots[i * step], err));
        }
    }
    return KJT_OK;
}

static kjt_status add_columns(kjti_samples *samples, const kjti_run *run, kjt_error *err)
{
    kjti_encoder *encoder = &samples->encoder;
    const kjti_layout *layout = samples->layout;
    const int64_t *positions = layout->positions;
    kjti_cell cells[KJTI_RUN_ROWS];
    for (int64_t k = 0; k < encoder->spec->num_features; k++) {
        if (positions[k] >= 0)
            KJTI_TRY(run->read(run, positions[k], cells, err));
        KJTI_TRY(kjti_add_bags(encoder, k, positions[k] >= 0 ? cells : NULL, run->count, err));
    }
    for (int64_t n = 0; n < layout->num_numbers; n++) {
        if (positions[kjti_first_number(layout) + n] < 0)
            continue;
        KJTI_TRY(run->read(run, positions[kjti_first_number(layout) + n], cells, err));
        KJTI_TRY(kjti_add_numbers(encoder, n, cells, run->count, err));
    }
    uint64_t *marks = (uint64_t *)(encoder->marks.data + encoder->marks.size);
    for (int64_t j = 0; j < encoder->spec->num_joins; j++) {
        KJTI_TRY(run->read(run, positions[kjti_key_of(layout, j)], cells, err));
        for (int64_t i = 0; i < run->count; i++)
            KJTI_TRY(kjti_encode_key(encoder, &cells[i], &marks[i * encoder->num_marks + j], err));
    }
    return KJT_OK;
}

kjt_status kjti_add_run(kjti_samples *samples, const kjti_run *run, kjt_error *err)
{
    kjti_encoder *encoder = &samples->encoder;
    kjt_builder *builder = encoder->builder;
    kjti_encoder_follow(encoder, samples->layout);
    KJTI_TRY(kjti_encoder_begin_sample(encoder, err));
    KJTI_TRY(kjti_encoder_reserve(encoder, run->count, err));
    KJTI_TRY(kjti_buffer_reserve(&samples->lines, run->count * (int64_t)sizeof(int64_t), err));
    const kjt_status status = add_columns(samples, run, err);
    kjti_builder_truncate(builder, builder->num_samples + (status == KJT_OK ? run->count : 0));
    for (int64_t line = run->line; status == KJT_OK && line < run->line + run->count; line++)
        kjti_buffer_put(&samples->lines, &line, sizeof line);
    return status;
}
