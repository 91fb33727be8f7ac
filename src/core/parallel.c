#include "core/parallel.h"

#include <kjt/workspace.h>

#include "core/array.h"
#include "core/error.h"
#include "core/memory.h"

static atomic_int_fast64_t default_threads;

kjt_status kjt_set_default_threads(int64_t num_threads, kjt_error *err)
{
    KJTI_TRY(kjti_check_count(num_threads, KJT_MAX_THREADS, "the number of threads", err));
    default_threads = num_threads;
    return KJT_OK;
}

#ifdef _OPENMP

#include <fenv.h>
#include <omp.h>
#include <stdalign.h>
#include <stdlib.h>

#include "core/container.h"
#include "core/crowding.h"
#include "core/team.h"

typedef struct team_run {
    int64_t num_tasks;
    kjti_task_fn *run;
    void *context;
    fenv_t callers_mode;
    int64_t called_at;
    atomic_int_fast64_t first_done; /* 0 until a thread has run out of tasks */
    atomic_int_fast64_t last_done;
    atomic_bool was_held_up;
    alignas(KJTI_CACHE_LINE) atomic_int_fast64_t next;
} team_run;

static void take_part(team_run *job, int worker)
{
    const kjti_shift shift = kjti_shift_begin(job->called_at);
    fenv_t own_mode;
    if (worker != 0) {
        (void)fegetenv(&own_mode);
        (void)fesetenv(&job->callers_mode);
    }
    for (int64_t task;
         (task = atomic_fetch_add_explicit(&job->next, 1, memory_order_relaxed)) < job->num_tasks;)
        job->run(job->context, task, worker);
    const int64_t now = kjti_now();
    if (kjti_shift_was_held_up(shift, now))
        job->was_held_up = true;
    (void)atomic_compare_exchange_strong(&job->first_done, &(int_fast64_t){0}, now);
    job->last_done = now;
    if (worker != 0)
        (void)fesetenv(&own_mode);
}

static _Thread_local kjti_crowding crowding;

bool kjti_works_alone(int64_t num_threads)
{
    /* Whoever asks for more than the default threads means to share cores. */
    return kjti_is_crowded(&crowding, kjti_now()) && num_threads <= kjti_default_threads();
}

static bool run_on_team(int num_threads, int64_t num_tasks, kjti_task_fn *run, void *context)
{
    if (kjti_works_alone(num_threads))
        return false;
    const kjti_team team = kjti_team_plan(num_threads);
    if (team.size == 1)
        return false;
    team_run job = {num_tasks, run, context, .called_at = kjti_now()};
    (void)fegetenv(&job.callers_mode);
#pragma omp parallel num_threads(team.size)
    {
        const int worker = omp_get_thread_num();
        if (worker == 0)
            kjti_team_started(team);
        take_part(&job, worker);
    }
    const int64_t now = kjti_now();
    const bool was_held_up = (job.was_held_up || now - job.last_done > KJTI_STALL) && !team.grows;
    kjti_crowding_note(&crowding, job.first_done - job.called_at, was_held_up ? now - job.first_done : 0,
                       now);
    return true;
}

/* OpenMP counts the CPUs that a container may run on, and not the share of their time that it gets. */
static int64_t most_default_threads(void)
{
    /* Threads that race here all store the same answer. */
    static atomic_int_fast64_t known;
    int64_t most = atomic_load_explicit(&known, memory_order_relaxed);
    if (most == 0) {
        const char *chosen = getenv("OMP_NUM_THREADS");
        most = chosen && *chosen ? KJT_MAX_THREADS : kjti_min(kjti_container_cpus(), KJT_MAX_THREADS);
        atomic_store_explicit(&known, most, memory_order_relaxed);
    }
    return most;
}

int64_t kjti_default_threads(void)
{
    const int64_t chosen = default_threads;
    return chosen ? chosen : kjti_min(omp_get_max_threads(), most_default_threads());
}

#else

bool kjti_works_alone(int64_t num_threads)
{
    (void)num_threads;
    return false;
}

int64_t kjti_default_threads(void)
{
    return 1;
}

#endif

void kjti_parallel_for(int64_t num_threads, int64_t num_tasks, kjti_task_fn *run, void *context)
{
#ifdef _OPENMP
    /* The team keeps its size even when tasks are few: libgomp ends and restarts threads as sizes change. */
    if (num_threads > 1 && num_tasks > 1 && run_on_team((int)num_threads, num_tasks, run, context))
        return;
#else
    (void)num_threads;
#endif
    for (int64_t task = 0; task < num_tasks; task++)
        run(context, task, 0);
}

typedef struct runs {
    int64_t num_tasks;
    int64_t length;
    kjti_task_fn *run;
    void *context;
} runs;

static void run_through(void *context, int64_t index, int64_t worker)
{
    const runs *job = context;
    const int64_t end = kjti_min((index + 1) * job->length, job->num_tasks);
    for (int64_t task = index * job->length; task < end; task++)
        job->run(job->context, task, worker);
}

void kjti_parallel_runs(int64_t num_threads, int64_t num_tasks, kjti_task_fn *run, void *context)
{
    const int64_t runs_per_thread = 4;
    runs job = {num_tasks, num_tasks / (num_threads * runs_per_thread) + 1, run, context};
    kjti_parallel_for(num_threads, kjti_ceil_div(num_tasks, job.length), run_through, &job);
}
