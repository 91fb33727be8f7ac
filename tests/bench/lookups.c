/* Lookups from C. Each step makes and checks its tensor. */
#include "core/error.h"
#include "native.h"

kjt_status bench_pool(bench_job *job, const kjt_tensor_desc *batch)
{
    kjt_tensor *tensor = NULL;
    KJTI_TRY(kjt_tensor_create(batch, &tensor, &job->err));
    const kjt_status status = kjt_ebc_forward(job->collection, tensor, job->workspace, *job->outs, &job->err);
    kjt_tensor_free(tensor);
    return status;
}

/* One sample through a builder, as a server that must not allocate does it. */
kjt_status bench_request(bench_job *job, const kjt_tensor_desc *batch)
{
    const kjt_builder_desc desc = {
        .struct_size = sizeof desc, .keys = batch->keys, .num_keys = batch->num_keys, .type = KJT_I32};
    if (!job->builder)
        KJTI_TRY(kjt_builder_create(&desc, &job->builder, &job->err));
    const int32_t *ids = batch->values.data;
    const int32_t *lengths = batch->lengths.data;
    for (int64_t key = 0; key < batch->num_keys; ids += lengths[key++])
        KJTI_TRY(kjt_builder_add(job->builder, key, kjt_i32(ids, lengths[key]), NULL, &job->err));
    KJTI_TRY(kjt_builder_end_sample(job->builder, &job->err));
    kjt_tensor *tensor = NULL;
    KJTI_TRY(kjt_builder_finish(job->builder, &tensor, &job->err));
    const kjt_status status = kjt_ebc_forward(job->collection, tensor, job->workspace, *job->outs, &job->err);
    kjt_tensor_free(tensor);
    return status;
}

kjt_status bench_embedding_bag(bench_job *job, const kjt_tensor_desc *batch)
{
    const kjt_bags_desc bags = {.struct_size = sizeof bags, .ids = batch->values, .offsets = job->indices};
    return kjt_embedding_bag(kjt_ebc_output(job->collection, 0)->table, &bags, job->workspace, *job->outs,
                             &job->err);
}

kjt_status bench_sequence(bench_job *job, const kjt_tensor_desc *batch)
{
    kjt_tensor *tensor = NULL;
    KJTI_TRY(kjt_tensor_create(batch, &tensor, &job->err));
    const kjt_status status =
        kjt_ec_forward(job->collection, tensor, KJT_EXPANDED, job->workspace, job->outs, &job->err);
    kjt_tensor_free(tensor);
    return status;
}

kjt_status bench_train(bench_job *job, const kjt_tensor_desc *batch)
{
    const kjt_ebc *ebc = job->collection;
    const kjt_optimizer_desc desc = {
        .struct_size = sizeof desc,
        .tables = kjt_ebc_describe(ebc)->tables,
        .num_tables = kjt_ebc_describe(ebc)->num_tables,
        .algorithm = KJT_ROWWISE_ADAGRAD,
    };
    if (!job->optimizer)
        KJTI_TRY(kjt_optimizer_create(&desc, &job->optimizer, &job->err));
    kjt_tensor *tensor = NULL;
    KJTI_TRY(kjt_tensor_create(batch, &tensor, &job->err));
    kjt_status status = kjt_ebc_forward(ebc, tensor, job->workspace, *job->outs, &job->err);
    if (status == KJT_OK)
        status = kjt_ebc_update(ebc, tensor, job->workspace, job->gradient, job->optimizer, &job->err);
    kjt_tensor_free(tensor);
    return status;
}
