#include "rank/terms.h"

/* The sum over all pairs is half of what the squares of the vectors lack to the square of their sum. Every
 * column is worked on, and the first left out at the end, so that the loops are whole vectors. */

enum {
    LANES = 8,
    CHUNK = 16, /* columns that stay in registers */
    MOST_SHORT_DIM = 64,
};

/* Passed by pointer, since how one is passed by value depends on the instruction set. */
typedef float eight __attribute__((vector_size(32), aligned(4), may_alias));

/* count is 8, 4 or 1, and the other lanes are zero. */
KJTI_ALWAYS_INLINE void load(eight *to, const float *x, int count)
{
    *to = count == LANES ? *(const eight *)x : count == 4 ? (eight){x[0], x[1], x[2], x[3]} : (eight){x[0]};
}

typedef struct moments {
    eight sums;
    eight squares;
} moments;

KJTI_ALWAYS_INLINE void add_fields(moments *all, const kjti_network *network, const float *columns,
                                   kjti_field_order order, int64_t place, int64_t end, int count)
{
    for (eight x; place < end; place++) {
        const int64_t f = kjti_field_at(order, place);
        load(&x, columns + f * network->dim, count);
        all->sums += x;
        all->squares += (1 - network->values[network->own_pairs + f]) * x * x;
    }
}

KJTI_ALWAYS_INLINE void add_pairs(const kjti_network *network, kjti_sample_rows samples, int64_t first,
                                  int count, float *restrict logits)
{
    moments shared = {0};
    add_fields(&shared, network, samples.fields.data + first, samples.order, 0, samples.order.num_shared,
               count);
    const eight kept = {(float)(first > 0), 1, 1, 1, 1, 1, 1, 1};
    for (int64_t row = 0; row < samples.rows; row++) {
        eight x;
        moments all = shared;
        add_fields(&all, network, kjti_row_at(samples.fields, row) + first, samples.order,
                   samples.order.num_shared, network->num_fields, count);
        for (int64_t n = 0; n < network->num_dense; n++) {
            load(&x, network->values + network->pair_dense + n * network->dim + first, count);
            x *= kjti_row_at(samples.dense, row)[n];
            all.sums += x;
            all.squares += x * x;
        }
        x = all.sums;
        memcpy(kjti_row_at(samples.sums, row) + first, &x, (size_t)count * sizeof(float));
        x = (x * x - all.squares) * kept;
        x += (eight){x[4], x[5], x[6], x[7], x[0], x[1], x[2], x[3]};
        logits[row] += ((x[0] + x[2]) + (x[1] + x[3])) / 2;
    }
}

static inline void add_wide(const kjti_network *network, kjti_sample_rows samples, float *restrict logits)
{
    float shared = 0;
    for (int64_t place = 0; place < samples.order.num_shared; place++)
        shared += samples.fields.data[kjti_field_at(samples.order, place) * network->dim];
    for (int64_t row = 0; row < samples.rows; row++) {
        float sum = shared;
        for (int64_t place = samples.order.num_shared; place < network->num_fields; place++)
            sum += kjti_row_at(samples.fields, row)[kjti_field_at(samples.order, place) * network->dim];
        logits[row] += sum;
    }
    for (int64_t n = 0; n < network->num_dense; n++) {
        const float weight = network->values[network->wide_dense + n];
        for (int64_t row = 0; row < samples.rows; row++)
            logits[row] += weight * kjti_row_at(samples.dense, row)[n];
    }
}

KJTI_ALSO_WIDE void kjti_terms_forward(const kjti_network *network, const kjti_sample_rows *samples,
                                       float *logits)
{
    if (network->has_wide)
        add_wide(network, *samples, logits);
    if (!network->has_pairs)
        return;
    int64_t first = 0;
    for (; first + LANES <= network->dim; first += LANES)
        add_pairs(network, *samples, first, LANES, logits);
    for (; first + 4 <= network->dim; first += 4)
        add_pairs(network, *samples, first, 4, logits);
    for (; first < network->dim; first++)
        add_pairs(network, *samples, first, 1, logits);
}

