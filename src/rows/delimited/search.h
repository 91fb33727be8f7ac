/* Finding out how a delimited file is written, and where the spec's columns are in it. */
#ifndef KJTI_SEARCH_H
#define KJTI_SEARCH_H

#include "rows/delimited/grid.h"
#include "rows/format.h"

/* Settles the grid and the opening's layout from the first rows. Moves the window's cursor
 * past the header, and points header at that row's text. */
kjt_status kjti_search_first_rows(const kjti_opening *opening, kjti_grid *grid, kjti_span *header,
                                  kjt_error *err);

#endif
