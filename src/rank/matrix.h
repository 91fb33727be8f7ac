/* Matrix products, on the calling thread and with no lock. Matrices are fp32 and row-major. A row of a result
 * has the same bits whatever the other rows are, and however many. */
#ifndef KJTI_MATRIX_H
#define KJTI_MATRIX_H

#include <kjt/core.h>

typedef struct kjti_rows_of {
    float *data;
    int64_t stride;
} kjti_rows_of;

static inline float *kjti_row_at(kjti_rows_of matrix, int64_t row)
{
    return matrix.data + row * matrix.stride;
}

static inline kjti_rows_of kjti_from_column(kjti_rows_of matrix, int64_t column)
{
    return (kjti_rows_of){matrix.data + column, matrix.stride};
}

/* Each adds to c, which has that many rows and cols, a product whose sums have depth terms. */
void kjti_add_ab(kjti_rows_of a, kjti_rows_of b, kjti_rows_of c, int64_t rows, int64_t cols, int64_t depth);
void kjti_add_abt(kjti_rows_of a, kjti_rows_of b, kjti_rows_of c, int64_t rows, int64_t cols, int64_t depth);
void kjti_add_atb(kjti_rows_of a, kjti_rows_of b, kjti_rows_of c, int64_t rows, int64_t cols, int64_t depth);

#endif
