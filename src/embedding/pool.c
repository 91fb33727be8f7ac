/* Pooled lookup. The inverse-index rule is here: each stored bag is pooled once, and its row is then copied
 * to every sample that uses it. */
#include "core/error.h"
#include "core/parallel.h"
#include "embedding/lookup.h"

/* With few ids a feature, prefetch must run across features. It keeps about this many rows on their way. */
enum {
    ROWS_IN_FLIGHT = 48
};

typedef struct pool_plan {
    kjti_lookup *lookups;
    int64_t count;
    kjti_isa isa;
    const kjti_task *tasks;
    int64_t num_samples;
    int64_t samples_in_task; /* while expanding */
} pool_plan;

static int64_t output_row_size(const kjti_lookup *lookup)
{
    return lookup->rows->dim * (int64_t)sizeof(float);
}

/* The work in a lookup's first num_bags bags. */
static int64_t work_in(const kjti_lookup *lookup, int64_t num_bags)
{
    return kjti_add(kjti_mul(lookup->input.offsets[num_bags], lookup->rows->size + KJTI_CACHE_LINE),
                    kjti_mul(num_bags, output_row_size(lookup)));
}

static void pool_bags(kjti_isa isa, kjti_lookup *lookup, int64_t first, int64_t end)
{
    if (first == end)
        return;
    const kjti_pool_job job = {
        .rows = lookup->rows,
        .ids = lookup->input.values,
        .weights = lookup->input.weights,
        .offsets = lookup->input.offsets + first,
        .num_bags = end - first,
        .pooling = lookup->pooling,
        .out = kjti_out_rows_from(lookup->stored_out, first),
    };
    const kjti_kernels *kernels = kjti_kernels_for(isa, job.rows->dim);
    if (kernels->pool[job.rows->format](&job))
        atomic_store_explicit(&lookup->saw_bad_id, true, memory_order_relaxed);
    if (job.out.stream)
        kernels->finish_streaming();
}

static void pool_on_this_thread(const pool_plan *plan)
{
    int64_t warmed = 0;
    int64_t in_flight = 0;
    for (int64_t i = 0; i < plan->count; i++) {
        while (warmed < plan->count && in_flight < ROWS_IN_FLIGHT)
            in_flight += kjti_warm_up(&plan->lookups[warmed++], 0);
        kjti_lookup *lookup = &plan->lookups[i];
        pool_bags(plan->isa, lookup, 0, lookup->input.num_bags);
        in_flight -= kjti_min(lookup->rows->lookahead, lookup->input.values.count);
    }
}

static void pool_task(void *context, int64_t index, int64_t worker)
{
    (void)worker;
    const pool_plan *plan = context;
    const kjti_task task = plan->tasks[index];
    (void)kjti_warm_up(task.lookup, task.lookup->input.offsets[task.first]);
    pool_bags(plan->isa, task.lookup, task.first, task.end);
}

