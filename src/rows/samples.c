#include "rows/samples.h"

#include "text/spelling.h"

kjt_status kjti_samples_init(kjti_samples *samples, const kjti_layout *layout, kjt_error *err)
{
    *samples = (kjti_samples){layout};
    return kjti_encoder_init(&samples->encoder, layout->spec, layout->flags, err);
}

void kjti_samples_free(kjti_samples *samples)
{
    kjti_buffer_free(&samples->exploder.cells);
    kjti_buffer_free(&samples->lines);
    kjti_encoder_free(&samples->encoder);
}

/* ---- The samples of one row ---- */

static kjt_status add_sample(kjti_samples *samples, const kjti_row *row, kjt_error *err)
{
    KJTI_TRY(kjti_encode_sample(&samples->encoder, samples->layout, row, err));
    return kjti_buffer_append(&samples->lines, &row->line, sizeof row->line, err);
}

static void truncate_samples(kjti_samples *samples, int64_t count)
{
    kjti_builder_truncate(samples->encoder.builder, count);
    samples->lines.size = count * (int64_t)sizeof(int64_t);
}

kjt_status kjti_add_items_left(kjti_samples *samples, int64_t limit, kjt_error *err)
{
    kjti_exploder *exploder = &samples->exploder;
    for (exploder->row.repeats = false; kjti_samples_count(samples) < limit; exploder->row.repeats = true) {
        KJTI_TRY(kjti_next_item(exploder, samples->layout, &samples->has_items_left, err));
        if (!samples->has_items_left)
            break;
        KJTI_TRY(add_sample(samples, &exploder->row, err));
    }
    return KJT_OK;
}

/* Items that wait for the next batch are tried now, while their row can still be dropped as a whole. */
static kjt_status try_items_left(kjti_samples *samples, kjt_error *err)
{
    kjti_exploder *exploder = &samples->exploder;
    kjti_encoder *encoder = &samples->encoder;
    const kjti_items left = exploder->items;
    const int64_t count = kjti_samples_count(samples);
    const int64_t pairs = encoder->ended_pairs;
    for (bool found = samples->has_items_left; found;) {
        encoder->ended_pairs = 0;
        KJTI_TRY(kjti_next_item(exploder, samples->layout, &found, err));
        if (found)
            KJTI_TRY(add_sample(samples, &exploder->row, err));
        truncate_samples(samples, count);
    }
    encoder->ended_pairs = pairs;
    exploder->items = left;
    return KJT_OK;
}

kjt_status kjti_add_samples(kjti_samples *samples, const kjti_row *row, int64_t limit, kjt_error *err)
{
    if (!kjti_has_column(samples->layout->spec->explode.column))
        return add_sample(samples, row, err);
    const int64_t count = kjti_samples_count(samples);
    const int64_t pairs = samples->encoder.ended_pairs;
    KJTI_TRY(kjti_explode(&samples->exploder, samples->layout, row, err));
    kjt_status status = kjti_add_items_left(samples, limit, err);
    if (status == KJT_OK)
        status = try_items_left(samples, err);
    if (status != KJT_OK) {
        truncate_samples(samples, count);
        samples->encoder.ended_pairs = pairs;
        samples->has_items_left = false;
    }
    samples->counts.blank += status == KJT_OK && kjti_samples_count(samples) == count;
    return status;
}

/* ---- Rows ---- */

static bool says_total(kjti_span cell)
{
    cell = kjti_trim(cell);
    const int64_t size = cell.size - (cell.size > 0 && cell.data[cell.size - 1] == ':');
    static const char *const words[] = {"total", "totals", "grand total", "sum", NULL};
    for (const char *const *word = words; *word; word++)
        if (kjti_equal_in_any_case((kjti_span){cell.data, size}, kjti_span_of(*word)))
            return true;
    return false;
}

/* Whether a table's row has text only in columns that are not read, or is named a total and has no feature.
 */
static bool has_nothing_to_read(const kjti_layout *layout, const kjti_row *row)
{
    if (!row->texts || (row->count == 1 && !row->padded))
        return false;
    for (int64_t i = 0; i < layout->num_columns; i++) {
        const int64_t end = kjti_end_of_column(layout, i, row->count);
        for (int64_t position = layout->positions[i]; position >= 0 && position < end; position++)
            if (kjti_trim(row->texts[position]).size > 0)
                return i >= kjti_first_number(layout) && says_total(row->texts[0]);
    }
    return true;
}

kjt_status kjti_take_row(kjti_samples *samples, const kjti_format *format, void *state, kjti_cursor *text,
                         int64_t limit, kjti_row *row, kjt_error *err)
{
    *row = (kjti_row){KJTI_NO_ROW};
    kjt_status status = format->next(state, text, row, err);
    samples->counts.blank += row->kind == KJTI_BLANK_ROW;
    if (status != KJT_OK || row->kind != KJTI_SAMPLE_ROW)
        return status;

    status = kjti_add_samples(samples, row, limit, err);
    if (status == KJT_ERR_FORMAT || (status == KJT_ERR_LIMIT && !samples->encoder.batch_is_full))
        row->kind = KJTI_BAD_ROW;
    KJTI_TRY(status);
    samples->counts.padded += row->padded;
    samples->counts.empty += has_nothing_to_read(samples->layout, row);
    return KJT_OK;
}

kjt_status kjti_samples_append(kjti_samples *samples, const kjti_samples *other, int64_t first_line,
                               kjt_error *err)
{
    KJTI_TRY(kjti_encoder_append(&samples->encoder, &other->encoder, err));
    KJTI_TRY(kjti_buffer_reserve(&samples->lines, other->lines.size, err));
    for (int64_t i = 0; i < kjti_samples_count(other); i++) {
        const int64_t line = first_line + ((const int64_t *)other->lines.data)[i];
        kjti_buffer_put(&samples->lines, &line, sizeof line);
    }
    samples->counts.blank += other->counts.blank;
    samples->counts.padded += other->counts.padded;
    samples->counts.empty += other->counts.empty;
    return KJT_OK;
}

void kjti_samples_reset(kjti_samples *samples)
{
    kjt_builder_reset(samples->encoder.builder);
    samples->lines.size = 0;
    samples->has_items_left = false;
    samples->counts = (kjti_row_counts){0};
}
