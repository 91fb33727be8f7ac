#include "rank/fit/trainer.h"

#include <math.h>

#include "rank/fit/coupling.h"

enum {
    MOST_SLICES = 8, /* of a batch. Each has its own gradients, so that no sum depends on the threads */
    VALUES_IN_TASK = 8192,
    EVALUATED_ROWS = 2048,
    LEAST_BATCH_SIZE = 32,
    MOST_BATCH_SIZE = 2048,
    STEPS_IN_EPOCH = 400,
    MOST_AVERAGED_STEPS = 200,
};

static const float BETA1 = 0.9F;
static const float BETA2 = 0.999F;
static const double COUPLES_RATE = 1;
static const float WIDE_SHARE = 0.1F;   /* of l2, for the first column of a row */
static const float TERMS_SHARE = 0.05F; /* of lr, for the bias and the dense values' terms */

static int64_t count_slices(int64_t rows)
{
    return kjti_min(kjti_ceil_div(rows, KJTI_BLOCK_ROWS), MOST_SLICES);
}

static int64_t choose_batch_size(int64_t rows)
{
    int64_t size = LEAST_BATCH_SIZE;
    while (size < MOST_BATCH_SIZE && size * STEPS_IN_EPOCH < rows)
        size *= 2;
    return size;
}

kjt_status kjti_trainer_init(kjti_trainer *trainer, const kjt_fit_desc *desc, kjti_log *log, kjt_error *err)
{
    const int64_t rows = log->train.count;
    const kjti_couples *couples = &trainer->network.couples;
    const kjt_collection_desc *tables = kjt_ebc_describe(trainer->ebc);
    const kjt_optimizer_desc adagrad = {sizeof adagrad, tables->tables, tables->num_tables, KJT_ADAGRAD,
                                        .eps = trainer->recipe.eps};
    trainer->lr = trainer->recipe.lr;
    trainer->batch_size = desc->batch_size ? desc->batch_size : choose_batch_size(rows);
    trainer->averaged_steps = kjti_min(kjti_max(rows / trainer->batch_size / 8, 1), MOST_AVERAGED_STEPS);
    const int64_t size = trainer->network.num_values;
    trainer->tally.is_binary = trainer->network.shape.is_binary;
    KJTI_TRY(kjt_optimizer_create(&adagrad, &trainer->optimizer, err));
    KJTI_TRY(kjti_scoring_init(&trainer->scoring, &trainer->network, desc->num_threads, true, err));
    if (!(trainer->average = kjti_zeros((3 + count_slices(trainer->batch_size)) * size, sizeof(float), err)))
        return KJT_ERR_NO_MEMORY;
    trainer->moments[0] = trainer->average + size;
    trainer->moments[1] = trainer->average + 2 * size;
    trainer->gradients = trainer->average + 3 * size;
    memcpy(trainer->average, trainer->network.values, (size_t)size * sizeof(float));
    if (couples->count == 0)
        return KJT_OK;
    trainer->curvatures = kjti_zeros(couples->num_cells, sizeof(float), err);
    return trainer->curvatures ? kjti_measure_cells(couples, log, trainer->curvatures, err)
                               : KJT_ERR_NO_MEMORY;
}

void kjti_trainer_free(kjti_trainer *trainer)
{
    kjt_free(trainer->tally.ranked.data);
    kjt_free(trainer->best.data);
    kjt_free(trainer->curvatures);
    kjt_free(trainer->logits.data);
    kjt_free(trainer->slopes.data);
    kjt_free(trainer->average);
    kjt_optimizer_free(trainer->optimizer);
    kjti_scoring_free(&trainer->scoring);
    kjti_network_free(&trainer->network);
    kjt_ebc_free(trainer->keeping);
    kjt_ebc_free(trainer->ebc);
    memset(trainer, 0, sizeof *trainer);
}

/* ---- Gradients. The loss is a sum, so a row's step does not depend on the batch's size. ---- */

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
    const float l2 = (float)trainer->recipe.l2;
    const float wide = (WIDE_SHARE - 1) * l2;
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
        float *logits = (float *)trainer->logits.data + first;
        float own[KJTI_BLOCK_ROWS];
        kjti_forward(pass, block, own);
        kjti_add_scaled(logits, own, 1, block.rows);
        loss += take_loss(&trainer->network.shape, job->labels + first, logits, block.rows);
        kjti_backward(pass, logits, slopes, trainer->gradients + slice * trainer->network.num_values);
        regularise(trainer, block, slopes);
    }
    job->losses[slice] = loss;
}

/* ---- Adam ---- */

