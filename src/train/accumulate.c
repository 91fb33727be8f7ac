/* From output gradients to one gradient for each distinct row.
 *
 * 1. Each lookup stages its gradient, and lists which staged row each of its ids takes.
 * 2. Each table's list is sorted by row, which fixes the order of every sum. A sum that an earlier call kept
 * for one of those rows is staged too, and goes first.
 * 3. A row's occurrences are then a bag of staged rows, which is summed. A fused step does that as it comes
 * to the row, so that the sums never leave the cache.
 */
#include "train/accumulate.h"

#include "core/error.h"
#include "kernels/train.h"
#include "train/long_sums.h"
#include "train/sort.h"

/* Where a lookup's rows and ids lie among all that its table gets in this call. */
typedef struct share {
    kjti_table_gradient *part;
    int64_t first_staged;
    int64_t first_occurrence;
    double total_factor; /* at least the sum of its factors' sizes, over all ids and their samples */
} share;

/* A staging and a share for each lookup whose table the gradient is for. */
typedef struct stage_plan {
    const kjt_gradient *gradient;
    kjti_staging *stagings;
    share *shares;
    int64_t count;
} stage_plan;

static kjt_status list_stagings(kjt_gradient *gradient, kjti_backward call, stage_plan *plan, kjt_error *err)
{
    plan->stagings = kjti_buffer_reuse(&gradient->stagings, call.count, sizeof *plan->stagings, err);
    plan->shares = kjti_buffer_reuse(&gradient->shares, call.count, sizeof *plan->shares, err);
    if (!plan->stagings || !plan->shares)
        return KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; t < gradient->desc.num_tables; t++) {
        kjti_table_gradient *part = &gradient->tables[t];
        part->reached = false;
        part->summed.count = 0;
        part->num_staged = part->num_occurrences = 0;
        atomic_init(&part->num_unlisted, 0);
    }
    const float limit = call.stands_for ? INFINITY : kjti_gradient_limit(gradient);
    for (int64_t i = 0; i < call.count; i++) {
        const int64_t t = kjti_gradient_index(gradient, call.lookups[i].table);
        if (t < 0)
            continue;
        kjti_table_gradient *part = &gradient->tables[t];
        kjti_staging *staging = &plan->stagings[plan->count];
        *staging =
            (kjti_staging){&call.lookups[i], call.kind, limit, call.stands_for ? call.stands_for[i] : NULL};
        plan->shares[plan->count++] = (share){part, part->num_staged, part->num_occurrences};
        part->num_staged += kjti_count_staged(staging);
        part->num_occurrences += call.lookups[i].input.values.count;
        part->num_unlisted++;
        part->reached = true;
    }
    return KJT_OK;
}

static kjt_status reserve_scratch(kjti_table_gradient *part, kjt_error *err)
{
    const kjti_rows *table = &part->table->rows;
    const int64_t count = part->num_occurrences;
    const int64_t num_kept = part->kept.sums.count;
    const int64_t most_staged = part->num_staged + kjti_min(num_kept, count);
    KJTI_TRY(kjti_check_count(most_staged, INT32_MAX, "the number of gradient rows for one table", err));
    kjti_buffer *scratch = part->scratch;
    kjti_buffer *rows = num_kept > 0 ? &scratch[KJTI_CALL_ROWS] : &part->kept.buffers[KJTI_KEPT_ROWS];
    part->staged =
        kjti_buffer_reuse(&scratch[KJTI_CALL_STAGED], most_staged * table->dim, sizeof(float), err);
    part->uses = kjti_buffer_reuse(&scratch[KJTI_CALL_USES], most_staged, sizeof(int64_t), err);
    part->summed.rows = kjti_buffer_reuse(rows, count, sizeof(int64_t), err);
    part->additions = NULL;
    if (!part->staged || !part->uses || !part->summed.rows ||
        !kjti_buffer_reuse(&scratch[KJTI_CALL_OCCURRENCES], 2 * count, sizeof(kjti_occurrence), err) ||
        !kjti_buffer_reuse(&scratch[KJTI_CALL_OFFSETS], count + 1, sizeof(int64_t), err))
        return KJT_ERR_NO_MEMORY;
    if (num_kept == 0)
        return KJT_OK;
    part->additions = kjti_buffer_reuse(&scratch[KJTI_CALL_ADDITIONS], count, sizeof *part->additions, err);
    if (!part->additions)
        return KJT_ERR_NO_MEMORY;
    return kjti_kept_reserve_index(&part->kept, kjti_min(count, table->num_rows - num_kept), err);
}

