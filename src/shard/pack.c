/* Ids are dealt twice, to measure and then to write. */
#include "shard/pack.h"

#include "core/parallel.h"

kjt_status kjti_count_uses(kjti_exchange *exchange)
{
    int64_t num_bags = 0;
    for (int64_t i = 0; i < exchange->num_outputs; i++)
        num_bags += exchange->lookups[i].input.inverse ? exchange->lookups[i].input.num_bags : 0;
    exchange->uses =
        kjti_exchange_scratch(exchange, KJTI_BUFFER_USES, exchange->num_outputs, sizeof(int64_t *));
    int64_t *counts = kjti_exchange_scratch(exchange, KJTI_BUFFER_BAG_USES, num_bags, sizeof *counts);
    if (!exchange->uses || !counts)
        return KJT_ERR_NO_MEMORY;
    memset(counts, 0, (size_t)num_bags * sizeof *counts);
    for (int64_t i = 0; i < exchange->num_outputs; i++) {
        const kjt_jagged *input = &exchange->lookups[i].input;
        exchange->uses[i] = input->inverse ? counts : NULL;
        for (int64_t sample = 0; input->inverse && sample < input->num_samples; sample++)
            counts[input->inverse[sample]]++;
        counts += input->inverse ? input->num_bags : 0;
    }
    return KJT_OK;
}

kjt_status kjti_add_slices(kjti_exchange *exchange, int64_t output, const kjti_lookup *whole,
                           const int64_t *uses)
{
    const kjti_placed *table = kjti_table_of(exchange, output);
    const int64_t shards_in_slice = table->placement == KJT_PLACE_ROWS ? table->num_shards : 1;
    kjti_buffer *slices = &exchange->sharded->scratch[KJTI_BUFFER_SLICES];
    for (int64_t s = 0; s < table->num_shards; s += shards_in_slice) {
        const kjti_slice_lookup slice = {*whole, output, table, &table->shards[s], shards_in_slice, uses};
        KJTI_TRY(kjti_buffer_append(slices, &slice, sizeof slice, exchange->err));
        exchange->slices = (kjti_slice_lookup *)slices->data;
        exchange->num_slices++;
    }
    return KJT_OK;
}

/* ---- Dealing ---- */

typedef struct dealer {
    const kjti_exchange *exchange;
    bool writes;
} dealer;

/* The row of the whole table that the id at this position stands for, or -1. */
static int64_t row_at(const kjti_exchange *exchange, const kjti_slice_lookup *slice, int64_t position)
{
    const kjti_rows *rows = slice->whole.rows;
    int64_t row = kjt_int_at(slice->whole.input.values, position);
    if (kjti_is_bad_id(rows, row))
        row = kjti_row_for_bad_id(rows, row);
    const bool reads_padding = exchange->kind == KJT_KIND_SEQUENCE && !exchange->backward;
    return row == rows->padding && !reads_padding ? -1 : row;
}

/* A row as one of a slice's shards knows it. */
typedef struct row_address {
    int64_t shard;
    int64_t row;
} row_address;

static row_address address_of(const kjti_slice_lookup *slice, int64_t row)
{
    const kjt_shard *first = slice->shards;
    if (slice->num_shards == 1)
        return (row_address){0, row};
    return first->row_step > 1 ? (row_address){row % first->row_step, row / first->row_step}
                               : (row_address){row / first->num_rows, row % first->num_rows};
}

/* No block knows how many rows a bag has in all, so a mean travels as a weighted sum. */
static bool spreads_a_mean(const kjti_slice_lookup *slice)
{
    return slice->num_shards > 1 && slice->table->kind == KJT_KIND_BAG &&
           slice->whole.pooling == KJT_POOL_MEAN;
}

static float divisor_of(const kjti_exchange *exchange, const kjti_slice_lookup *slice, int64_t bag)
{
    if (!spreads_a_mean(slice))
        return 1;
    int64_t count = 0;
    for (int64_t i = slice->whole.input.offsets[bag]; i < slice->whole.input.offsets[bag + 1]; i++)
        count += row_at(exchange, slice, i) >= 0;
    return (float)count;
}

static void add_merge_id(const dealer *job, kjti_slice_lookup *slice, int64_t id)
{
    if (job->writes)
        slice->merge_ids[slice->num_merge_ids] = id;
    slice->num_merge_ids++;
}

