#include "reference.h"

#include <math.h>
#include <string.h>

double reference_half(unsigned bits, int exponent_bits)
{
    const int fraction_bits = 15 - exponent_bits;
    const int exponent_bias = (1 << (exponent_bits - 1)) - 1;
    const int exponent = (int)(bits & 0x7fff) >> fraction_bits;
    const int fraction = (int)bits & ((1 << fraction_bits) - 1);
    const double sign = bits >> 15 ? -1 : 1;
    if (exponent == (1 << exponent_bits) - 1)
        return fraction ? NAN : sign * INFINITY;
    if (exponent == 0)
        return sign * ldexp(fraction, 1 - exponent_bias - fraction_bits);
    return sign * ldexp(fraction + (1 << fraction_bits), exponent - exponent_bias - fraction_bits);
}

uint16_t reference_narrow(float value, int exponent_bits)
{
    const unsigned infinity = ((1U << exponent_bits) - 1) << (15 - exponent_bits);
    const double size = fabsf(value);
    unsigned below = 0;
    for (unsigned bit = 0x4000; bit > 0; bit /= 2)
        if (below + bit < infinity && reference_half(below + bit, exponent_bits) <= size)
            below += bit;
    const double low = reference_half(below, exponent_bits);
    const double gap = below + 1 < infinity ? reference_half(below + 1, exponent_bits) - low
                                            : low - reference_half(below - 1, exponent_bits);
    const bool up = size - low > gap / 2 || (size - low == gap / 2 && below % 2);
    return (uint16_t)((signbit(value) ? 0x8000 : 0) + below + up);
}

static float half_at(const uint8_t *bytes, int exponent_bits)
{
    return (float)reference_half(bytes[0] + 256U * bytes[1], exponent_bits);
}

static float float_at(const uint8_t *bytes)
{
    float value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

/* An element stands for scale * code + bias. */
typedef struct element {
    float code;
    float scale;
    float bias;
} element;

static element element_at(const kjt_table_desc *table, int64_t row_index, int64_t column)
{
    const uint8_t *row = (const uint8_t *)table->data + row_index * table->row_stride;
    if (table->format == KJT_ROW_FP32)
        return (element){float_at(row + 4 * column), 1, 0};
    if (table->format == KJT_ROW_FP16 || table->format == KJT_ROW_BF16)
        return (element){half_at(row + 2 * column, table->format == KJT_ROW_FP16 ? 5 : 8), 1, 0};

    const int bits = table->format == KJT_ROW_INT8 ? 8 : table->format == KJT_ROW_INT4 ? 4 : 2;
    const uint8_t *codes = table->layout == KJT_LAYOUT_TBE ? row + 4 : row;
    const uint8_t *params = table->layout == KJT_LAYOUT_TBE ? row : row + table->embedding_dim * bits / 8;
    const float code = (float)((codes[column * bits / 8] >> (column * bits % 8)) % (1 << bits));
    if (bits == 8 && table->layout == KJT_LAYOUT_TORCH)
        return (element){code, float_at(params), float_at(params + 4)};
    return (element){code, half_at(params, 5), half_at(params + 2, 5)};
}

static bool has_scale(const kjt_table_desc *table)
{
    return table->format == KJT_ROW_INT8 || table->format == KJT_ROW_INT4 || table->format == KJT_ROW_INT2;
}

static float decoded(const kjt_table_desc *table, element x)
{
    return has_scale(table) ? fmaf(x.scale, x.code, x.bias) : x.code;
}

/* -1 if the id reads nothing. */
static int64_t row_of(const kjt_table_desc *table, int64_t id)
{
    const int64_t rows = table->num_embeddings;
    if (table->bad_ids == KJT_BAD_ID_MODULO)
        return (id % rows + rows) % rows;
    if (id >= 0 && id < rows)
        return id;
    return table->bad_ids == KJT_BAD_ID_ROW_ZERO ? 0 : -1;
}

float reference_element(const kjt_table_desc *table, int64_t id, int64_t column)
{
    return row_of(table, id) < 0 ? 0 : decoded(table, element_at(table, row_of(table, id), column));
}

reference_result reference_pool(const kjt_table_desc *table, const kjt_jagged *input, int64_t sample,
                                int64_t column)
{
    const int64_t bag = input->inverse ? input->inverse[sample] : sample;
    reference_result result = {0};
    float biases = 0;
    int count = 0;
    for (int64_t i = input->offsets[bag]; i < input->offsets[bag + 1]; i++) {
        const int64_t row = row_of(table, kjt_int_at(input->values, i));
        if (row < 0 || row == table->padding_idx)
            continue;
        const element x = element_at(table, row, column);
        const float weight = input->weights ? input->weights[i] : 1;
        if (table->pooling != KJT_POOL_MAX) {
            result.value = fmaf(weight * x.scale, x.code, result.value);
            biases = fmaf(weight, x.bias, biases);
            result.exact += weight * ((double)x.scale * x.code + x.bias);
            result.magnitude += fabsf(weight) * (fabsf(x.scale * x.code) + fabsf(x.bias));
        } else if (count == 0 || decoded(table, x) > result.value) {
            result.exact = result.value = decoded(table, x);
        }
        count++;
    }
    if (has_scale(table) && table->pooling != KJT_POOL_MAX)
        result.value += biases;
    if (table->pooling == KJT_POOL_MEAN && count > 0) {
        result.value /= (float)count;
        result.exact /= count;
    }
    return result;
}