/* ---- 1. Staging ---- */

/* by_bag and type are constants, so that each case gets a loop with few branches. */
KJTI_ALWAYS_INLINE void list_as(const kjti_staging *shared_staging, share *own, bool by_bag, kjt_type type)
{
    /* Copies, which the compiler knows that no store changes. */
    const kjti_staging staging = *shared_staging;
    const kjt_jagged input = staging.lookup->input;
    const kjt_array ids = {input.values.data, input.values.count, type};
    const kjti_rows table = *staging.lookup->rows;
    const int64_t first_staged = own->first_staged;
    kjti_occurrence *restrict occurrences =
        (kjti_occurrence *)own->part->scratch[KJTI_CALL_OCCURRENCES].data + own->first_occurrence;
    int64_t total_uses = 0;
    for (int64_t bag = 0; bag < input.num_bags; bag++) {
        for (int64_t i = input.offsets[bag], end = input.offsets[bag + 1]; i < end; i++) {
            const int64_t staged = by_bag ? bag : kjti_staged_row(&staging, bag, i);
            const int64_t uses = staging.uses[staged];
            int64_t row = kjt_int_at(ids, i);
            if (__builtin_expect(uses == 0 || kjti_is_bad_id(&table, row) || row == table.padding, 0)) {
                row = uses > 0 ? kjti_trained_row(staging.lookup, i) : -1;
                row = row >= 0 ? row : table.num_rows;
            }
            occurrences[i] = (kjti_occurrence){row, (int32_t)(first_staged + staged),
                                               input.weights ? input.weights[i] : 1};
            total_uses += uses;
        }
    }
    own->total_factor = (double)total_uses;
    if (input.weights)
        own->total_factor *= kjti_train_kernels_for(staging.isa)->largest(input.weights, input.values.count);
}

static void list_occurrences(const kjti_staging *staging, share *own)
{
    const kjt_type type = staging->lookup->input.values.type;
    if (staging->kind != KJTI_POOLED || kjti_stages_maxima(staging))
        list_as(staging, own, false, type);
    else if (type == KJT_I32)
        list_as(staging, own, true, KJT_I32);
    else
        list_as(staging, own, true, KJT_I64);
}

/* ---- 2. Sorting into bags ---- */

/* Puts each kept sum that the call continues at the head of its row's bag. The bags have room to double. */
static void stage_kept(kjti_table_gradient *part, int64_t *offsets, int32_t *staged, float *factors)
{
    const int64_t dim = part->table->rows.dim;
    kjti_kept_match(&part->kept, part->summed, offsets, part->additions);
    int64_t shift = 0;
    for (int64_t bag = 0; bag < part->summed.count; bag++)
        shift += kjti_continues(part->additions[bag]);
    for (int64_t bag = part->summed.count - 1; shift > 0; bag--) {
        for (int64_t i = offsets[bag + 1] - 1; i >= offsets[bag]; i--) {
            staged[i + shift] = staged[i];
            factors[i + shift] = factors[i];
        }
        offsets[bag + 1] += shift;
        if (!kjti_continues(part->additions[bag]))
            continue;
        const int64_t head = offsets[bag] + --shift;
        const int64_t row = part->num_staged++;
        staged[head] = (int32_t)row;
        factors[head] = 1;
        part->uses[row] = 0;
        kjti_copy(part->staged + row * dim, part->kept.sums.values + part->additions[bag].slot * dim,
                  dim * (int64_t)sizeof(float));
    }
}

static void scale_by_frequency(const kjti_table_gradient *part, float *factors)
{
    const kjti_sums *bags = &part->bags;
    const int32_t *staged = bags->terms.indices;
    for (int64_t bag = 0; bag < part->summed.count; bag++) {
        const int64_t frequency = kjti_row_frequency(part, bag);
        for (int64_t i = bags->offsets[bag]; i < bags->offsets[bag + 1]; i++)
            if (part->uses[staged[i]] > 0) /* what was kept has been scaled already */
                factors[i] /= (float)frequency;
    }
}

