/* Sharded backward calls. A sender clips its gradients and sums them for each stored bag, and the owners'
 * optimizers do the rest. */
#include "shard/pack.h"
#include "shard/serve.h"
#include "train/accumulate.h"
#include "train/optimizer.h"

static kjti_lookup_kind lookup_kind(const kjti_exchange *exchange)
{
    if (exchange->kind == KJT_KIND_BAG)
        return KJTI_POOLED;
    return exchange->form == KJT_COMPACT ? KJTI_COMPACT_SEQUENCE : KJTI_EXPANDED_SEQUENCE;
}

static bool is_trained_replica(const kjti_placed *table)
{
    return table->trained && table->placement == KJT_PLACE_REPLICATED;
}

/* Only the sender sees all of such a bag, so it needs the rows to find the winners. */
static bool is_max_over_blocks(const kjti_placed *table)
{
    return table->trained && table->kind == KJT_KIND_BAG && kjti_answers_each_id(table);
}

static bool any_table(const kjti_exchange *exchange, bool (*test)(const kjti_placed *table))
{
    for (int64_t i = 0; i < exchange->num_outputs; i++)
        if (test(kjti_table_of(exchange, i)))
            return true;
    return false;
}

/* ---- Replicated tables. Every replica must get every rank's gradient, so each rank first sums its own by
 * row. The sums then travel like a batch whose bags have one id each. ---- */

typedef struct replica_room {
    const int64_t *offsets;
    int64_t *frequencies; /* the next that is free */
} replica_room;

static kjt_status sum_for_replicas(kjti_exchange *exchange, replica_room *room)
{
    kjt_gradient *sums = exchange->sharded->replica_gradient;
    kjt_gradient_clear(sums);
    KJTI_TRY(kjti_sum_gradients(
        sums, (kjti_backward){exchange->lookups, exchange->num_outputs, lookup_kind(exchange)},
        exchange->workspace, exchange->err));
    int64_t num_rows = 0;
    for (int64_t t = 0; t < sums->desc.num_tables; t++)
        num_rows += sums->tables[t].summed.count;
    room->offsets = kjti_single_offsets(exchange, KJTI_BUFFER_SENT_OFFSETS, num_rows);
    room->frequencies = kjti_exchange_scratch(exchange, KJTI_BUFFER_FREQUENCIES, num_rows, sizeof(int64_t));
    return room->offsets && room->frequencies ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status add_replica_slices(kjti_exchange *exchange, int64_t output, replica_room *room)
{
    const kjt_table *replica = exchange->lookups[output].table;
    const kjt_gradient *gradient = exchange->sharded->replica_gradient;
    const kjti_table_gradient *part = &gradient->tables[kjti_gradient_index(gradient, replica)];
    const int64_t count = part->summed.count;
    const kjti_lookup sums = {
        .table = replica,
        .rows = &replica->rows,
        .input = {NULL, kjt_i64(part->summed.rows, count), NULL, room->offsets, NULL, count, count, 1},
        .out = {part->summed.values, replica->rows.dim},
    };
    int64_t *frequencies = room->frequencies;
    for (int64_t i = 0; i < count; i++)
        frequencies[i] = kjti_row_frequency(part, i);
    room->frequencies += count;
    return kjti_add_slices(exchange, output, &sums, frequencies);
}

/* ---- The sender ---- */

static bool is_trained(const kjti_placed *table)
{
    return table->trained;
}

static kjt_status pack(kjti_exchange *exchange)
{
    KJTI_TRY(kjti_require_optimizer(exchange->sharded, exchange->err));
    if (!any_table(exchange, is_trained))
        return kjti_fail(exchange->err, KJT_ERR_NOT_FOUND, "every table of this call is frozen");
    replica_room room = {0};
    if (any_table(exchange, is_trained_replica))
        KJTI_TRY(sum_for_replicas(exchange, &room));
    KJTI_TRY(kjti_count_uses(exchange));
    for (int64_t i = 0; i < exchange->num_outputs; i++) {
        const kjti_placed *table = kjti_table_of(exchange, i);
        if (is_trained_replica(table) && (i == 0 || kjti_table_of(exchange, i - 1) != table))
            KJTI_TRY(add_replica_slices(exchange, i, &room));
        else if (table->trained && !is_trained_replica(table))
            KJTI_TRY(kjti_add_slices(exchange, i, &exchange->lookups[i], exchange->uses[i]));
    }
    return kjti_pack(exchange);
}

typedef struct relay_job {
    const kjti_staging *stagings; /* for each slice */
    float *sender_rows;
} relay_job;

/* Writes each staged gradient where the answers that it is for would be. */
static void relay_gradients(void *context, int64_t index)
{
    const relay_job *job = context;
    const kjti_staging *staging = &job->stagings[index];
    const kjt_jagged *bags = &staging->lookup->input;
    const kjti_rows *answers = staging->lookup->rows;
    for (int64_t bag = 0; bag < bags->num_bags; bag++) {
        for (int64_t i = bags->offsets[bag]; i < bags->offsets[bag + 1]; i++) {
            const int64_t answer = kjt_int_at(bags->values, i);
            if (answer >= 0)
                kjti_copy(job->sender_rows + answer,
                          staging->staged + kjti_staged_row(staging, bag, i) * answers->dim, answers->size);
        }
    }
}

/* A slice's merge, which this fills in, run backwards. */
static kjti_staging staging_of(const kjti_exchange *exchange, const kjti_slice_lookup *slice,
                               kjti_lookup *merge)
{
    *merge = kjti_merge_of(slice);
    merge->pooling = is_max_over_blocks(slice->table) ? KJT_POOL_MAX : KJT_POOL_SUM;
    const bool is_clipped = is_trained_replica(slice->table);
    return (kjti_staging){merge, lookup_kind(exchange),
                          is_clipped ? INFINITY : kjti_gradient_limit(exchange->sharded->optimizer->pending)};
}

static kjt_status fill_sender_rows(kjti_exchange *exchange)
{
    kjti_lookup *merges =
        kjti_exchange_scratch(exchange, KJTI_BUFFER_MERGES, exchange->num_slices, sizeof *merges);
    kjti_staging *stagings =
        kjti_exchange_scratch(exchange, KJTI_BUFFER_STAGINGS, exchange->num_slices, sizeof *stagings);
    if (!merges || !stagings)
        return KJT_ERR_NO_MEMORY;
    int64_t num_staged = 0;
    int64_t num_floats = 0;
    for (int64_t i = 0; i < exchange->num_slices; i++) {
        stagings[i] = staging_of(exchange, &exchange->slices[i], &merges[i]);
        const int64_t count = kjti_count_staged(&stagings[i]);
        num_staged = kjti_add(num_staged, count);
        num_floats = kjti_add(num_floats, kjti_mul(count, exchange->slices[i].answers.dim));
    }
    float *staged = kjti_exchange_scratch(exchange, KJTI_BUFFER_STAGED, num_floats, sizeof *staged);
    int64_t *uses = kjti_exchange_scratch(exchange, KJTI_BUFFER_STAGED_USES, num_staged, sizeof *uses);
    if (!staged || !uses)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < exchange->num_slices; i++) {
        stagings[i].staged = staged;
        stagings[i].uses = uses;
        staged += kjti_count_staged(&stagings[i]) * exchange->slices[i].answers.dim;
        uses += kjti_count_staged(&stagings[i]);
    }
    relay_job job = {stagings, (float *)exchange->sharded->sender_rows.bytes.data};
    return kjti_stage(stagings, exchange->num_slices, num_floats * (int64_t)sizeof(float),
                      exchange->workspace, relay_gradients, &job, exchange->err);
}

