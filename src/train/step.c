/* Applying the pending gradient. Rows are distinct, so threads share them out freely. */
#include <math.h>

#include "core/error.h"
#include "core/hash.h"
#include "core/parallel.h"
#include "embedding/writer.h"
#include "train/optimizer.h"

/* ---- A pass over the rows of every table's gradient ---- */

typedef struct row_pass {
    kjt_optimizer *optimizer;
    bool summed;
    int64_t work;
    kjti_rows_fn *visit;
    void *context;
} row_pass;

static int64_t rows_of(const row_pass *pass, const kjti_trainee *trainee)
{
    return pass->summed ? trainee->summed.count : trainee->pending.count;
}

/* A row that is yet to be summed also reads the staged row of each of its uses. */
static int64_t work_per_row(const row_pass *pass, const kjti_trainee *trainee)
{
    const int64_t uses = pass->summed ? trainee->num_occurrences / kjti_max(trainee->summed.count, 1) : 1;
    return (1 + uses) * trainee->table->rows.dim * (int64_t)sizeof(float) + KJTI_CACHE_LINE;
}

static void visit_task(void *context, int64_t task, int64_t worker)
{
    const row_pass *pass = context;
    kjti_trainee *trainee = pass->optimizer->trainees; /* becomes the last whose tasks start by this one */
    for (int64_t count = pass->optimizer->desc.num_tables; count > 1; count -= count / 2)
        if (trainee[count / 2].first_task <= task)
            trainee += count / 2;
    const int64_t rows_in_task = kjti_ceil_div(pass->work, work_per_row(pass, trainee));
    const int64_t first = (task - trainee->first_task) * rows_in_task;
    pass->visit(pass->context, trainee, first, kjti_min(first + rows_in_task, rows_of(pass, trainee)),
                worker);
}

void kjti_for_gradient_rows(kjt_optimizer *optimizer, bool summed, const kjt_workspace *workspace,
                            kjti_rows_fn *visit, void *context)
{
    row_pass pass = {optimizer, summed, 0, visit, context};
    int64_t total = 0;
    for (int64_t t = 0; t < optimizer->desc.num_tables; t++)
        total += rows_of(&pass, &optimizer->trainees[t]) * work_per_row(&pass, &optimizer->trainees[t]);
    pass.work = kjti_work_per_task(workspace, total);
    int64_t num_tasks = 0;
    for (int64_t t = 0; t < optimizer->desc.num_tables; t++) {
        kjti_trainee *trainee = &optimizer->trainees[t];
        trainee->first_task = num_tasks;
        num_tasks +=
            kjti_ceil_div(rows_of(&pass, trainee), kjti_ceil_div(pass.work, work_per_row(&pass, trainee)));
    }
    kjti_parallel_for(kjti_threads_for(workspace, total), num_tasks, visit_task, &pass);
}

/* ---- The step ---- */

enum {
    ROWS_SUMMED_AT_ONCE = 32,
};

typedef struct step_job {
    kjti_rule rule;
    kjti_isa isa;
    int64_t step;
    bool sums_bags;
    float *scratch; /* for each worker a decoded row, and then sums */
    int64_t scratch_stride;
} step_job;

static kjti_rule rule_for(const kjt_optimizer_desc *desc)
{
    const bool decoupled = desc->decay_mode == KJT_DECAY_DECOUPLED;
    return (kjti_rule){
        .algorithm = desc->algorithm,
        .lr = (float)desc->lr,
        .eps = (float)desc->eps,
        .beta1 = (float)desc->beta1,
        .one_minus_beta1 = (float)(1 - desc->beta1),
        .beta2 = (float)desc->beta2,
        .one_minus_beta2 = (float)(1 - desc->beta2),
        .unbias1 = (float)(1 / (1 - pow(desc->beta1, (double)desc->steps))),
        .unbias2 = (float)(1 / (1 - pow(desc->beta2, (double)desc->steps))),
        .l2 = decoupled ? 0 : (float)desc->weight_decay,
        .keep = decoupled ? (float)(1 - desc->lr * desc->weight_decay) : 1,
    };
}

static void sum_bags(const step_job *job, const kjti_trainee *trainee, int64_t first, int64_t count,
                     float *sums)
{
    const int64_t dim = trainee->table->rows.dim;
    const kjt_jagged *bags = &trainee->sum->input;
    (void)kjti_kernels_for(job->isa, dim)
        ->pool[KJT_ROW_FP32](&(const kjti_pool_job){
            .rows = &trainee->staged_rows,
            .ids = bags->values,
            .weights = bags->weights,
            .offsets = bags->offsets + first,
            .num_bags = count,
            .out = {.data = sums, .stride = dim},
        });
}

