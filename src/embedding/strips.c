/* Strips that lie side by side make a band, which is worked through sample by sample, so that its output is
 * written in order. A strip with much to read for each sample is a band by itself, so that its table stays in
 * cache. A task is some samples of a band. */
#include "embedding/strips.h"

#include "core/error.h"
#include "core/parallel.h"
#include "embedding/redirect.h"

enum {
    FEW_SAMPLES = 32,
    HEAVY_SAMPLE = 1024,
    STAGED_FLOATS = 32768,
    CACHED_OUTPUT = 1 << 20,
    CHEAP_ROWS = 1 << 22, /* that all threads together may list, however few ids there are */
};

typedef struct schedule {
    kjti_patch *tasks;
    int64_t num_tasks;
    int64_t num_threads;
    bool is_alone;
    kjti_isa isa;
    kjti_tile_limits limits;
    char *tilers;
    atomic_int_fast64_t longest_left_out;
} schedule;

/* The work in a strip's first rows. */
static int64_t work_in(const kjti_strip *strip, int64_t count)
{
    return kjti_add(kjti_mul(kjti_ids_before(strip, count), strip->rows->size + KJTI_CACHE_LINE),
                    kjti_mul(count, kjti_out_bytes(strip->out, strip->rows->dim)));
}

static bool is_heavy(const kjti_strip *strip)
{
    return strip->count > FEW_SAMPLES && strip->rows->dim >= 16 && strip->ids.count > strip->count &&
           work_in(strip, strip->count) > kjti_mul(strip->count, HEAVY_SAMPLE);
}

