/* The hash functions. Stored ids and seeded tables depend on them, so their results never change. */
#ifndef KJTI_HASH_H
#define KJTI_HASH_H

#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* XXH3-64. */
static inline uint64_t kjti_hash(const void *bytes, int64_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, (size_t)size, seed);
}

/* Element index of the SplitMix64 sequence that starts at stream: random numbers without state. */
static inline uint64_t kjti_random_at(uint64_t stream, uint64_t index)
{
    uint64_t x = stream + (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* A tensor's checksum is the sum of these over its rows, so a change of a few rows gives the new one cheaply.
 */
static inline uint64_t kjti_row_checksum(const void *bytes, int64_t size, int64_t row)
{
    return kjti_random_at(XXH3_64bits(bytes, (size_t)size), (uint64_t)row);
}

/* The size of an open-addressing table that count entries fill at most half: a power of two. */
static inline int64_t kjti_hash_table_size(int64_t count)
{
    int64_t size = 2;
    while (size < 2 * count)
        size *= 2;
    return size;
}

#endif
