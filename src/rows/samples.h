/* A format and an encoder at work, and the samples that they have made since the last batch. The reader has
 * one, and so has each of its threads. */
#ifndef KJTI_SAMPLES_H
#define KJTI_SAMPLES_H

#include "rows/encoder.h"
#include "rows/format.h"

/* They run on across batches. */
typedef struct kjti_row_counts {
    int64_t blank;
    int64_t padded;
    int64_t empty;
} kjti_row_counts;

typedef struct kjti_samples {
    const kjti_format *format;
    void *state; /* the format's */
    const kjti_layout *layout;
    kjti_encoder encoder;
    kjti_buffer lines;
    kjti_row_counts counts;
} kjti_samples;

/* The format's state is left for the caller to open or copy. Free the samples even if this fails. */
kjt_status kjti_samples_init(kjti_samples *samples, const kjti_format *format, const kjti_layout *layout,
                             kjt_error *err);
void kjti_samples_free(kjti_samples *samples);

static inline int64_t kjti_num_samples(const kjti_samples *samples)
{
    return samples->encoder.builder->num_samples;
}

/* Takes the format's next row. A failure that is the row's own makes it a bad one. */
kjt_status kjti_take_row(kjti_samples *samples, kjti_cursor *text, kjti_row *row, kjt_error *err);

/* Adds the samples and counts of another, whose lines count from first_line. */
kjt_status kjti_samples_append(kjti_samples *samples, const kjti_samples *other, int64_t first_line,
                               kjt_error *err);

/* Drops the samples and the counts. */
void kjti_samples_reset(kjti_samples *samples);

#endif
