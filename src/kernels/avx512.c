/* The kernels on AVX-512F. */
#include <immintrin.h>

#include "core/half.h"

#define KERNELS kjti_avx512_kernels
#define NARROWER (&kjti_avx2_kernels)
#define MOST_VECTORS 16 /* 256 columns in one pass over a bag */

typedef __m512 vec;
enum {
    LANES = 16
};

static inline vec vec_splat(float x)
{
    return _mm512_set1_ps(x);
}

static inline vec vec_add(vec a, vec b)
{
    return _mm512_add_ps(a, b);
}

static inline vec vec_div(vec a, vec b)
{
    return _mm512_div_ps(a, b);
}

static inline vec vec_fma(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

static inline vec vec_max(vec x, vec acc)
{
    return _mm512_max_ps(x, acc);
}

static inline vec vec_keep(vec x, uint32_t mask)
{
    return _mm512_maskz_mov_ps((__mmask16)mask, x);
}

static inline void vec_store(float *out, vec x)
{
    _mm512_storeu_ps(out, x);
}

static inline void vec_stream(float *out, vec x)
{
    _mm512_stream_ps(out, x);
}

#define STREAMS_HALVES
static inline void vec_stream_fp16(uint16_t *out, vec x)
{
    _mm256_stream_si256((void *)out, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

static inline void vec_stream_bf16(uint16_t *out, vec x)
{
    const __m512i bits = _mm512_castps_si512(x);
    const __mmask16 is_odd = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x10000));
    const __m512i rounded = _mm512_mask_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), is_odd,
                                                  bits, _mm512_set1_epi32(0x8000));
    const __m512i halves =
        _mm512_mask_srli_epi32(_mm512_set1_epi32(0x7fc0), _mm512_cmp_ps_mask(x, x, _CMP_ORD_Q), rounded, 16);
    _mm256_stream_si256((void *)out, _mm512_cvtepi32_epi16(halves));
}

static inline void finish_streaming(void)
{
    _mm_sfence();
}

static inline vec vec_load_fp32(const uint8_t *codes, size_t column)
{
    return _mm512_loadu_ps((const void *)(codes + 4 * column));
}

static inline vec vec_load_fp16(const uint8_t *codes, size_t column)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(codes + 2 * column)));
}

static inline vec vec_load_bf16(const uint8_t *codes, size_t column)
{
    const __m512i wide = _mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)(codes + 2 * column)));
    return _mm512_castsi512_ps(_mm512_slli_epi32(wide, 16));
}

static inline vec vec_load_int8(const uint8_t *codes, size_t column)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)(codes + column))));
}

static inline vec vec_load_int4(const uint8_t *codes, size_t column)
{
    /* Even lanes get the first eight codes and odd lanes the rest. The permute reads only a lane's low four
     * bits, so it both masks and converts. */
    long long packed;
    memcpy(&packed, codes + column / 2, sizeof packed);
    const __m512i shifts = _mm512_setr_epi32(0, 0, 4, 4, 8, 8, 12, 12, 16, 16, 20, 20, 24, 24, 28, 28);
    const vec values = _mm512_setr_ps(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return _mm512_permutexvar_ps(_mm512_srlv_epi32(_mm512_set1_epi64(packed), shifts), values);
}

static inline vec vec_order_int4(vec x)
{
    return _mm512_permutexvar_ps(_mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15), x);
}

static inline vec vec_load_int2(const uint8_t *codes, size_t column)
{
    const __m512i packed = _mm512_set1_epi32((int)kjti_load_u32(codes + column / 4));
    const __m512i shifts = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    const vec values = _mm512_setr_ps(0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3);
    return _mm512_permutevar_ps(values, _mm512_srlv_epi32(packed, shifts));
}

#include "kernels/template.h"
