#include "rank/terms.h"

/* The sum over all pairs is half of what the squares of the vectors lack to the square of their sum. Every
 * column is worked on, and the first left out at the end, so that the loops are whole vectors. */

enum {
    CHUNK = 16 /* columns that stay in registers */
};

KJTI_ALWAYS_INLINE float pair_columns(const kjti_network *network, kjti_sample sample, int64_t first,
                                      int64_t count)
{
    float sums[CHUNK] = {0};
    float squares[CHUNK] = {0};
    for (int64_t f = 0; f < network->num_fields; f++) {
        const float *field = sample.fields + f * network->dim + first;
        const float counted = 1 - network->values[network->own_pairs + f];
        for (int64_t i = 0; i < count; i++) {
            sums[i] += field[i];
            squares[i] += counted * field[i] * field[i];
        }
    }
    for (int64_t n = 0; n < network->num_dense; n++) {
        const float *vector = network->values + network->pair_dense + n * network->dim + first;
        for (int64_t i = 0; i < count; i++) {
            const float x = sample.dense[n] * vector[i];
            sums[i] += x;
            squares[i] += x * x;
        }
    }
    float total = 0;
    for (int64_t i = first == 0; i < count; i++)
        total += sums[i] * sums[i] - squares[i];
    memcpy(sample.sums + first, sums, (size_t)count * sizeof *sums);
    return total / 2;
}

float kjti_terms_forward(const kjti_network *network, kjti_sample sample)
{
    if (!network->has_wide)
        return 0;
    float logit = kjti_dot(sample.dense, network->values + network->wide_dense, network->num_dense);
    for (int64_t f = 0; f < network->num_fields; f++)
        logit += sample.fields[f * network->dim];
    for (int64_t first = 0; network->has_pairs && first < network->dim; first += CHUNK)
        logit += network->dim - first >= CHUNK ? pair_columns(network, sample, first, CHUNK)
                                               : pair_columns(network, sample, first, network->dim - first);
    return logit;
}

/* Adds slope * (sums - own * vector), but nothing in the first column. */
KJTI_ALWAYS_INLINE void add_others(float *restrict to, const float *restrict sums,
                                   const float *restrict vector, float own, float slope, int64_t dim)
{
    const float first = to[0];
    for (int64_t i = 0; i < dim; i++)
        to[i] += slope * (sums[i] - own * vector[i]);
    to[0] = first;
}

KJTI_ALWAYS_INLINE void pairs_backward(const kjti_network *network, kjti_sample sample, float slope,
                                       float *field_slopes, float *gradients, int64_t dim)
{
    for (int64_t f = 0; f < network->num_fields; f++)
        add_others(field_slopes + f * dim, sample.sums, sample.fields + f * dim,
                   1 - network->values[network->own_pairs + f], slope, dim);
    for (int64_t n = 0; n < network->num_dense; n++)
        add_others(gradients + network->pair_dense + n * dim, sample.sums,
                   network->values + network->pair_dense + n * dim, sample.dense[n], slope * sample.dense[n],
                   dim);
}

void kjti_terms_backward(const kjti_network *network, kjti_sample sample, float slope, float *field_slopes,
                         float *gradients)
{
    if (!network->has_wide)
        return;
    if (network->has_pairs && network->dim == CHUNK)
        pairs_backward(network, sample, slope, field_slopes, gradients, CHUNK);
    else if (network->has_pairs)
        pairs_backward(network, sample, slope, field_slopes, gradients, network->dim);
    kjti_add_scaled(gradients + network->wide_dense, sample.dense, slope, network->num_dense);
    for (int64_t f = 0; f < network->num_fields; f++)
        field_slopes[f * network->dim] += slope;
}

/* ---- Dot products ---- */

void kjti_dots_forward(const kjti_network *network, const float *inputs, kjti_rows_of square, float *mixed)
{
    const int64_t count = square.stride;
    const kjti_rows_of vectors = {(float *)inputs, network->dim};
    kjti_clear_rows(square, 1, count * count);
    kjti_add_abt(vectors, vectors, square, count, count, network->dim);
    kjti_copy(mixed, inputs, network->front * (int64_t)sizeof *mixed);
    mixed += network->front;
    for (int64_t i = 0; i < count; mixed += count - ++i)
        kjti_copy(mixed, kjti_row_at(square, i) + i + 1, (count - i - 1) * (int64_t)sizeof *mixed);
}

void kjti_dots_backward(const kjti_network *network, const float *inputs, kjti_rows_of square,
                        const float *mixed_slopes, float *input_slopes)
{
    const int64_t count = square.stride;
    kjti_add_scaled(input_slopes, mixed_slopes, 1, network->front);
    mixed_slopes += network->front;
    for (int64_t i = 0; i < count; i++) {
        kjti_row_at(square, i)[i] = 0;
        for (int64_t j = i + 1; j < count; j++)
            kjti_row_at(square, i)[j] = kjti_row_at(square, j)[i] = *mixed_slopes++;
    }
    kjti_add_ab(square, (kjti_rows_of){(float *)inputs, network->dim},
                (kjti_rows_of){input_slopes, network->dim}, count, network->dim, count);
}
