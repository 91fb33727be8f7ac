/* The change between two side tables: the rows that are new or differ, which end with the row for missing
 * keys and so are a side table themselves; and the keys that have gone, in the tables' order. */
#ifndef KJTI_DELTA_SIDE_ROWS_H
#define KJTI_DELTA_SIDE_ROWS_H

#include "spec/sides.h"

/* All tables here are indexed. */
kjt_status kjti_compare_side_rows(const kjti_side_table *before, const kjti_side_table *after,
                                  kjti_buffer *rows, kjti_buffer *gone, kjt_error *err);

/* words has room for both tables. Returns how many it wrote. */
int64_t kjti_merge_side_rows(const kjti_side_table *before, const kjti_side_table *rows, kjt_array gone,
                             uint64_t *words);

#endif
