/* Sharded backward calls. A sender clips its gradients and sums them for each stored bag, and the owners'
 * optimizers do the rest. */
#include "shard/trip.h"
#include "train/accumulate.h"
#include "train/optimizer.h"

static kjti_lookup_kind lookup_kind(const kjti_trip *trip)
{
    if (trip->kind == KJT_KIND_BAG)
        return KJTI_POOLED;
    return trip->form == KJT_COMPACT ? KJTI_COMPACT_SEQUENCE : KJTI_EXPANDED_SEQUENCE;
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

static bool any_table(const kjti_trip *trip, bool (*test)(const kjti_placed *table))
{
    for (int64_t i = 0; i < trip->num_outputs; i++)
        if (test(kjti_table_of(trip, i)))
            return true;
    return false;
}

/* ---- Replicated tables. Every replica must get every rank's gradient, so each rank first sums its own by
 * row. The sums then travel like a batch whose bags have one id each. ---- */

typedef struct replica_room {
    const int64_t *offsets;
    int64_t *frequencies; /* the next that is free */
} replica_room;

static kjt_status sum_for_replicas(kjti_trip *trip, replica_room *room)
{
    kjt_gradient *sums = trip->sharded->replica_gradient;
    KJTI_TRY(kjti_sum_gradients(sums, (kjti_backward){trip->lookups, trip->num_outputs, lookup_kind(trip)},
                                trip->workspace, trip->err));
    int64_t num_rows = 0;
    for (int64_t t = 0; t < sums->desc.num_tables; t++)
        num_rows += sums->tables[t].summed.count;
    room->offsets = kjti_single_offsets(trip, KJTI_TRIP_SENT_OFFSETS, num_rows);
    room->frequencies = kjti_trip_scratch(trip, KJTI_TRIP_FREQUENCIES, num_rows, sizeof(int64_t));
    return room->offsets && room->frequencies ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status add_replica_legs(kjti_trip *trip, int64_t output, replica_room *room)
{
    const kjt_table *replica = trip->lookups[output].table;
    const kjt_gradient *gradient = trip->sharded->replica_gradient;
    const kjti_table_gradient *part = &gradient->tables[kjti_gradient_index(gradient, replica)];
    const int64_t count = part->summed.count;
    const kjti_lookup sums = {
        .table = replica,
        .rows = &replica->rows,
        .input = {NULL, kjt_i64((const int64_t *)part->summed.rows.data, count), NULL, room->offsets, NULL,
                  count, count, 1},
        .out = {(float *)part->summed.values.data, replica->rows.dim},
    };
    int64_t *frequencies = room->frequencies;
    for (int64_t i = 0; i < count; i++)
        frequencies[i] = kjti_row_frequency(part, i);
    room->frequencies += count;
    return kjti_add_legs(trip, output, &sums, frequencies);
}

/* ---- The sender ---- */

static bool is_trained(const kjti_placed *table)
{
    return table->trained;
}

static kjt_status pack(kjti_trip *trip)
{
    KJTI_TRY(kjti_require_optimizer(trip->sharded, trip->err));
    if (!any_table(trip, is_trained))
        return kjti_fail(trip->err, KJT_ERR_NOT_FOUND, "every table of this call is frozen");
    replica_room room = {0};
    if (any_table(trip, is_trained_replica))
        KJTI_TRY(sum_for_replicas(trip, &room));
    KJTI_TRY(kjti_count_uses(trip));
    for (int64_t i = 0; i < trip->num_outputs; i++) {
        const kjti_placed *table = kjti_table_of(trip, i);
        if (is_trained_replica(table) && (i == 0 || kjti_table_of(trip, i - 1) != table))
            KJTI_TRY(add_replica_legs(trip, i, &room));
        else if (table->trained && !is_trained_replica(table))
            KJTI_TRY(kjti_add_legs(trip, i, &trip->lookups[i], trip->uses[i]));
    }
    return kjti_pack(trip);
}

typedef struct relay_job {
    const kjti_staging *stagings; /* for each leg */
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

/* A leg's merge, which this fills in, run backwards. */
static kjti_staging staging_of(const kjti_trip *trip, const kjti_leg *leg, kjti_lookup *merge)
{
    *merge = kjti_merge_of(leg);
    merge->pooling = is_max_over_blocks(leg->table) ? KJT_POOL_MAX : KJT_POOL_SUM;
    const bool is_clipped = is_trained_replica(leg->table);
    return (kjti_staging){merge, lookup_kind(trip),
                          is_clipped ? INFINITY : kjti_gradient_limit(trip->sharded->optimizer->pending)};
}

static kjt_status fill_sender_rows(kjti_trip *trip)
{
    kjti_lookup *merges = kjti_trip_scratch(trip, KJTI_TRIP_MERGES, trip->num_legs, sizeof *merges);
    kjti_staging *stagings = kjti_trip_scratch(trip, KJTI_TRIP_STAGINGS, trip->num_legs, sizeof *stagings);
    if (!merges || !stagings)
        return KJT_ERR_NO_MEMORY;
    int64_t num_staged = 0;
    int64_t num_floats = 0;
    for (int64_t i = 0; i < trip->num_legs; i++) {
        stagings[i] = staging_of(trip, &trip->legs[i], &merges[i]);
        const int64_t count = kjti_count_staged(&stagings[i]);
        num_staged = kjti_add(num_staged, count);
        num_floats = kjti_add(num_floats, kjti_mul(count, trip->legs[i].answers.dim));
    }
    float *staged = kjti_trip_scratch(trip, KJTI_TRIP_STAGED, num_floats, sizeof *staged);
    int64_t *uses = kjti_trip_scratch(trip, KJTI_TRIP_STAGED_USES, num_staged, sizeof *uses);
    if (!staged || !uses)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < trip->num_legs; i++) {
        stagings[i].staged = staged;
        stagings[i].uses = uses;
        staged += kjti_count_staged(&stagings[i]) * trip->legs[i].answers.dim;
        uses += kjti_count_staged(&stagings[i]);
    }
    relay_job job = {stagings, (float *)trip->sharded->sender_rows.bytes.data};
    return kjti_stage(stagings, trip->num_legs, num_floats * (int64_t)sizeof(float), trip->workspace,
                      relay_gradients, &job, trip->err);
}

/* ---- The whole call ---- */

static kjt_status sum_received(kjti_trip *trip)
{
    const kjti_backward call = {trip->served, trip->num_served, KJTI_POOLED, trip->served_uses};
    KJTI_TRY(kjti_sum_gradients(trip->sharded->optimizer->pending, call, trip->workspace, trip->err));
    return kjti_count_bad_ids(trip);
}

static kjt_status accumulate(kjti_trip *trip, kjt_status status)
{
    kjt_sharded *sharded = trip->sharded;
    KJTI_TRY(kjti_send_bags(trip, status == KJT_OK ? pack(trip) : status));
    status = kjti_unpack(trip);
    if (any_table(trip, is_max_over_blocks))
        KJTI_TRY(kjti_answer(trip, status));
    if (status == KJT_OK)
        status = fill_sender_rows(trip);
    KJTI_TRY(kjti_exchange(&sharded->team, status, &sharded->sender_rows, &sharded->owner_rows, trip->err));
    KJTI_TRY(kjti_agree(&sharded->team, sum_received(trip), trip->err));
    kjti_keep_sums(sharded->optimizer->pending);
    return KJT_OK;
}

kjt_status kjt_sharded_ebc_backward(kjt_sharded *sharded, const kjt_tensor *batch, kjt_workspace *workspace,
                                    kjt_matrix gradient, kjt_error *err)
{
    const kjti_trip_call call = {KJTI_CALL_EBC_BACKWARD, batch, KJT_EXPANDED, workspace, &gradient};
    return kjti_run_trip(sharded, call, accumulate, err);
}

kjt_status kjt_sharded_ec_backward(kjt_sharded *sharded, const kjt_tensor *batch, kjt_sequence_form form,
                                   kjt_workspace *workspace, const kjt_matrix *gradients, kjt_error *err)
{
    const kjti_trip_call call = {KJTI_CALL_EC_BACKWARD, batch, form, workspace, gradients};
    return kjti_run_trip(sharded, call, accumulate, err);
}
