/* Dividing a lookup among threads. The unit of work is a byte moved. */
#ifndef KJTI_STRIPS_H
#define KJTI_STRIPS_H

#include "embedding/tiles.h"
#include "embedding/workspace.h"

/* Writes every row of the strips. It decides their flags. */
kjt_status kjti_run_strips(kjti_strip *strips, int64_t count, kjt_workspace *workspace, kjt_error *err);

/* The work that a task should have; more than total if the call should stay on one thread. */
static inline int64_t kjti_work_per_task(const kjt_workspace *workspace, int64_t total)
{
    /* Fewer tasks than this are over before a sleeping thread has woken. */
    const int64_t least_shared = 4;
    const int64_t tasks_per_thread = 16;
    if (workspace->num_threads == 1 || total < least_shared * workspace->least_task)
        return INT64_MAX;
    return kjti_max(kjti_max(total / (workspace->num_threads * tasks_per_thread), workspace->least_task), 1);
}

static inline int64_t kjti_threads_for(const kjt_workspace *workspace, int64_t total)
{
    return kjti_work_per_task(workspace, total) < total ? workspace->num_threads : 1;
}

#endif
