/* The columns of a file of JSON lines: the paths in its first rows, and then those that only the spec names,
 * since a rare key may first come late. */
#ifndef KJTI_JSONL_COLUMNS_H
#define KJTI_JSONL_COLUMNS_H

#include "rows/format.h"
#include "rows/jsonl/survey.h"

/* Zero it to start. Threads share it. */
typedef struct kjti_json_columns {
    const kjti_layout *layout;
    int64_t count;
    int64_t num_surveyed;
    kjti_span *names;
    bool *is_read;
    bool *is_hex;  /* so a number there is not the same as its text */
    int64_t *read; /* the positions that are */
    int64_t num_read;
    bool reads_rest;         /* of the row, so that no key may be new */
    atomic_bool *has_come;   /* in some row */
    kjti_json_survey survey; /* its paths go on with the spec's */
    kjti_arena arena;
} kjti_json_columns;

/* Places the layout's columns. Free them even if this fails. */
kjt_status kjti_json_columns_init(kjti_json_columns *columns, const kjti_opening *opening, kjt_error *err);
void kjti_json_columns_free(kjti_json_columns *columns);

/* Whether no row so far has had the column. In a file without rows, none has a position. */
static inline bool kjti_json_lacks(const kjti_json_columns *columns, int64_t position)
{
    return position < 0 || position >= columns->count ||
           (position >= columns->num_surveyed && !columns->has_come[position]);
}

/* Once all rows of a whole input are known: fails if none had some column, which is then likely misspelt. */
kjt_status kjti_json_require_columns(const kjti_json_columns *columns, kjt_error *err);

#endif