/* staging is any of the table's. */
static void sort_table(const kjt_gradient *gradient, kjti_table_gradient *part, const kjti_staging *staging)
{
    const int64_t no_row = part->table->rows.num_rows;
    const int64_t count = part->num_occurrences;
    kjti_occurrence *halves = (kjti_occurrence *)part->scratch[KJTI_CALL_OCCURRENCES].data;
    const kjti_occurrence *sorted = kjti_sort_occurrences(halves, count, no_row);

    /* The half that the sort has finished with holds the bags' ids and weights. */
    int32_t *staged = (int32_t *)(sorted == halves ? halves + count : halves);
    float *factors = (float *)(staged + 2 * count);
    int64_t *rows = part->summed.rows;
    int64_t *offsets = (int64_t *)part->scratch[KJTI_CALL_OFFSETS].data;
    const bool by_frequency = gradient->desc.flags & KJT_GRADIENT_SCALE_GRAD_BY_FREQ;
    bool weighted = by_frequency;
    int64_t num_rows = 0;
    int64_t i = 0;
    for (int64_t previous = -1; i < count && sorted[i].row != no_row; previous = sorted[i++].row) {
        rows[num_rows] = sorted[i].row; /* kept only if it is new, without a branch to mispredict */
        offsets[num_rows] = i;
        num_rows += sorted[i].row != previous;
        staged[i] = sorted[i].staged;
        factors[i] = sorted[i].factor;
        weighted |= factors[i] != 1;
    }
    offsets[num_rows] = i;
    part->summed.count = num_rows;
    if (part->additions)
        stage_kept(part, offsets, staged, factors);
    const int64_t dim = part->table->rows.dim;
    const kjti_out_rows source =
        staging->in_place ? staging->lookup->out : (kjti_out_rows){part->staged, dim};
    const kjti_terms terms = {source.data,      dim, source.stride, staged, weighted ? factors : NULL,
                              offsets[num_rows]};
    part->bags = kjti_sums_of(staging->isa, terms, offsets);
    if (by_frequency)
        scale_by_frequency(part, factors);
}

/* Whoever lists a table's last lookup sorts them all, while they are in cache. */
static void list_and_sort(void *context, int64_t index)
{
    const stage_plan *plan = context;
    share *own = &plan->shares[index];
    list_occurrences(&plan->stagings[index], own);
    if (--own->part->num_unlisted == 0)
        sort_table(plan->gradient, own->part, &plan->stagings[index]);
}

/* A step that has begun cannot fail, so it may do the summing only if no sum can come near the limit. */
static bool is_bounded(const kjt_gradient *gradient, const stage_plan *plan)
{
    for (int64_t t = 0; t < gradient->desc.num_tables; t++)
        if (gradient->tables[t].kept.sums.count > 0)
            return false;
    /* Rounding at most doubles what a term adds to a sum, and there are sums of sums. */
    const double margin = 16;
    double bound = 0;
    for (int64_t i = 0; i < plan->count; i++)
        bound += plan->stagings[i].largest * (1 + plan->shares[i].total_factor);
    return margin * bound <= KJTI_LARGEST_GRADIENT;
}

kjt_status kjti_sort_into_bags(kjt_gradient *gradient, kjti_backward call, kjt_workspace *workspace,
                               bool *bounded, kjt_error *err)
{
    stage_plan plan = {gradient};
    kjti_trim_call_scratch(gradient);
    KJTI_TRY(list_stagings(gradient, call, &plan, err));
    int64_t work = 0;
    for (int64_t t = 0; t < gradient->desc.num_tables; t++) {
        kjti_table_gradient *part = &gradient->tables[t];
        if (!part->reached)
            continue;
        KJTI_TRY(reserve_scratch(part, err));
        work += part->num_staged * part->table->rows.size + part->num_occurrences * KJTI_CACHE_LINE;
    }
    for (int64_t i = 0; i < plan.count; i++) {
        const share *own = &plan.shares[i];
        plan.stagings[i].staged = own->part->staged + own->first_staged * own->part->table->rows.dim;
        plan.stagings[i].uses = own->part->uses + own->first_staged;
        plan.stagings[i].in_place = !call.must_copy && own->part->num_unlisted == 1 && !own->part->additions;
    }

    KJTI_TRY(kjti_stage(plan.stagings, plan.count, work, workspace, list_and_sort, &plan, err));
    KJTI_TRY(kjti_settle_bad_ids(call.lookups, call.count, workspace, err));
    *bounded = is_bounded(gradient, &plan);
    return KJT_OK;
}

