/* The positions are a heap with the worst of the best at its root, which most numbers fail to beat. */
#include "rank/best.h"

#include <math.h>

static bool is_worse(const float *logits, int64_t a, int64_t b)
{
    if (logits[a] < logits[b] || logits[a] > logits[b])
        return logits[a] < logits[b];
    return !isnan(logits[a]) == !isnan(logits[b]) ? a > b : isnan(logits[a]);
}

/* Puts a position into the heap's hole, or below it. */
static void sink(const float *logits, int64_t *heap, int64_t size, int64_t hole, int64_t position)
{
    for (int64_t child = 2 * hole + 1; child < size; child = 2 * hole + 1) {
        child += child + 1 < size && is_worse(logits, heap[child + 1], heap[child]);
        if (!is_worse(logits, heap[child], position))
            break;
        heap[hole] = heap[child];
        hole = child;
    }
    heap[hole] = position;
}

void kjti_find_best(const float *logits, int64_t count, int64_t k, int64_t *positions)
{
    for (int64_t i = k - 1; i >= 0; i--)
        sink(logits, positions, k, i, i);
    for (int64_t i = k; k > 0 && i < count; i++)
        if (is_worse(logits, positions[0], i))
            sink(logits, positions, k, 0, i);
    for (int64_t size = k - 1; size > 0; size--) {
        const int64_t last = positions[size];
        positions[size] = positions[0];
        sink(logits, positions, size, 0, last);
    }
}
