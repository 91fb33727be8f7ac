#include "train/staging.h"

#include <math.h>

#include "core/error.h"
#include "core/parallel.h"
#include "kernels/train.h"
#include "train/long_sums.h"

static void carry_block(kjti_staging *staging, int64_t staged_row, bool first)
{
    const int64_t dim = staging->lookup->rows->dim;
    if (first) {
        staging->carry_places[staged_row] = staging->carries_used;
        staging->carries_used += dim;
    }
    double *carry = staging->carries + staging->carry_places[staged_row];
    for (int64_t column = 0; column < dim; column++)
        carry[column] = (first ? 0 : carry[column]) + staging->staged[staged_row * dim + column];
}

static void add_carries(kjti_staging *staging, int64_t num_staged)
{
    const int64_t dim = staging->lookup->rows->dim;
    for (int64_t row = 0; staging->carries_used > 0 && row < num_staged; row++) {
        float *sum = staging->staged + row * dim;
        for (int64_t column = 0; staging->uses[row] > KJTI_SUM_BLOCK && column < dim; column++)
            sum[column] = (float)(staging->carries[staging->carry_places[row] + column] + sum[column]);
    }
}

/* earlier is the number of terms that the staged row has had. */
KJTI_ALWAYS_INLINE void add_row(kjti_staging *staging, int64_t sample, int64_t gradient_row,
                                int64_t staged_row, int64_t earlier)
{
    const bool first = earlier % KJTI_SUM_BLOCK == 0;
    if (earlier >= KJTI_SUM_BLOCK && first)
        carry_block(staging, staged_row, earlier == KJTI_SUM_BLOCK);
    const int64_t dim = staging->lookup->rows->dim;
    const float *gradient = kjti_out_row(staging->lookup->out, gradient_row);
    const float largest =
        kjti_train_kernels_for(staging->isa)
            ->add_clipped(staging->staged + staged_row * dim, gradient, dim, staging->limit, first);
    staging->largest = largest > staging->largest ? largest : staging->largest;
    if (!isfinite(largest) && staging->faulty_sample < 0)
        staging->faulty_sample = sample;
}

static void stage_sequences(kjti_staging *staging)
{
    const kjt_jagged *input = &staging->lookup->input;
    for (int64_t sample = 0, expanded_row = 0; sample < input->num_samples; sample++) {
        const int64_t bag = kjt_jagged_bag(input, sample);
        for (int64_t i = input->offsets[bag]; i < input->offsets[bag + 1]; i++) {
            const int64_t earlier = staging->uses[i]++;
            if (staging->kind == KJTI_EXPANDED_SEQUENCE)
                add_row(staging, sample, expanded_row++, i, earlier);
            else if (earlier == 0)
                add_row(staging, sample, i, i, earlier);
        }
    }
    add_carries(staging, input->values.count);
}

static void divide_by_count(const kjti_staging *staging, int64_t bag)
{
    const int64_t *offsets = staging->lookup->input.offsets;
    const int64_t dim = staging->lookup->rows->dim;
    int64_t count = 0;
    for (int64_t i = offsets[bag]; i < offsets[bag + 1]; i++)
        count += kjti_trained_row(staging->lookup, i) >= 0;
    for (int64_t column = 0; column < dim && count > 1; column++)
        staging->staged[bag * dim + column] /= (float)count;
}

/* Each column's gradient goes to the id that won it, as in the forward pass: the first, in a tie. */
static void route_to_winners(const kjti_staging *staging, int64_t bag, float *scratch)
{
    kjti_lookup *lookup = staging->lookup;
    const int64_t dim = lookup->rows->dim;
    const int64_t first_id_row = lookup->input.num_bags;
    float *best = scratch;
    float *values = scratch + dim;
    int32_t *winners = (int32_t *)(scratch + 2 * dim);
    bool any = false;
    for (int64_t i = lookup->input.offsets[bag]; i < lookup->input.offsets[bag + 1]; i++) {
        memset(staging->staged + (first_id_row + i) * dim, 0, (size_t)dim * sizeof(float));
        staging->uses[first_id_row + i] = staging->uses[bag];
        const int64_t row = kjti_trained_row(lookup, i);
        if (row < 0)
            continue;
        kjti_decode_row(staging->isa, lookup->rows, row, values);
        for (int64_t column = 0; column < dim; column++) {
            if (!any || values[column] > best[column]) {
                best[column] = values[column];
                winners[column] = (int32_t)i;
            }
        }
        any = true;
    }
    for (int64_t column = 0; column < dim && any; column++)
        staging->staged[(first_id_row + winners[column]) * dim + column] =
            staging->staged[bag * dim + column];
}

/* A feature's gradients lie a whole output row apart, which the hardware does not follow. */
KJTI_ALWAYS_INLINE void prefetch_gradient(kjti_out_rows out, int64_t sample, int64_t dim)
{
    enum {
        SAMPLES_AHEAD = 8
    };
    kjti_prefetch_bytes((const uint8_t *)out.data +
                            (sample + SAMPLES_AHEAD) * out.stride * (int64_t)sizeof(float),
                        dim * (int64_t)sizeof(float));
}

KJTI_ALWAYS_INLINE void copy_gradients(kjti_out_rows out, int64_t count, int64_t dim, float *staged)
{
    for (int64_t sample = 0; sample < count; sample++) {
        prefetch_gradient(out, sample, dim);
        memcpy(staged + sample * dim, (const float *)out.data + sample * out.stride,
               (size_t)dim * sizeof *staged);
    }
}

