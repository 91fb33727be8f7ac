/* The kernels on 64-bit Arm. */
#include <arm_neon.h>

#include "core/half.h"

#define KERNELS kjti_neon_kernels
#define NARROWER (&kjti_scalar_kernels)

typedef float32x4_t vec;
enum {
    LANES = 4
};

/* Four fields of this many bits, from the low end of packed. */
static inline vec unpack(uint32_t packed, int bits)
{
    const int32x4_t shifts = {0, -bits, -2 * bits, -3 * bits};
    return vcvtq_f32_u32(vandq_u32(vshlq_u32(vdupq_n_u32(packed), shifts), vdupq_n_u32((1U << bits) - 1)));
}

static inline vec vec_splat(float x)
{
    return vdupq_n_f32(x);
}

static inline vec vec_add(vec a, vec b)
{
    return vaddq_f32(a, b);
}

static inline vec vec_div(vec a, vec b)
{
    return vdivq_f32(a, b);
}

static inline vec vec_fma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

static inline vec vec_max(vec x, vec acc)
{
    /* Not vmaxq, which treats NaN and zeros differently. */
    return vbslq_f32(vcgtq_f32(x, acc), x, acc);
}

static inline vec vec_keep(vec x, uint32_t mask)
{
    return vreinterpretq_f32_u32(vandq_u32(vreinterpretq_u32_f32(x), vdupq_n_u32(mask)));
}

static inline void vec_store(float *out, vec x)
{
    vst1q_f32(out, x);
}

static inline void vec_stream(float *out, vec x)
{
    /* Arm cores notice by themselves when whole lines are written. */
    vec_store(out, x);
}

static inline void finish_streaming(void)
{
}

static inline vec vec_load_fp32(const uint8_t *codes, size_t column)
{
    return vreinterpretq_f32_u8(vld1q_u8(codes + 4 * column));
}

static inline vec vec_load_fp16(const uint8_t *codes, size_t column)
{
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(codes + 2 * column)));
}

static inline vec vec_load_bf16(const uint8_t *codes, size_t column)
{
    return vreinterpretq_f32_u32(vshll_n_u16(vreinterpret_u16_u8(vld1_u8(codes + 2 * column)), 16));
}

static inline vec vec_load_int8(const uint8_t *codes, size_t column)
{
    return unpack(kjti_load_u32(codes + column), 8);
}

static inline vec vec_load_int4(const uint8_t *codes, size_t column)
{
    return unpack(kjti_load_u16(codes + column / 2), 4);
}

static inline vec vec_order_int4(vec x)
{
    return x;
}

static inline vec vec_load_int2(const uint8_t *codes, size_t column)
{
    return unpack(codes[column / 4], 2);
}

#include "kernels/template.h"