/* ---- 3. Summing ---- */

typedef struct sum_job {
    const kjt_gradient *gradient;
    kjti_isa isa;
    atomic_int_fast64_t first_overflow; /* a table's index, or INT64_MAX */
} sum_job;

/* A long sum leaves out what is kept, until the call is over. */
static bool fits_with_kept(const kjti_table_gradient *part, int64_t first, int64_t end)
{
    const int64_t dim = part->table->rows.dim;
    bool fits = true;
    for (int64_t i = first; part->additions && i < end; i++)
        for (int64_t column = 0; part->additions[i].tally < 0 && column < dim; column++)
            fits &= fabsf(part->kept.sums.values[part->additions[i].slot * dim + column] +
                          part->summed.values[i * dim + column]) <= KJTI_LARGEST_GRADIENT;
    return fits;
}

static void sum_rows(void *context, int64_t table, int64_t first, int64_t end, int64_t worker)
{
    enum {
        ROWS_AT_ONCE = 128 /* so that they are checked while in cache */
    };
    (void)worker;
    sum_job *job = context;
    const kjti_table_gradient *part = &job->gradient->tables[table];
    const int64_t dim = part->table->rows.dim;
    bool fits = true;
    for (int64_t i = first; i < end; i += ROWS_AT_ONCE) {
        const int64_t count = kjti_min(ROWS_AT_ONCE, end - i);
        float *sums = part->summed.values + i * dim;
        for (int64_t row = 0; row < count; row++)
            kjti_sum_at(&part->bags, i + row, sums + row * dim);
        fits &= kjti_train_kernels_for(job->isa)->largest(sums, count * dim) <= KJTI_LARGEST_GRADIENT;
    }
    if (fits && fits_with_kept(part, first, end))
        return;
    int_fast64_t earliest = job->first_overflow;
    while (table < earliest && !atomic_compare_exchange_weak(&job->first_overflow, &earliest, table)) {
    }
}

static kjt_status reserve_sums(kjti_table_gradient *part, kjt_error *err)
{
    kjti_buffer *values =
        part->additions ? &part->scratch[KJTI_CALL_VALUES] : &part->kept.buffers[KJTI_KEPT_VALUES];
    part->summed.values =
        kjti_buffer_reuse(values, part->summed.count * part->table->rows.dim, sizeof(float), err);
    if (!part->summed.values)
        return KJT_ERR_NO_MEMORY;
    return part->additions ? kjti_kept_reserve(&part->kept, part->additions, part->summed.count, err)
                           : KJT_OK;
}

kjt_status kjti_sum_bags(kjt_gradient *gradient, kjt_workspace *workspace, kjt_error *err)
{
    for (int64_t t = 0; t < gradient->desc.num_tables; t++) {
        kjti_table_gradient *part = &gradient->tables[t];
        gradient->runs[t] = kjti_row_run_of(part->summed.count, part->table->rows.dim, part->num_occurrences);
        if (part->reached)
            KJTI_TRY(reserve_sums(part, err));
    }
    sum_job job = {gradient, workspace->isa, INT64_MAX};
    kjti_visit_rows(gradient->runs, gradient->desc.num_tables, workspace, sum_rows, &job);
    if (job.first_overflow != INT64_MAX)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "table '%s': a row's summed gradient is not finite, or is above %g",
                         gradient->names[job.first_overflow], KJTI_LARGEST_GRADIENT);
    return KJT_OK;
}

kjt_status kjti_sum_gradients(kjt_gradient *gradient, kjti_backward call, kjt_workspace *workspace,
                              kjt_error *err)
{
    bool bounded = false;
    KJTI_TRY(kjti_sort_into_bags(gradient, call, workspace, &bounded, err));
    return kjti_sum_bags(gradient, workspace, err);
}

void kjti_keep_sums(kjt_gradient *gradient)
{
    for (int64_t t = 0; t < gradient->desc.num_tables; t++) {
        kjti_table_gradient *part = &gradient->tables[t];
        if (part->reached && part->additions)
            kjti_kept_add(&part->kept, part->summed, part->additions);
        else if (part->reached)
            part->kept.sums = part->summed;
    }
}
