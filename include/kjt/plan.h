/* Where a model's tables go on a number of ranks. Planning needs only a spec, and makes no MPI call.
 * docs/sharding.md is the guide. A plan never changes, so threads may share it.
 *
 * A table with a vocabulary is planned by its rows so far, and they never move. KJT_PLACE_AUTO cuts it by
 * rows, unless it is in a mapped model that is only served.
 */
#ifndef KJT_PLAN_H
#define KJT_PLAN_H

#include <kjt/model.h>
#include <kjt/spec.h>
#include <kjt/train.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KJT_MAX_RANKS 65536

typedef struct kjt_plan kjt_plan;

typedef enum kjt_placement {
    KJT_PLACE_AUTO = 0,       /* the planner chooses */
    KJT_PLACE_REPLICATED = 1, /* whole, on every rank */
    KJT_PLACE_TABLE = 2,      /* whole, on one rank */
    KJT_PLACE_ROWS = 3,       /* cut into blocks of rows; with a vocabulary, its rows are dealt out in turn */
    KJT_PLACE_COLUMNS = 4,    /* cut into slices of columns */
} kjt_placement;

enum {
    KJT_HINT_FROZEN = 1, /* the optimizer leaves this table alone */
};

/* What you know about the table of this name. A field left at zero changes nothing. */
typedef struct kjt_table_hint {
    size_t struct_size;
    const char *table;
    double ids_per_bag;      /* on average. Default: 1 */
    kjt_placement placement; /* Default: that of the options */
    uint32_t flags;
} kjt_table_hint;

typedef struct kjt_plan_options {
    size_t struct_size;
    /* Bytes of rows, optimizer state and vocabularies that a rank may start with. Default: no cap. */
    int64_t memory_per_rank;
    /* Optional: how the model is trained. Its list of tables is ignored: all train unless they are frozen. */
    const kjt_optimizer_desc *optimizer;
    const kjt_table_hint *const *hints;
    int64_t num_hints;
    kjt_placement placement; /* of every table, unless its hint has one */
    int32_t reserved;
} kjt_plan_options;

/* The part of a table that one rank holds: num_rows rows, from first_row on and row_step apart. Belongs to
 * the plan, and may gain fields at its end.
 *
 * For a table with a vocabulary, num_rows and bytes are as when it was planned, and may be 0. The shard also
 * gets every later row that continues its steps. The vocabulary is whole on every rank, and counts in no
 * shard. */
typedef struct kjt_shard {
    int64_t rank;
    int64_t first_row;
    int64_t num_rows;
    int64_t first_column;
    int64_t num_columns;
    int64_t bytes;    /* with its optimizer state */
    int64_t row_step; /* 1, but the number of shards if a table with a vocabulary is cut by rows */
} kjt_shard;

/* options may be NULL. They and the spec may be freed afterwards. The same arguments give the same plan. A
 * model that does not fit gives KJT_ERR_LIMIT, and a message that says by how much. Vocabularies count as
 * empty. */
kjt_status kjt_plan_create(const kjt_spec *spec, int64_t num_ranks, const kjt_plan_options *options,
                           kjt_plan **plan, kjt_error *err);

/* The same for a model's spec, with the ids that its vocabularies have now. */
kjt_status kjt_plan_create_for_model(const kjt_model *model, int64_t num_ranks,
                                     const kjt_plan_options *options, kjt_plan **plan, kjt_error *err);

/* NULL does nothing. Not for the plan of a sharded model, which owns it. */
void kjt_plan_free(kjt_plan *plan);

/* Of the table at this index of the spec; KJT_PLACE_AUTO if there is none. A table that cannot be cut as was
 * asked, because there is one rank, one row or one column, stays whole. */
kjt_placement kjt_plan_placement(const kjt_plan *plan, int64_t table);

/* NULL if the rank holds nothing of that table. It never holds two parts. Lives as long as the plan. */
const kjt_shard *kjt_plan_shard(const kjt_plan *plan, int64_t table, int64_t rank);

/* Lists the plan for people. Free the text with kjt_free. Its form and the planner's choices may change
 * between releases. */
kjt_status kjt_plan_to_string(const kjt_plan *plan, char **text, kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
