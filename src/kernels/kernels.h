/* The inner loops, one set for each instruction set. Every set gives the same bits.
 *
 * A kernel checks each id as it reads it, returns whether any was outside the table, and touches nothing
 * outside its job's arrays.
 */
#ifndef KJTI_KERNELS_H
#define KJTI_KERNELS_H

#include "core/cpu.h"
#include "kernels/rows.h"

typedef struct kjti_out_rows {
    float *data;
    int64_t stride;
    bool stream; /* bypass the cache. Every row must then be whole cache lines */
} kjti_out_rows;

/* Pools bag i into output row i. */
typedef struct kjti_pool_job {
    const kjti_rows *rows;
    kjt_array ids;        /* prefetch may look at all of them */
    const float *weights; /* one for each id, or NULL */
    const int64_t *offsets;
    int64_t num_bags;
    kjt_pooling pooling;
    kjti_out_rows out;
} kjti_pool_job;

/* Decodes the row of ids[first + i] into output row i. */
typedef struct kjti_gather_job {
    const kjti_rows *rows;
    kjt_array ids;
    int64_t first;
    int64_t count;
    kjti_out_rows out;
} kjti_gather_job;

typedef struct kjti_kernels {
    int64_t lanes; /* the least dim that these kernels take */
    const struct kjti_kernels *narrower;
    bool (*pool[KJTI_NUM_FORMATS])(const kjti_pool_job *job);
    bool (*gather[KJTI_NUM_FORMATS])(const kjti_gather_job *job);
    void (*finish_streaming)(void); /* makes this thread's streamed rows visible to others */
} kjti_kernels;

extern const kjti_kernels kjti_scalar_kernels;
extern const kjti_kernels kjti_scalar_fma_kernels;
extern const kjti_kernels kjti_avx2_kernels;
extern const kjti_kernels kjti_avx512_kernels;
extern const kjti_kernels kjti_neon_kernels;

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
    const kjti_gather_job job = {.rows = rows, .ids = kjt_i64(&row, 1), .count = 1, .out.data = values};
    (void)kjti_kernels_for(isa, rows->dim)->gather[rows->format](&job);
}

#endif
