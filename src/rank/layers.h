/* Dense layers, forward and backward, on a block of rows. */
#ifndef KJTI_LAYERS_H
#define KJTI_LAYERS_H

#include "rank/matrix.h"
#include "rank/network.h"

/* Builds a function for AVX2 and AVX-512 too. Nothing is fused or reordered, so all forms give the same bits.
 */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define KJTI_ALSO_WIDE __attribute__((target_clones("avx512f", "avx2", "default"), flatten))
#else
#define KJTI_ALSO_WIDE
#endif

/* Columns in a row, from the end of the run before. */
typedef struct kjti_column_run {
    int64_t end;
    bool is_shared; /* by all rows, so that it is multiplied once */
} kjti_column_run;

/* runs cover the columns of x, or are NULL. */
void kjti_layer_forward(const float *values, const kjti_layer *layer, kjti_rows_of x,
                        const kjti_column_run *runs, int64_t rows, kjti_rows_of y);

/* Adds to gradients, which are laid out like the values, and to dx unless its data is NULL. It spoils dy. */
void kjti_layer_backward(const float *values, const kjti_layer *layer, kjti_rows_of x, kjti_rows_of y,
                         kjti_rows_of dy, int64_t rows, kjti_rows_of dx, float *gradients);

static inline void kjti_clear_rows(kjti_rows_of matrix, int64_t rows, int64_t cols)
{
    for (int64_t row = 0; row < rows; row++)
        memset(kjti_row_at(matrix, row), 0, (size_t)cols * sizeof(float));
}

static inline void kjti_add_scaled(float *restrict to, const float *restrict x, float scale, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] += scale * x[i];
}

static inline float kjti_dot(const float *a, const float *b, int64_t count)
{
    enum {
        LANES = 8 /* sums side by side, which the compiler may then keep in vectors */
    };
    float sums[LANES] = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++)
        sums[0] += a[i] * b[i];
    return ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7]));
}

#endif