/* Starts a bag among those packed for a shard, and notes where its answer will be. */
static void open_bag(const dealer *job, kjti_slice_lookup *slice, int64_t shard, int64_t bag)
{
    kjti_packing *packing = &slice->packings[shard];
    const int64_t run = job->exchange->sharded->sender_rows.starts[slice->shards[shard].rank];
    add_merge_id(job, slice,
                 (run + packing->rows_start) / (int64_t)sizeof(float) +
                     packing->num_bags * slice->answers.dim);
    if (packing->packed.offsets)
        packing->packed.offsets[packing->num_bags] = packing->num_ids;
    if (packing->packed.uses)
        packing->packed.uses[packing->num_bags] = slice->uses[bag];
    packing->open_bag = bag;
    packing->num_bags++;
}

static void deal_bag(const dealer *job, kjti_slice_lookup *slice, int64_t bag)
{
    const kjti_exchange *exchange = job->exchange;
    const kjt_jagged *input = &slice->whole.input;
    const bool is_used = !slice->uses || slice->uses[bag] > 0;
    const bool each_id = kjti_answers_each_id(slice->table);
    const float divisor = job->writes ? divisor_of(exchange, slice, bag) : 1;
    for (int64_t i = input->offsets[bag]; i < input->offsets[bag + 1]; i++) {
        const int64_t row = is_used ? row_at(exchange, slice, i) : -1;
        if (row < 0) {
            if (exchange->kind == KJT_KIND_SEQUENCE)
                add_merge_id(job, slice, -1);
            continue;
        }
        const row_address address = address_of(slice, row);
        kjti_packing *packing = &slice->packings[address.shard];
        if (each_id || packing->open_bag != bag)
            open_bag(job, slice, address.shard, bag);
        const kjti_packed_bags *packed = &packing->packed;
        if (packed->ids)
            kjti_set_int(packed->ids, (kjt_type)packed->head.id_type, packing->num_ids, address.row);
        if (packed->weights)
            packed->weights[packing->num_ids] = (input->weights ? input->weights[i] : 1) / divisor;
        packing->num_ids++;
    }
}

static void deal_slice(void *context, int64_t index, int64_t worker)
{
    (void)worker;
    const dealer *job = context;
    kjti_slice_lookup *slice = &job->exchange->slices[index];
    slice->num_merge_ids = 0;
    for (kjti_packing *packing = slice->packings; packing < slice->packings + slice->num_shards; packing++) {
        packing->num_bags = packing->num_ids = 0;
        packing->open_bag = -1;
    }
    for (int64_t bag = 0; bag < slice->whole.input.num_bags; bag++) {
        deal_bag(job, slice, bag);
        if (job->writes)
            slice->merge_offsets[bag + 1] = slice->num_merge_ids;
    }
}

static void deal(const kjti_exchange *exchange, bool writes)
{
    int64_t work = 0;
    for (int64_t i = 0; i < exchange->num_slices; i++)
        work = kjti_add(work, exchange->slices[i].whole.input.values.count * KJTI_CACHE_LINE);
    kjti_parallel_for(kjti_threads_for(exchange->workspace, work), exchange->num_slices, deal_slice,
                      &(dealer){exchange, writes});
}

/* ---- Making room ---- */

static kjt_status list_packings(kjti_exchange *exchange)
{
    int64_t count = 0;
    for (int64_t i = 0; i < exchange->num_slices; i++)
        count += exchange->slices[i].num_shards;
    kjti_packing *packings = kjti_exchange_scratch(exchange, KJTI_BUFFER_PACKINGS, count, sizeof *packings);
    if (!packings)
        return KJT_ERR_NO_MEMORY;
    memset(packings, 0, (size_t)count * sizeof *packings);
    for (int64_t i = 0; i < exchange->num_slices; i++) {
        exchange->slices[i].packings = packings;
        packings += exchange->slices[i].num_shards;
    }
    return KJT_OK;
}

_Static_assert(KJT_MAX_VOCABULARY + KJT_MAX_UNKNOWN_ROWS <= INT32_MAX,
               "no shard outgrows the type of its ids");

static void measure_packed_bags(const kjti_exchange *exchange, const kjti_slice_lookup *slice)
{
    kjt_sharded *sharded = exchange->sharded;
    const bool by_frequency = sharded->plan->optimizer.flags & KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ;
    for (int64_t s = 0; s < slice->num_shards; s++) {
        const kjt_shard *shard = &slice->shards[s];
        kjti_packing *packing = &slice->packings[s];
        if (packing->num_bags == 0)
            continue;
        const kjti_packed_head head = {
            .num_bags = packing->num_bags,
            .num_ids = packing->num_ids,
            .output = (int32_t)slice->output,
            .id_type = shard->num_rows > INT32_MAX ? KJT_I64 : KJT_I32,
            .weighted = slice->whole.input.weights || spreads_a_mean(slice),
            .counted = exchange->backward && by_frequency && slice->uses,
        };
        packing->packed = kjti_packed_bags_at(head, NULL);
        packing->start = kjti_mail_extend(&sharded->sent_bags, shard->rank, packing->packed.size);
        packing->rows_start =
            kjti_mail_extend(&sharded->sender_rows, shard->rank,
                             kjti_mul(head.num_bags, shard->num_columns * (int64_t)sizeof(float)));
    }
}

