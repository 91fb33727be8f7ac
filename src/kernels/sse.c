/* The kernels on half of an AVX2 register, for dims of 4 to 7. */
#include <immintrin.h>

#include "core/half.h"

#define KERNELS kjti_sse_kernels
#define NARROWER (&kjti_scalar_fma_kernels)
#define MOST_VECTORS 2

typedef __m128 vec;
enum {
    LANES = 4
};

static inline vec vec_splat(float x)
{
    return _mm_set1_ps(x);
}

static inline vec vec_add(vec a, vec b)
{
    return _mm_add_ps(a, b);
}

static inline vec vec_div(vec a, vec b)
{
    return _mm_div_ps(a, b);
}

static inline vec vec_fma(vec a, vec b, vec c)
{
    return _mm_fmadd_ps(a, b, c);
}

static inline vec vec_max(vec x, vec acc)
{
    return _mm_max_ps(x, acc);
}

static inline vec vec_keep(vec x, uint32_t mask)
{
    return _mm_and_ps(x, _mm_castsi128_ps(_mm_set1_epi32((int)mask)));
}

static inline void vec_store(float *out, vec x)
{
    _mm_storeu_ps(out, x);
}

static inline void vec_stream(float *out, vec x)
{
    _mm_stream_ps(out, x);
}

static inline void finish_streaming(void)
{
    _mm_sfence();
}

static inline vec vec_load_fp32(const uint8_t *codes, size_t column)
{
    return _mm_loadu_ps((const void *)(codes + 4 * column));
}

static inline vec vec_load_fp16(const uint8_t *codes, size_t column)
{
    return _mm_cvtph_ps(_mm_loadu_si64(codes + 2 * column));
}

static inline vec vec_load_bf16(const uint8_t *codes, size_t column)
{
    const __m128i wide = _mm_cvtepu16_epi32(_mm_loadu_si64(codes + 2 * column));
    return _mm_castsi128_ps(_mm_slli_epi32(wide, 16));
}

static inline vec vec_load_int8(const uint8_t *codes, size_t column)
{
    return _mm_cvtepi32_ps(_mm_cvtepu8_epi32(_mm_cvtsi32_si128((int)kjti_load_u32(codes + column))));
}

static inline vec vec_load_int4(const uint8_t *codes, size_t column)
{
    const __m128i packed = _mm_set1_epi32(kjti_load_u16(codes + column / 2));
    const __m128i shifted = _mm_srlv_epi32(packed, _mm_setr_epi32(0, 4, 8, 12));
    return _mm_cvtepi32_ps(_mm_and_si128(shifted, _mm_set1_epi32(15)));
}

static inline vec vec_order_int4(vec x)
{
    return x;
}

static inline vec vec_load_int2(const uint8_t *codes, size_t column)
{
    /* The permute reads only a lane's low two bits, so it both masks and converts. */
    const __m128i packed = _mm_set1_epi32(codes[column / 4]);
    const __m128i shifted = _mm_srlv_epi32(packed, _mm_setr_epi32(0, 2, 4, 6));
    return _mm_permutevar_ps(_mm_setr_ps(0, 1, 2, 3), shifted);
}

#include "kernels/template.h"
