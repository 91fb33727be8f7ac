/* How a delimited text is written: its separator, quotes, width and decimal mark. */
#ifndef KJTI_PROPOSE_DIALECT_H
#define KJTI_PROPOSE_DIALECT_H

#include "rows/delimited/grid.h"
#include "rows/delimited/preview.h"
#include "rows/propose/passages.h"

typedef struct kjti_table_shape {
    kjti_preview preview; /* free its splitter when done */
    kjti_grid grid;
    bool has_rival; /* another usual separator also splits most rows */
    bool points_may_group;
    int64_t rest; /* where a history of any length begins, if the grid is ragged */
} kjti_table_shape;

/* Notes in the excerpt's file what a reader could not find by itself. */
kjt_status kjti_find_dialect(const kjti_passages *passages, kjti_table_shape *shape, kjti_excerpt *excerpt,
                             kjt_error *err);

/* For the rows from body on. Sets the excerpt's lexer. */
kjt_status kjti_find_decimal(const kjti_passages *passages, kjti_table_shape *shape, kjti_cursor body,
                             kjti_excerpt *excerpt, kjt_error *err);

#endif
