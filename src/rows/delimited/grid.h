/* What the rows of one delimited file must look like. */
#ifndef KJTI_GRID_H
#define KJTI_GRID_H

#include "rows/delimited/splitter.h"
#include "rows/row.h"

typedef struct kjti_grid {
    int64_t width;       /* cells in a row */
    bool pad;            /* rows may have fewer */
    bool is_ragged;      /* rows may have more */
    int64_t header_line; /* 0: no header */
    int64_t num_labels;  /* in the spec, for advice */
    kjti_separator separator;
    char quote;
    bool states_escape;
} kjti_grid;

/* Whether a record of several lines is more likely several rows, of which one begins a field with a quote and
 * a later one ends a field with another. */
bool kjti_swallows_rows(const kjti_grid *grid, const kjti_record *record);
kjt_status kjti_refuse_swallowing(const kjti_record *record, kjt_error *err);

kjt_status kjti_refuse_record(const kjti_grid *grid, const kjti_record *record, kjt_error *err);

/* Whether the cells past the width are only spaces at the end of the line. */
bool kjti_only_spaces_follow(const kjti_grid *grid, const kjti_record *record);

/* Makes a row of a record, which is a bad one if it does not fit the grid. */
static inline kjt_status kjti_row_of_record(const kjti_grid *grid, const kjti_record *record, kjti_row *row,
                                            kjt_error *err)
{
    const bool padded = record->count < grid->width;
    const bool too_long =
        record->count > grid->width && !grid->is_ragged && !kjti_only_spaces_follow(grid, record);
    const bool bad = record->fault || too_long || (padded && !grid->pad);
    *row = (kjti_row){bad ? KJTI_BAD_ROW : KJTI_SAMPLE_ROW,
                      record->cells,
                      NULL,
                      record->count,
                      record->line,
                      padded,
                      record->extra_lines};
    return bad ? kjti_refuse_record(grid, record, err) : KJT_OK;
}

#endif
