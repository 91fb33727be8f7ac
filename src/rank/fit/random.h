/* Seeded random numbers, for shuffling and for first weights. */
#ifndef KJTI_FIT_RANDOM_H
#define KJTI_FIT_RANDOM_H

#include "core/hash.h"

typedef struct kjti_random {
    uint64_t seed;
    uint64_t drawn;
} kjti_random;

static inline int64_t kjti_draw_below(kjti_random *random, int64_t end)
{
    return (int64_t)(kjti_random_at(random->seed, random->drawn++) % (uint64_t)end);
}

/* In [-1, 1). */
static inline float kjti_draw_float(kjti_random *random)
{
    return (float)kjti_draw_below(random, 1 << 24) * 0x1p-23F - 1;
}

static inline void kjti_shuffle(kjti_random *random, int64_t *items, int64_t count)
{
    for (int64_t i = count - 1; i > 0; i--) {
        const int64_t other = kjti_draw_below(random, i + 1);
        const int64_t item = items[i];
        items[i] = items[other];
        items[other] = item;
    }
}

#endif
