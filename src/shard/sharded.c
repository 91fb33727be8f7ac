/* A sharded model's getters. */
#include "shard/sharded.h"

kjt_status kjti_require_kind(const kjt_sharded *sharded, kjt_table_kind kind, kjt_error *err)
{
    if (sharded->outputs[kind].count == 0)
        return kjti_fail(err, KJT_ERR_INVALID, "the model has no table of kind \"%s\"",
                         kind == KJT_KIND_BAG ? "bag" : "sequence");
    return KJT_OK;
}

kjt_status kjti_require_optimizer(const kjt_sharded *sharded, kjt_error *err)
{
    if (!sharded->optimizer)
        return kjti_fail(err, KJT_ERR_INVALID, "the model does not train; create it with an optimizer");
    return KJT_OK;
}

const kjt_spec *kjt_sharded_spec(const kjt_sharded *sharded)
{
    return sharded->plan->spec;
}

const kjt_plan *kjt_sharded_plan(const kjt_sharded *sharded)
{
    return sharded->plan;
}

const kjt_optimizer_desc *kjt_sharded_optimizer(const kjt_sharded *sharded)
{
    return sharded->optimizer ? &sharded->settings : NULL;
}

int64_t kjt_sharded_num_outputs(const kjt_sharded *sharded, kjt_table_kind kind)
{
    return kind == KJT_KIND_BAG || kind == KJT_KIND_SEQUENCE ? sharded->outputs[kind].count : 0;
}

const kjt_output *kjt_sharded_output(const kjt_sharded *sharded, kjt_table_kind kind, int64_t index)
{
    return index >= 0 && index < kjt_sharded_num_outputs(sharded, kind)
               ? &sharded->outputs[kind].described[index]
               : NULL;
}

int64_t kjt_sharded_dim(const kjt_sharded *sharded)
{
    return sharded->outline->desc.ebc ? kjt_ebc_dim(sharded->outline->desc.ebc) : 0;
}

int64_t kjt_sharded_bytes_sent(const kjt_sharded *sharded)
{
    return sharded->comm.bytes_sent;
}

/* ---- Vocabularies. The outline's tables have them, but may have no rows, so callers never get those. ----
 */

int64_t kjt_sharded_vocabulary_size(const kjt_sharded *sharded, int64_t table)
{
    const kjt_table *whole = kjt_model_table(sharded->outline, table);
    return whole ? kjt_vocabulary_size(whole) : 0;
}

int64_t kjt_sharded_vocabulary_num_waiting(const kjt_sharded *sharded, int64_t table)
{
    const kjt_table *whole = kjt_model_table(sharded->outline, table);
    return whole ? kjt_vocabulary_num_waiting(whole) : 0;
}

static kjt_status require_table(const kjt_sharded *sharded, int64_t table, kjt_error *err)
{
    KJTI_REQUIRE(sharded, err);
    if (!kjt_model_table(sharded->outline, table))
        return kjti_fail(err, KJT_ERR_RANGE, "table is %" PRId64 ", outside [0, %" PRId64 ")", table,
                         sharded->plan->num_tables);
    return KJT_OK;
}

kjt_status kjt_sharded_vocabulary_ids(const kjt_sharded *sharded, int64_t table, int64_t *ids, kjt_error *err)
{
    KJTI_TRY(require_table(sharded, table, err));
    return kjt_vocabulary_ids(sharded->outline->tables[table], ids, err);
}

kjt_status kjt_sharded_vocabulary_rows(const kjt_sharded *sharded, int64_t table, kjt_array ids,
                                       kjt_workspace *workspace, int64_t *rows, kjt_error *err)
{
    KJTI_TRY(require_table(sharded, table, err));
    return kjt_vocabulary_rows(sharded->outline->tables[table], ids, workspace, rows, err);
}