/* ---- The whole call ---- */

static kjt_status sum_received(kjti_exchange *exchange)
{
    const kjti_backward call = {exchange->served, exchange->num_served, KJTI_POOLED, exchange->served_uses};
    KJTI_TRY(
        kjti_sum_gradients(exchange->sharded->optimizer->pending, call, exchange->workspace, exchange->err));
    return kjti_count_bad_ids(exchange);
}

static kjt_status accumulate(kjti_exchange *exchange, kjt_status status)
{
    kjt_sharded *sharded = exchange->sharded;
    KJTI_TRY(kjti_send_bags(exchange, status == KJT_OK ? pack(exchange) : status));
    status = kjti_unpack(exchange);
    if (any_table(exchange, is_max_over_blocks))
        KJTI_TRY(kjti_answer(exchange, status));
    if (status == KJT_OK)
        status = fill_sender_rows(exchange);
    KJTI_TRY(
        kjti_all_to_all(&sharded->comm, status, &sharded->sender_rows, &sharded->owner_rows, exchange->err));
    KJTI_TRY(kjti_agree(&sharded->comm, sum_received(exchange), exchange->err));
    kjti_keep_sums(sharded->optimizer->pending);
    return KJT_OK;
}

kjt_status kjt_sharded_ebc_backward(kjt_sharded *sharded, const kjt_tensor *batch, kjt_workspace *workspace,
                                    kjt_matrix gradient, kjt_error *err)
{
    const kjti_exchange_args call = {KJTI_CALL_EBC_BACKWARD, batch, KJT_EXPANDED, workspace, &gradient};
    return kjti_run_exchange(sharded, call, accumulate, err);
}

kjt_status kjt_sharded_ec_backward(kjt_sharded *sharded, const kjt_tensor *batch, kjt_sequence_form form,
                                   kjt_workspace *workspace, const kjt_matrix *gradients, kjt_error *err)
{
    const kjti_exchange_args call = {KJTI_CALL_EC_BACKWARD, batch, form, workspace, gradients};
    return kjti_run_exchange(sharded, call, accumulate, err);
}
