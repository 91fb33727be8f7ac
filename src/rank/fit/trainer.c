#include "rank/fit/trainer.h"
#include "rank/fit/knob.h"

#include <math.h>

enum {
    MOST_SLICES = 8, /* of a batch. Each has its own gradients, so that no sum depends on the threads */
    VALUES_IN_TASK = 8192,
    EVALUATED_ROWS = 2048,
};

static const float BETA1 = 0.9F;
static const float BETA2 = 0.999F;

static int64_t count_slices(int64_t rows)
{
    return kjti_min(kjti_ceil_div(rows, KJTI_BLOCK_ROWS), MOST_SLICES);
}

kjt_status kjti_trainer_init(kjti_trainer *trainer, int64_t num_threads, kjt_error *err)
{
    const kjt_collection_desc *tables = kjt_ebc_describe(trainer->ebc);
    const kjt_optimizer_desc desc = {sizeof desc, tables->tables, tables->num_tables,
                                     K(ROWWISE, 1) ? KJT_ROWWISE_ADAGRAD : KJT_ADAGRAD, .eps = K(EPS, 0.1)};
    const int64_t size = trainer->network.num_values;
    trainer->tally.is_binary = trainer->network.shape.is_binary;
    KJTI_TRY(kjt_optimizer_create(&desc, &trainer->optimizer, err));
    KJTI_TRY(kjti_scoring_init(&trainer->scoring, &trainer->network, num_threads, true, err));
    if (!(trainer->average =
              kjti_zeros((3 + count_slices(trainer->rates.batch_size)) * size, sizeof(float), err)))
        return KJT_ERR_NO_MEMORY;
    trainer->moments[0] = trainer->average + size;
    trainer->moments[1] = trainer->average + 2 * size;
    trainer->gradients = trainer->average + 3 * size;
    memcpy(trainer->average, trainer->network.values, (size_t)size * sizeof(float));
    return KJT_OK;
}

void kjti_trainer_free(kjti_trainer *trainer)
{
    kjt_free(trainer->tally.ranked.data);
    kjt_free(trainer->best.data);
    kjt_free(trainer->slopes.data);
    kjt_free(trainer->average);
    kjt_optimizer_free(trainer->optimizer);
    kjti_scoring_free(&trainer->scoring);
    kjti_network_free(&trainer->network);
    kjt_ebc_free(trainer->ebc);
    memset(trainer, 0, sizeof *trainer);
}

/* ---- Gradients. The loss is summed over the batch, so a row's step does not depend on the batch's size.
 * ---- */

typedef struct step {
    kjti_trainer *trainer;
    const float *labels;
    kjti_block block;
    kjti_rows_of slopes; /* of the inputs */
    int64_t num_slices;
    double losses[MOST_SLICES];
} step;

/* Turns logits into the slopes of the loss, and returns its sum. */
static double take_loss(const kjti_shape *shape, const float *labels, float *logits, int64_t count)
{
    double loss = 0;
    for (int64_t i = 0; i < count; i++) {
        const float logit = logits[i];
        if (shape->is_binary) {
            const float small = expf(-fabsf(logit));
            logits[i] = (logit > 0 ? 1 : small) / (1 + small) - labels[i];
            loss += logf(1 + small) + (logit > 0 ? logit : 0) - logit * labels[i];
        } else {
            const float miss = logit - (float)((labels[i] - shape->label_mean) / shape->label_scale);
            logits[i] = miss / (KJTI_LABEL_SPREAD * KJTI_LABEL_SPREAD);
            loss += miss * logits[i];
        }
    }
    return loss;
}

static void regularise(const kjti_trainer *trainer, kjti_block block, kjti_rows_of slopes)
{
    const kjti_network *network = &trainer->network;
    const float l2 = (float)trainer->rates.l2;
    const float wide = (float)(K(WL2, 0.1) - 1) * l2;
    for (int64_t row = 0; l2 > 0 && row < block.rows; row++) {
        const float *fields = kjti_row_at(block.inputs, row) + network->front;
        float *slope = kjti_row_at(slopes, row) + network->front;
        kjti_add_scaled(slope, fields, l2, network->width - network->front);
        for (int64_t i = 0; i < network->width - network->front; i += network->dim)
            slope[i] += wide * fields[i];
    }
}

