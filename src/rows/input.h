/* A delimited file as a stream of rows: a window of its text, moving over the source. */
#ifndef KJTI_INPUT_H
#define KJTI_INPUT_H

#include "files/source.h"
#include "rows/splitter.h"
#include "spec/spec.h"

enum {
    KJTI_READ_FLAGS = KJT_READ_DENSE | KJT_READ_LABELS | KJT_READ_PAD_SHORT_ROWS | KJT_READ_SKIP_BAD_ROWS |
                      KJT_READ_UNLABELED,
};

typedef struct kjti_input {
    const char **name; /* one string, for messages */
    kjti_source *source;
    kjti_dialect dialect; /* its encoding is not kept */
    uint64_t flags;
    kjti_buffer window;
    kjti_cursor cursor;
    kjti_splitter splitter;
    int64_t num_threads; /* as the caller gave it */
    kjt_error failure;   /* of the source, past the end of the window */
} kjti_input;

/* Opens a caller's description, whose fields override the dialect. The window then holds the file's first
 * rows, which a copy of the cursor can look through without using them up. The splitter's separator is left
 * to the caller. Free the input even if this fails. */
kjt_status kjti_input_open(kjti_input *input, const kjt_file_desc *file, kjti_dialect dialect,
                           kjt_error *err);
void kjti_input_free(kjti_input *input);

/* The next row, which has no cells at the end of the file. */
kjt_status kjti_input_next(kjti_input *input, kjti_row *row, kjt_error *err);

/* Adds text to the window, which may move. False at the end of the file, or at a failure, which is kept until
 * the rows before it are read. */
bool kjti_input_read_ahead(kjti_input *input);

/* Puts the file's name before the message of a failure, and returns status. */
kjt_status kjti_input_blame(const kjti_input *input, kjt_status status, kjt_error *err);

/* ---- Looking at the first rows ---- */

/* What separators are tried when none is given. */
#define KJTI_SEPARATORS "\t;,|"

/* The next row at a copy of the cursor that is not empty and has no fault. It has no cells if there is none.
 */
kjt_status kjti_peek_row(kjti_input *input, kjti_cursor *cursor, kjti_row *row, kjt_error *err);

typedef struct kjti_shape {
    int64_t num_rows;
    int64_t width;    /* the most common number of cells */
    int64_t at_width; /* rows that have it */
    int64_t widest;
} kjti_shape;

/* Measures the first rows under the splitter's separator, leaving out those with fewer than min_width cells.
 */
kjt_status kjti_measure(kjti_input *input, int64_t min_width, kjti_shape *shape, kjt_error *err);

/* Whether a row looks like a title above a table of that width, even if a spreadsheet has padded it. */
bool kjti_is_title(const kjti_row *row, int64_t width);

#endif
