/* Sharded lookups. */
#include "shard/pack.h"
#include "shard/serve.h"

static bool is_replicated(const kjti_exchange *exchange, int64_t output)
{
    return kjti_table_of(exchange, output)->placement == KJT_PLACE_REPLICATED;
}

static kjt_status pack(kjti_exchange *exchange)
{
    /* The compact form has rows even for a bag that no sample uses. */
    const bool sends_all = exchange->kind == KJT_KIND_SEQUENCE && exchange->form == KJT_COMPACT;
    KJTI_TRY(kjti_count_uses(exchange));
    for (int64_t i = 0; i < exchange->num_outputs; i++)
        if (!is_replicated(exchange, i))
            KJTI_TRY(
                kjti_add_slices(exchange, i, &exchange->lookups[i], sends_all ? NULL : exchange->uses[i]));
    return kjti_pack(exchange);
}

/* Replicated tables are looked up in the same pass, straight from the batch. */
static kjt_status merge(kjti_exchange *exchange)
{
    kjti_lookup *merges = kjti_exchange_scratch(exchange, KJTI_BUFFER_MERGES,
                                                exchange->num_slices + exchange->num_outputs, sizeof *merges);
    if (!merges)
        return KJT_ERR_NO_MEMORY;
    int64_t count = 0;
    for (int64_t i = 0; i < exchange->num_slices; i++)
        merges[count++] = kjti_merge_of(&exchange->slices[i]);
    for (int64_t i = 0; i < exchange->num_outputs; i++)
        if (is_replicated(exchange, i))
            merges[count++] = exchange->lookups[i];
    KJTI_TRY(exchange->kind == KJT_KIND_BAG
                 ? kjti_run_pooling(merges, count, exchange->workspace, exchange->err)
                 : kjti_gather(merges, count, exchange->form, exchange->workspace, exchange->err));
    return kjti_count_bad_ids(exchange);
}

static kjt_status look_up(kjti_exchange *exchange, kjt_status status)
{
    KJTI_TRY(kjti_send_bags(exchange, status == KJT_OK ? pack(exchange) : status));
    KJTI_TRY(kjti_answer(exchange, kjti_unpack(exchange)));
    return kjti_agree(&exchange->sharded->comm, merge(exchange), exchange->err);
}

kjt_status kjt_sharded_ebc_forward(kjt_sharded *sharded, const kjt_tensor *batch, kjt_workspace *workspace,
                                   kjt_matrix out, kjt_error *err)
{
    const kjti_exchange_args call = {KJTI_CALL_EBC_FORWARD, batch, KJT_EXPANDED, workspace, &out};
    return kjti_run_exchange(sharded, call, look_up, err);
}

kjt_status kjt_sharded_ec_forward(kjt_sharded *sharded, const kjt_tensor *batch, kjt_sequence_form form,
                                  kjt_workspace *workspace, const kjt_matrix *outs, kjt_error *err)
{
    const kjti_exchange_args call = {KJTI_CALL_EC_FORWARD, batch, form, workspace, outs};
    return kjti_run_exchange(sharded, call, look_up, err);
}

kjt_status kjt_sharded_ec_count_rows(const kjt_sharded *sharded, const kjt_tensor *batch,
                                     kjt_sequence_form form, kjt_workspace *workspace, int64_t *rows,
                                     kjt_error *err)
{
    KJTI_REQUIRE(sharded, err);
    KJTI_TRY(kjti_require_kind(sharded, KJT_KIND_SEQUENCE, err));
    return kjt_ec_count_rows(sharded->outline->desc.ec, batch, form, workspace, rows, err);
}
