/* The gradient of a per-id weight: the dot product of the id's row and its bag's gradient. */
#include "train/weights_gradient.h"

#include <math.h>

#include <kjt/train.h>

#include "core/error.h"
#include "core/parallel.h"
#include "embedding/collection.h"
#include "embedding/functional.h"
#include "kernels/train.h"
#include "train/staging.h"

typedef struct dot_job {
    kjti_staging staging;
    int64_t bags_in_task;
    float *scratch;
    float *out;
} dot_job;

static void add_dots(void *context, int64_t task, int64_t worker)
{
    const dot_job *job = context;
    kjti_lookup *lookup = job->staging.lookup;
    const int64_t dim = lookup->rows->dim;
    float *values = job->scratch + worker * kjti_worker_stride(dim);
    const int64_t first = task * job->bags_in_task;
    for (int64_t bag = first; bag < kjti_min(first + job->bags_in_task, lookup->input.num_bags); bag++) {
        for (int64_t i = lookup->input.offsets[bag];
             i < lookup->input.offsets[bag + 1] && job->staging.uses[bag] > 0; i++) {
            const int64_t row = kjti_trained_row(lookup, i);
            if (row < 0)
                continue;
            kjti_decode_row(job->staging.isa, lookup->rows, row, values);
            job->out[i] +=
                kjti_train_kernels_for(job->staging.isa)->dot(values, job->staging.staged + bag * dim, dim);
        }
    }
}

kjt_status kjti_add_weights_gradient(kjti_lookup *lookup, float limit, kjt_workspace *workspace, float *out,
                                     kjt_error *err)
{
    KJTI_TRY(kjti_require_not_live(lookup->table, err));
    const int64_t dim = lookup->rows->dim;
    const int64_t num_bags = lookup->input.num_bags;
    dot_job job = {.staging = {lookup, KJTI_POOLED, limit}, .out = out};
    job.staging.staged =
        kjti_scratch(workspace, KJTI_SCRATCH_POOLED, kjti_mul(num_bags, dim), sizeof(float), err);
    job.staging.uses = kjti_scratch(workspace, KJTI_SCRATCH_TASKS, num_bags, sizeof(int64_t), err);
    if (!job.staging.staged || !job.staging.uses)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(kjti_stage(&job.staging, 1, 0, workspace, NULL, NULL, err));
    job.scratch = kjti_worker_rows(workspace, dim, err);
    if (!job.scratch)
        return KJT_ERR_NO_MEMORY;
    const int64_t total = kjti_mul(lookup->input.values.count, lookup->rows->size + KJTI_CACHE_LINE);
    job.bags_in_task = kjti_max(num_bags / (total / kjti_work_per_task(workspace, total) + 1), 1);
    kjti_parallel_for(kjti_threads_for(workspace, total), kjti_ceil_div(num_bags, job.bags_in_task), add_dots,
                      &job);
    return KJT_OK;
}

static kjt_status clear(float *out, int64_t count, kjt_error *err)
{
    if (count == 0)
        return KJT_OK;
    KJTI_REQUIRE(out, err);
    memset(out, 0, (size_t)count * sizeof *out);
    return KJT_OK;
}

static kjt_status of_collection(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                                kjt_matrix gradient, float *out, kjt_error *err)
{
    kjti_lookup *lookups = NULL;
    KJTI_TRY(kjti_ebc_bind(ebc, batch, workspace, gradient, kjti_fp32_role("the gradient"), &lookups, err));
    const kjti_collection *collection = &ebc->collection;
    if (!(collection->desc.flags & KJT_COLLECTION_WEIGHTED))
        return kjti_fail(err, KJT_ERR_INVALID, "the collection is not weighted, so weights have no gradient");
    const kjt_array weights = kjt_tensor_weights(batch);
    KJTI_TRY(clear(out, weights.count, err));
    for (int64_t i = 0; i < collection->num_outputs && weights.count > 0; i++)
        if (!collection->routes[i].position_weights)
            KJTI_TRY(kjti_add_weights_gradient(&lookups[i], INFINITY, workspace,
                                               out + (lookups[i].input.weights - (const float *)weights.data),
                                               err));
    return kjti_settle_bad_ids(lookups, collection->num_outputs, workspace, err);
}

kjt_status kjt_ebc_weights_gradient(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                                    kjt_matrix gradient, float *out, kjt_error *err)
{
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    return kjti_workspace_end(workspace, &temporary,
                              of_collection(ebc, batch, workspace, gradient, out, err));
}

static kjt_status of_bags(const kjt_table *table, const kjt_bags_desc *bags, kjt_workspace *workspace,
                          kjt_matrix gradient, float *out, kjt_error *err)
{
    kjti_single_lookup single;
    KJTI_TRY(kjti_bind_bags(table, bags, workspace, gradient, kjti_fp32_role("the gradient"), &single, err));
    if (single.lookup.pooling == KJT_POOL_MAX)
        return kjti_fail(err, KJT_ERR_INVALID, "max pooling takes no weights, so they have no gradient");
    KJTI_TRY(clear(out, bags->ids.count, err));
    KJTI_TRY(kjti_add_weights_gradient(&single.lookup, INFINITY, workspace, out, err));
    return kjti_settle_bad_ids(&single.lookup, 1, workspace, err);
}

kjt_status kjt_embedding_bag_weights_gradient(const kjt_table *table, const kjt_bags_desc *bags,
                                              kjt_workspace *workspace, kjt_matrix gradient, float *out,
                                              kjt_error *err)
{
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    return kjti_workspace_end(workspace, &temporary, of_bags(table, bags, workspace, gradient, out, err));
}
