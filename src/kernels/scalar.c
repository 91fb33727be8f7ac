/* The kernels in plain C. On x86 this file is built twice: the copy with FMA serves dims of 1 to 3. */
#include <math.h>

#include "core/half.h"

#ifndef KERNELS
#define KERNELS kjti_scalar_kernels
#endif
#define NARROWER NULL

typedef float vec;
enum {
    LANES = 1
};

static inline vec vec_splat(float x)
{
    return x;
}

static inline vec vec_add(vec a, vec b)
{
    return a + b;
}

static inline vec vec_div(vec a, vec b)
{
    return a / b;
}

static inline vec vec_fma(vec a, vec b, vec c)
{
    return fmaf(a, b, c);
}

static inline vec vec_max(vec x, vec acc)
{
    return x > acc ? x : acc;
}

static inline vec vec_keep(vec x, uint32_t mask)
{
#ifdef __F16C__
    return _mm_cvtss_f32(_mm_and_ps(_mm_set1_ps(x), _mm_castsi128_ps(_mm_cvtsi32_si128((int)mask))));
#else
    mask &= kjti_load_u32(&x);
    return kjti_load_f32(&mask);
#endif
}

static inline void vec_store(float *out, vec x)
{
    *out = x;
}

static inline void vec_stream(float *out, vec x)
{
    *out = x;
}

static inline void finish_streaming(void)
{
}

static inline vec vec_load_fp32(const uint8_t *codes, size_t column)
{
    return kjti_load_f32(codes + 4 * column);
}

static inline vec vec_load_fp16(const uint8_t *codes, size_t column)
{
    return kjti_from_fp16(kjti_load_u16(codes + 2 * column));
}

static inline vec vec_load_bf16(const uint8_t *codes, size_t column)
{
    return kjti_from_bf16(kjti_load_u16(codes + 2 * column));
}

static inline vec vec_load_int8(const uint8_t *codes, size_t column)
{
    return codes[column];
}

static inline vec vec_load_int4(const uint8_t *codes, size_t column)
{
    return (float)(codes[column / 2] >> column % 2 * 4 & 15);
}

static inline vec vec_order_int4(vec x)
{
    return x;
}

static inline vec vec_load_int2(const uint8_t *codes, size_t column)
{
    return (float)(codes[column / 4] >> column % 4 * 2 & 3);
}

#include "kernels/template.h"
