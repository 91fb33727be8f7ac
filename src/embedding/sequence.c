/* Sequence lookup. A repeated bag is read from the table again: its rows are in cache by then, and copying
 * the earlier output would cost as much. */
#include "core/error.h"
#include "core/parallel.h"
#include "embedding/lookup.h"

typedef struct gather_plan {
    kjti_isa isa;
    kjt_sequence_form form;
    kjti_task *tasks;
    int64_t num_tasks;
} gather_plan;

/* Such a lookup's tasks are ranges of samples. Any other's are ranges of ids. */
static bool goes_by_sample(const gather_plan *plan, const kjti_lookup *lookup)
{
    return plan->form == KJT_EXPANDED && lookup->input.inverse;
}

static int64_t work_per_row(const kjti_lookup *lookup)
{
    return lookup->rows->size + lookup->rows->dim * (int64_t)sizeof(float);
}

static void gather_ids(const kjti_kernels *kernels, kjti_lookup *lookup, int64_t first, int64_t count,
                       int64_t out_row)
{
    if (count == 0)
        return;
    const kjti_gather_job job = {lookup->rows, lookup->input.values, first, count,
                                 kjti_out_rows_from(lookup->out, out_row)};
    if (kernels->gather[lookup->rows->format](&job))
        atomic_store_explicit(&lookup->saw_bad_id, true, memory_order_relaxed);
}

static void gather_task(void *context, int64_t index, int64_t worker)
{
    (void)worker;
    const gather_plan *plan = context;
    kjti_task task = plan->tasks[index];
    const kjt_jagged *input = &task.lookup->input;
    const kjti_kernels *kernels = kjti_kernels_for(plan->isa, task.lookup->rows->dim);
    if (goes_by_sample(plan, task.lookup)) {
        for (int64_t sample = task.first; sample < task.end; sample++) {
            const int64_t length = kjt_jagged_length(input, sample);
            gather_ids(kernels, task.lookup, input->offsets[input->inverse[sample]], length, task.out_row);
            task.out_row += length;
        }
    } else {
        (void)kjti_warm_up(task.lookup, task.first);
        gather_ids(kernels, task.lookup, task.first, task.end - task.first, task.out_row);
    }
    if (task.lookup->out.stream)
        kernels->finish_streaming();
}

static void add_tasks(gather_plan *plan, kjti_lookup *lookup, int64_t work)
{
    const kjt_jagged *input = &lookup->input;
    const int64_t rows_in_task = kjti_ceil_div(work, work_per_row(lookup));
    for (int64_t row = 0, next = 0; row < lookup->num_out_rows;) {
        kjti_task task = {.lookup = lookup, .first = next, .out_row = row};
        const int64_t goal = row + kjti_min(rows_in_task, lookup->num_out_rows - row);
        if (goes_by_sample(plan, lookup))
            while (row < goal)
                row += kjt_jagged_length(input, next++);
        else
            next = row = goal;
        task.end = next;
        plan->tasks[plan->num_tasks++] = task;
    }
}

kjt_status kjti_gather(kjti_lookup *lookups, int64_t count, kjt_sequence_form form, kjt_workspace *workspace,
                       kjt_error *err)
{
    int64_t total = 0;
    int64_t output_size = 0;
    for (const kjti_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        total = kjti_add(total, kjti_mul(lookup->num_out_rows, work_per_row(lookup)));
        output_size =
            kjti_add(output_size, lookup->num_out_rows * lookup->rows->dim * (int64_t)sizeof(float));
    }
    const int64_t work = kjti_work_per_task(workspace, total);
    gather_plan plan = {.isa = workspace->isa, .form = form};
    plan.tasks = kjti_scratch(workspace, KJTI_SCRATCH_TASKS, total / work + count, sizeof *plan.tasks, err);
    if (!plan.tasks)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        kjti_choose_streaming(workspace, output_size, &lookups[i]);
        add_tasks(&plan, &lookups[i], work);
    }
    kjti_parallel_for(kjti_threads_for(workspace, total), plan.num_tasks, gather_task, &plan);
    return kjti_settle_bad_ids(lookups, count, workspace, err);
}
