/* A ranker's request, from raw fields to the best candidates. */
#include "core/error.h"
#include "native.h"

kjt_status bench_score(bench_job *job, const kjt_tensor_desc *batch)
{
    (void)batch;
    if (!job->scorer)
        KJTI_TRY(kjt_scorer_create(job->ranker, job->num_threads, &job->scorer, &job->err));
    return kjt_scorer_top_k(job->scorer, &job->queries[job->step % job->num_queries], job->outs[0].cols,
                            job->outs[0].data, job->outs[1].data, &job->err);
}
