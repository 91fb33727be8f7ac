#include "rank/matrix.h"

#include <cblas.h>

static void add(int a_is, int b_is, kjti_rows_of a, kjti_rows_of b, kjti_rows_of c, int64_t rows,
                int64_t cols, int64_t depth)
{
    cblas_sgemm(CblasRowMajor, a_is, b_is, (int)rows, (int)cols, (int)depth, 1, a.data, (int)a.stride, b.data,
                (int)b.stride, 1, c.data, (int)c.stride);
}

void kjti_add_ab(kjti_rows_of a, kjti_rows_of b, kjti_rows_of c, int64_t rows, int64_t cols, int64_t depth)
{
    add(CblasNoTrans, CblasNoTrans, a, b, c, rows, cols, depth);
}

void kjti_add_abt(kjti_rows_of a, kjti_rows_of b, kjti_rows_of c, int64_t rows, int64_t cols, int64_t depth)
{
    add(CblasNoTrans, CblasTrans, a, b, c, rows, cols, depth);
}

void kjti_add_atb(kjti_rows_of a, kjti_rows_of b, kjti_rows_of c, int64_t rows, int64_t cols, int64_t depth)
{
    add(CblasTrans, CblasNoTrans, a, b, c, rows, cols, depth);
}
