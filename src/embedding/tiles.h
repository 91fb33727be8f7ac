/* One thread's way through a lookup. It gathers tiles of samples x features, finds their rows, and hands them
 * to the kernels. */
#ifndef KJTI_TILES_H
#define KJTI_TILES_H

#include <stdatomic.h>

#include "kernels/kernels.h"

/* Where a lookup writes. */
typedef struct kjti_out_rows {
    void *data;
    int64_t stride; /* in elements */
    kjt_type type;  /* fp32, unless it is KJT_F16 or KJT_BF16 */
} kjti_out_rows;

/* Output rows that come from one table. */
typedef struct kjti_strip {
    const kjti_rows *rows;
    kjt_array ids;
    const float *weights;   /* or NULL */
    const int64_t *offsets; /* of a bag for each output row. If NULL, each id's row is copied */
    int64_t count;
    kjt_pooling pooling;
    kjti_out_rows out;
    bool output_is_cached;
    bool stream;
    bool staged;         /* written to scratch first, to be narrowed, or streamed in whole cache lines */
    bool joins_previous; /* its rows are like those of the strip before it, and its outputs come next */
    atomic_bool *saw_bad_id;
} kjti_strip;

/* Output rows [first, end) of some strips. */
typedef struct kjti_patch {
    const kjti_strip *strips;
    int64_t num_strips;
    int64_t first;
    int64_t end;
} kjti_patch;

enum {
    KJTI_LISTED_ROWS = 2048 /* the most that are found before any is read, which keeps the list in cache */
};

/* What a thread's tiles may need. */
typedef struct kjti_tile_limits {
    int64_t rows;          /* a longer bag is left out */
    int64_t staged_floats; /* at least the widest staged output; 0 if there is none */
} kjti_tile_limits;

typedef struct kjti_tiler kjti_tiler;

/* A tiler lives in that many bytes of the caller's, which need no freeing. */
int64_t kjti_tiler_size(kjti_tile_limits limits);
kjti_tiler *kjti_tiler_start(void *memory, kjti_tile_limits limits, kjti_isa isa);

/* Both may leave work for kjti_tiler_finish. The second takes only the bags of more than that many ids. */
void kjti_tile_patch(kjti_tiler *tiler, kjti_patch patch);
void kjti_tile_long_bags(kjti_tiler *tiler, kjti_patch patch, int64_t longer_than);

/* Returns the length of the longest bag that was left out, or 0. */
int64_t kjti_tiler_finish(kjti_tiler *tiler);

/* Sets joins_previous. */
void kjti_join_strips(kjti_strip *strips, int64_t count);

static inline int64_t kjti_ids_before(const kjti_strip *strip, int64_t row)
{
    return strip->offsets ? strip->offsets[row] : row;
}

static inline bool kjti_is_narrow(kjti_out_rows out)
{
    return out.type == KJT_F16 || out.type == KJT_BF16;
}

static inline int64_t kjti_out_bytes(kjti_out_rows out, int64_t elements)
{
    return elements * (kjti_is_narrow(out) ? 2 : 4);
}

/* The samples to take from a strip before turning to the next. More of them use its table while that is in
 * the cache and the TLB. Fewer leave room for several strips in a tile, to fill the output's cache lines. */
static inline int64_t kjti_least_samples(const kjti_strip *strip)
{
    if (strip->staged)
        return 128;
    return kjti_out_bytes(strip->out, strip->rows->dim) >= 128 ? 1024 : 256;
}

static inline void *kjti_out_row(kjti_out_rows out, int64_t row)
{
    return (char *)out.data + kjti_out_bytes(out, row * out.stride);
}

#endif
