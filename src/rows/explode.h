/* A row that holds a whole impression, as a row for each of its items. */
#ifndef KJTI_EXPLODE_H
#define KJTI_EXPLODE_H

#include "rows/layout.h"
#include "rows/row.h"

/* The items that are left. A copy is a place to come back to. */
typedef struct kjti_items {
    kjti_cell cell;
    kjti_list written; /* if the cell is text */
    int64_t next;      /* if it is not */
} kjti_items;

/* Zero it to start. It borrows the text of the latest row. */
typedef struct kjti_exploder {
    kjti_row row; /* with the latest item in its column */
    kjti_items items;
    kjti_cell label;
    kjti_buffer cells;
} kjti_exploder;

kjt_status kjti_explode(kjti_exploder *exploder, const kjti_layout *layout, const kjti_row *row,
                        kjt_error *err);

/* Puts the next item into the exploder's row, if there is one. Empty items are passed over. */
kjt_status kjti_next_item(kjti_exploder *exploder, const kjti_layout *layout, bool *found, kjt_error *err);

#endif
