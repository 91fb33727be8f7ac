/* An input format. It finds the spec's columns, and then yields rows of cells. The reader does the rest:
 * decompression, encodings, threads, bad rows, ids and batches.
 *
 * To add one, write rows/NAME.c, which defines kjti_NAME_format, and add 'NAME' to input_formats in
 * rows/meson.build. A spec with "format": "NAME" then reads it.
 */
#ifndef KJTI_FORMAT_H
#define KJTI_FORMAT_H

#include "rows/layout.h"
#include "rows/row.h"
#include "rows/window.h"

typedef struct kjti_opening {
    /* The text of a file, with its first rows at hand. Move its cursor past any header. */
    kjti_window *window;
    struct ArrowArrayStream *stream; /* instead of a window */
    const kjti_origin *file;         /* or this, for a format that reads the stored bytes itself */
    int64_t num_threads;             /* that such a format may use */
    kjti_layout *layout;

    /* For a format that has to choose between ways of reading: fails unless the row would make a sample
     * under the layout as it now stands. Nothing is kept. */
    kjt_status (*try_row)(const struct kjti_opening *opening, const kjti_row *row);
    void *context;

    /* Set this if a row can start after any line feed that is not inside one, with no memory of earlier rows.
     * Several threads then read. */
    bool rows_stand_alone;
} kjti_opening;

typedef struct kjti_format {
    size_t state_size; /* the state starts as zeros */

    kjt_status (*open)(void *state, kjti_opening *opening, kjt_error *err);

    /* Takes a row from the text, and moves the cursor past it. If the text has no whole row, and is not
     * final, it gives KJTI_NO_ROW and is called again with more. The row starts as zeros. */
    kjt_status (*next)(void *state, kjti_cursor *text, kjti_row *row, kjt_error *err);

    /* Makes copy fit for another thread, if rows stand alone. The original outlives it. */
    void (*copy)(const void *state, void *copy);

    /* Frees what the state holds, also after a failure to open. May be NULL. */
    void (*close)(void *state);

    /* Set by a format that takes a file and no window: how far it has come, in stored bytes. */
    void (*progress)(const void *state, int64_t *position, int64_t *total);

    /* Optional, and quicker than next: shows up to limit of the next rows, or none, and then passes them. */
    void (*peek_run)(void *state, int64_t limit, kjti_run *run);
    void (*pass_run)(void *state, int64_t count);

    /* Set by a format whose rows may leave columns out: whether all rows so far have. */
    bool (*lacks)(const void *state, int64_t position);
} kjti_format;

/* Frees a state, which may be NULL, and what it holds. */
static inline void kjti_format_close(const kjti_format *format, void *state)
{
    if (state && format->close)
        format->close(state);
    kjt_free(state);
}

/* The formats of files. rows/meson.build lists them. */
#define FORMAT(name) extern const kjti_format kjti_##name##_format;
KJTI_INPUT_FORMATS
#undef FORMAT

/* For kjt_reader_open_arrow. It takes the stream over if it opens. */
extern const kjti_format kjti_arrow_format;

#endif
