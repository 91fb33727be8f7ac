/* Which rows become samples, and gathering those into batches, from one part after another. */
#ifndef KJTI_BATCHER_H
#define KJTI_BATCHER_H

#include "files/parts.h"
#include "rows/agreement.h"
#include "rows/pieces.h"

/* Zero it to start. It must not move, and is to be freed even if it fails to open. */
typedef struct kjti_batcher {
    kjt_file_desc file; /* of the current part */
    kjti_part_list parts;
    int64_t next_part;
    int64_t bytes_before; /* the current part */
    kjti_input input;
    kjti_agreement agreement;

    kjti_samples samples;
    kjti_row row; /* the latest that was read without threads */
    kjti_pieces pieces;
    int64_t resume_line; /* where threads may take over again */
    int64_t rows_alone;  /* before the next run */

    int64_t num_samples;
    int64_t num_bad_rows;
    int64_t num_bad_lines;
    kjt_error first_bad_row;
} kjti_batcher;

/* The spec's side tables must be ready. */
kjt_status kjti_batcher_open(kjti_batcher *batcher, const kjt_spec *spec, const kjt_file_desc *file,
                             kjt_error *err);
kjt_status kjti_batcher_open_arrow(kjti_batcher *batcher, const kjt_spec *spec,
                                   struct ArrowArrayStream *stream, uint64_t flags, kjt_error *err);
void kjti_batcher_free(kjti_batcher *batcher);

/* As kjt_reader_next, but it cannot be called again after a failure. */
kjt_status kjti_batcher_next(kjti_batcher *batcher, int64_t batch_size, kjt_tensor **tensor, kjt_error *err);

#endif
