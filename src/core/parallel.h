/* The only door to OpenMP's threads. */
#ifndef KJTI_PARALLEL_H
#define KJTI_PARALLEL_H

#include "core/memory.h"

/* worker is below the thread count, and no two tasks that run at once share it. */
typedef void kjti_task_fn(void *context, int64_t task, int64_t worker);

/* Runs tasks [0, num_tasks), handing them out in order, in the caller's floating-point mode. With one thread
 * or one task, or in a forked child, it runs them on the calling thread and never enters OpenMP. It
 * uses fewer threads if no more can be started, and one while other work crowds the cores. */
void kjti_parallel_for(int64_t num_threads, int64_t num_tasks, kjti_task_fn *run, void *context);

/* The same for many tasks that write next to each other. Each thread takes long runs of them, and so has
 * whole pages to itself. */
void kjti_parallel_runs(int64_t num_threads, int64_t num_tasks, kjti_task_fn *run, void *context);

/* What kjt_set_default_threads set, or else OpenMP's default for this thread, within a container's CPU quota;
 * 1 in a build without OpenMP. */
int64_t kjti_default_threads(void);

/* True while other processes keep the cores busy, so that tasks would all run on the caller. */
bool kjti_works_alone(int64_t num_threads);

/* The threads for a call that has no workspace, and moves this many bytes in this many tasks. */
static inline int64_t kjti_threads_to_move(int64_t bytes, int64_t num_tasks)
{
    return bytes < 2 << 20 || num_tasks < 2 ? 1 : kjti_min(kjti_default_threads(), num_tasks);
}

#endif
