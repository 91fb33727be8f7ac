/* The inner loops, one set for each instruction set. Every set gives the same bits.
 *
 * Ids become the addresses of rows first, which is where they are checked. The other loops see only those
 * addresses, so one call can serve many tables, and prefetch runs on from one to the next.
 *
 * To add an instruction set, which the kernel tests then run on any CPU that has it:
 * 1. Copy kernels/neon.c, and define the wrappers that the top of kernels/template.h lists. NARROWER names
 *    the kernels for dims below its vector's width.
 * 2. Give the file its compiler flags in kernels/meson.build.
 * 3. Add the set to core/cpu.h and core/cpu.c, and to the names for KJT_ISA in cli/command.c. Declare it
 *    here, and choose it in kjti_kernels_for.
 * 4. Training's loops are plain C. To widen them, build kernels/train.c with the same flags and choose it in
 *    kjti_train_kernels_for.
 */
#ifndef KJTI_KERNELS_H
#define KJTI_KERNELS_H

#include "core/cpu.h"
#include "core/memory.h"
#include "kernels/rows.h"

typedef const uint8_t *kjti_row_address;

typedef enum kjti_loop {
    /* One row for each output, listed sample by sample. */
    KJTI_DECODE_ROWS,
    KJTI_POOL_SINGLES, /* a sum of one row, whose bits are not quite those of the row */
    /* Bags, listed feature by feature. */
    KJTI_POOL_SHORT_BAGS, /* no branch depends on a bag's length */
    KJTI_POOL_SHORT_WEIGHTED_BAGS,
    KJTI_POOL_BAGS,
    KJTI_POOL_WEIGHTED_BAGS,
    KJTI_POOL_MAX_OF_BAGS,
    KJTI_NUM_LOOPS
} kjti_loop;

enum {
    KJTI_SHORT_VECTORS = 3,
    KJTI_BYTES_AHEAD = 12288, /* skewed ids make many prefetches hit, which shortens the lead of the rest */
    KJTI_MOST_AHEAD = 96,     /* rows */
};

/* The widest row, in vectors, that the loops for short bags take. Three floats are too few for a real vector.
 */
#define KJTI_MOST_SHORT(lanes) ((lanes) == 1 ? KJTI_SHORT_VECTORS : 2)

/* Some samples of some features, whose rows are alike and whose outputs lie side by side. */
typedef struct kjti_tile {
    const kjti_rows *like; /* any of their tables */
    int64_t num_samples;
    int64_t num_features;

    const kjti_row_address *rows;
    int64_t num_rows;
    int64_t lookahead;             /* so many addresses follow the last, to be prefetched and not read */
    const float *weights;          /* one for each row, or NULL */
    const int64_t *const *offsets; /* num_samples + 1 for each feature. Only their differences count */
    bool mean;
    float **scratch; /* num_rows + 1, for short bags */

    void *out;
    int64_t stride;  /* in elements */
    bool stream;     /* bypass the cache. Every output must then be whole cache lines */
    kjt_type halves; /* KJT_F16 or KJT_BF16 for such outputs, which must be streamed; or else KJT_NONE */
} kjti_tile;

typedef void kjti_tile_fn(const kjti_tile *tile);

/* A list of fp32 rows, to be summed a stretch at a time. */
typedef struct kjti_terms {
    const float *rows;
    int64_t dim;
    int64_t stride; /* in floats */
    const int32_t *indices;
    const float *factors; /* one for each index, or NULL */
    int64_t count;
    int64_t lookahead;
} kjti_terms;

/* Writes the sum of terms [first, end). */
typedef void kjti_sum_fn(const kjti_terms *terms, int64_t first, int64_t end, float *out);

typedef struct kjti_kernels {
    int64_t lanes; /* the least dim that these kernels take */
    const struct kjti_kernels *narrower;

    /* Writes the address of each id's row, step apart. False if an id is outside the table. */
    bool (*locate)(const kjti_rows *rows, kjt_array ids, kjti_row_address *addresses, int64_t step);
    kjti_tile_fn *(*loop_for)(kjti_loop loop, const kjti_rows *rows);
    kjti_sum_fn *(*sum_for)(const kjti_terms *terms);
    /* Rounds floats to KJT_F16 or KJT_BF16. */
    void (*narrow)(kjt_type type, const float *values, int64_t count, uint16_t *out);
    /* Writes floats past the cache, rounded if the type is one of those. */
    void (*stream)(kjt_type type, const float *values, int64_t count, void *out);
    void (*finish_streaming)(void); /* makes this thread's streamed rows visible to others */
} kjti_kernels;

extern const kjti_kernels kjti_scalar_kernels;
extern const kjti_kernels kjti_scalar_fma_kernels;
extern const kjti_kernels kjti_sse_kernels;
extern const kjti_kernels kjti_avx2_kernels;
extern const kjti_kernels kjti_avx512_kernels;
extern const kjti_kernels kjti_neon_kernels;

/* How many rows ahead to prefetch. Short rows take less time each, so it takes more of them to cover the wait
 * for memory. */
static inline int64_t kjti_lookahead_for(int64_t row_size)
{
    return kjti_min(kjti_max((uint32_t)KJTI_BYTES_AHEAD / (uint32_t)row_size, 4), KJTI_MOST_AHEAD);
}

/* The widest kernels for this dim, within an instruction set that the CPU supports. */
static inline const kjti_kernels *kjti_kernels_for(kjti_isa isa, int64_t dim)
{
    const kjti_kernels *kernels = &kjti_scalar_kernels;
#if defined(__x86_64__)
    if (isa != KJTI_ISA_SCALAR)
        kernels = isa == KJTI_ISA_AVX512 ? &kjti_avx512_kernels : &kjti_avx2_kernels;
#elif defined(__aarch64__)
    if (isa == KJTI_ISA_NEON)
        kernels = &kjti_neon_kernels;
#else
    (void)isa;
#endif
    while (dim < kernels->lanes)
        kernels = kernels->narrower;
    return kernels;
}

/* One row of a table, as floats. */
static inline void kjti_decode_row(kjti_isa isa, const kjti_rows *rows, int64_t row, float *values)
{
    const kjti_row_address address = rows->data + row * rows->stride;
    kjti_tile tile = {rows, 1, 1, &address, 1};
    tile.out = values;
    kjti_kernels_for(isa, rows->dim)->loop_for(KJTI_DECODE_ROWS, rows)(&tile);
}

#endif