static void run_slice(void *context, int64_t slice, int64_t worker)
{
    step *job = context;
    const kjti_trainer *trainer = job->trainer;
    kjti_pass *pass = &trainer->scoring.passes[worker];
    const int64_t end = job->block.rows * (slice + 1) / job->num_slices;
    double loss = 0;
    for (int64_t first = job->block.rows * slice / job->num_slices; first < end; first += KJTI_BLOCK_ROWS) {
        const kjti_block block = kjti_part_of(job->block, first, kjti_min(KJTI_BLOCK_ROWS, end - first));
        const kjti_rows_of slopes = {kjti_row_at(job->slopes, first), job->slopes.stride};
        float logits[KJTI_BLOCK_ROWS];
        kjti_forward(pass, block, logits);
        loss += take_loss(&trainer->network.shape, job->labels + first, logits, block.rows);
        kjti_backward(pass, logits, slopes, trainer->gradients + slice * trainer->network.num_values);
        regularise(trainer, block, slopes);
    }
    job->losses[slice] = loss;
}

/* ---- Adam ---- */

static void move_values(const step *job, int64_t first, int64_t end, float rate, float decay)
{
    const kjti_trainer *trainer = job->trainer;
    float *restrict gradients = trainer->gradients;
    for (int64_t slice = 1; first < end && slice < job->num_slices; slice++) {
        float *other = trainer->gradients + slice * trainer->network.num_values + first;
        kjti_add_scaled(gradients + first, other, 1, end - first);
        memset(other, 0, (size_t)(end - first) * sizeof *other);
    }
    const float steps = (float)trainer->steps;
    const float size = rate * sqrtf(1 - powf(BETA2, steps)) / (1 - powf(BETA1, steps));
    const float kept = 1 - rate * decay;
    const float newest = fmaxf(4 / (steps + 3), 1 / (float)trainer->rates.averaged_steps);
    float *restrict values = trainer->network.values;
    float *restrict mean = trainer->moments[0];
    float *restrict square = trainer->moments[1];
    float *restrict average = trainer->average;
    for (int64_t i = first; i < end; i++) {
        const float gradient =
            gradients[i] + 1e-15F; /* or a dead unit's moments would sink into slow subnormals */
        mean[i] = BETA1 * mean[i] + (1 - BETA1) * gradient;
        square[i] = BETA2 * square[i] + (1 - BETA2) * gradient * gradient;
        values[i] = kept * values[i] - size * mean[i] / (sqrtf(square[i]) + 1e-5F);
        average[i] += newest * (values[i] - average[i]);
        gradients[i] = 0;
    }
}

static void run_adam(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    const step *job = context;
    const kjti_network *network = &job->trainer->network;
    const float lr = (float)job->trainer->rates.lr;
    const int64_t first = network->first_trained + task * VALUES_IN_TASK;
    const int64_t end = kjti_min(first + VALUES_IN_TASK, network->num_values);
    move_values(job, first, kjti_min(end, network->first_layer), lr * (float)K(TLR, 0.05), 0);
    move_values(job, kjti_max(first, network->first_layer), end, lr * (float)K(DLR, 0.02), (float)K(WD, 0.1));
}

kjt_status kjti_refuse_divergence(const kjti_trainer *trainer, kjt_error *err)
{
    return kjti_fail(
        err, KJT_ERR_RANGE,
        "the loss diverges at a learning rate of %g; try a lower --lr, and look for huge weights or labels in the log",
        trainer->rates.lr);
}

kjt_status kjti_trainer_step(kjti_trainer *trainer, const kjti_hand *hand, kjt_error *err)
{
    const kjti_network *network = &trainer->network;
    kjt_workspace *workspace = trainer->scoring.workspace;
    step job = {trainer, hand->labels};
    KJTI_TRY(kjti_look_up(&trainer->scoring, trainer->ebc, hand->batch, hand->dense, &job.block, err));
    float *slopes = kjti_room(&trainer->slopes, trainer->scoring.inputs.capacity, err);
    if (!slopes)
        return KJT_ERR_NO_MEMORY;
    job.slopes = (kjti_rows_of){slopes + (job.block.inputs.data - (float *)trainer->scoring.inputs.data),
                                job.block.inputs.stride};
    job.num_slices = count_slices(job.block.rows);
    kjt_workspace_run(workspace, job.num_slices, run_slice, &job);
    double loss = 0;
    for (int64_t slice = 0; slice < job.num_slices; slice++)
        loss += job.losses[slice];
    trainer->loss += loss;
    if (!(loss < 1e9 * (double)job.block.rows))
        return kjti_refuse_divergence(trainer, err);

    trainer->steps++;
    trainer->is_at_best = false;
    kjt_workspace_run(workspace, kjti_ceil_div(network->num_values - network->first_trained, VALUES_IN_TASK),
                      run_adam, &job);
    const kjt_matrix gradient = {job.slopes.data + network->front, job.block.rows,
                                 network->width - network->front, job.slopes.stride, KJT_F32};
    KJTI_TRY(kjt_optimizer_set_lr(trainer->optimizer, trainer->rates.lr, err));
    const kjt_status status =
        kjt_ebc_update(trainer->ebc, hand->batch, workspace, gradient, trainer->optimizer, err);
    /* The lookup took this batch, so only the gradient can be at fault. */
    return status == KJT_OK || status == KJT_ERR_NO_MEMORY ? status : kjti_refuse_divergence(trainer, err);
}

