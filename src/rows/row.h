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

static inline bool kjti_is_text_cell(const kjti_cell *cell)
{
    return cell->kind == KJTI_CELL_VALUE && cell->value.kind == KJTI_TEXT;
}

static inline int64_t kjti_count_items(const kjti_cell *cell)
{
    return cell->kind == KJTI_CELL_VALUE     ? 1
           : cell->kind == KJTI_CELL_NUMBERS ? cell->numbers.count
                                             : cell->list.count;
}

/* There is no value past the last item. */
static inline kjt_status kjti_read_item(const kjti_cell *cell, int64_t index, kjti_value *item,
                                        kjt_error *err)
{
    if (index >= kjti_count_items(cell))
        *item = (kjti_value){KJTI_NO_VALUE};
    else if (cell->kind == KJTI_CELL_LIST)
        return cell->list.item(cell->list.context, cell->list.first + index, item, err);
    else
        *item = cell->kind == KJTI_CELL_VALUE ? cell->value : kjti_value_at(cell->numbers, index);
    return KJT_OK;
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

    /* For an item of an exploded row. */
    const kjti_cell *item_label;
    bool repeats; /* the latest sample is an earlier item of the same row */
} kjti_row;

enum {
    KJTI_RUN_ROWS = 128 /* at most, so that a column's cells stay in the first cache */
};

/* Rows in a row, of a format that keeps each column together. */
typedef struct kjti_run {
    int64_t count;
    int64_t line; /* of the first */
    const void *context;
    /* Gives count cells. */
    kjt_status (*read)(const struct kjti_run *run, int64_t position, kjti_cell *cells, kjt_error *err);
} kjti_run;

static inline kjti_span kjti_text_at(const kjti_row *row, int64_t position)
{
    return position < row->count ? row->texts[position] : (kjti_span){"", 0};
}

static inline kjti_cell kjti_cell_at(const kjti_row *row, int64_t position)
{
    if (row->texts)
        return kjti_value_cell(kjti_text_value(kjti_text_at(row, position)));
    return position < row->count ? row->cells[position] : (kjti_cell){0};
}

#endif
