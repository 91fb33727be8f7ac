/* A number and its position make one integer, so that comparing takes no branch. The best so far are a heap
 * of those with the worst at its root, which most numbers fail to beat. */
#include "rank/best.h"

#include <math.h>
#include <string.h>

static uint64_t merit_of(const float *logits, int64_t position)
{
    const float logit = logits[position] + 0.0F; /* -0 equals 0 */
    uint32_t bits = 0;
    memcpy(&bits, &logit, sizeof bits);
    const uint64_t order = isnan(logit) ? 0 : bits ^ (-(bits >> 31) | 1U << 31);
    return order << 32 | (uint32_t)~position;
}

static int64_t position_of(uint64_t merit)
{
    return (uint32_t)~merit;
}

/* Puts a merit into the heap's hole, or below it. */
static inline void sink(uint64_t *heap, int64_t size, int64_t hole, uint64_t merit)
{
    for (int64_t child = 2 * hole + 1; child < size; child = 2 * hole + 1) {
        child += heap[child + (child + 1 < size)] < heap[child];
        if (heap[child] > merit)
            break;
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = merit;
}

void kjti_find_best(const float *logits, int64_t count, int64_t k, int64_t *positions)
{
    if (k == 0)
        return;
    uint64_t *heap = (uint64_t *)positions;
    for (int64_t i = k - 1; i >= 0; i--)
        sink(heap, k, i, merit_of(logits, i));
    float worst = logits[position_of(*heap)];
    for (int64_t i = k; i < count; i++) {
        if (logits[i] <= worst || isnan(logits[i]))
            continue;
        sink(heap, k, 0, merit_of(logits, i));
        worst = logits[position_of(*heap)];
    }
    for (int64_t size = k - 1; size >= 0; size--) {
        const int64_t position = position_of(*heap);
        sink(heap, size, 0, heap[size]);
        positions[size] = position;
    }
}
