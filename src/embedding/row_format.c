/* Each rounding below is where PyTorch and FBGEMM have it, so that the bytes are theirs. */
#include "embedding/row_format.h"

#include <math.h>

#include "core/half.h"

typedef struct value_range {
    float low;
    float high;
    bool finite;
} value_range;

static value_range range_of(const float *values, int64_t count)
{
    value_range range = {values[0], values[0], true};
    for (int64_t i = 0; i < count; i++) {
        range.low = values[i] < range.low ? values[i] : range.low;
        range.high = values[i] > range.high ? values[i] : range.high;
        range.finite &= isfinite(values[i]) != 0;
    }
    return range;
}

static float round_to_fp16(float value)
{
    return kjti_from_fp16(kjti_to_fp16(value));
}

typedef struct quantiser {
    float scale;
    float bias;
    float inverse_scale;
    float top_code;
} quantiser;

static quantiser fit(const kjti_rows *rows, value_range range)
{
    const float top_code = (float)((1 << kjti_element_bits(rows->format)) - 1);
    if (rows->fp32_params) {
        const float span = range.high - range.low;
        return (quantiser){span / top_code, range.low, top_code / (span + 1e-8F), top_code};
    }
    const float bias = round_to_fp16(range.low);
    const float rounded = round_to_fp16((range.high - bias) / top_code);
    const float scale = rounded == 0 ? 1 : rounded;
    return (quantiser){scale, bias, 1 / scale, top_code};
}

const char *kjti_format_fault(const kjti_rows *rows, const float *values)
{
    if (rows->format == KJT_ROW_FP32)
        return NULL;
    const value_range range = range_of(values, rows->dim);
    if (!range.finite)
        return "it has a NaN or an infinity";
    const float largest = fmaxf(-range.low, range.high);
    if (rows->format == KJT_ROW_FP16)
        return isinf(round_to_fp16(largest)) ? "a value overflows fp16" : NULL;
    if (rows->format == KJT_ROW_BF16)
        return isinf(kjti_from_bf16(kjti_to_bf16(largest))) ? "a value overflows bf16" : NULL;
    const quantiser fitted = fit(rows, range);
    if (isfinite(fitted.scale) && isfinite(fitted.bias))
        return NULL;
    return rows->fp32_params ? "its range overflows fp32" : "its scale or bias overflows fp16";
}

static void quantise(const kjti_rows *rows, const float *values, uint8_t *row)
{
    const quantiser fitted = fit(rows, range_of(values, rows->dim));
    const float params[] = {fitted.scale, fitted.bias};
    const uint16_t half_params[] = {kjti_to_fp16(fitted.scale), kjti_to_fp16(fitted.bias)};
    if (rows->fp32_params)
        memcpy(row + rows->params_offset, params, sizeof params);
    else
        memcpy(row + rows->params_offset, half_params, sizeof half_params);

    const int64_t bits = kjti_element_bits(rows->format);
    uint8_t *codes = row + rows->codes_offset;
    for (const float *end = values + rows->dim; values < end; codes++) {
        long packed = 0;
        for (int64_t shift = 0; shift < 8; shift += bits) {
            const float code = (*values++ - fitted.bias) * fitted.inverse_scale;
            packed |= lrintf(code < 0 ? 0 : code > fitted.top_code ? fitted.top_code : code) << shift;
        }
        *codes = (uint8_t)packed;
    }
}

void kjti_format_row(const kjti_rows *rows, const float *values, uint8_t *row)
{
    if (kjti_is_quantised(rows->format)) {
        quantise(rows, values, row);
    } else if (rows->format == KJT_ROW_FP32) {
        memmove(row, values, (size_t)rows->size);
    } else {
        for (int64_t i = 0; i < rows->dim; i++) {
            const uint16_t half =
                rows->format == KJT_ROW_FP16 ? kjti_to_fp16(values[i]) : kjti_to_bf16(values[i]);
            memcpy(row + 2 * i, &half, sizeof half);
        }
    }
}
