/* The benchmark's C side, which native.py loads. A step is one unit of timed work. */
#ifndef BENCH_NATIVE_H
#define BENCH_NATIVE_H

#include <kjt/ranker.h>

typedef struct bench_job {
    /* A kjt_ebc or kjt_ec, and the batches that steps take in turn. */
    const void *collection;
    const kjt_tensor_desc *batches;
    int64_t num_batches;
    const kjt_matrix *outs;
    kjt_matrix gradient;
    kjt_optimizer *optimizer;

    /* For reshaping: tensors or keyed matrices, the operation's argument, and its latest results. */
    const void *const *inputs;
    int64_t num_inputs;
    kjt_array indices;
    const char *const *names;
    void **results;

    /* For scoring. The outs take the best positions and their scores. */
    const kjt_ranker *ranker;
    const kjt_query *queries;
    int64_t num_queries;

    int64_t step;
    int64_t num_threads;
    int64_t allocations; /* by kjt, during the latest run */

    /* Made on first use. */
    kjt_workspace *workspace;
    kjt_builder *builder;
    kjt_scorer *scorer;
    kjt_error err;
} bench_job;

typedef kjt_status bench_step(bench_job *job, const kjt_tensor_desc *batch);

/* Runs count steps from batch first on, and writes each one's time. */
kjt_status bench_run(bench_job *job, bench_step *step, int64_t first, int64_t count, double *seconds);
void bench_close(bench_job *job);
size_t bench_job_size(void);

/* lookups.c */
bench_step bench_pool, bench_request, bench_embedding_bag, bench_sequence, bench_train;

/* floor.c. Its indices choose a way: bags in a feature's turn, bytes to prefetch, and whether to stream. */
bench_step bench_floor;

/* score.c */
bench_step bench_score;

/* reshape.c */
bench_step bench_create, bench_permute, bench_split, bench_concat, bench_select, bench_pad, bench_regroup,
    bench_dedup, bench_expand, bench_copy;

#endif
