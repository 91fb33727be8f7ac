/* Built once for each instruction set. Every loop treats its columns alike and apart, so the compiler turns
 * it into vector code without changing a bit. */
#include "kernels/train.h"

#include <math.h>

#include "core/half.h"

#ifndef TRAIN_KERNELS
#define TRAIN_KERNELS kjti_baseline_train_kernels
#endif

/* Without their signs, floats sort as their bits do, and NaN comes last. */
static inline float largest(const float *values, int64_t count)
{
    int32_t most = 0;
    for (int64_t i = 0; i < count; i++) {
        const int32_t bits = (int32_t)(kjti_load_u32(&values[i]) & INT32_MAX);
        most = bits > most ? bits : most;
    }
    return kjti_load_f32(&most);
}

static float add_clipped(float *restrict sum, const float *restrict gradient, int64_t count, float limit,
                         bool first)
{
    for (int64_t i = 0; i < count; i++) {
        const float below = gradient[i] < limit ? gradient[i] : limit;
        const float clipped = below > -limit ? below : -limit;
        sum[i] = first ? clipped : sum[i] + clipped;
    }
    return largest(gradient, count);
}

#if defined(__AVX512F__)
#define WIDEST_BYTES 64
#elif defined(__AVX2__)
#define WIDEST_BYTES 32
#else
#define WIDEST_BYTES 16
#endif
typedef float widest __attribute__((vector_size(WIDEST_BYTES), aligned(sizeof(float)), may_alias));
typedef float quarter __attribute__((vector_size(4 * sizeof(float))));

static inline quarter products(const float *a, const float *b)
{
    quarter x;
    quarter y;
    memcpy(&x, a, sizeof x);
    memcpy(&y, b, sizeof y);
    return x * y;
}

/* Zeros stand for products past the end. */
static inline quarter last_products(const float *a, const float *b, int64_t first, int64_t count)
{
    if (first + 4 <= count)
        return products(a + first, b + first);
    return (quarter){first < count ? a[first] * b[first] : 0,
                     first + 1 < count ? a[first + 1] * b[first + 1] : 0,
                     first + 2 < count ? a[first + 2] * b[first + 2] : 0};
}

/* Sixteen logical lanes and one tree, whatever the width of the vectors. */
static inline float dot(const float *a, const float *b, int64_t count)
{
    enum {
        LANES = sizeof(widest) / sizeof(float)
    };
    widest whole[16 / LANES] = {{0}};
    int64_t i = 0;
    for (; i + 16 <= count; i += 16) {
#pragma GCC unroll 4
        for (int64_t part = 0; part < 16 / LANES; part++)
            whole[part] += *(const widest *)(a + i + LANES * part) * *(const widest *)(b + i + LANES * part);
    }
    quarter sums[4];
    memcpy(sums, whole, sizeof sums);
    if (i < count) {
#pragma GCC unroll 4
        for (int64_t part = 0; part < 4; part++)
            sums[part] += last_products(a, b, i + 4 * part, count);
    }
    const quarter four = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    return (four[0] + four[2]) + (four[1] + four[3]);
}

/* With eps = 0, a column that has had no gradient would otherwise get 0 / 0. */
static inline float denominator(float squares, float eps)
{
    const float root = sqrtf(squares) + eps;
    return root > 0 ? root : INFINITY;
}

static void descend(kjti_rule rule, float rate, float *restrict w, const float *restrict g, int64_t dim)
{
    for (int64_t i = 0; i < dim; i++)
        w[i] = rule.keep * w[i] - rate * g[i];
}

static void adagrad(kjti_rule rule, float *restrict w, const float *restrict g, float *restrict squares,
                    int64_t dim)
{
    for (int64_t i = 0; i < dim; i++) {
        squares[i] += g[i] * g[i];
        w[i] = rule.keep * w[i] - rule.lr * g[i] / denominator(squares[i], rule.eps);
    }
}

