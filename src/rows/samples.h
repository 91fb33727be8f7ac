/* The samples that rows have given since the last batch. The reader has a set, and so has each of its
 * threads. */
#ifndef KJTI_SAMPLES_H
#define KJTI_SAMPLES_H

#include "rows/layout.h"

typedef struct kjti_samples {
    kjti_encoder encoder;
    kjti_buffer lines;
    int64_t num_padded; /* these two run on across batches */
    int64_t num_empty;
} kjti_samples;

/* Keeps the line and the counts of a row that the encoder has just taken. */
static inline kjt_status kjti_samples_note(kjti_samples *samples, const kjti_layout *layout,
                                           const kjti_row *row, kjt_error *err)
{
    samples->num_padded += row->count < layout->width;
    samples->num_empty += layout->width > 1 && !kjti_row_has_values(&samples->encoder, layout, row);
    return kjti_buffer_append(&samples->lines, &row->line, sizeof row->line, err);
}

static inline void kjti_samples_free(kjti_samples *samples)
{
    kjti_buffer_free(&samples->lines);
    kjti_encoder_free(&samples->encoder);
}

/* Whether a table's row is blank, or is the header again, as in files that were joined with cat. */
static inline bool kjti_is_filler(const kjti_row *row, const kjti_buffer *header)
{
    return kjti_row_is_empty(row) ||
           kjti_span_equal(kjti_without_bom(row->text), (kjti_span){header->data, header->size});
}

#endif