/* Where each sample has a bag of its own, staging is a copy. False if there is more to do. */
static bool stage_by_copying(kjti_staging *staging)
{
    const kjti_lookup *lookup = staging->lookup;
    const int64_t count = lookup->input.num_samples, dim = lookup->rows->dim;
    if (lookup->input.inverse || count != lookup->input.num_bags || isfinite(staging->limit))
        return false;
    if (dim == 1)
        copy_gradients(lookup->out, count, 1, staging->staged);
    else
        copy_gradients(lookup->out, count, dim, staging->staged);
    const float largest = kjti_train_kernels_for(staging->isa)->largest(staging->staged, count * dim);
    if (!isfinite(largest))
        return false;
    staging->largest = largest;
    for (int64_t bag = 0, *uses = staging->uses; bag < count; bag++)
        uses[bag] = 1;
    return true;
}

static void stage_by_adding(kjti_staging *staging)
{
    const kjti_lookup *lookup = staging->lookup;
    for (int64_t sample = 0; sample < lookup->input.num_samples; sample++) {
        prefetch_gradient(lookup->out, sample, lookup->rows->dim);
        const int64_t bag = kjt_jagged_bag(&lookup->input, sample);
        add_row(staging, sample, sample, bag, staging->uses[bag]++);
    }
    add_carries(staging, lookup->input.num_bags);
}

static void stage_bags(kjti_staging *staging, float *scratch)
{
    const kjti_lookup *lookup = staging->lookup;
    if (!stage_by_copying(staging))
        stage_by_adding(staging);
    if (!staging->stands_for && lookup->pooling == KJT_POOL_SUM)
        return;
    for (int64_t bag = 0; bag < lookup->input.num_bags; bag++) {
        if (staging->stands_for)
            staging->uses[bag] = staging->stands_for[bag];
        if (staging->uses[bag] > 0 && lookup->pooling == KJT_POOL_MEAN)
            divide_by_count(staging, bag);
        if (staging->uses[bag] > 0 && lookup->pooling == KJT_POOL_MAX)
            route_to_winners(staging, bag, scratch);
    }
}

typedef struct stage_job {
    kjti_staging *stagings;
    kjti_isa isa;
    float *scratch; /* three rows for each worker */
    int64_t scratch_stride;
    kjti_staged_fn *then;
    void *context;
} stage_job;

static void stage_one(void *context, int64_t index, int64_t worker)
{
    const stage_job *job = context;
    kjti_staging *staging = &job->stagings[index];
    staging->isa = job->isa;
    memset(staging->uses, 0, (size_t)kjti_count_staged(staging) * sizeof *staging->uses);
    staging->faulty_sample = -1;
    staging->largest = 0;
    staging->carries_used = 0;
    if (staging->kind == KJTI_POOLED)
        stage_bags(staging, job->scratch + worker * job->scratch_stride);
    else
        stage_sequences(staging);
    if (job->then)
        job->then(job->context, index);
}

static kjt_status check_finite(const kjti_staging *staging, kjt_error *err)
{
    if (staging->faulty_sample < 0)
        return KJT_OK;
    kjti_set_error(err, KJT_ERR_INVALID, "the gradient for table '%s' has a NaN or an infinity",
                   staging->lookup->table->desc.name);
    kjti_locate_error(&staging->lookup->input, staging->faulty_sample, err);
    return KJT_ERR_INVALID;
}

/* The doubles that a staging may have to carry. */
static int64_t count_carries(const kjti_staging *staging)
{
    const kjt_jagged *input = &staging->lookup->input;
    if (!input->inverse || input->num_samples <= KJTI_SUM_BLOCK || staging->kind == KJTI_COMPACT_SEQUENCE)
        return 0;
    int64_t terms = staging->kind == KJTI_POOLED ? input->num_samples : 0;
    for (int64_t sample = 0; staging->kind != KJTI_POOLED && sample < input->num_samples; sample++)
        terms += kjt_jagged_length(input, sample);
    return terms / KJTI_SUM_BLOCK * staging->lookup->rows->dim;
}

static kjt_status reserve_carries(kjti_staging *stagings, int64_t count, kjt_workspace *workspace,
                                  kjt_error *err)
{
    int64_t num_carries = 0;
    int64_t num_places = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t own = count_carries(&stagings[i]);
        num_carries += own;
        num_places += own > 0 ? kjti_count_staged(&stagings[i]) : 0;
    }
    if (num_carries == 0)
        return KJT_OK;
    double *carries = kjti_scratch(workspace, KJTI_SCRATCH_CARRIES, num_carries, sizeof *carries, err);
    int64_t *places = kjti_scratch(workspace, KJTI_SCRATCH_CARRY_PLACES, num_places, sizeof *places, err);
    if (!carries || !places)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        const int64_t own = count_carries(&stagings[i]);
        if (own == 0)
            continue;
        stagings[i].carries = carries;
        stagings[i].carry_places = places;
        carries += own;
        places += kjti_count_staged(&stagings[i]);
    }
    return KJT_OK;
}

kjt_status kjti_stage(kjti_staging *stagings, int64_t count, int64_t work, kjt_workspace *workspace,
                      kjti_staged_fn *then, void *context, kjt_error *err)
{
    KJTI_TRY(reserve_carries(stagings, count, workspace, err));
    int64_t floats = 0;
    for (int64_t i = 0; i < count; i++)
        floats = kjti_max(floats, 3 * stagings[i].lookup->rows->dim);
    stage_job job = {
        stagings, workspace->isa, kjti_worker_rows(workspace, floats, err), kjti_worker_stride(floats),
        then,     context};
    if (!job.scratch)
        return KJT_ERR_NO_MEMORY;
    kjti_parallel_for(kjti_threads_for(workspace, work), count, stage_one, &job);
    for (int64_t i = 0; i < count; i++)
        KJTI_TRY(check_finite(&stagings[i], err));
    return KJT_OK;
}
