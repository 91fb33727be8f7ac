/* A model that trains and writes deltas. All that these helpers make is freed when the test ends. */
#ifndef KJT_TEST_CHAIN_H
#define KJT_TEST_CHAIN_H

#include "model/models.h"

enum {
    MOST_DELTAS = 16
};

typedef struct chain {
    kjt_model *model; /* with every kind of table, vocabularies that evict, and position weights */
    kjt_table *quantised;
    kjt_optimizer *optimizer;
    kjt_tracker *tracker;
    const char *deltas[MOST_DELTAS];
    int64_t count;
} chain;

/* Enters a folder, and saves "base" there. */
chain *begin_chain(kjt_algorithm algorithm, uint64_t seed);

/* It has the model's keys, and now and then ids outside their tables. */
kjt_tensor *chain_batch(int64_t num_ids);

/* Admits a batch, trains on it, and writes some quantised rows. */
void train_chain(chain *run);

/* Returns its path. */
const char *add_delta(chain *run);

kjt_tracker *track(const kjt_model *model, uint64_t flags);
kjt_live *open_live(const char *path, uint64_t flags);
kjt_status apply_to_file(const char *base, const char *const *deltas, int64_t count, const char *path);
void diff_files(const char *old, const char *new, const char *path);

/* Both files have the same tensors, byte for byte. */
void expect_same_tensors(const char *a, const char *b);

/* Both give the same outputs and counts for a new batch. */
void expect_same_lookups(kjt_live *live, const kjt_model *model);

#endif