/* ---- Between epochs ---- */

kjt_status kjti_trainer_evaluate(kjti_trainer *trainer, kjti_deck *deck, kjt_metrics *metrics, kjt_error *err)
{
    memcpy(trainer->network.values, trainer->average, (size_t)trainer->network.num_values * sizeof(float));
    KJTI_TRY(kjti_deck_shuffle(deck, 0, err));
    for (const kjti_hand *hand = &deck->hand;;) {
        float scores[EVALUATED_ROWS];
        KJTI_TRY(kjti_deck_deal(deck, EVALUATED_ROWS, err));
        if (!hand->batch)
            break;
        KJTI_TRY(kjti_find_logits(&trainer->scoring, trainer->ebc, hand->batch, hand->dense, scores, err));
        for (int64_t i = 0; i < hand->dense.rows; i++)
            scores[i] = kjti_score_of(&trainer->network.shape, scores[i]);
        KJTI_TRY(kjti_tally_add(&trainer->tally, scores, hand->labels, 1, hand->dense.rows, err));
    }
    *metrics = kjti_tally_finish(&trainer->tally);
    return isfinite(kjti_loss_of(metrics)) ? KJT_OK : kjti_refuse_divergence(trainer, err);
}

/* Returns where the next goes. */
static int64_t place_table(const kjti_trainer *trainer, int64_t table, int64_t at, kjt_matrix *rows)
{
    const int64_t num_rows = kjt_table_num_rows(kjt_ebc_describe(trainer->ebc)->tables[table]);
    *rows = kjt_matrix_f32(trainer->best.data ? (float *)trainer->best.data + at : NULL, num_rows,
                           trainer->network.dim);
    return at + num_rows * trainer->network.dim;
}

kjt_status kjti_trainer_keep_best(kjti_trainer *trainer, kjt_error *err)
{
    const kjt_collection_desc *all = kjt_ebc_describe(trainer->ebc);
    kjt_matrix rows;
    int64_t size = trainer->network.num_values;
    for (int64_t t = 0; t < all->num_tables; t++)
        size = place_table(trainer, t, size, &rows);
    if (!kjti_room(&trainer->best, size * (int64_t)sizeof(float), err))
        return KJT_ERR_NO_MEMORY;
    memcpy(trainer->best.data, trainer->network.values, (size_t)trainer->network.num_values * sizeof(float));
    for (int64_t t = 0, at = trainer->network.num_values; t < all->num_tables; t++) {
        at = place_table(trainer, t, at, &rows);
        KJTI_TRY(kjt_table_read_rows(all->tables[t], 0, rows, err));
    }
    return KJT_OK;
}

kjt_status kjti_trainer_return_to_best(kjti_trainer *trainer, kjt_error *err)
{
    const kjt_collection_desc *all = kjt_ebc_describe(trainer->ebc);
    if (trainer->is_at_best)
        return KJT_OK;
    memcpy(trainer->network.values, trainer->best.data, (size_t)trainer->network.num_values * sizeof(float));
    memcpy(trainer->average, trainer->best.data, (size_t)trainer->network.num_values * sizeof(float));
    for (int64_t t = 0, at = trainer->network.num_values; t < all->num_tables; t++) {
        kjt_matrix rows;
        at = place_table(trainer, t, at, &rows);
        KJTI_TRY(kjt_table_write_rows(all->tables[t], 0, rows, err));
    }
    trainer->is_at_best = true;
    return KJT_OK;
}
