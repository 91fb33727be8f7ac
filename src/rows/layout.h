/* Where a spec's columns lie in a file's rows, and reading a row by that. */
#ifndef KJTI_LAYOUT_H
#define KJTI_LAYOUT_H

#include "rows/encoder.h"
#include "rows/input.h"

/* The columns that an encoder reads are numbered: each feature's, each feature's weights, then the numbers.
 */
static inline int64_t kjti_num_columns(const kjti_encoder *encoder)
{
    return 2 * encoder->spec->num_features + encoder->num_dense + encoder->num_labels;
}

kjti_column kjti_column_at(const kjti_encoder *encoder, int64_t index);

/* Allocates a position for each column, and sets those that the spec gives by position. The rest are -1. */
kjt_status kjti_place_positions(const kjti_encoder *encoder, bool unlabeled, int64_t **positions,
                                kjt_error *err);

/* It never changes once found, so threads may share it. */
typedef struct kjti_layout {
    int64_t *positions; /* of each column in a row, or -1 where the spec has none */
    int64_t width;      /* cells in a row */
    bool pad;
    int64_t header_line; /* 0: no header */
} kjti_layout;

/* Settles the separator, the decimal mark and the layout from the first rows. Sets up the input's splitter
 * and the encoder's lexer, moves the input past the header, and points header at that row's text in the
 * window. Free layout->positions even if this fails. */
kjt_status kjti_find_layout(kjti_input *input, kjti_encoder *encoder, kjti_layout *layout, kjti_span *header,
                            kjt_error *err);

/* Makes a sample of the row, or none if it fails. The message gives line and column. */
kjt_status kjti_row_encode(kjti_encoder *encoder, const kjti_layout *layout, const kjti_row *row,
                           kjt_error *err);

/* Whether any column that is read has text in the row. */
bool kjti_row_has_values(const kjti_encoder *encoder, const kjti_layout *layout, const kjti_row *row);

#endif
