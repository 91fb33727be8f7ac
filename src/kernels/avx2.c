/* The kernels on AVX2, with FMA and F16C. */
#include <immintrin.h>

#include "core/half.h"

#define KERNELS kjti_avx2_kernels
#define NARROWER (&kjti_sse_kernels)
#define MOST_VECTORS 16 /* 128 columns in one pass over a bag */
#define SPARE_VECTORS 2

typedef __m256 vec;
enum {
    LANES = 8
};

static inline vec vec_splat(float x)
{
    return _mm256_set1_ps(x);
}

static inline vec vec_add(vec a, vec b)
{
    return _mm256_add_ps(a, b);
}

static inline vec vec_div(vec a, vec b)
{
    return _mm256_div_ps(a, b);
}

static inline vec vec_fma(vec a, vec b, vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

static inline vec vec_max(vec x, vec acc)
{
    return _mm256_max_ps(x, acc);
}

static inline vec vec_keep(vec x, uint32_t mask)
{
    return _mm256_and_ps(x, _mm256_castsi256_ps(_mm256_set1_epi32((int)mask)));
}

static inline void vec_store(float *out, vec x)
{
    _mm256_storeu_ps(out, x);
}

static inline void vec_stream(float *out, vec x)
{
    _mm256_stream_ps(out, x);
}

#define STREAMS_HALVES
static inline void vec_stream_fp16(uint16_t *out, vec x)
{
    _mm_stream_si128((void *)out, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

static inline void vec_stream_bf16(uint16_t *out, vec x)
{
    typedef uint32_t lanes __attribute__((vector_size(sizeof(vec))));
    const lanes bits = (lanes)x, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    const __m256i halves = (__m256i)_mm256_blendv_ps((vec)rounded, (vec)_mm256_set1_epi32(0x7fc0),
                                                     _mm256_cmp_ps(x, x, _CMP_UNORD_Q));
    _mm_stream_si128((void *)out,
                     _mm_packus_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

static inline void finish_streaming(void)
{
    _mm_sfence();
}

static inline vec vec_load_fp32(const uint8_t *codes, size_t column)
{
    return _mm256_loadu_ps((const void *)(codes + 4 * column));
}

static inline vec vec_load_fp16(const uint8_t *codes, size_t column)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)(codes + 2 * column)));
}

static inline vec vec_load_bf16(const uint8_t *codes, size_t column)
{
    const __m256i wide = _mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)(codes + 2 * column)));
    return _mm256_castsi256_ps(_mm256_slli_epi32(wide, 16));
}

static inline vec vec_load_int8(const uint8_t *codes, size_t column)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(codes + column)));
}

static inline vec vec_load_int4(const uint8_t *codes, size_t column)
{
    const __m256i packed = _mm256_set1_epi32((int)kjti_load_u32(codes + column / 2));
    const __m256i shifted = _mm256_srlv_epi32(packed, _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    return _mm256_cvtepi32_ps(_mm256_and_si256(shifted, _mm256_set1_epi32(15)));
}

static inline vec vec_order_int4(vec x)
{
    return x;
}

static inline vec vec_load_int2(const uint8_t *codes, size_t column)
{
    /* The permute reads only a lane's low two bits, so it both masks and converts. */
    const __m256i packed = _mm256_set1_epi16((short)kjti_load_u16(codes + column / 4));
    const __m256i shifted = _mm256_srlv_epi32(packed, _mm256_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14));
    return _mm256_permutevar_ps(_mm256_setr_ps(0, 1, 2, 3, 0, 1, 2, 3), shifted);
}

#include "kernels/template.h"
