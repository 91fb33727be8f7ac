#include "rank/pass.h"

/* ---- Memory. It is laid out twice, first only to learn its size. ---- */

typedef struct planner {
    float *memory;
    int64_t used;
    int64_t rows;
    bool trains;
} planner;

static kjti_rows_of take(planner *plan, int64_t rows, int64_t width)
{
    const kjti_rows_of matrix = {plan->memory ? plan->memory + plan->used : NULL, width};
    plan->used += kjti_round_up(rows * width, 16);
    return matrix;
}

static kjti_activation activation(planner *plan, int64_t width)
{
    const kjti_rows_of value = take(plan, plan->rows, width);
    return (kjti_activation){value, take(plan, plan->trains ? plan->rows : 0, width), width};
}

static void lay_out(kjti_pass *pass, planner *plan)
{
    const kjti_network *network = pass->network;
    pass->dense = activation(plan, network->num_dense);
    pass->sums = activation(plan, network->dim);
    for (int64_t i = 0; i + 1 < network->bottom.count; i++)
        pass->bottom[i] = activation(plan, network->bottom.of[i].out);
    for (int64_t i = 0; i < network->down.count; i++) {
        pass->down[i] = activation(plan, network->down.of[i].out);
        pass->up[i] = activation(plan, network->width);
        pass->crossed[i] = activation(plan, network->width);
    }
    if (network->shape.kind == KJT_NETWORK_DLRM)
        pass->dots = take(plan, network->width / network->dim, network->width / network->dim);
    if (network->shape.kind == KJT_NETWORK_DLRM || network->deep.out)
        pass->mixed = activation(plan, network->mixed);
    for (int64_t i = 0; i < network->top.count; i++)
        pass->top[i] = activation(plan, network->top.of[i].out);
}

kjt_status kjti_pass_init(kjti_pass *pass, const kjti_network *network, int64_t most_rows, bool trains,
                          kjt_error *err)
{
    *pass = (kjti_pass){network};
    planner plan = {NULL, 0, most_rows, trains};
    lay_out(pass, &plan);
    pass->num_floats = plan.used;
    if (!(pass->memory = kjt_allocate(plan.used, sizeof(float), err)))
        return KJT_ERR_NO_MEMORY;
    lay_out(pass, &(planner){pass->memory, 0, most_rows, trains});
    return KJT_OK;
}

void kjti_pass_free(kjti_pass *pass)
{
    kjt_free(pass->memory);
    pass->memory = NULL;
}

/* ---- Forward ---- */

static void standardise(const kjti_pass *pass, kjti_rows_of dense)
{
    const kjti_network *network = pass->network;
    const float *mean = network->values + network->dense_mean;
    const float *scale = network->values + network->dense_scale;
    const float limit = network->shape.is_torchrecs ? __builtin_inff() : KJTI_DENSE_LIMIT;
    for (int64_t i = 0; i < network->num_dense; i++) {
        for (int64_t row = 0; row < pass->rows; row++) {
            const float x = (kjti_row_at(dense, row)[i] - mean[i]) * scale[i];
            kjti_row_at(pass->dense.value, row)[i] = x < -limit ? -limit : x > limit ? limit : x;
        }
    }
}

static void scale_fields(const kjti_pass *pass, kjti_rows_of inputs, kjti_field_order order)
{
    const kjti_network *network = pass->network;
    /* Only a mix reads a shared field beyond the first row. */
    const bool mixes = pass->mixed.width > 0 || network->down.count > 0;
    for (int64_t place = 0; place < network->num_fields; place++) {
        const int64_t f = kjti_field_at(order, place);
        const int64_t rows = place < order.num_shared && !mixes ? 1 : pass->rows;
        const float scale = network->values[network->field_scale + f];
        for (int64_t row = 0; scale != 1 && row < rows; row++)
            for (int64_t i = 0; i < network->dim; i++)
                kjti_row_at(inputs, row)[network->front + f * network->dim + i] *= scale;
    }
}

static const kjti_activation *below_bottom(const kjti_pass *pass, int64_t layer)
{
    return layer == 0                             ? &pass->dense
           : layer == pass->network->bottom.count ? &pass->inputs
                                                  : &pass->bottom[layer - 1];
}

