/* What a format yields: rows of cells, which hold values as the input has them, and never ids. */
#ifndef KJTI_ROW_H
#define KJTI_ROW_H

#include "text/value.h"

/* Reads one item of a list. */
typedef kjt_status kjti_item_fn(const void *context, int64_t index, kjti_value *item, kjt_error *err);

typedef enum kjti_cell_kind {
    KJTI_CELL_VALUE, /* if it is text, the spec may split it */
    KJTI_CELL_NUMBERS,
    KJTI_CELL_LIST, /* of values that are not split further */
} kjti_cell_kind;

/* All zero is an empty cell. */
typedef struct kjti_cell {
    kjti_cell_kind kind;
    union {
        kjti_value value;
        kjt_array numbers;
        struct {
            const void *context;
            int64_t first;
            int64_t count;
            kjti_item_fn *item;
            kjti_item_fn *weight; /* if items have their own */
        } list;
    };
    const float *scales; /* multiply the weights: one for each of the numbers, or one for all. May be NULL */
} kjti_cell;

static inline kjti_cell kjti_value_cell(kjti_value value)
{
    return (kjti_cell){KJTI_CELL_VALUE, .value = value};
}

typedef enum kjti_row_kind {
    KJTI_NO_ROW, /* the input has ended, or the text at hand has no whole row left */
    KJTI_SAMPLE_ROW,
    KJTI_BLANK_ROW, /* it is skipped and counted */
    KJTI_BAD_ROW,   /* with a failure: the format can go on after it */
} kjti_row_kind;

/* Valid until the format is used again. Cells past count are empty. */
typedef struct kjti_row {
    kjti_row_kind kind;
    const kjti_span *texts; /* the quick form of cells that are all text; or NULL */
    const kjti_cell *cells;
    int64_t count;
    int64_t line;
    bool padded;         /* it is shorter than it should be */
    int64_t extra_lines; /* that it takes up after its first */
} kjti_row;

#endif
