#include "rank/layers.h"

static kjti_rows_of weight_of(const float *values, const kjti_layer *layer, int64_t first_input)
{
    return (kjti_rows_of){(float *)values + layer->weight + first_input * layer->out, layer->out};
}

static void multiply(const float *values, const kjti_layer *layer, kjti_rows_of x,
                     const kjti_column_run *runs, bool shared, int64_t rows, kjti_rows_of y)
{
    for (int64_t first = 0; first < layer->in; first = runs++->end) {
        const int64_t depth = runs->end - first;
        if (runs->is_shared != shared)
            continue;
        if (layer->out > 1)
            kjti_add_ab(kjti_from_column(x, first), weight_of(values, layer, first), y, rows, layer->out,
                        depth);
        for (int64_t row = 0; layer->out == 1 && row < rows; row++)
            *kjti_row_at(y, row) +=
                kjti_dot(kjti_row_at(x, row) + first, values + layer->weight + first, depth);
    }
}

KJTI_ALSO_WIDE void kjti_layer_forward(const float *values, const kjti_layer *layer, kjti_rows_of x,
                                       const kjti_column_run *runs, int64_t rows, kjti_rows_of y)
{
    const size_t row_size = (size_t)layer->out * sizeof(float);
    const kjti_column_run whole = {layer->in};
    runs = runs ? runs : &whole;
    if (layer->bias >= 0)
        memcpy(y.data, values + layer->bias, row_size);
    else
        memset(y.data, 0, row_size);
    multiply(values, layer, x, runs, true, 1, y);
    for (int64_t row = 1; row < rows; row++)
        for (int64_t i = 0; i < layer->out; i++) /* too short to repay a call of memcpy */
            kjti_row_at(y, row)[i] = y.data[i];
    multiply(values, layer, x, runs, false, rows, y);
    for (int64_t row = 0; layer->relu && row < rows; row++) {
        float *out = kjti_row_at(y, row);
        for (int64_t i = 0; i < layer->out; i++)
            out[i] = out[i] < 0 ? 0 : out[i];
    }
}

KJTI_ALSO_WIDE void kjti_layer_backward(const float *values, const kjti_layer *layer, kjti_rows_of x,
                                        kjti_rows_of y, kjti_rows_of dy, int64_t rows, kjti_rows_of dx,
                                        float *gradients)
{
    for (int64_t row = 0; row < rows; row++) {
        const float *restrict out = kjti_row_at(y, row);
        float *restrict slope = kjti_row_at(dy, row);
        for (int64_t i = 0; layer->relu && i < layer->out; i++) {
            const float kept = slope[i];
            slope[i] = out[i] > 0 ? kept : 0;
        }
        if (layer->bias >= 0)
            kjti_add_scaled(gradients + layer->bias, slope, 1, layer->out);
        if (layer->out == 1)
            kjti_add_scaled(gradients + layer->weight, kjti_row_at(x, row), *slope, layer->in);
        if (layer->out == 1 && dx.data)
            kjti_add_scaled(kjti_row_at(dx, row), values + layer->weight, *slope, layer->in);
    }
    if (layer->out == 1)
        return;
    kjti_add_atb(x, dy, weight_of(gradients, layer, 0), layer->in, layer->out, rows);
    if (dx.data)
        kjti_add_abt(dy, weight_of(values, layer, 0), dx, rows, layer->in, layer->out);
}