static void make_front(const kjti_pass *pass, bool is_shared)
{
    const kjti_network *network = pass->network;
    for (int64_t i = 0; i < network->bottom.count; i++)
        kjti_layer_forward(network->values, &network->bottom.of[i], below_bottom(pass, i)->value, NULL,
                           is_shared ? 1 : pass->rows, below_bottom(pass, i + 1)->value);
    if (network->bottom.count > 0 && !is_shared)
        return;
    for (int64_t row = network->bottom.count > 0; row < pass->rows; row++)
        kjti_copy(kjti_row_at(pass->inputs.value, row),
                  network->bottom.count > 0 ? pass->inputs.value.data : kjti_row_at(pass->dense.value, row),
                  network->front * (int64_t)sizeof(float));
}

static const kjti_activation *below_cross(const kjti_pass *pass, int64_t layer)
{
    return layer == 0 ? &pass->inputs : &pass->crossed[layer - 1];
}

static void cross(const kjti_pass *pass, int64_t layer, const kjti_column_run *runs)
{
    const kjti_network *network = pass->network;
    const kjti_rows_of below = below_cross(pass, layer)->value;
    kjti_layer_forward(network->values, &network->down.of[layer], below, runs, pass->rows,
                       pass->down[layer].value);
    kjti_layer_forward(network->values, &network->up.of[layer], pass->down[layer].value, NULL, pass->rows,
                       pass->up[layer].value);
    for (int64_t row = 0; row < pass->rows; row++) {
        const float *restrict input = kjti_row_at(pass->inputs.value, row);
        const float *restrict up = kjti_row_at(pass->up[layer].value, row);
        const float *restrict before = kjti_row_at(below, row);
        float *restrict after = kjti_row_at(pass->crossed[layer].value, row);
        for (int64_t i = 0; i < network->width; i++)
            after[i] = input[i] * up[i] + before[i];
    }
}

/* It has one factorisation machine, over every single element of the inputs. */
static void mix_as_torchrecs_deepfm(const kjti_pass *pass, const kjti_column_run *runs)
{
    const kjti_network *network = pass->network;
    kjti_layer_forward(network->values, &network->deep, pass->inputs.value, runs, pass->rows,
                       kjti_from_column(pass->mixed.value, network->front));
    for (int64_t row = 0; row < pass->rows; row++) {
        const float *input = kjti_row_at(pass->inputs.value, row);
        float *mixed = kjti_row_at(pass->mixed.value, row);
        float sum = 0;
        for (int64_t i = 0; i < network->width; i++)
            sum += input[i];
        kjti_copy(mixed, input, network->front * (int64_t)sizeof(float));
        mixed[network->mixed - 1] = (sum * sum - kjti_dot(input, input, network->width)) / 2;
    }
}

static const kjti_activation *below_top(const kjti_pass *pass, int64_t layer)
{
    if (layer > 0)
        return &pass->top[layer - 1];
    return pass->mixed.width > 0 ? &pass->mixed : below_cross(pass, pass->network->down.count);
}

static void add_top(const kjti_pass *pass, const kjti_column_run *runs, float *logits)
{
    const kjti_network *network = pass->network;
    for (int64_t i = 0; i < network->down.count; i++)
        cross(pass, i, i == 0 ? runs : NULL);
    if (network->deep.out)
        mix_as_torchrecs_deepfm(pass, runs);
    if (pass->dots.data)
        kjti_dots_forward(network, pass->inputs.value, pass->rows, pass->dots, pass->mixed.value);
    for (int64_t i = 0; i < network->top.count; i++)
        kjti_layer_forward(network->values, &network->top.of[i], below_top(pass, i)->value,
                           below_top(pass, i) == &pass->inputs ? runs : NULL, pass->rows, pass->top[i].value);
    kjti_add_scaled(logits, pass->top[network->top.count - 1].value.data, 1, pass->rows);
}

static kjti_sample sample_at(const kjti_pass *pass, int64_t row)
{
    return (kjti_sample){kjti_row_at(pass->dense.value, row),
                         kjti_row_at(pass->inputs.value, row) + pass->network->front,
                         kjti_row_at(pass->sums.value, row)};
}

