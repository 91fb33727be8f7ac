/* A sum in fp32 drifts once it is far larger than its terms: a million times 0.1 gives 100,958. So terms are
 * added in blocks of a fixed size, and the blocks in fp64. No thread count moves a block's edge. */
#ifndef KJTI_LONG_SUMS_H
#define KJTI_LONG_SUMS_H

#include "kernels/kernels.h"

enum {
    KJTI_SUM_BLOCK = 2048
};

/* Sums of a list's stretches. */
typedef struct kjti_sums {
    kjti_terms terms;
    const int64_t *offsets;
    kjti_isa isa;
    kjti_sum_fn *sum;
} kjti_sums;

/* Chooses the terms' lookahead too. */
kjti_sums kjti_sums_of(kjti_isa isa, kjti_terms terms, const int64_t *offsets);

void kjti_sum_in_blocks(const kjti_sums *sums, int64_t first, int64_t end, float *out);

static inline void kjti_sum_at(const kjti_sums *sums, int64_t index, float *out)
{
    const int64_t first = sums->offsets[index], end = sums->offsets[index + 1];
    if (end - first <= KJTI_SUM_BLOCK)
        sums->sum(&sums->terms, first, end, out);
    else
        kjti_sum_in_blocks(sums, first, end, out);
}

#endif