static void adam(kjti_rule rule, float *restrict w, const float *restrict g, float *restrict m,
                 float *restrict v, int64_t dim)
{
    for (int64_t i = 0; i < dim; i++) {
        m[i] = rule.beta1 * m[i] + rule.one_minus_beta1 * g[i];
        v[i] = rule.beta2 * v[i] + rule.one_minus_beta2 * g[i] * g[i];
        w[i] =
            rule.keep * w[i] - rule.lr * (m[i] * rule.unbias1) / denominator(v[i] * rule.unbias2, rule.eps);
    }
}

static void update(const kjti_rule *rule, const kjti_row_update *row)
{
    float *w = row->weights;
    float *g = row->gradient;
    const int64_t dim = row->dim;
    if (rule->l2 != 0)
        for (int64_t i = 0; i < dim; i++)
            g[i] += rule->l2 * w[i];
    switch (rule->algorithm) {
    case KJT_SGD: descend(*rule, rule->lr, w, g, dim); break;
    case KJT_ADAGRAD: adagrad(*rule, w, g, row->state[0], dim); break;
    case KJT_ROWWISE_ADAGRAD:
        *row->state[0] += row->mean_square ? *row->mean_square : dot(g, g, dim) / (float)dim;
        descend(*rule, rule->lr / denominator(*row->state[0], rule->eps), w, g, dim);
        break;
    case KJT_ADAM: adam(*rule, w, g, row->state[0], row->state[1], dim); break;
    }
}

/* MurmurHash3's finaliser, on 32 bits so that every instruction set can multiply whole vectors. */
static inline uint32_t noise(uint64_t stream, uint32_t column)
{
    uint32_t x = (uint32_t)stream + column * 0x9e3779b9U;
    x = (x ^ x >> 16) * 0x85ebca6bU + (uint32_t)(stream >> 32);
    x = (x ^ x >> 13) * 0xc2b2ae35U;
    return x ^ x >> 16;
}

/* Each adds noise below the last kept bit and truncates, so a value rounds up as often as it is near. */

static inline uint32_t bf16_magnitude(uint32_t magnitude, uint32_t random)
{
    const uint32_t rounded = (magnitude + (random & 0xffff)) >> 16;
    return magnitude > 0x7f800000U ? 0x7fc0 : rounded < 0x7f7f ? rounded : 0x7f7f;
}

static inline uint32_t fp16_magnitude(uint32_t magnitude, uint32_t random)
{
    const uint32_t least_normal = (127U - 14) << 23;
    const uint32_t small = magnitude < least_normal ? magnitude : least_normal;
    const uint32_t subnormal = (uint32_t)(int32_t)(kjti_load_f32(&small) * 0x1p37F);
    const uint32_t rounded = (subnormal + (magnitude - small) + (random & 0x1fff)) >> 13;
    return magnitude > 0x7f800000U ? 0x7e00 : rounded < 0x7bff ? rounded : 0x7bff;
}

static void store(kjt_row_format format, const float *restrict values, int64_t count, uint64_t stream,
                  int64_t first_column, uint8_t *restrict row)
{
    if (format == KJT_ROW_FP32) {
        memcpy(row, values, (size_t)count * sizeof *values);
        return;
    }
    for (int32_t i = 0; i < (int32_t)count; i++) {
        const uint32_t bits = kjti_load_u32(&values[i]);
        const uint32_t random = noise(stream, (uint32_t)first_column + (uint32_t)i);
        const uint32_t magnitude = format == KJT_ROW_FP16 ? fp16_magnitude(bits & 0x7fffffffU, random)
                                                          : bf16_magnitude(bits & 0x7fffffffU, random);
        const uint16_t half = (uint16_t)(magnitude | (bits >> 16 & 0x8000U));
        memcpy(row + 2 * (int64_t)i, &half, sizeof half);
    }
}

const kjti_train_kernels TRAIN_KERNELS = {add_clipped, largest, dot, update, store};
