/* Inside a workspace. */
#ifndef KJTI_WORKSPACE_H
#define KJTI_WORKSPACE_H

#include <kjt/workspace.h>

#include "core/cpu.h"
#include "core/trim.h"

/* Each use has a buffer of its own, so that growing one moves no other. */
typedef enum kjti_scratch_use {
    KJTI_SCRATCH_TASKS,
    KJTI_SCRATCH_TILERS,
    KJTI_SCRATCH_OFFSETS,
    KJTI_SCRATCH_WEIGHTS,
    KJTI_SCRATCH_POOLED,
    KJTI_SCRATCH_POOLED_TABLES,
    KJTI_SCRATCH_BAD_IDS,
    KJTI_SCRATCH_TRANSLATED,
    KJTI_SCRATCH_REDIRECTED,
    KJTI_SCRATCH_CHANGES,
    KJTI_SCRATCH_CARRIES,
    KJTI_SCRATCH_CARRY_PLACES,
    KJTI_NUM_BATCH_USES, /* those above grow with the batch, and the rest with the collection */
    KJTI_SCRATCH_BINDING = KJTI_NUM_BATCH_USES,
    KJTI_SCRATCH_LOOKUPS,
    KJTI_SCRATCH_STRIPS,
    KJTI_SCRATCH_JOINT_TABLES,
    KJTI_SCRATCH_WORKER_ROWS,
    KJTI_NUM_SCRATCH_USES,
} kjti_scratch_use;

struct kjt_workspace {
    int64_t num_threads;
    kjti_isa isa;
    /* Thresholds in bytes. They are fields so that tests reach the paths behind them with small inputs. */
    int64_t least_task;     /* the least work worth handing to a thread */
    int64_t least_streamed; /* an output this large does not stay in cache */
    kjt_array bad_ids;      /* as many counts of unknown ids follow these */
    kjti_buffer scratch[KJTI_NUM_SCRATCH_USES];
    kjti_trimmer trimmer;
};

/* Begins a public call: returns the caller's workspace, or if that is NULL, temporary made ready. */
kjt_workspace *kjti_workspace_begin(kjt_workspace *workspace, kjt_workspace *temporary);

/* Ends the call, and returns its status. */
kjt_status kjti_workspace_end(kjt_workspace *workspace, kjt_workspace *temporary, kjt_status status);

/* Room for count elements, or NULL. What the last use held is lost. */
static inline void *kjti_scratch(kjt_workspace *workspace, kjti_scratch_use use, int64_t count,
                                 size_t element_size, kjt_error *err)
{
    return kjti_buffer_reuse(&workspace->scratch[use], count, element_size, err);
}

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

/* Floats from one worker's rows to the next's, so that no two share a cache line. */
static inline int64_t kjti_worker_stride(int64_t floats)
{
    const int64_t line = KJTI_CACHE_LINE / sizeof(float);
    return (floats / line + 2) * line;
}

/* This many floats for each of the workspace's threads, or NULL. */
static inline float *kjti_worker_rows(kjt_workspace *workspace, int64_t floats, kjt_error *err)
{
    return kjti_scratch(workspace, KJTI_SCRATCH_WORKER_ROWS,
                        workspace->num_threads * kjti_worker_stride(floats), sizeof(float), err);
}

#endif
