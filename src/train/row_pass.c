#include "train/row_pass.h"

#include "core/parallel.h"
#include "embedding/lookup.h"

typedef struct row_pass {
    const kjti_row_run *runs;
    int64_t num_tables;
    int64_t work;
    kjti_rows_fn *visit;
    void *context;
} row_pass;

kjti_row_run kjti_row_run_of(int64_t count, int64_t dim, int64_t num_read)
{
    const int64_t rows_moved = 1 + num_read / kjti_max(count, 1);
    return (kjti_row_run){count, rows_moved * dim * (int64_t)sizeof(float) + KJTI_CACHE_LINE};
}

static void visit_task(void *context, int64_t task, int64_t worker)
{
    const row_pass *pass = context;
    const kjti_row_run *run = pass->runs; /* becomes the last whose tasks start by this one */
    for (int64_t count = pass->num_tables; count > 1; count -= count / 2)
        if (run[count / 2].first_task <= task)
            run += count / 2;
    const int64_t rows_in_task = kjti_ceil_div(pass->work, run->work_per_row);
    const int64_t first = (task - run->first_task) * rows_in_task;
    pass->visit(pass->context, run - pass->runs, first, kjti_min(first + rows_in_task, run->count), worker);
}

void kjti_visit_rows(kjti_row_run *runs, int64_t num_tables, const kjt_workspace *workspace,
                     kjti_rows_fn *visit, void *context)
{
    int64_t total = 0;
    for (int64_t t = 0; t < num_tables; t++)
        total += runs[t].count * runs[t].work_per_row;
    row_pass pass = {runs, num_tables, kjti_work_per_task(workspace, total), visit, context};
    int64_t num_tasks = 0;
    for (int64_t t = 0; t < num_tables; t++) {
        runs[t].first_task = num_tasks;
        num_tasks += kjti_ceil_div(runs[t].count, kjti_ceil_div(pass.work, runs[t].work_per_row));
    }
    kjti_parallel_for(kjti_threads_for(workspace, total), num_tasks, visit_task, &pass);
}