static void start_packed_bags(const kjti_exchange *exchange, const kjti_slice_lookup *slice)
{
    for (int64_t s = 0; s < slice->num_shards; s++) {
        kjti_packed_bags *packed = &slice->packings[s].packed;
        if (packed->size == 0)
            continue;
        char *bytes =
            kjti_mail_at(&exchange->sharded->sent_bags, slice->shards[s].rank, slice->packings[s].start);
        *packed = kjti_packed_bags_at(packed->head, bytes);
        memcpy(bytes, &packed->head, sizeof packed->head);
        memset(bytes + packed->size - sizeof(int64_t), 0, sizeof(int64_t)); /* any padding */
        if (packed->offsets)
            packed->offsets[packed->head.num_bags] = packed->head.num_ids;
    }
}

/* Answers of any width lie anywhere among the sender's rows, so they are a table whose rows overlap. */
static kjti_rows answers_of(const kjt_sharded *sharded, const kjti_slice_lookup *slice)
{
    const kjti_mail *mail = &sharded->sender_rows;
    return kjti_table_rows(&(const kjt_table_desc){
        .data = mail->bytes.data,
        .num_embeddings = mail->starts[sharded->comm.size] / (int64_t)sizeof(float),
        .embedding_dim = slice->shards[0].num_columns,
        .row_stride = sizeof(float),
        .bad_ids = KJT_BAD_ID_SKIP,
        .padding_idx = -1,
    });
}

kjt_status kjti_pack(kjti_exchange *exchange)
{
    kjt_sharded *sharded = exchange->sharded;
    KJTI_TRY(list_packings(exchange));
    deal(exchange, false);

    kjti_mail_clear(&sharded->sent_bags, &sharded->comm);
    kjti_mail_clear(&sharded->sender_rows, &sharded->comm);
    int64_t num_indices = 0;
    for (int64_t i = 0; i < exchange->num_slices; i++) {
        const kjti_slice_lookup *slice = &exchange->slices[i];
        measure_packed_bags(exchange, slice);
        num_indices = kjti_add(num_indices, slice->num_merge_ids + slice->whole.input.num_bags + 1);
    }
    KJTI_TRY(kjti_mail_reserve(&sharded->sent_bags, &sharded->comm, exchange->err));
    KJTI_TRY(kjti_mail_reserve(&sharded->sender_rows, &sharded->comm, exchange->err));
    int64_t *indices =
        kjti_exchange_scratch(exchange, KJTI_BUFFER_MERGE_INDICES, num_indices, sizeof *indices);
    if (!indices)
        return KJT_ERR_NO_MEMORY;

    for (int64_t i = 0; i < exchange->num_slices; i++) {
        kjti_slice_lookup *slice = &exchange->slices[i];
        start_packed_bags(exchange, slice);
        slice->answers = answers_of(sharded, slice);
        slice->merge_ids = indices;
        slice->merge_offsets = indices + slice->num_merge_ids;
        slice->merge_offsets[0] = 0;
        indices = slice->merge_offsets + slice->whole.input.num_bags + 1;
    }
    deal(exchange, true);
    return KJT_OK;
}

kjti_lookup kjti_merge_of(const kjti_slice_lookup *slice)
{
    kjti_lookup merge = slice->whole;
    merge.rows = &slice->answers;
    merge.input.values = kjt_i64(slice->merge_ids, slice->num_merge_ids);
    merge.input.offsets = slice->merge_offsets;
    merge.input.weights = NULL;
    /* The maximum of a single row is that row to the bit, where a sum would lose the sign of a zero. */
    merge.pooling =
        slice->num_shards > 1 && slice->whole.pooling != KJT_POOL_MAX ? KJT_POOL_SUM : KJT_POOL_MAX;
    merge.out.data = kjti_advance(merge.out.data, slice->shards[0].first_column * (int64_t)sizeof(float));
    merge.saw_bad_id = false;
    merge.num_unknown = 0;
    return merge;
}
