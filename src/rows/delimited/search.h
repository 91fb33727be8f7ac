/* Finding out how a delimited file is written, and where the spec's columns are in it.
 *
 * Of comma, semicolon, tab and bar, the separator is the one under which most of the first 200 rows fit the
 * spec, and failing those "::" or a space. A tie is an error. The header is the first row that has all of
 * the spec's names. With positions only, rows that fill at most half of the table's width count as a title.
 */
#ifndef KJTI_SEARCH_H
#define KJTI_SEARCH_H

#include "rows/delimited/grid.h"
#include "rows/format.h"

/* Settles the grid and the opening's layout from the first rows. Moves the window's cursor
 * past the header, and points header at that row's text. */
kjt_status kjti_search_first_rows(const kjti_opening *opening, kjti_grid *grid, kjti_span *header,
                                  kjt_error *err);

#endif
