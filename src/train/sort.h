#ifndef KJTI_SORT_H
#define KJTI_SORT_H

#include <stdint.h>

/* One use of a table row: it gets factor times a staged gradient. */
typedef struct kjti_occurrence {
    int64_t row; /* or the table's number of rows, for an id that trains nothing */
    int32_t staged;
    float factor;
} kjti_occurrence;

/* Sorts by row, keeping the order of equal ones. No row is above last_row. occurrences has room for twice
 * count, and the result, which is returned, is one of its halves. */
kjti_occurrence *kjti_sort_occurrences(kjti_occurrence *occurrences, int64_t count, int64_t last_row);

#endif
