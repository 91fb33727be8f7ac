/* Inside a plan. */
#ifndef KJTI_PLAN_H
#define KJTI_PLAN_H

#include <kjt/plan.h>

#include "model/parts.h"

/* One table of the spec. */
typedef struct kjti_placed {
    const kjt_table_desc *desc;
    kjt_table_kind kind;
    bool trained;
    double ids_per_bag;
    kjt_placement wanted;

    kjt_placement placement;
    kjt_shard *shards; /* in the order of ranks, rows and columns alike. Only the last block may be short */
    int64_t num_shards;
} kjti_placed;

typedef struct kjti_rank_load {
    int64_t bytes;
    double work; /* values read for each sample of the whole job */
} kjti_rank_load;

struct kjt_plan {
    kjt_spec *spec;
    int64_t num_ranks;
    int64_t memory_per_rank; /* INT64_MAX without a cap */
    bool trains;
    kjt_optimizer_desc optimizer; /* if it trains; with its defaults, and no tables */
    kjti_placed *tables;
    int64_t num_tables;
    kjti_rank_load *loads; /* for each rank */
    kjti_arena arena;
};

/* Whether each id needs a row of its own from the shard. A maximum cannot be put together from partial ones:
 * ties, and with them the sign of a zero and the path of a gradient, go by the order of ids. */
static inline bool kjti_answers_each_id(const kjti_placed *table)
{
    return table->kind == KJT_KIND_SEQUENCE ||
           (table->placement == KJT_PLACE_ROWS && table->desc->pooling == KJT_POOL_MAX);
}

/* The columns that a slot of optimizer state has for this many of the table's, or 0 if it is not used. */
static inline int64_t kjti_state_columns(const kjt_plan *plan, const kjti_placed *table, int64_t slot,
                                         int64_t columns)
{
    return table->trained ? kjti_state_dim(plan->optimizer.algorithm, slot, columns) : 0;
}

/* For people: "1.50 GB". */
typedef struct kjti_size_text {
    char text[24];
} kjti_size_text;

kjti_size_text kjti_size_to_text(int64_t bytes);

/* By value. NULL ends the list. */
extern const char *const kjti_placement_names[];

#endif