/* The first bag boundary after first that has at least this much work between them, or the last. */
static int64_t end_of_task(const kjti_lookup *lookup, int64_t first, int64_t work)
{
    const int64_t goal = kjti_add(work_in(lookup, first), work);
    int64_t low = first + 1;
    int64_t high = lookup->input.num_bags;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (work_in(lookup, middle) < goal)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static kjt_status pool_stored_bags(pool_plan *plan, kjt_workspace *workspace, kjt_error *err)
{
    int64_t total = 0;
    for (int64_t i = 0; i < plan->count; i++)
        total = kjti_add(total, work_in(&plan->lookups[i], plan->lookups[i].input.num_bags));
    const int64_t work = kjti_work_per_task(workspace, total);
    if (work >= total) {
        pool_on_this_thread(plan);
        return KJT_OK;
    }

    kjti_task *tasks =
        kjti_scratch(workspace, KJTI_SCRATCH_TASKS, total / work + plan->count, sizeof *tasks, err);
    if (!tasks)
        return KJT_ERR_NO_MEMORY;
    int64_t num_tasks = 0;
    for (kjti_lookup *lookup = plan->lookups; lookup < plan->lookups + plan->count; lookup++)
        for (int64_t first = 0; first < lookup->input.num_bags; first = tasks[num_tasks++].end)
            tasks[num_tasks] = (kjti_task){lookup, first, end_of_task(lookup, first, work), first};
    plan->tasks = tasks;
    kjti_parallel_for(workspace->num_threads, num_tasks, pool_task, plan);
    return KJT_OK;
}

/* Expanding is a sequence lookup: the pooled bags are the table, and the inverse indices are the ids. */
static void expand_task(void *context, int64_t index, int64_t worker)
{
    (void)worker;
    const pool_plan *plan = context;
    const int64_t first = index * plan->samples_in_task;
    for (const kjti_lookup *lookup = plan->lookups; lookup < plan->lookups + plan->count; lookup++) {
        if (!lookup->input.inverse)
            continue;
        const kjti_rows pooled = {
            .data = (const uint8_t *)lookup->stored_out.data,
            .num_rows = lookup->input.num_bags,
            .dim = lookup->rows->dim,
            .stride = output_row_size(lookup),
        };
        const kjti_gather_job job = {
            .rows = &pooled,
            .ids = kjt_i64(lookup->input.inverse, plan->num_samples),
            .first = first,
            .count = kjti_min(plan->samples_in_task, plan->num_samples - first),
            .out = kjti_out_rows_from(lookup->out, first),
        };
        const kjti_kernels *kernels = kjti_kernels_for(plan->isa, pooled.dim);
        (void)kernels->gather[KJT_ROW_FP32](&job);
        if (job.out.stream)
            kernels->finish_streaming();
    }
}

static void expand(pool_plan *plan, const kjt_workspace *workspace)
{
    int64_t sample_size = 0;
    for (const kjti_lookup *lookup = plan->lookups; lookup < plan->lookups + plan->count; lookup++) {
        if (lookup->input.inverse) {
            sample_size += output_row_size(lookup);
            plan->num_samples = lookup->input.num_samples;
        }
    }
    if (sample_size == 0 || plan->num_samples == 0)
        return;
    const int64_t work = kjti_work_per_task(workspace, kjti_mul(sample_size, plan->num_samples));
    plan->samples_in_task = kjti_min(kjti_ceil_div(work, sample_size), plan->num_samples);
    kjti_parallel_for(workspace->num_threads, kjti_ceil_div(plan->num_samples, plan->samples_in_task),
                      expand_task, plan);
}

static kjt_status place_outputs(const pool_plan *plan, kjt_workspace *workspace, kjt_error *err)
{
    int64_t output_size = 0;
    int64_t scratch_floats = 0;
    for (const kjti_lookup *lookup = plan->lookups; lookup < plan->lookups + plan->count; lookup++) {
        output_size = kjti_add(output_size, kjti_mul(lookup->input.num_samples, output_row_size(lookup)));
        if (lookup->input.inverse)
            scratch_floats = kjti_add(scratch_floats, kjti_mul(lookup->input.num_bags, lookup->rows->dim));
    }
    float *scratch = kjti_scratch(workspace, KJTI_SCRATCH_POOLED, scratch_floats, sizeof *scratch, err);
    if (!scratch)
        return KJT_ERR_NO_MEMORY;
    for (kjti_lookup *lookup = plan->lookups; lookup < plan->lookups + plan->count; lookup++) {
        kjti_choose_streaming(workspace, output_size, lookup);
        lookup->stored_out = lookup->out;
        if (lookup->input.inverse) {
            lookup->stored_out = (kjti_out_rows){.data = scratch, .stride = lookup->rows->dim};
            scratch += lookup->input.num_bags * lookup->rows->dim;
        }
    }
    return KJT_OK;
}

kjt_status kjti_run_pooling(kjti_lookup *lookups, int64_t count, kjt_workspace *workspace, kjt_error *err)
{
    pool_plan plan = {.lookups = lookups, .count = count, .isa = workspace->isa};
    KJTI_TRY(place_outputs(&plan, workspace, err));
    KJTI_TRY(pool_stored_bags(&plan, workspace, err));
    expand(&plan, workspace);
    return KJT_OK;
}

kjt_status kjti_pool_lookups(kjti_lookup *lookups, int64_t count, kjt_workspace *workspace, kjt_error *err)
{
    KJTI_TRY(kjti_run_pooling(lookups, count, workspace, err));
    return kjti_settle_bad_ids(lookups, count, workspace, err);
}
