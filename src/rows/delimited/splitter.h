/* Cuts text in memory into rows of cells. It keeps no state between rows, so any row is a place to start. */
#ifndef KJTI_SPLITTER_H
#define KJTI_SPLITTER_H

#include "rows/window.h"

/* The separator of a file with one column: nothing but the end of the line ends a cell. */
#define KJTI_NO_SEPARATOR "\n"

/* A row as it is written. Valid until the splitter is used again, and while the text stays where it is. */
typedef struct kjti_record {
    const kjti_span *cells; /* without their quotes */
    int64_t count;          /* a blank line has one cell. 0: the text has no whole row left */
    int64_t line;
    int64_t extra_lines; /* line ends inside its quotes */
    bool after_bom;      /* another file began here, and was joined on */
    kjti_span text;      /* without its line end */
    const char *fault;   /* NULL, or what is wrong with the quotes of its last cell */
} kjti_record;

/* Zero it to start, and set its characters, which may change between rows. */
typedef struct kjti_splitter {
    kjti_separator separator;
    char quote;  /* 0: none */
    char escape; /* 0, or the quote: quotes are doubled */
    kjti_buffer cells;
    kjti_buffer unescaped; /* the cells that had quotes inside them */
    bool saw_quote;        /* in the latest row */
} kjti_splitter;

void kjti_splitter_free(kjti_splitter *splitter);

/* Whether the separator begins at that place, which is before end. */
static inline bool kjti_is_separator_at(const kjti_separator *separator, const char *at, const char *end)
{
    int same = 0;
    while (same < separator->size && at + same < end && at[same] == separator->text[same])
        same++;
    return same == separator->size;
}

/* Takes the next row. A row with a fault ends with the line that the faulty cell begins on. A row past the
 * limits is KJT_ERR_LIMIT. */
kjt_status kjti_split_record(kjti_splitter *splitter, kjti_cursor *cursor, kjti_record *row, kjt_error *err);

/* Moves the cursor back, to the second line of the record that it has just passed. */
void kjti_rewind_to_second_line(const kjti_record *row, kjti_cursor *cursor);

/* Whether every cell is empty once trimmed. */
static inline bool kjti_record_is_empty(const kjti_record *row)
{
    for (int64_t i = 0; i < row->count; i++)
        if (kjti_trim(row->cells[i]).size > 0)
            return false;
    return !row->fault;
}

#endif