/* Adds slope * (sums - own * vector), but nothing in the first column. */
KJTI_ALWAYS_INLINE void add_others(float *restrict to, const float *restrict sums,
                                   const float *restrict vector, float own, float slope, int64_t dim)
{
    int64_t i = 1;
    if (dim >= LANES) {
        const eight slopes = {0, slope, slope, slope, slope, slope, slope, slope};
        *(eight *)to += slopes * (*(const eight *)sums - own * *(const eight *)vector);
        i = LANES;
    }
    for (; i + LANES <= dim; i += LANES)
        *(eight *)(to + i) += slope * (*(const eight *)(sums + i) - own * *(const eight *)(vector + i));
    for (; i < dim; i++)
        to[i] += slope * (sums[i] - own * vector[i]);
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

KJTI_ALSO_WIDE void kjti_terms_backward(const kjti_network *network, kjti_sample sample, float slope,
                                        float *field_slopes, float *gradients)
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

static void multiply_vectors(const kjti_network *network, const float *inputs, kjti_rows_of square,
                             float *mixed)
{
    const int64_t count = square.stride;
    const kjti_rows_of vectors = {(float *)inputs, network->dim};
    kjti_clear_rows(square, 1, count * count);
    kjti_add_abt(vectors, vectors, square, count, count, network->dim);
    for (int64_t i = 0; i < count; mixed += count - ++i)
        kjti_copy(mixed, kjti_row_at(square, i) + i + 1, (count - i - 1) * (int64_t)sizeof *mixed);
}

/* In each half: the sums of a's neighbouring lanes, and then of b's. */
KJTI_ALWAYS_INLINE void add_neighbours(eight *a, const eight *b)
{
    const eight x = *a, y = *b;
    *a = (eight){x[0], x[2], y[0], y[2], x[4], x[6], y[4], y[6]} +
         (eight){x[1], x[3], y[1], y[3], x[5], x[7], y[5], y[7]};
}

/* Eight dot products for each row, of the vectors that start at these columns. */
KJTI_ALWAYS_INLINE void take_eight_dots(kjti_rows_of inputs, int64_t rows, int64_t dim, const int64_t *left,
                                        const int64_t *right, kjti_rows_of dots)
{
    for (int64_t row = 0; row < rows; row++) {
        const float *x = kjti_row_at(inputs, row);
        eight sums[LANES];
#pragma GCC unroll 8
        for (int i = 0; i < LANES; i++)
            sums[i] = *(const eight *)(x + left[i]) * *(const eight *)(x + right[i]);
        for (int64_t column = LANES; column < dim; column += LANES) {
#pragma GCC unroll 8
            for (int i = 0; i < LANES; i++)
                sums[i] += *(const eight *)(x + left[i] + column) * *(const eight *)(x + right[i] + column);
        }
#pragma GCC unroll 4
        for (int i = 0; i < LANES; i += 2)
            add_neighbours(&sums[i], &sums[i + 1]);
        add_neighbours(&sums[0], &sums[2]);
        add_neighbours(&sums[4], &sums[6]);
        const eight a = sums[0], b = sums[4];
        *(eight *)kjti_row_at(dots, row) = (eight){a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]} +
                                           (eight){a[4], a[5], a[6], a[7], b[4], b[5], b[6], b[7]};
    }
}

/* For vectors too short to repay a matrix product. The last eight pairs overlap those before. */
KJTI_ALWAYS_INLINE void take_short_dots(const kjti_network *network, kjti_rows_of inputs, int64_t rows,
                                        kjti_rows_of dots)
{
    const int64_t dim = network->dim, count = network->mixed - network->front;
    int64_t left[LANES], right[LANES], done = 0;
    for (int64_t a = 0; a < network->width; a += dim) {
        for (int64_t b = a + dim; b < network->width; b += dim) {
            left[done % LANES] = a;
            right[done % LANES] = b;
            if (++done % LANES != 0 && done < count)
                continue;
            int64_t lefts[LANES], rights[LANES];
            for (int i = 0; i < LANES; i++) {
                lefts[i] = left[(done + i) % LANES];
                rights[i] = right[(done + i) % LANES];
            }
            take_eight_dots(inputs, rows, dim, lefts, rights, kjti_from_column(dots, done - LANES));
        }
    }
}

KJTI_ALSO_WIDE void kjti_dots_forward(const kjti_network *network, kjti_rows_of inputs, int64_t rows,
                                      kjti_rows_of square, kjti_rows_of mixed)
{
    enum {
        CACHED_ROWS = 16
    };
    const kjti_rows_of dots = kjti_from_column(mixed, network->front);
    const bool is_short = network->dim % LANES == 0 && network->dim <= MOST_SHORT_DIM &&
                          network->mixed - network->front >= LANES;
    for (int64_t row = 0; row < rows; row++) {
        kjti_copy(kjti_row_at(mixed, row), kjti_row_at(inputs, row), network->front * (int64_t)sizeof(float));
        if (!is_short)
            multiply_vectors(network, kjti_row_at(inputs, row), square, kjti_row_at(dots, row));
    }
    for (int64_t row = 0; is_short && row < rows; row += CACHED_ROWS)
        take_short_dots(network, (kjti_rows_of){kjti_row_at(inputs, row), inputs.stride},
                        kjti_min(CACHED_ROWS, rows - row),
                        (kjti_rows_of){kjti_row_at(dots, row), dots.stride});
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
