/* A pass over some rows of each of several tables, shared out among threads. */
#ifndef KJTI_ROW_PASS_H
#define KJTI_ROW_PASS_H

#include <kjt/workspace.h>

/* One table's part. */
typedef struct kjti_row_run {
    int64_t count;
    int64_t work_per_row;
    int64_t first_task; /* set by the pass */
} kjti_row_run;

/* A run of count rows of dim floats, which together read this many other such rows. */
kjti_row_run kjti_row_run_of(int64_t count, int64_t dim, int64_t num_read);

/* Visits rows [first, end) of a table's run. */
typedef void kjti_rows_fn(void *context, int64_t table, int64_t first, int64_t end, int64_t worker);

void kjti_visit_rows(kjti_row_run *runs, int64_t num_tables, const kjt_workspace *workspace,
                     kjti_rows_fn *visit, void *context);

#endif
