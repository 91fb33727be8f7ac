#include "shard/serve.h"

typedef struct arrival {
    kjti_packed_bags packed;
    int64_t rank;
    int64_t rows_start; /* in that rank's run of rows, in bytes */
} arrival;

static const kjt_table *shard_for(const kjti_exchange *exchange, int64_t output)
{
    return exchange->sharded->shards[exchange->sharded->outputs[exchange->kind].tables[output]];
}

/* Each rank's packed bags come in the order of outputs, so a cursor for each merges them. */
static kjt_status list_arrivals(kjti_exchange *exchange, kjti_buffer *arrivals)
{
    kjt_sharded *sharded = exchange->sharded;
    const kjti_mail *bags = &sharded->received_bags;
    int64_t *cursors =
        kjti_exchange_scratch(exchange, KJTI_BUFFER_CURSORS, sharded->comm.size, sizeof *cursors);
    if (!cursors)
        return KJT_ERR_NO_MEMORY;
    memset(cursors, 0, (size_t)sharded->comm.size * sizeof *cursors);
    kjti_mail_clear(&sharded->owner_rows, &sharded->comm);
    arrivals->size = 0;
    for (int64_t output = 0; output < exchange->num_outputs; output++) {
        const kjt_table *shard = shard_for(exchange, output);
        for (int64_t rank = 0; shard && rank < sharded->comm.size; rank++) {
            kjti_packed_head *head = kjti_mail_at(bags, rank, cursors[rank]);
            if (cursors[rank] == bags->sizes[rank] || head->output != output)
                continue;
            const int64_t rows_size = kjti_mul(head->num_bags, shard->rows.dim * (int64_t)sizeof(float));
            const arrival next = {kjti_packed_bags_at(*head, head), rank,
                                  kjti_mail_extend(&sharded->owner_rows, rank, rows_size)};
            KJTI_TRY(kjti_buffer_append(arrivals, &next, sizeof next, exchange->err));
            cursors[rank] += next.packed.size;
        }
    }
    return KJT_OK;
}

/* A sequence's gradients come as bags of one id, and the sender has divided a mean that is cut by rows. */
static kjt_pooling pooling_at_owner(const kjti_placed *table)
{
    const bool is_divided = table->placement == KJT_PLACE_ROWS && table->desc->pooling == KJT_POOL_MEAN;
    return table->kind == KJT_KIND_SEQUENCE || is_divided ? KJT_POOL_SUM : table->desc->pooling;
}

static kjti_lookup lookup_for(const kjti_exchange *exchange, const arrival *from,
                              const int64_t *single_offsets)
{
    const kjti_packed_bags *packed = &from->packed;
    const kjt_table *shard = shard_for(exchange, packed->head.output);
    return (kjti_lookup){
        .table = shard,
        .rows = &shard->rows,
        .input = {.values = {packed->ids, packed->head.num_ids, (kjt_type)packed->head.id_type, 0},
                  .weights = packed->weights,
                  .offsets = packed->offsets ? packed->offsets : single_offsets,
                  .num_bags = packed->head.num_bags,
                  .num_samples = packed->head.num_bags,
                  .width = 1},
        .pooling = pooling_at_owner(kjti_table_of(exchange, packed->head.output)),
        .out = {kjti_mail_at(&exchange->sharded->owner_rows, from->rank, from->rows_start), shard->rows.dim},
        .num_out_rows = packed->head.num_bags,
    };
}

kjt_status kjti_send_bags(kjti_exchange *exchange, kjt_status status)
{
    kjt_sharded *sharded = exchange->sharded;
    return kjti_deliver(&sharded->comm, status, &sharded->sent_bags, &sharded->received_bags, exchange->err);
}

kjt_status kjti_unpack(kjti_exchange *exchange)
{
    kjt_sharded *sharded = exchange->sharded;
    kjti_buffer *list = &sharded->scratch[KJTI_BUFFER_ARRIVALS];
    KJTI_TRY(list_arrivals(exchange, list));
    KJTI_TRY(kjti_mail_reserve(&sharded->owner_rows, &sharded->comm, exchange->err));
    const arrival *arrivals = (const arrival *)list->data;
    exchange->num_served = list->size / (int64_t)sizeof *arrivals;

    int64_t most_bags = 0;
    for (int64_t i = 0; i < exchange->num_served; i++)
        most_bags = kjti_max(most_bags, arrivals[i].packed.head.num_bags);
    const int64_t *single_offsets = kjti_single_offsets(exchange, KJTI_BUFFER_SERVED_OFFSETS, most_bags);
    exchange->served =
        kjti_exchange_scratch(exchange, KJTI_BUFFER_SERVED, exchange->num_served, sizeof *exchange->served);
    exchange->served_uses =
        kjti_exchange_scratch(exchange, KJTI_BUFFER_SERVED_USES, exchange->num_served, sizeof(int64_t *));
    if (!single_offsets || !exchange->served || !exchange->served_uses)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < exchange->num_served; i++) {
        exchange->served[i] = lookup_for(exchange, &arrivals[i], single_offsets);
        exchange->served_uses[i] = arrivals[i].packed.uses;
    }
    return KJT_OK;
}

kjt_status kjti_answer(kjti_exchange *exchange, kjt_status status)
{
    kjt_sharded *sharded = exchange->sharded;
    if (status == KJT_OK && exchange->kind == KJT_KIND_BAG)
        status = kjti_run_pooling(exchange->served, exchange->num_served, exchange->workspace, exchange->err);
    else if (status == KJT_OK)
        status = kjti_gather(exchange->served, exchange->num_served, KJT_COMPACT, exchange->workspace,
                             exchange->err);
    return kjti_all_to_all(&sharded->comm, status, &sharded->owner_rows, &sharded->sender_rows,
                           exchange->err);
}
