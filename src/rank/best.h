/* The k largest of many numbers. */
#ifndef KJTI_RANK_BEST_H
#define KJTI_RANK_BEST_H

#include <kjt/core.h>

#define KJTI_MOST_RANKED (INT64_C(1) << 32)

/* Writes their positions: the largest first, equals in their order, and NaN last. k is at most count. */
void kjti_find_best(const float *logits, int64_t count, int64_t k, int64_t *positions);

#endif
