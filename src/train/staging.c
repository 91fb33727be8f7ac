#include "train/staging.h"

#include <math.h>

#include "core/error.h"
#include "core/half.h"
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

/* Whether each staged row begins as one row of the gradient. */
static bool is_copy(const kjti_staging *staging)
{
    const kjt_jagged *input = &staging->lookup->input;
    return !input->inverse && input->num_samples == input->num_bags && !isfinite(staging->limit);
}

static void use_once(const kjti_staging *staging, int64_t count)
{
    for (int64_t row = 0, *uses = staging->uses; row < count; row++)
        uses[row] = 1;
}

/* False if there is more to do than that. */
static bool stage_by_copying(kjti_staging *staging)
{
    const kjti_lookup *lookup = staging->lookup;
    const int64_t count = lookup->input.num_samples, dim = lookup->rows->dim;
    if (!is_copy(staging))
        return false;
    if (dim == 1)
        copy_gradients(lookup->out, count, 1, staging->staged);
    else
        copy_gradients(lookup->out, count, dim, staging->staged);
    const float largest = kjti_train_kernels_for(staging->isa)->largest(staging->staged, count * dim);
    if (!isfinite(largest))
        return false;
    staging->largest = largest;
    use_once(staging, count);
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
    int64_t count;
    kjti_isa isa;
    float *scratch; /* three rows for each worker */
    int64_t scratch_stride;
    kjti_staged_fn *then;
    void *context;
    int64_t many_ids;
    int64_t num_slices;        /* of the rows that stay in place */
    _Atomic(uint32_t) largest; /* among those, as the bits of a float, which sort as it does */
} stage_job;

/* ---- Gradients that stay in place are only checked ---- */

/* A copy pays where each row is read often, since it lies close to the others. */
static bool can_stay(const kjti_staging *staging)
{
    enum {
        MOST_READS = 4
    };
    const kjti_lookup *lookup = staging->lookup;
    return is_copy(staging) && !staging->stands_for &&
           (staging->kind != KJTI_POOLED || lookup->pooling == KJT_POOL_SUM) &&
           lookup->input.values.count <= MOST_READS * kjti_count_staged(staging);
}

static bool follows(const kjti_staging *a, const kjti_staging *b)
{
    const kjti_out_rows left = a->lookup->out, right = b->lookup->out;
    return b->in_place && kjti_count_staged(a) == kjti_count_staged(b) && left.stride == right.stride &&
           (uintptr_t)right.data - (uintptr_t)left.data ==
               (uintptr_t)kjti_out_bytes(left, a->lookup->rows->dim);
}

/* Gradients that lie side by side are read together, in the order of memory. */
static void check_slice(void *context, int64_t slice, int64_t worker)
{
    (void)worker;
    stage_job *job = context;
    const kjti_staging *const end = job->stagings + job->count;
    uint32_t most = 0;
    for (const kjti_staging *band = job->stagings, *next = band + 1; band < end; band = next++) {
        if (!band->in_place)
            continue;
        int64_t width = band->lookup->rows->dim;
        for (; next < end && follows(next - 1, next); next++)
            width += next->lookup->rows->dim;
        const kjti_out_rows out = band->lookup->out;
        const int64_t count = kjti_count_staged(band), last = count * (slice + 1) / job->num_slices;
        const int64_t first = count * slice / job->num_slices;
        const int64_t at_once = width == out.stride ? last - first : 1;
        for (int64_t row = first; row < last; row += at_once) {
            prefetch_gradient(out, row, kjti_min(width, 256));
            const float largest =
                kjti_train_kernels_for(job->isa)->largest(kjti_out_row(out, row), at_once * width);
            most = (uint32_t)kjti_max(most, kjti_load_u32(&largest));
        }
    }
    for (uint32_t known = 0; most > known && !atomic_compare_exchange_weak(&job->largest, &known, most);) {
    }
}

/* If one is not finite, all are staged after all, which finds its sample. */
static void check_in_place(stage_job *job, const kjt_workspace *workspace)
{
    int64_t bytes = 0;
    for (kjti_staging *staging = job->stagings; staging < job->stagings + job->count; staging++) {
        staging->in_place = staging->in_place && can_stay(staging);
        bytes += staging->in_place * kjti_out_bytes(staging->lookup->out,
                                                    kjti_count_staged(staging) * staging->lookup->rows->dim);
    }
    job->num_slices = kjti_ceil_div(bytes, kjti_work_per_task(workspace, bytes));
    kjti_parallel_for(kjti_threads_for(workspace, bytes), job->num_slices, check_slice, job);
    const float largest = kjti_load_f32(&(const uint32_t){job->largest});
    for (kjti_staging *staging = job->stagings; staging < job->stagings + job->count; staging++) {
        staging->in_place &= (bool)isfinite(largest);
        staging->largest = staging->in_place ? largest : 0;
    }
}

/* ---- All lookups ---- */

/* Each has two turns. The large ones take the first, so that no thread is left with one at the end. */
static void stage_one(void *context, int64_t turn, int64_t worker)
{
    const stage_job *job = context;
    const int64_t index = turn % job->count;
    kjti_staging *staging = &job->stagings[index];
    if ((staging->lookup->input.values.count > job->many_ids) != (turn < job->count))
        return;
    staging->isa = job->isa;
    staging->faulty_sample = -1;
    staging->carries_used = 0;
    if (staging->in_place) {
        use_once(staging, kjti_count_staged(staging));
    } else {
        memset(staging->uses, 0, (size_t)kjti_count_staged(staging) * sizeof *staging->uses);
        if (staging->kind == KJTI_POOLED)
            stage_bags(staging, job->scratch + worker * job->scratch_stride);
        else
            stage_sequences(staging);
    }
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
    int64_t floats = 0, num_ids = 0;
    for (int64_t i = 0; i < count; i++) {
        floats = kjti_max(floats, 3 * stagings[i].lookup->rows->dim);
        num_ids += stagings[i].lookup->input.values.count;
    }
    stage_job job = {
        .stagings = stagings,
        .count = count,
        .isa = workspace->isa,
        .scratch = kjti_worker_rows(workspace, floats, err),
        .scratch_stride = kjti_worker_stride(floats),
        .then = then,
        .context = context,
        .many_ids = 2 * num_ids / kjti_max(count, 1),
    };
    if (!job.scratch)
        return KJT_ERR_NO_MEMORY;
    check_in_place(&job, workspace);
    kjti_parallel_for(kjti_threads_for(workspace, work), 2 * count, stage_one, &job);
    for (int64_t i = 0; i < count; i++)
        KJTI_TRY(check_finite(&stagings[i], err));
    return KJT_OK;
}
