/* For tests that every rank runs together. All that these helpers make is freed when the test ends.
 *
 * Every rank draws the same random numbers, so each knows all batches and can work out what one process
 * gives.
 */
#ifndef KJT_TEST_RANKS_H
#define KJT_TEST_RANKS_H

#include <kjt/shard.h>

#include "support/tables.h"

int this_rank(void);
int num_ranks(void);

static inline bool is_last_rank(void)
{
    return this_rank() == num_ranks() - 1;
}

/* ---- Models ---- */

typedef enum model_kind {
    PLAIN,     /* sum, mean and max, and two sequence tables; every id policy; padding; shared features */
    WEIGHTED,  /* sum and mean, with the batch's weights and position weights */
    HALVES,    /* fp16 and bf16, beside a quantised table */
    QUANTISED, /* every width and layout, and padded rows */
    GROWING,   /* vocabularies of every setting but errors, on every kind of table, beside a plain one */
    GROWING_NARROW, /* vocabularies on fp16, bf16 and padded int4 rows */
    NUM_MODEL_KINDS
} model_kind;

kjt_spec *parse_spec(const char *json);
kjt_spec *spec_of(model_kind kind);
kjt_model *seeded_model(const kjt_spec *spec, uint64_t seed);
kjt_model *loaded_model(const char *path);

/* Each placement for all tables, and then a mix. The options have a hint for each table. */
enum {
    MIXED = KJT_PLACE_COLUMNS + 1,
    NUM_LAYOUTS
};
kjt_plan_options *layout_options(const kjt_spec *spec, int layout);

#define SHARDED_DESC(...) (&(const kjt_sharded_desc){.struct_size = sizeof(kjt_sharded_desc), __VA_ARGS__})
#define SHARDED(...) make_sharded(MPI_COMM_WORLD, SHARDED_DESC(__VA_ARGS__))
#define OPTIONS(...) (&(kjt_plan_options){.struct_size = sizeof(kjt_plan_options), __VA_ARGS__})
#define HINT(...) (&(const kjt_table_hint){.struct_size = sizeof(kjt_table_hint), __VA_ARGS__})
kjt_sharded *make_sharded(MPI_Comm communicator, const kjt_sharded_desc *desc);

/* ---- Batches ---- */

/* A batch for each rank, for any of those models. Sizes differ, and one in four is empty. */
kjt_tensor **random_batches(bool inverse);

kjt_tensor *joined_batch(kjt_tensor **batches);

/* Admits a batch from each rank, through each collection, and the same joined to the whole model. Returns
 * that. Batches are small enough to evict each other's ids, and only some have inverse indices. */
kjt_tensor *admit_both(kjt_sharded *sharded, const kjt_model *model);

/* Blank matrices for the sequences of a batch. */
kjt_matrix *blank_sequences(const kjt_sharded *sharded, const kjt_tensor *batch, kjt_sequence_form form);

kjt_matrix sharded_pooled(kjt_sharded *sharded, const kjt_tensor *batch, kjt_workspace *workspace);

void expect_same_files(const char *a, const char *b);

/* No element differs by more than tolerance times the larger of 1 and its size. */
void expect_near(kjt_array got, kjt_array wanted, float tolerance, const char *file, int line);
#define NEAR(got, wanted, tolerance) expect_near((got), (wanted), (tolerance), __FILE__, __LINE__)

#endif
