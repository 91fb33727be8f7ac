/* The bytes of a row in each format: from floats, which is the quantiser, and from other rows. Decoding is
 * the kernels' job. These work on plain memory; writer.h changes a table. */
#ifndef KJTI_ROW_FORMAT_H
#define KJTI_ROW_FORMAT_H

#include "core/memory.h"
#include "kernels/rows.h"

/* Why the format cannot represent this row, or NULL if it can. */
const char *kjti_format_fault(const kjti_rows *rows, const float *values);

/* Writes a row that has no such fault, without its padding. */
void kjti_format_row(const kjti_rows *rows, const float *values, uint8_t *row);

/* Copies count rows between two widths of one format: all columns of the narrower, which start at
 * first_column of the wider. Each slice of an integer row has the row's scale and bias, so it decodes to the
 * same values. */
static inline void kjti_copy_columns(const kjti_rows *from, const uint8_t *from_row, const kjti_rows *to,
                                     uint8_t *to_row, int64_t first_column, int64_t count)
{
    const int64_t bits = kjti_element_bits(from->format);
    const int64_t from_codes = from->codes_offset + (from->dim > to->dim ? first_column * bits / 8 : 0);
    const int64_t to_codes = to->codes_offset + (to->dim > from->dim ? first_column * bits / 8 : 0);
    const int64_t codes_size = kjti_min(from->dim, to->dim) * bits / 8;
    const int64_t params_size = from->size - from->dim * bits / 8;
    for (int64_t row = 0; row < count; row++) {
        const uint8_t *read = from_row + row * from->stride;
        uint8_t *written = to_row + row * to->stride;
        kjti_copy(written + to_codes, read + from_codes, codes_size);
        kjti_copy(written + to->params_offset, read + from->params_offset, params_size);
    }
}

#endif
