/* The rows that a proposal is made from, as text, whatever their format. */
#ifndef KJTI_EXCERPT_H
#define KJTI_EXCERPT_H

#include <kjt/propose.h>
#include <kjt/reader.h>

#include "text/tokens.h"

enum {
    KJTI_MAX_PROPOSED_COLUMNS = 10000,
    KJTI_MAX_HEADING = 200,
    KJTI_HEADING_ROOM = KJTI_MAX_HEADING + 16,
};

/* Stands between the items of a cell that the format itself holds as a list. */
#define KJTI_BETWEEN_ITEMS "\x1f"

typedef struct kjti_heading {
    char name[KJTI_HEADING_ROOM];
    bool by_name;       /* the file names it, once; otherwise the name is made up */
    bool holds_lists;   /* of the format's own */
    bool is_rest;       /* it stands for the rest of each row, as a list */
    bool holds_text;    /* and not only values with a type, which cannot turn into words later */
    bool holds_times;   /* with a type of their own */
    bool has_weights;   /* of the format's own */
    bool lacks_weights; /* for some of its items */
    bool is_rounded;    /* it has floats that cannot be ids */
} kjti_heading;

typedef enum kjti_reach {
    KJTI_WHOLE_FILE,
    KJTI_ACROSS_FILE, /* its first rows, and some from each stretch of the rest */
    KJTI_START_OF_FILE,
} kjti_reach;

/* Zero it to start. */
typedef struct kjti_excerpt {
    kjt_file_desc file;    /* its format and dialect are what a spec has to state */
    const char *separator; /* as found, or NULL */
    bool is_delimited;
    bool is_sparse; /* libsvm or libffm */
    bool has_header;
    bool unsure_of_header;
    kjti_lexer lexer;

    kjti_heading *headings;
    int64_t num_columns;
    int64_t num_rows;
    kjti_reach reach;
    int64_t num_short_rows;
    int64_t num_bad_rows; /* which are left out */
    kjt_error first_bad_row;

    kjti_buffer text;
    kjti_buffer cell_ends; /* uint32_t, into the text */
    kjti_buffer rows;      /* kjti_excerpt_row */
} kjti_excerpt;

typedef struct kjti_excerpt_row {
    int32_t first_cell;
    int32_t num_cells;
    int64_t line; /* 0: not known */
} kjti_excerpt_row;

void kjti_excerpt_free(kjti_excerpt *excerpt);

static inline kjt_status kjti_check_proposed_columns(int64_t count, kjt_error *err)
{
    return kjti_check_count(count, KJTI_MAX_PROPOSED_COLUMNS, "the number of columns to propose a spec for",
                            err);
}

/* Makes the columns, with names from the first count of names where those can serve. */
kjt_status kjti_excerpt_name(kjti_excerpt *excerpt, int64_t num_columns, const kjti_span *names,
                             int64_t count, kjt_error *err);

kjt_status kjti_excerpt_add_row(kjti_excerpt *excerpt, int64_t line, kjt_error *err);
kjt_status kjti_excerpt_add_cell(kjti_excerpt *excerpt, kjti_span text, kjt_error *err);
/* Adds to the list in the latest cell. */
kjt_status kjti_excerpt_add_item(kjti_excerpt *excerpt, kjti_span text, kjt_error *err);
void kjti_excerpt_count_bad_row(kjti_excerpt *excerpt, const kjt_error *fault);

/* Whether it has that many hundredths of what it may hold. */
bool kjti_excerpt_has_reached(const kjti_excerpt *excerpt, int64_t percent);

static inline const kjti_excerpt_row *kjti_excerpt_row_at(const kjti_excerpt *excerpt, int64_t row)
{
    return (const kjti_excerpt_row *)excerpt->rows.data + row;
}

/* It is trimmed. */
static inline kjti_span kjti_excerpt_cell(const kjti_excerpt *excerpt, int64_t row, int64_t column)
{
    const kjti_excerpt_row *at = kjti_excerpt_row_at(excerpt, row);
    if (column >= at->num_cells)
        return (kjti_span){"", 0};
    const uint32_t *ends = (const uint32_t *)excerpt->cell_ends.data;
    const int64_t cell = at->first_cell + column;
    const uint32_t start = cell > 0 ? ends[cell - 1] : 0;
    return (kjti_span){excerpt->text.data + start, ends[cell] - start};
}

#endif
