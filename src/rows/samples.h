/* An encoder at work on an input's rows, and the samples that it has made since the last batch. The reader
 * has one, and so has each of its threads. */
#ifndef KJTI_SAMPLES_H
#define KJTI_SAMPLES_H

#include "rows/encoder.h"
#include "rows/explode.h"
#include "rows/format.h"

/* They run on across batches. */
typedef struct kjti_row_counts {
    int64_t blank;
    int64_t padded;
    int64_t empty;
} kjti_row_counts;

typedef struct kjti_samples {
    const kjti_layout *layout;
    kjti_encoder encoder;
    kjti_exploder exploder;
    bool has_items_left; /* of a row that did not fit into its batch */
    kjti_buffer lines;
    kjti_row_counts counts;
} kjti_samples;

/* The layout may later become that of another part. Free the samples even if this fails. */
kjt_status kjti_samples_init(kjti_samples *samples, const kjti_layout *layout, kjt_error *err);
void kjti_samples_free(kjti_samples *samples);

static inline int64_t kjti_samples_count(const kjti_samples *samples)
{
    return samples->encoder.builder->num_samples;
}

/* Adds a row's samples until there are limit in all, or adds none if any of them is bad. */
kjt_status kjti_add_samples(kjti_samples *samples, const kjti_row *row, int64_t limit, kjt_error *err);

/* Adds those that were left. The format must not be used until none is. */
kjt_status kjti_add_items_left(kjti_samples *samples, int64_t limit, kjt_error *err);

/* Takes the format's next row, and adds its samples. A failure that is the row's own makes it a bad one. */
kjt_status kjti_take_row(kjti_samples *samples, const kjti_format *format, void *state, kjti_cursor *text,
                         int64_t limit, kjti_row *row, kjt_error *err);

/* Adds the samples and counts of another, whose lines count from first_line. */
kjt_status kjti_samples_append(kjti_samples *samples, const kjti_samples *other, int64_t first_line,
                               kjt_error *err);

/* Drops the samples and the counts. */
void kjti_samples_reset(kjti_samples *samples);

#endif
