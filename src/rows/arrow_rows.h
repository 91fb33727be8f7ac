/* An Arrow stream as a source of rows for the reader. It holds one of the stream's batches at a time. */
#ifndef KJTI_ARROW_ROWS_H
#define KJTI_ARROW_ROWS_H

#include "rows/encoder.h"

typedef struct kjti_arrow_rows kjti_arrow_rows;

/* Finds the encoder's columns in the stream's schema. It takes the stream over only if it succeeds. */
kjt_status kjti_arrow_rows_open(struct ArrowArrayStream *stream, kjti_encoder *encoder, uint64_t flags,
                                kjti_arrow_rows **rows, kjt_error *err);
void kjti_arrow_rows_free(kjti_arrow_rows *rows);

/* Moves to the next row, and gives its index in the stream, or -1 at the end. */
kjt_status kjti_arrow_rows_next(kjti_arrow_rows *rows, int64_t *index, kjt_error *err);

/* Makes a sample of that row, or none if it fails. The message gives row and column. */
kjt_status kjti_arrow_rows_encode(kjti_arrow_rows *rows, kjt_error *err);

#endif
