/* Inside a plan. */
#ifndef KJTI_PLAN_H
#define KJTI_PLAN_H

#include <kjt/plan.h>

#include "embedding/table.h"
#include "model/parts.h"

/* One table of the spec. */
typedef struct kjti_placed {
    const kjt_table_desc *desc;
    kjt_table_kind kind;
    bool trained;
    double ids_per_bag;
    kjt_placement wanted;
    int64_t num_rows; /* when it was planned */
    bool will_grow;   /* it has a vocabulary, and is not just being served */

    kjt_placement placement;
    kjt_shard *shards; /* in the order of ranks, rows and columns alike. Only the last block may be short */
    int64_t num_shards;
} kjti_placed;

typedef struct kjti_rank_load {
    int64_t bytes; /* of shards */
    double work;   /* values read for each sample of the whole job */
} kjti_rank_load;

struct kjt_plan {
    kjt_spec *spec;
    int64_t num_ranks;
    int64_t memory_per_rank;  /* INT64_MAX without a cap */
    int64_t vocabulary_bytes; /* that every rank holds beside its shards */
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

/* Which rows of a table with a vocabulary the shard has. rows holds them, and may be NULL. */
static inline kjti_table_part kjti_part_of(const kjt_shard *shard, kjt_table *rows)
{
    return (kjti_table_part){rows, shard->first_row, shard->row_step, shard->first_column};
}

/* How many of the table's rows before end the shard has. */
static inline int64_t kjti_rows_before(const kjti_placed *table, const kjt_shard *shard, int64_t end)
{
    const kjti_table_part part = kjti_part_of(shard, NULL);
    return table->desc->vocabulary ? kjti_rows_in_part(&part, end)
                                   : kjti_min(kjti_max(end - shard->first_row, 0), shard->num_rows);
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