KJTI_ALSO_WIDE void kjti_forward(kjti_pass *pass, kjti_block block, float *logits)
{
    const kjti_network *network = pass->network;
    pass->rows = block.rows;
    pass->inputs = (kjti_activation){block.inputs, .width = network->width};
    standardise(pass, block.dense);
    scale_fields(pass, block.inputs, block.order);
    for (int64_t row = 0; row < block.rows; row++)
        logits[row] = network->values[network->bias];
    const kjti_sample_rows samples = {block.rows, pass->dense.value,
                                      kjti_from_column(block.inputs, network->front), pass->sums.value,
                                      block.order};
    kjti_terms_forward(network, &samples, logits);
    if (network->top.count == 0)
        return;
    make_front(pass, block.runs && block.runs->is_shared);
    add_top(pass, block.runs, logits);
}

/* ---- Backward. Each step adds to the slopes of what it read. ---- */

static void step_back(const kjti_pass *pass, const kjti_layer *layer, const kjti_activation *x,
                      const kjti_activation *y, float *gradients)
{
    const kjti_rows_of dx = x == &pass->dense ? (kjti_rows_of){0} : x->slope;
    kjti_layer_backward(pass->network->values, layer, x->value, y->value, y->slope, pass->rows, dx,
                        gradients);
}

static void clear_slope(const kjti_pass *pass, const kjti_activation *activation)
{
    if (activation != &pass->inputs)
        kjti_clear_rows(activation->slope, pass->rows, activation->width);
}

static void uncross(const kjti_pass *pass, int64_t layer, float *gradients)
{
    const kjti_network *network = pass->network;
    const kjti_activation *below = below_cross(pass, layer);
    clear_slope(pass, below);
    clear_slope(pass, &pass->down[layer]);
    for (int64_t row = 0; row < pass->rows; row++) {
        const float *restrict slope = kjti_row_at(pass->crossed[layer].slope, row);
        const float *restrict input = kjti_row_at(pass->inputs.value, row);
        const float *restrict up = kjti_row_at(pass->up[layer].value, row);
        float *restrict up_slope = kjti_row_at(pass->up[layer].slope, row);
        float *input_slope = kjti_row_at(pass->inputs.slope, row);
        for (int64_t i = 0; i < network->width; i++) {
            up_slope[i] = slope[i] * input[i];
            input_slope[i] += slope[i] * up[i];
        }
        kjti_add_scaled(kjti_row_at(below->slope, row), slope, 1, network->width);
    }
    step_back(pass, &network->up.of[layer], &pass->down[layer], &pass->up[layer], gradients);
    step_back(pass, &network->down.of[layer], below, &pass->down[layer], gradients);
}

static void top_backward(const kjti_pass *pass, const float *slopes, float *gradients)
{
    const kjti_network *network = pass->network;
    kjti_copy(pass->top[network->top.count - 1].slope.data, slopes, pass->rows * (int64_t)sizeof *slopes);
    for (int64_t i = network->top.count - 1; i >= 0; i--) {
        clear_slope(pass, below_top(pass, i));
        step_back(pass, &network->top.of[i], below_top(pass, i), &pass->top[i], gradients);
    }
    for (int64_t row = 0; pass->dots.data && row < pass->rows; row++)
        kjti_dots_backward(network, kjti_row_at(pass->inputs.value, row), pass->dots,
                           kjti_row_at(pass->mixed.slope, row), kjti_row_at(pass->inputs.slope, row));
    for (int64_t i = network->down.count - 1; i >= 0; i--)
        uncross(pass, i, gradients);
}

KJTI_ALSO_WIDE void kjti_backward(kjti_pass *pass, const float *slopes, kjti_rows_of input_slopes,
                                  float *gradients)
{
    const kjti_network *network = pass->network;
    pass->inputs.slope = input_slopes;
    kjti_clear_rows(input_slopes, pass->rows, network->width);
    for (int64_t row = 0; row < pass->rows; row++) {
        gradients[network->bias] += slopes[row];
        kjti_terms_backward(network, sample_at(pass, row), slopes[row],
                            kjti_row_at(input_slopes, row) + network->front, gradients);
    }
    if (network->top.count > 0)
        top_backward(pass, slopes, gradients);
    for (int64_t i = network->bottom.count - 1; i >= 0; i--) {
        clear_slope(pass, below_bottom(pass, i));
        step_back(pass, &network->bottom.of[i], below_bottom(pass, i), below_bottom(pass, i + 1), gradients);
    }
    scale_fields(pass, input_slopes, (kjti_field_order){0});
}