static void update_rows(void *context, kjti_trainee *trainee, int64_t first, int64_t end, int64_t worker)
{
    const step_job *job = context;
    const int64_t dim = trainee->table->rows.dim;
    const int64_t *rows = (const int64_t *)(job->sums_bags ? trainee->summed : trainee->pending).rows.data;
    kjti_row_steps steps = {
        .isa = job->isa,
        .rule = &job->rule,
        .state = trainee->state,
        .noise_stream = kjti_random_at(trainee->noise_stream, (uint64_t)job->step),
        .first_row = trainee->first_row,
        .first_column = trainee->first_column,
        .scratch = job->scratch + worker * job->scratch_stride,
    };
    for (int64_t i = first; i < end; i += steps.count) {
        steps.rows = rows + i;
        steps.count = kjti_min(ROWS_SUMMED_AT_ONCE, end - i);
        steps.num_upcoming = end - i - steps.count;
        steps.mean_squares = trainee->squares ? trainee->squares + i : NULL;
        steps.gradients =
            job->sums_bags ? steps.scratch + dim : (float *)trainee->pending.values.data + i * dim;
        if (job->sums_bags)
            sum_bags(job, trainee, i, steps.count, steps.gradients);
        kjti_write_steps(trainee->table, &steps);
    }
}

static void square_rows(void *context, kjti_trainee *trainee, int64_t first, int64_t end, int64_t worker)
{
    const step_job *job = context;
    const kjti_rows *table = &trainee->table->rows;
    float *decayed = job->scratch + worker * job->scratch_stride;
    for (int64_t i = first; i < end && trainee->squares; i++) {
        const float *gradient = (const float *)trainee->pending.values.data + i * table->dim;
        if (job->rule.l2 != 0) {
            kjti_decode_row(job->isa, table, ((const int64_t *)trainee->pending.rows.data)[i], decayed);
            for (int64_t column = 0; column < table->dim; column++)
                decayed[column] = gradient[column] + job->rule.l2 * decayed[column];
            gradient = decayed;
        }
        trainee->squares[i] = kjti_train_kernels_for(job->isa)->dot(gradient, gradient, table->dim);
    }
}

static int64_t scratch_floats(const kjt_optimizer *optimizer)
{
    return (1 + ROWS_SUMMED_AT_ONCE) * optimizer->widest;
}

kjt_status kjti_reserve_step(const kjt_optimizer *optimizer, kjt_workspace *workspace, kjt_error *err)
{
    return kjti_worker_rows(workspace, scratch_floats(optimizer), err) ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static void run_step_pass(kjt_optimizer *optimizer, bool sums_bags, kjt_workspace *workspace,
                          kjti_rows_fn *visit)
{
    kjt_optimizer_desc next = optimizer->desc;
    next.steps++;
    step_job job = {
        .rule = rule_for(&next),
        .isa = workspace->isa,
        .step = next.steps,
        .sums_bags = sums_bags,
        .scratch = kjti_worker_rows(workspace, scratch_floats(optimizer), NULL),
        .scratch_stride = kjti_worker_stride(scratch_floats(optimizer)),
    };
    kjti_for_gradient_rows(optimizer, sums_bags, workspace, visit, &job);
}

void kjti_sum_squares(kjt_optimizer *optimizer, kjt_workspace *workspace)
{
    run_step_pass(optimizer, false, workspace, square_rows);
}

void kjti_step(kjt_optimizer *optimizer, kjt_workspace *workspace)
{
    run_step_pass(optimizer, false, workspace, update_rows);
    optimizer->desc.steps++;
    kjt_optimizer_discard(optimizer);
}

void kjti_sum_and_step(kjt_optimizer *optimizer, kjt_workspace *workspace)
{
    run_step_pass(optimizer, true, workspace, update_rows);
    optimizer->desc.steps++;
}

kjt_status kjt_optimizer_step(kjt_optimizer *optimizer, kjt_workspace *workspace, kjt_error *err)
{
    KJTI_REQUIRE(optimizer, err);
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    const kjt_status status = kjti_reserve_step(optimizer, workspace, err);
    if (status == KJT_OK)
        kjti_step(optimizer, workspace);
    return kjti_workspace_end(workspace, &temporary, status);
}