KJTI_ALSO_WIDE static void move_values(const step *job, int64_t first, int64_t end, float rate, float decay)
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
    const float newest = fmaxf(4 / (steps + 3), 1 / (float)trainer->averaged_steps);
    float *restrict values = trainer->network.values;
    float *restrict mean = trainer->moments[0];
    float *restrict square = trainer->moments[1];
    float *restrict average = trainer->average;
    for (int64_t i = first; i < end; i++) {
        /* Or a dead unit's moments would sink into slow subnormals. */
        const float gradient = gradients[i] + 1e-15F;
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
    const kjti_recipe *recipe = &job->trainer->recipe;
    const float lr = (float)job->trainer->lr;
    const int64_t first = network->first_trained + task * VALUES_IN_TASK;
    const int64_t end = kjti_min(first + VALUES_IN_TASK, network->num_values);
    move_values(job, first, kjti_min(end, network->first_layer), lr * TERMS_SHARE, 0);
    move_values(job, kjti_max(first, network->first_layer), end, lr * (float)recipe->layer_share,
                (float)recipe->weight_decay);
}

kjt_status kjti_refuse_divergence(kjti_trainer *trainer, kjt_error *err)
{
    trainer->has_diverged = true;
    return kjti_fail(
        err, KJT_ERR_INVALID,
        "the loss diverges at a learning rate of %g; try a lower --lr, and look for huge weights or labels in the log",
        trainer->lr);
}

static float *clear_logits(kjti_trainer *trainer, const kjti_hand *hand, kjt_error *err)
{
    const int64_t size = hand->dense.rows * (int64_t)sizeof(float);
    return kjti_room(&trainer->logits, size, err) ? memset(trainer->logits.data, 0, (size_t)size) : NULL;
}

kjt_status kjti_trainer_find_slopes(kjti_trainer *trainer, const kjti_hand *hand, const float **slopes,
                                    kjt_error *err)
{
    float *logits = clear_logits(trainer, hand, err);
    if (!(*slopes = logits))
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(kjti_find_logits(&trainer->scoring, trainer->ebc, hand->batch, hand->dense, logits, err));
    (void)take_loss(&trainer->network.shape, hand->labels, logits, hand->dense.rows);
    return KJT_OK;
}

kjt_status kjti_trainer_step(kjti_trainer *trainer, const kjti_log *log, kjt_error *err)
{
    const kjti_hand *hand = &log->train.hand;
    const kjti_network *network = &trainer->network;
    kjt_workspace *workspace = trainer->scoring.workspace;
    step job = {trainer, hand->labels};
    KJTI_TRY(kjti_look_up(&trainer->scoring, trainer->ebc, hand->batch, hand->dense, &job.block, err));
    float *slopes = kjti_room(&trainer->slopes, trainer->scoring.inputs.capacity, err);
    float *logits = slopes ? clear_logits(trainer, hand, err) : NULL;
    if (!logits)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(kjti_add_couples(&network->couples, hand->batch, logits, err));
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
    KJTI_TRY(kjti_step_couples(&trainer->network.couples, log, trainer->curvatures, hand->batch, logits,
                               COUPLES_RATE * trainer->lr / trainer->recipe.lr, err));
    const kjt_matrix gradient = {job.slopes.data + network->front, job.block.rows,
                                 network->width - network->front, job.slopes.stride, KJT_F32};
    KJTI_TRY(kjt_optimizer_set_lr(trainer->optimizer, trainer->lr, err));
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
        KJTI_TRY(kjti_deck_deal(deck, EVALUATED_ROWS, trainer->scoring.workspace, err));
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

static int64_t size_of_network(const kjti_network *network)
{
    return network->num_values + network->couples.num_cells;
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
    const kjti_network *network = &trainer->network;
    kjt_matrix rows;
    int64_t size = size_of_network(network);
    for (int64_t t = 0; t < all->num_tables; t++)
        size = place_table(trainer, t, size, &rows);
    if (!kjti_room(&trainer->best, size * (int64_t)sizeof(float), err))
        return KJT_ERR_NO_MEMORY;
    float *best = (float *)trainer->best.data;
    memcpy(best, network->values, (size_t)network->num_values * sizeof *best);
    kjti_copy(best + network->num_values, network->couples.weights,
              network->couples.num_cells * (int64_t)sizeof *best);
    for (int64_t t = 0, at = size_of_network(network); t < all->num_tables; t++) {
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
    const kjti_network *network = &trainer->network;
    const float *best = (float *)trainer->best.data;
    memcpy(network->values, best, (size_t)network->num_values * sizeof *best);
    memcpy(trainer->average, best, (size_t)network->num_values * sizeof *best);
    kjti_copy(network->couples.weights, best + network->num_values,
              network->couples.num_cells * (int64_t)sizeof *best);
    for (int64_t t = 0, at = size_of_network(network); t < all->num_tables; t++) {
        kjt_matrix rows;
        at = place_table(trainer, t, at, &rows);
        KJTI_TRY(kjt_table_write_rows(all->tables[t], 0, rows, err));
    }
    trainer->is_at_best = true;
    return KJT_OK;
}