/* The first row after first that has at least this much work between them, or the end. */
static int64_t end_of_task(const kjti_strip *strip, int64_t first, int64_t work)
{
    const int64_t goal = kjti_add(work_in(strip, first), work);
    int64_t low = first + 1;
    for (int64_t high = strip->count; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (work_in(strip, middle) < goal)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Threads that write short rows side by side would share cache lines, so those divide the samples instead. */
static int64_t samples_in_task(const schedule *plan, const kjti_strip *strip)
{
    if (kjti_out_bytes(strip->out, strip->rows->dim) >= 2 * (int64_t)KJTI_CACHE_LINE)
        return kjti_least_samples(strip);
    return kjti_min(kjti_least_samples(strip), kjti_max(strip->count / (2 * plan->num_threads), FEW_SAMPLES));
}

/* Adds the tasks of the band that begins at strips, and returns its width. */
static int64_t add_band(schedule *plan, const kjti_strip *strips, int64_t most, int64_t task_work)
{
    const int64_t count = strips->count;
    const int64_t widest = kjti_mul(task_work, kjti_max(count / samples_in_task(plan, strips), 1));
    int64_t work = work_in(strips, count);
    int64_t width = 1;
    for (; width < most && work < widest && strips[width].count == count; width++) {
        if (is_heavy(strips) || is_heavy(&strips[width]))
            break;
        work = kjti_add(work, work_in(&strips[width], count));
    }
    const int64_t rows_in_task = kjti_ceil_div(count, kjti_max(work / task_work, 1));
    for (int64_t first = 0; first < count; first = plan->tasks[plan->num_tasks++].end) {
        const int64_t end = width == 1 && work > task_work ? end_of_task(strips, first, task_work)
                                                           : kjti_min(first + rows_in_task, count);
        plan->tasks[plan->num_tasks] = (kjti_patch){strips, width, first, end};
    }
    return width;
}

static void run_patches(schedule *plan, const kjti_patch *patches, int64_t count, int64_t worker)
{
    kjti_tiler *tiler =
        kjti_tiler_start(plan->tilers + worker * kjti_tiler_size(plan->limits), plan->limits, plan->isa);
    for (int64_t i = 0; i < count; i++) {
        if (plan->limits.rows > KJTI_LISTED_ROWS)
            kjti_tile_long_bags(tiler, patches[i], KJTI_LISTED_ROWS);
        else
            kjti_tile_patch(tiler, patches[i]);
    }
    const int64_t length = kjti_tiler_finish(tiler);
    for (int_fast64_t longest = 0;
         length > longest && !atomic_compare_exchange_weak(&plan->longest_left_out, &longest, length);) {
    }
}

static void run_task(void *context, int64_t task, int64_t worker)
{
    schedule *plan = context;
    run_patches(plan, &plan->tasks[task], 1, worker);
}

static kjt_status run(schedule *plan, kjt_workspace *workspace, kjt_error *err)
{
    plan->tilers = kjti_scratch(workspace, KJTI_SCRATCH_TILERS, plan->num_threads,
                                (size_t)kjti_tiler_size(plan->limits), err);
    if (!plan->tilers)
        return KJT_ERR_NO_MEMORY;
    if (plan->is_alone)
        run_patches(plan, plan->tasks, plan->num_tasks, 0);
    else
        kjti_parallel_for(plan->num_threads, plan->num_tasks, run_task, plan);
    return KJT_OK;
}

/* Very long bags need more room, so they wait until their length is known. Each thread gets room for the
 * longest, so there are no more threads than the ids can keep busy for as long as that one takes. */
static kjt_status run_long_bags(schedule *plan, int64_t num_ids, kjt_workspace *workspace, kjt_error *err)
{
    plan->limits.rows = plan->longest_left_out;
    plan->num_threads =
        kjti_min(plan->num_threads, kjti_ceil_div(kjti_max(num_ids, CHEAP_ROWS), plan->limits.rows));
    return run(plan, workspace, err);
}

/* An output too large to stay in cache is better written past it. */
static void choose_writing(kjti_strip *strip, int64_t output_size, const kjt_workspace *workspace)
{
    const uintptr_t sizes = (uintptr_t)kjti_out_bytes(strip->out, strip->out.stride | strip->rows->dim);
    const bool whole_lines = ((uintptr_t)strip->out.data | sizes) % KJTI_CACHE_LINE == 0;
    strip->output_is_cached = output_size <= CACHED_OUTPUT;
    strip->stream = output_size >= workspace->least_streamed;
    strip->staged = strip->stream ? !whole_lines : kjti_is_narrow(strip->out);
}

kjt_status kjti_run_strips(kjti_strip *strips, int64_t count, kjt_workspace *workspace, kjt_error *err)
{
    schedule plan = {.isa = workspace->isa, .limits.rows = KJTI_LISTED_ROWS};
    int64_t total = 0;
    int64_t num_ids = 0;
    int64_t output_size = 0;
    bool is_live = false;
    for (const kjti_strip *strip = strips; strip < strips + count; strip++) {
        is_live |= strip->rows->overlay != NULL;
        total = kjti_add(total, work_in(strip, strip->count));
        num_ids = kjti_add(num_ids, strip->ids.count);
        output_size =
            kjti_add(output_size, kjti_mul(strip->count, kjti_out_bytes(strip->out, strip->rows->dim)));
    }
    if (is_live)
        KJTI_TRY(kjti_redirect(strips, count, workspace, err));
    for (kjti_strip *strip = strips; strip < strips + count; strip++) {
        choose_writing(strip, output_size, workspace);
        if (strip->staged)
            plan.limits.staged_floats =
                kjti_max(plan.limits.staged_floats, kjti_max(strip->rows->dim, STAGED_FLOATS));
    }
    kjti_join_strips(strips, count);

    int64_t task_work = kjti_work_per_task(workspace, total);
    plan.num_threads = kjti_threads_for(workspace, total);
    plan.tasks =
        kjti_scratch(workspace, KJTI_SCRATCH_TASKS, total / task_work + count, sizeof *plan.tasks, err);
    if (!plan.tasks)
        return KJT_ERR_NO_MEMORY;
    /* The scratch stays that of all threads, so that a warm call allocates nothing when the crowd has gone.
     */
    plan.is_alone = plan.num_threads == 1 || kjti_works_alone(plan.num_threads);
    if (plan.is_alone)
        task_work = INT64_MAX;
    for (int64_t i = 0; i < count;)
        i += add_band(&plan, strips + i, count - i, task_work);
    KJTI_TRY(run(&plan, workspace, err));
    return plan.longest_left_out > 0 ? run_long_bags(&plan, num_ids, workspace, err) : KJT_OK;
}
