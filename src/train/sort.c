/* A radix sort, from the low digit up. Each pass counts the digits of the next. */
#include "train/sort.h"

#include "core/memory.h"
#include "kernels/rows.h"

enum {
    MOST_DIGIT_BITS = 11,
    FEWEST_DIGIT_BITS = 4
};

static int bits_in(int64_t value)
{
    return 64 - __builtin_clzll((uint64_t)value | 1);
}

kjti_occurrence *kjti_sort_occurrences(kjti_occurrence *occurrences, int64_t count, int64_t last_row)
{
    /* A short list gets small digits, so that clearing the counters does not outweigh it. */
    const int64_t most_bits = kjti_min(kjti_max(bits_in(count), FEWEST_DIGIT_BITS), MOST_DIGIT_BITS);
    const int64_t passes = kjti_ceil_div(bits_in(last_row), most_bits);
    const int64_t bits = kjti_ceil_div(bits_in(last_row), passes);
    const int64_t mask = (INT64_C(1) << bits) - 1;
    kjti_occurrence *from = occurrences;
    kjti_occurrence *to = occurrences + count;
    int64_t starts[1 << MOST_DIGIT_BITS], counts[1 << MOST_DIGIT_BITS];
    memset(counts, 0, sizeof *counts << bits);
    /* Scattered writes would each wait for their cache line, so both loops ask for those early. */
    for (int64_t i = 0; i < count; i++) {
        __builtin_prefetch(to + i);
        counts[from[i].row & mask]++;
    }
    for (int64_t shift = 0; shift < passes * bits; shift += bits) {
        for (int64_t digit = 0, start = 0; digit <= mask; start += counts[digit], counts[digit++] = 0)
            starts[digit] = start;
        const bool is_last = shift + bits == passes * bits;
        for (int64_t i = 0; i < count; i++) {
            const int64_t digits = from[i].row >> shift;
            kjti_occurrence *place = to + starts[digits & mask]++;
            kjti_prefetch(place, KJTI_CACHE_LINE);
            *place = from[i];
            if (!is_last)
                counts[digits >> bits & mask]++;
        }
        kjti_occurrence *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}
