#include "rows/samples.h"

#include <strings.h>

kjt_status kjti_samples_init(kjti_samples *samples, const kjti_format *format, const kjti_layout *layout,
                             kjt_error *err)
{
    *samples = (kjti_samples){format, kjti_alloc_zeroed(1, format->state_size, err), layout};
    if (!samples->state)
        return KJT_ERR_NO_MEMORY;
    return kjti_encoder_init(&samples->encoder, layout->spec, layout->flags, err);
}

void kjti_samples_free(kjti_samples *samples)
{
    if (samples->state && samples->format->close)
        samples->format->close(samples->state);
    kjt_free(samples->state);
    kjti_buffer_free(&samples->lines);
    kjti_encoder_free(&samples->encoder);
}

static bool says_total(kjti_span cell)
{
    cell = kjti_trim(cell);
    const int64_t size = cell.size - (cell.size > 0 && cell.data[cell.size - 1] == ':');
    static const char *const words[] = {"total", "totals", "grand total", "sum", NULL};
    for (const char *const *word = words; *word; word++)
        if (size == (int64_t)strlen(*word) && strncasecmp(cell.data, *word, (size_t)size) == 0)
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
        const int64_t position = layout->positions[i];
        if (position >= 0 && position < row->count && kjti_trim(row->texts[position]).size > 0)
            return i >= kjti_first_number(layout) && says_total(row->texts[0]);
    }
    return true;
}

kjt_status kjti_take_row(kjti_samples *samples, kjti_cursor *text, kjti_row *row, kjt_error *err)
{
    *row = (kjti_row){KJTI_NO_ROW};
    kjt_status status = samples->format->next(samples->state, text, row, err);
    samples->counts.blank += row->kind == KJTI_BLANK_ROW;
    if (status != KJT_OK || row->kind != KJTI_SAMPLE_ROW)
        return status;

    status = kjti_encode_sample(&samples->encoder, samples->layout, row, err);
    if (status == KJT_ERR_FORMAT || (status == KJT_ERR_LIMIT && !samples->encoder.batch_is_full))
        row->kind = KJTI_BAD_ROW;
    KJTI_TRY(status);
    samples->counts.padded += row->padded;
    samples->counts.empty += has_nothing_to_read(samples->layout, row);
    return kjti_buffer_append(&samples->lines, &row->line, sizeof row->line, err);
}

kjt_status kjti_samples_append(kjti_samples *samples, const kjti_samples *other, int64_t first_line,
                               kjt_error *err)
{
    KJTI_TRY(kjti_encoder_append(&samples->encoder, &other->encoder, err));
    KJTI_TRY(kjti_buffer_reserve(&samples->lines, other->lines.size, err));
    for (int64_t i = 0; i < kjti_num_samples(other); i++) {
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
    samples->counts = (kjti_row_counts){0};
}
