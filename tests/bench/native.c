/* The timing loop. */
#include "native.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

static atomic_int_fast64_t allocations;

static void *allocate(void *context, size_t size, size_t alignment)
{
    (void)context;
    atomic_fetch_add_explicit(&allocations, 1, memory_order_relaxed);
    void *memory = NULL;
    if (alignment <= _Alignof(max_align_t))
        return malloc(size);
    return posix_memalign(&memory, alignment, size) == 0 ? memory : NULL;
}

static void deallocate(void *context, void *memory)
{
    (void)context;
    free(memory);
}

__attribute__((constructor)) static void count_allocations(void)
{
    const kjt_allocator counting = {sizeof counting, allocate, deallocate, NULL};
    if (kjt_set_allocator(&counting, NULL) != KJT_OK)
        abort();
}

static double now(void)
{
    struct timespec time;
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

kjt_status bench_run(bench_job *job, bench_step *step, int64_t first, int64_t count, double *seconds)
{
    kjt_status status =
        job->workspace ? KJT_OK : kjt_workspace_create(job->num_threads, &job->workspace, &job->err);
    if (status == KJT_OK)
        status = kjt_set_default_threads(job->num_threads, &job->err);
    allocations = 0;
    double start = now();
    for (int64_t i = 0; i < count && status == KJT_OK; i++) {
        job->step = first + i;
        status = step(job, job->num_batches ? &job->batches[job->step % job->num_batches] : NULL);
        const double end = now();
        seconds[i] = end - start;
        start = end;
    }
    job->allocations = allocations;
    return status;
}

void bench_close(bench_job *job)
{
    kjt_optimizer_free(job->optimizer);
    kjt_scorer_free(job->scorer);
    kjt_builder_free(job->builder);
    kjt_workspace_free(job->workspace);
}

size_t bench_job_size(void)
{
    return sizeof(bench_job);
}
