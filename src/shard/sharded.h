/* Inside a sharded model. exchange.h tells how a batch goes through one. */
#ifndef KJTI_SHARDED_H
#define KJTI_SHARDED_H

#include <kjt/shard.h>

#include "embedding/collection.h"
#include "shard/comm.h"
#include "shard/plan.h"

/* Each use has a buffer of its own, as in a workspace. */
typedef enum kjti_exchange_buffer {
    KJTI_BUFFER_SLICES,
    KJTI_BUFFER_USES,
    KJTI_BUFFER_BAG_USES,
    KJTI_BUFFER_PACKINGS,
    KJTI_BUFFER_MERGES,
    KJTI_BUFFER_MERGE_INDICES,
    KJTI_BUFFER_STAGINGS,
    KJTI_BUFFER_STAGED,
    KJTI_BUFFER_STAGED_USES,
    KJTI_BUFFER_FREQUENCIES,
    KJTI_BUFFER_SENT_OFFSETS,
    KJTI_BUFFER_ARRIVALS,
    KJTI_BUFFER_CURSORS,
    KJTI_BUFFER_SERVED,
    KJTI_BUFFER_SERVED_USES,
    KJTI_BUFFER_SERVED_OFFSETS,
    KJTI_BUFFER_ADMISSIONS,
    KJTI_BUFFER_JOINED_IDS,
    KJTI_NUM_EXCHANGE_BUFFERS,
} kjti_exchange_buffer;

/* The outputs of the collection of one kind. */
typedef struct kjti_outputs {
    kjt_output *described; /* for callers */
    int64_t *tables;       /* for each, an index into the spec */
    int64_t count;
} kjti_outputs;

struct kjt_sharded {
    kjti_comm comm;
    kjt_plan *plan;
    kjt_table **shards; /* for each table of the spec, this rank's part or NULL */
    /* The whole model, for binding batches to. Its tables have their vocabularies, but only replicated ones
     * have rows. */
    kjt_model *outline;
    kjti_outputs outputs[KJT_KIND_SEQUENCE + 1];

    kjt_optimizer *optimizer;       /* of this rank's shards; NULL unless the model trains */
    kjt_gradient *replica_gradient; /* of this rank's own batch, for replicated tables. It keeps nothing */
    kjt_optimizer_desc settings;    /* the optimizer's, for callers, who may not reach the shards */

    kjti_mail sent_bags;
    kjti_mail received_bags;
    kjti_mail sender_rows; /* a row for each bag that was sent: its result, or its gradient */
    kjti_mail owner_rows;  /* the same for each that was received */
    kjti_buffer scratch[KJTI_NUM_EXCHANGE_BUFFERS];
    kjti_trimmer trimmer; /* of mail and scratch */
    kjti_arena arena;
};

/* Each fails unless the model has what a call needs. */
kjt_status kjti_require_kind(const kjt_sharded *sharded, kjt_table_kind kind, kjt_error *err);
kjt_status kjti_require_optimizer(const kjt_sharded *sharded, kjt_error *err);

static inline const kjt_shard *kjti_own_shard(const kjt_sharded *sharded, int64_t table)
{
    return kjt_plan_shard(sharded->plan, table, sharded->comm.rank);
}

/* Due whenever the optimizer's settings have changed. */
static inline void kjti_publish_settings(kjt_sharded *sharded)
{
    sharded->settings = *kjt_optimizer_describe(sharded->optimizer);
    sharded->settings.tables = NULL;
    sharded->settings.num_tables = 0;
}

/* Ends a collective call. Those work on an error of their own, since its message must reach the other ranks
 * even if this caller wants none. */
static inline kjt_status kjti_report(kjt_status status, const kjt_error *own, kjt_error *err)
{
    if (status != KJT_OK && err)
        *err = *own;
    return status;
}

#endif
