/* The start and the end of every exchange. */
#include "shard/exchange.h"

enum {
    NUM_MAILS = 4
};

/* One process leaves this to the kernels, which here never see an id that is bad. */
static bool has_bad_id(const kjti_lookup *lookup)
{
    bool any = false;
    for (int64_t i = 0; i < lookup->input.values.count; i++)
        any |= kjti_is_bad_id(lookup->rows, kjt_int_at(lookup->input.values, i));
    return any;
}

static kjt_status bind_batch(kjti_exchange *exchange, const kjti_exchange_args *call)
{
    const kjt_model_desc *outline = &exchange->sharded->outline->desc;
    KJTI_TRY(kjti_require_kind(exchange->sharded, exchange->kind, exchange->err));
    if (call->call == KJTI_CALL_EBC_ADMIT || call->call == KJTI_CALL_EC_ADMIT) /* these need the raw ids */
        return kjti_bind(exchange->kind == KJT_KIND_BAG ? &outline->ebc->collection
                                                        : &outline->ec->collection,
                         call->batch, exchange->workspace, &exchange->lookups, exchange->err);
    if (exchange->kind == KJT_KIND_BAG)
        KJTI_TRY(kjti_ebc_bind(outline->ebc, call->batch, exchange->workspace, *call->matrices,
                               kjti_fp32_role(exchange->backward ? "the gradient" : "the output"),
                               &exchange->lookups, exchange->err));
    else
        KJTI_TRY(kjti_ec_bind(outline->ec, call->batch, call->form, exchange->workspace, call->matrices,
                              kjti_fp32_role(exchange->backward ? "its gradient" : "its matrix"),
                              &exchange->lookups, exchange->err));
    /* As in one process, the ids of a frozen table are not looked at on the way back. */
    for (int64_t i = 0; i < exchange->num_outputs; i++)
        exchange->lookups[i].saw_bad_id =
            (!exchange->backward || kjti_table_of(exchange, i)->trained) && has_bad_id(&exchange->lookups[i]);
    return kjti_count_bad_ids(exchange);
}

static kjti_buffer *buffer_at(void *owner, int64_t index)
{
    kjt_sharded *sharded = owner;
    kjti_mail *const mail[NUM_MAILS] = {&sharded->sent_bags, &sharded->received_bags, &sharded->sender_rows,
                                        &sharded->owner_rows};
    return index < NUM_MAILS ? &mail[index]->bytes : &sharded->scratch[index - NUM_MAILS];
}

kjt_status kjti_run_exchange(kjt_sharded *sharded, kjti_exchange_args call, kjti_exchange_fn *run,
                             kjt_error *err)
{
    KJTI_REQUIRE(sharded, err);
    kjt_error own;
    const bool pooled = call.call == KJTI_CALL_EBC_FORWARD || call.call == KJTI_CALL_EBC_BACKWARD ||
                        call.call == KJTI_CALL_EBC_ADMIT;
    kjti_exchange exchange = {
        .sharded = sharded,
        .kind = pooled ? KJT_KIND_BAG : KJT_KIND_SEQUENCE,
        .form = call.form,
        .backward = call.call == KJTI_CALL_EBC_BACKWARD || call.call == KJTI_CALL_EC_BACKWARD,
        .err = &own,
    };
    exchange.num_outputs = sharded->outputs[exchange.kind].count;
    exchange.workspace = kjti_workspace_begin(call.workspace, &exchange.temporary);
    sharded->comm.call = call.call;
    kjti_buffer_empty(&sharded->scratch[KJTI_BUFFER_SLICES]);
    kjti_trim_scratch(&sharded->trimmer, sharded, NUM_MAILS + KJTI_NUM_EXCHANGE_BUFFERS, buffer_at);

    const kjt_status status = run(&exchange, bind_batch(&exchange, &call));
    if (status != KJT_OK)
        exchange.workspace->bad_ids = kjt_i64(NULL, 0);
    return kjti_report(kjti_workspace_end(exchange.workspace, &exchange.temporary, status), &own, err);
}

const int64_t *kjti_single_offsets(kjti_exchange *exchange, kjti_exchange_buffer use, int64_t num_bags)
{
    int64_t *offsets = kjti_exchange_scratch(exchange, use, num_bags + 1, sizeof *offsets);
    for (int64_t bag = 0; offsets && bag <= num_bags; bag++)
        offsets[bag] = bag;
    return offsets;
}
