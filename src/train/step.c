/* Applying a gradient. Rows are distinct, so threads share them out freely. */
#include "train/step.h"

#include "core/error.h"
#include "core/hash.h"
#include "embedding/writer.h"
#include "train/long_sums.h"

enum {
    EXPECTED_AT_ONCE = 4 /* rows, so that the waits for their page tables overlap */
};

/* Where a step finds its rows' sums. */
typedef enum sums_kind {
    PENDING_SUMS, /* in the pending gradient, which the step may overwrite */
    PENDING_BAGS, /* nowhere yet: a backward call has only sorted them into bags */
    GIVEN_SUMS,   /* in a caller's gradient, which must stay as it is */
} sums_kind;

typedef struct step_job {
    const kjti_trainee *trainees;
    kjti_rule rule;
    kjti_isa isa;
    int64_t step;
    sums_kind sums;
    float *scratch; /* for each worker a decoded row, and then a sum */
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

/* The sum at this index, which the writer may overwrite: in place, or in scratch. */
static float *sum_at(const step_job *job, const kjti_table_gradient *part, int64_t index, float *scratch)
{
    if (job->sums == PENDING_BAGS) {
        kjti_sum_at(&part->bags, index, scratch);
        return scratch;
    }
    const int64_t dim = part->table->rows.dim;
    float *kept = part->kept.sums.values + index * dim;
    const bool must_copy = job->sums == GIVEN_SUMS && job->rule.l2 != 0;
    return must_copy ? memcpy(scratch, kept, (size_t)dim * sizeof *kept) : kept;
}

static void update_rows(void *context, int64_t table, int64_t first, int64_t end, int64_t worker)
{
    const step_job *job = context;
    const kjti_trainee *trainee = &job->trainees[table];
    const kjti_table_gradient *part = trainee->applied;
    const int64_t *rows = job->sums == PENDING_BAGS ? part->summed.rows : part->kept.sums.rows;
    const kjti_row_steps steps = {
        .isa = job->isa,
        .rule = &job->rule,
        .state = trainee->state,
        .noise_stream = kjti_random_at(trainee->noise_stream, (uint64_t)job->step),
        .first_row = trainee->first_row,
        .row_step = trainee->row_step,
        .first_column = trainee->first_column,
        .scratch = job->scratch + worker * job->scratch_stride,
    };
    kjt_table *trained = trainee->table;
    const int64_t ahead = kjti_lookahead_for(trained->rows.size + 2 * KJTI_CACHE_LINE);
    for (int64_t i = first, expected = first; i < end; i++) {
        if (expected <= i + ahead)
            for (const int64_t stop = kjti_min(i + ahead + EXPECTED_AT_ONCE, end); expected < stop;
                 expected++)
                kjti_expect_step(trained, &steps, rows[expected]);
        kjti_write_step(trained, &steps, rows[i], sum_at(job, part, i, steps.scratch + trained->rows.dim),
                        trainee->squares ? trainee->squares + i : NULL);
    }
}

static void square_rows(void *context, int64_t index, int64_t first, int64_t end, int64_t worker)
{
    const step_job *job = context;
    const kjti_trainee *trainee = &job->trainees[index];
    const kjti_row_sums *sums = &trainee->applied->kept.sums;
    const kjti_rows *table = &trainee->table->rows;
    float *decayed = job->scratch + worker * job->scratch_stride;
    for (int64_t i = first; i < end && trainee->squares; i++) {
        const float *gradient = sums->values + i * table->dim;
        if (job->rule.l2 != 0) {
            kjti_decode_row(job->isa, table, sums->rows[i], decayed);
            for (int64_t column = 0; column < table->dim; column++)
                decayed[column] = gradient[column] + job->rule.l2 * decayed[column];
            gradient = decayed;
        }
        trainee->squares[i] = kjti_train_kernels_for(job->isa)->dot(gradient, gradient, table->dim);
    }
}

static int64_t scratch_floats(const kjt_optimizer *optimizer)
{
    return 2 * optimizer->widest;
}

kjt_status kjti_reserve_step(const kjt_optimizer *optimizer, kjt_workspace *workspace, kjt_error *err)
{
    return kjti_worker_rows(workspace, scratch_floats(optimizer), err) ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjti_row_run run_of(const kjti_trainee *trainee, sums_kind sums)
{
    const kjti_table_gradient *part = trainee->applied;
    const int64_t dim = trainee->table->rows.dim;
    if (!part)
        return kjti_row_run_of(0, dim, 0);
    return sums == PENDING_BAGS ? kjti_row_run_of(part->summed.count, dim, part->num_occurrences)
                                : kjti_row_run_of(part->kept.sums.count, dim, part->kept.sums.count);
}

/* Visits the rows that each trainee is about to apply, with the next step's numbers. */
static void visit_applied(kjt_optimizer *optimizer, sums_kind sums, kjt_workspace *workspace,
                          kjti_rows_fn *visit)
{
    kjt_optimizer_desc next = optimizer->desc;
    next.steps++;
    step_job job = {
        .trainees = optimizer->trainees,
        .rule = rule_for(&next),
        .isa = workspace->isa,
        .step = next.steps,
        .sums = sums,
        .scratch = kjti_worker_rows(workspace, scratch_floats(optimizer), NULL),
        .scratch_stride = kjti_worker_stride(scratch_floats(optimizer)),
    };
    for (int64_t t = 0; t < next.num_tables; t++)
        optimizer->runs[t] = run_of(&optimizer->trainees[t], sums);
    kjti_visit_rows(optimizer->runs, next.num_tables, workspace, visit, &job);
}

/* ---- The pending gradient ---- */

static void visit_pending(kjt_optimizer *optimizer, sums_kind sums, kjt_workspace *workspace,
                          kjti_rows_fn *visit)
{
    for (int64_t t = 0; t < optimizer->desc.num_tables; t++)
        optimizer->trainees[t].applied = optimizer->trainees[t].pending;
    visit_applied(optimizer, sums, workspace, visit);
}

void kjti_sum_squares(kjt_optimizer *optimizer, kjt_workspace *workspace)
{
    visit_pending(optimizer, PENDING_SUMS, workspace, square_rows);
}

static void step_pending(kjt_optimizer *optimizer, sums_kind sums, kjt_workspace *workspace)
{
    visit_pending(optimizer, sums, workspace, update_rows);
    optimizer->desc.steps++;
    kjt_gradient_clear(optimizer->pending);
}

kjt_status kjt_optimizer_step(kjt_optimizer *optimizer, kjt_workspace *workspace, kjt_error *err)
{
    KJTI_REQUIRE(optimizer, err);
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    const kjt_status status = kjti_reserve_step(optimizer, workspace, err);
    if (status == KJT_OK)
        step_pending(optimizer, PENDING_SUMS, workspace);
    return kjti_workspace_end(workspace, &temporary, status);
}

/* Addresses from the first byte to past the last. */
typedef struct extent {
    uintptr_t start;
    uintptr_t end;
} extent;

static extent extent_of(const void *rows, int64_t count, int64_t stride)
{
    return (extent){(uintptr_t)rows, (uintptr_t)rows + (uintptr_t)(count * stride)};
}

static bool meet(extent a, extent b)
{
    return a.start < b.end && b.start < a.end;
}

/* A penalty's gradient may be the table itself. A false alarm costs only a copy. */
static bool may_overwrite(const kjt_optimizer *optimizer, kjti_backward call)
{
    extent all = {UINTPTR_MAX, 0};
    for (const kjti_lookup *lookup = call.lookups; lookup < call.lookups + call.count; lookup++) {
        const int64_t count =
            call.kind == KJTI_POOLED ? lookup->input.num_samples : lookup->input.values.count;
        const extent own =
            extent_of(lookup->out.data, count, kjti_out_bytes(lookup->out, lookup->out.stride));
        if (count > 0)
            all = (extent){own.start < all.start ? own.start : all.start,
                           own.end > all.end ? own.end : all.end};
    }
    bool found = false;
    for (int64_t t = 0; t < optimizer->desc.num_tables; t++) {
        const kjti_rows *rows = &optimizer->trainees[t].table->rows;
        const kjt_matrix *state = optimizer->trainees[t].state;
        found |= meet(all, extent_of(rows->data, rows->num_rows, rows->stride));
        for (int slot = 0; slot < KJTI_STATE_SLOTS; slot++)
            found |= meet(
                all, extent_of(state[slot].data, rows->num_rows, state[slot].cols * (int64_t)sizeof(float)));
    }
    return found;
}

kjt_status kjti_update(kjt_optimizer *optimizer, kjti_backward call, kjt_workspace *workspace, kjt_error *err)
{
    bool bounded = false;
    KJTI_TRY(kjti_reserve_step(optimizer, workspace, err));
    call.must_copy = may_overwrite(optimizer, call);
    KJTI_TRY(kjti_sort_into_bags(optimizer->pending, call, workspace, &bounded, err));
    if (!bounded) {
        KJTI_TRY(kjti_sum_bags(optimizer->pending, workspace, err));
        kjti_keep_sums(optimizer->pending);
    }
    step_pending(optimizer, bounded ? PENDING_BAGS : PENDING_SUMS, workspace);
    return KJT_OK;
}

/* ---- A caller's gradient ---- */

/* These two act before the sum, so it is too late for the optimizer to apply them. */
static kjt_status check_summed_alike(const kjt_gradient_desc *own, const kjt_gradient_desc *given,
                                     kjt_error *err)
{
    if (own->max_gradient > 0 && own->max_gradient != given->max_gradient)
        return kjti_fail(err, KJT_ERR_INVALID, "the optimizer's max_gradient is %g, but the gradient's is %g",
                         own->max_gradient, given->max_gradient);
    if (own->flags & ~given->flags & KJT_GRADIENT_SCALE_GRAD_BY_FREQ)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the optimizer scales by frequency, but the gradient does not");
    return KJT_OK;
}

static kjt_status step_given(kjt_optimizer *optimizer, const kjt_gradient *gradient, kjt_workspace *workspace,
                             kjt_error *err)
{
    KJTI_TRY(check_summed_alike(&optimizer->pending->desc, &gradient->desc, err));
    bool any = false;
    for (int64_t t = 0; t < optimizer->desc.num_tables; t++) {
        const int64_t index = kjti_gradient_index(gradient, optimizer->trainees[t].table);
        optimizer->trainees[t].applied = index >= 0 ? &gradient->tables[index] : NULL;
        any |= index >= 0;
        if (index >= 0) /* or another reader might move the sums meanwhile */
            (void)kjti_ordered_sums(gradient, index);
    }
    if (!any)
        return kjti_fail(err, KJT_ERR_NOT_FOUND, "the gradient is for none of the optimizer's tables");
    KJTI_TRY(kjti_reserve_step(optimizer, workspace, err));
    visit_applied(optimizer, GIVEN_SUMS, workspace, update_rows);
    optimizer->desc.steps++;
    return KJT_OK;
}

kjt_status kjt_optimizer_step_from(kjt_optimizer *optimizer, const kjt_gradient *gradient,
                                   kjt_workspace *workspace, kjt_error *err)
{
    KJTI_REQUIRE(optimizer, err);
    KJTI_REQUIRE(gradient, err);
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    return kjti_workspace_end(workspace, &temporary, step_given(optimizer, gradient, workspace, err));
}
