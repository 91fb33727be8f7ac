/* The kernels, written once. An instruction set's file defines the following, then includes this one.
 *
 *   KERNELS, NARROWER     the name of its table, and the table for dims below LANES
 *   vec, LANES            a vector of floats
 *   PLAIN_VECTORS         optional: 16, for blocks twice as wide in the plain pooling loops
 *   vec_splat, vec_add, vec_div, vec_fma, vec_store, vec_stream, finish_streaming
 *   vec_max(x, acc)       x > acc ? x : acc in each lane
 *   vec_load_FORMAT(codes, column)   LANES elements from any address, as floats
 *   vec_order_int4        vec_load_int4 may shuffle its lanes; this puts a result back in order
 *
 * There are no masks. Where a row is not a whole number of vectors, its last vector ends at the row's end
 * and overlaps the one before. The shared columns are computed twice, to the same bits.
 */
#include <math.h>

#include "core/half.h"
#include "core/memory.h"
#include "kernels/kernels.h"

/* format, and the other parameters that select a loop, are constants after inlining. */
#define SPECIALISED __attribute__((always_inline)) static inline
#define UNROLLED _Pragma("GCC unroll 16")

SPECIALISED vec load_elements(kjt_row_format format, const uint8_t *codes, size_t column)
{
    switch (format) {
    case KJT_ROW_FP16: return vec_load_fp16(codes, column);
    case KJT_ROW_BF16: return vec_load_bf16(codes, column);
    case KJT_ROW_INT8: return vec_load_int8(codes, column);
    case KJT_ROW_INT4: return vec_load_int4(codes, column);
    case KJT_ROW_INT2: return vec_load_int2(codes, column);
    default: return vec_load_fp32(codes, column);
    }
}

SPECIALISED void store_elements(kjt_row_format format, float *out, vec x, bool stream)
{
    if (format == KJT_ROW_INT4)
        x = vec_order_int4(x);
    if (stream)
        vec_stream(out, x);
    else
        vec_store(out, x);
}

typedef struct row_params {
    float scale;
    float bias;
} row_params;

SPECIALISED row_params load_params(kjt_row_format format, const kjti_rows *rows, const uint8_t *row)
{
    const uint8_t *params = row + rows->params_offset;
    if (!kjti_is_quantised(format))
        return (row_params){1, 0};
    if (format == KJT_ROW_INT8 && rows->fp32_params)
        return (row_params){kjti_load_f32(params), kjti_load_f32(params + 4)};
#ifdef __F16C__
    const __m128 both = _mm_cvtph_ps(_mm_cvtsi32_si128((int)kjti_load_u32(params)));
    return (row_params){both[0], both[1]};
#else
    return (row_params){kjti_from_fp16(kjti_load_u16(params)), kjti_from_fp16(kjti_load_u16(params + 2))};
#endif
}

SPECIALISED vec decode(kjt_row_format format, vec x, row_params params)
{
    return kjti_is_quantised(format) ? vec_fma(vec_splat(params.scale), x, vec_splat(params.bias)) : x;
}

#include "kernels/gather_template.h"
#include "kernels/pool_template.h"

#define FOR_EACH_FORMAT(X) X(FP32) X(FP16) X(BF16) X(INT8) X(INT4) X(INT2)

#define DEFINE_KERNELS(FORMAT)                                                                               \
    FOR_EACH_LOOP(DEFINE_LOOP, FORMAT)                                                                       \
    static bool pool_##FORMAT(const kjti_pool_job *job)                                                      \
    {                                                                                                        \
        static pool_loops loops = {FOR_EACH_LOOP(LIST_LOOP, FORMAT)};                                        \
        return pool(loops, job);                                                                             \
    }                                                                                                        \
    static bool gather_##FORMAT(const kjti_gather_job *job)                                                  \
    {                                                                                                        \
        return gather(KJT_ROW_##FORMAT, *job);                                                               \
    }
FOR_EACH_FORMAT(DEFINE_KERNELS)

#define LIST_KERNELS(FORMAT)                                                                                 \
    .pool[KJT_ROW_##FORMAT] = pool_##FORMAT, .gather[KJT_ROW_##FORMAT] = gather_##FORMAT,
const kjti_kernels KERNELS = {.lanes = LANES,
                              .narrower = NARROWER,
                              .finish_streaming = finish_streaming,
                              FOR_EACH_FORMAT(LIST_KERNELS)};
