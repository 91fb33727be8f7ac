/* A sum in fp32 drifts once it is far larger than its terms: a million times 0.1 gives 100,958. So terms are
 * added in blocks of a fixed size, and the blocks in fp64. No thread count moves a block's edge. */
#ifndef KJTI_LONG_SUMS_H
#define KJTI_LONG_SUMS_H

#include "embedding/lookup.h"

enum {
    KJTI_SUM_BLOCK = 2048
};

/* Sums count bags of fp32 rows, from the first-th on, into consecutive rows of out. */
void kjti_sum_in_blocks(kjti_isa isa, const kjti_rows *rows, const kjt_jagged *bags, int64_t first,
                        int64_t count, float *out);

#endif
