/* A file's text, as a window that moves over it. */
#ifndef KJTI_WINDOW_H
#define KJTI_WINDOW_H

#include <kjt/reader.h>

#include "files/source.h"
#include "spec/dialect.h"
#include "text/span.h"

enum {
    KJTI_READ_FLAGS = KJT_READ_DENSE | KJT_READ_LABELS | KJT_READ_PAD_SHORT_ROWS | KJT_READ_SKIP_BAD_ROWS |
                      KJT_READ_UNLABELED,
};

/* Text that begins at the start of a row. */
typedef struct kjti_cursor {
    const char *next;
    const char *end;
    bool final;   /* nothing follows end */
    int64_t line; /* of next, from 1 */
} kjti_cursor;

/* Line ends in text: LF, CRLF or CR. */
int64_t kjti_count_lines(const char *text, const char *end);

typedef struct kjti_window {
    const char **name; /* one string, for messages */
    kjti_source *source;
    kjti_dialect dialect; /* its encoding is not kept */
    bool quote_was_given; /* by the caller, for this file */
    kjti_buffer text;
    kjti_cursor cursor;
    bool paused; /* the first rows are fewer than is wanted, because a pipe's writer has not sent more */
    kjt_error failure; /* of the source, past the end of the window */
} kjti_window;

/* For messages. */
static inline const char *kjti_file_name(const char *path)
{
    return !path ? "the data" : strcmp(path, "-") == 0 ? "standard input" : path;
}

/* Copies and checks a caller's description. */
kjt_status kjti_read_file_desc(const kjt_file_desc *given, kjt_file_desc *file, kjt_error *err);

/* Opens a file, whose fields override the dialect. Free the window even if this fails. */
kjt_status kjti_window_open(kjti_window *window, const kjt_file_desc *file, kjti_dialect dialect,
                            kjt_error *err);

/* Reads the first rows, which a copy of the cursor can look through without using them up. If it may pause,
 * it does not wait long for more than one new line, and can be called again for more. */
kjt_status kjti_window_read_first_rows(kjti_window *window, bool may_pause, kjt_error *err);
void kjti_window_free(kjti_window *window);

/* Both add text, and may move what is there. This is for when the text has no whole row, and waits for no
 * more than a line. */
kjt_status kjti_window_widen(kjti_window *window, kjt_error *err);
/* False at the end of the file, or at a failure, which is kept until the rows before it are read. */
bool kjti_window_read_ahead(kjti_window *window);

/* Puts the file's name before the message of a failure, and returns status. */
kjt_status kjti_window_blame(const kjti_window *window, kjt_status status, kjt_error *err);

#endif
