/* Rows from an Arrow stream, for the formats that make one. */
#ifndef KJTI_ROWS_ARROW_H
#define KJTI_ROWS_ARROW_H

#include "rows/arrow/fields.h"
#include "rows/format.h"

typedef struct kjti_arrow_producer {
    const char *place; /* of the columns' names, for messages */

    /* Explains what one of the stream's calls returned. */
    kjt_status (*fail)(struct ArrowArrayStream *stream, int code, kjt_error *err);

    /* Makes the stream leave out the fields that are not read. May be NULL. */
    int (*narrow)(struct ArrowArrayStream *stream, const kjti_arrow_path *paths, const bool *is_read,
                  int64_t count);
} kjti_arrow_producer;

/* The state of kjti_arrow_format. */
typedef struct kjti_arrow_rows {
    kjti_arrow_producer producer;
    struct ArrowArrayStream stream;
    struct ArrowSchema whole_schema;
    struct ArrowSchema narrow_schema; /* the batches' own, if the producer narrows them */
    kjti_arrow_fields fields;
    struct ArrowArray batch;
    bool ended;
    int64_t row;   /* the next one, in the batch */
    int64_t index; /* and in the stream */

    /* The cells of a few rows, which are read a column at a time. */
    kjti_cell *tile;
    int64_t tile_capacity; /* in rows */
    int64_t tile_first;    /* among the batch's rows */
    int64_t tile_end;
} kjti_arrow_rows;

/* Takes the stream over if it succeeds. Either way, kjti_arrow_rows_close frees the rest. */
kjt_status kjti_arrow_rows_open(kjti_arrow_rows *rows, struct ArrowArrayStream *stream,
                                kjti_arrow_producer producer, kjti_layout *layout, kjt_error *err);

/* As a format's members. */
kjt_status kjti_arrow_rows_next(void *state, kjti_cursor *text, kjti_row *row, kjt_error *err);
void kjti_arrow_rows_peek(void *state, int64_t limit, kjti_run *run);
void kjti_arrow_rows_pass(void *state, int64_t count);
void kjti_arrow_rows_close(void *state);

#endif
