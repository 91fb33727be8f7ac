/* Looking at a delimited file's first rows, without using them up. */
#ifndef KJTI_PREVIEW_H
#define KJTI_PREVIEW_H

#include "rows/delimited/splitter.h"

/* What separators are tried when none is given, and what others if none of those will do. */
#define KJTI_SEPARATORS "\t", ";", ",", "|"
#define KJTI_RARE_SEPARATORS "::", " "

typedef struct kjti_preview {
    kjti_splitter splitter;
    kjti_cursor start;
} kjti_preview;

/* The splitter's separator is left to the caller. Free the splitter when done. */
static inline kjti_preview kjti_preview_of(const kjti_window *window)
{
    return (kjti_preview){{.quote = window->dialect.quote, .escape = window->dialect.escape}, window->cursor};
}

/* The next row at the cursor that is not empty and has no fault. It has no cells if there is none. */
kjt_status kjti_peek_row(kjti_preview *preview, kjti_cursor *cursor, kjti_record *row, kjt_error *err);

typedef struct kjti_shape {
    int64_t num_rows;
    int64_t width;    /* the most common number of cells */
    int64_t at_width; /* rows that have it */
    int64_t widest;
    int64_t num_split; /* rows of several cells */
} kjti_shape;

/* Measures the rows under the splitter's separator, leaving out those with fewer than min_width cells. */
kjt_status kjti_measure(kjti_preview *preview, int64_t min_width, kjti_shape *shape, kjt_error *err);

/* Whether a row looks like a title above a table of that width, even if a spreadsheet has padded it. */
bool kjti_is_title(const kjti_record *row, int64_t width);

#endif
