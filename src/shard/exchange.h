/* An exchange: one forward or backward call, in which a batch goes to the shards and rows come back.
 *
 * 1. The sender binds its batch to the model's outline, as one process would. Vocabularies, id policies,
 *    padding and position weights are settled there, on whole tables.
 * 2. It packs its stored bags for each shard that they touch.
 * 3. The owner looks those bags up in its shards, and answers with a row for each bag.
 * 4. The sender merges the answers. That is an ordinary lookup too: the answers are its table, and it applies
 *    the batch's inverse indices.
 *
 * Backwards, gradients take the place of the answers, and go the other way. An admission borrows the start
 * and the end of an exchange, and its buffers.
 */
#ifndef KJTI_EXCHANGE_H
#define KJTI_EXCHANGE_H

#include "shard/packed_bags.h"
#include "shard/sharded.h"

/* One shard's packed bags, as their sender sees them. */
typedef struct kjti_packing {
    kjti_packed_bags packed;
    int64_t start;      /* in its rank's run of bags, in bytes */
    int64_t rows_start; /* the same in the run of rows */
    /* While ids are dealt out. */
    int64_t num_bags;
    int64_t num_ids;
    int64_t open_bag;
} kjti_packing;

/* One output's lookup in one slice of columns: in one shard, or in all blocks of a table cut by rows. */
typedef struct kjti_slice_lookup {
    kjti_lookup whole; /* on the whole table */
    int64_t output;
    const kjti_placed *table;
    const kjt_shard *shards;
    int64_t num_shards;
    const int64_t *uses; /* how many samples each stored bag stands for; NULL for one */

    /* Set by kjti_pack. */
    kjti_packing *packings; /* for each shard */
    kjti_rows answers;      /* the sender's rows, by the offset of their first float */
    int64_t *merge_ids;     /* into answers; -1 for an id of a sequence that reads no row */
    int64_t *merge_offsets;
    int64_t num_merge_ids;
} kjti_slice_lookup;

typedef struct kjti_exchange {
    kjt_sharded *sharded;
    kjt_table_kind kind;
    kjt_sequence_form form;
    bool backward;
    kjt_workspace *workspace;
    kjt_workspace temporary;
    kjt_error *err; /* never NULL */

    /* As sender. */
    kjti_lookup *lookups; /* for each output */
    const int64_t **uses; /* likewise, once kjti_count_uses has run: as in a slice */
    int64_t num_outputs;
    kjti_slice_lookup *slices; /* in the order of outputs */
    int64_t num_slices;

    /* As owner: a lookup for each arrival, by output and then by rank, as in the joined batch. */
    kjti_lookup *served;
    const int64_t **served_uses;
    int64_t num_served;
} kjti_exchange;

/* The arguments of any of these calls. */
typedef struct kjti_exchange_args {
    kjti_call call;
    const kjt_tensor *batch;
    kjt_sequence_form form;
    kjt_workspace *workspace;
    const kjt_matrix *matrices; /* outputs, or their gradients; NULL for an admission */
} kjti_exchange_args;

/* Binds the batch and hands the exchange to run, along with the status of that, which it must agree on. */
typedef kjt_status kjti_exchange_fn(kjti_exchange *exchange, kjt_status status);
kjt_status kjti_run_exchange(kjt_sharded *sharded, kjti_exchange_args call, kjti_exchange_fn *run,
                             kjt_error *err);

static inline const kjti_placed *kjti_table_of(const kjti_exchange *exchange, int64_t output)
{
    return &exchange->sharded->plan->tables[exchange->sharded->outputs[exchange->kind].tables[output]];
}

/* Room for count elements, or NULL. What the last use held is lost. */
static inline void *kjti_exchange_scratch(kjti_exchange *exchange, kjti_exchange_buffer use, int64_t count,
                                          size_t element_size)
{
    return kjti_buffer_reuse(&exchange->sharded->scratch[use], count, element_size, exchange->err);
}

/* The offsets of this many bags of one id each, or of fewer; or NULL. */
const int64_t *kjti_single_offsets(kjti_exchange *exchange, kjti_exchange_buffer use, int64_t num_bags);

/* Fills the workspace's counters of bad ids for the caller, after all lookups that would overwrite them. */
static inline kjt_status kjti_count_bad_ids(kjti_exchange *exchange)
{
    return kjti_settle_bad_ids(exchange->lookups, exchange->num_outputs, exchange->workspace, exchange->err);
}

#endif
