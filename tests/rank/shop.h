/* A small shop: a model trained on its log, and one user's candidates as a file and as queries. */
#ifndef KJT_TEST_SHOP_H
#define KJT_TEST_SHOP_H

#include <kjt/rank.h>

#include "support/folder.h"
#include "support/reading.h"

enum {
    NUM_NETWORKS = 5,
    NUM_CANDIDATES = 300, /* several runs of the encoder, and several blocks of the network */
};

typedef enum shop_spec {
    PLAIN_SPEC,    /* vocabularies, a time, lists, dense values and a join */
    INVOLVED_SPEC, /* weights and crosses too, in tables with buckets */
    NUM_SPECS,
} shop_spec;

enum {
    SHARED = 1,     /* the user's fields */
    AS_COLUMNS = 2, /* or else one by one */
    AS_NUMBERS = 4, /* or else as text */
    NUM_FORMS = 8,
};

/* Enters a folder, and trains "model" there. It has couples. */
void train_shop(shop_spec which, kjt_network network);

const char *metadata_of(const kjt_model *model, const char *key);

/* All that these give lasts until the test ends. */
kjt_model *model_at(const char *path, uint64_t flags);
kjt_ranker *ranker_of(const kjt_model *model);
kjt_scorer *scorer_of(const kjt_ranker *ranker, int64_t num_threads);
kjt_query query_in_form(shop_spec spec, int form);
const float *scores_of_text(kjt_scorer *scorer, const kjt_spec *spec, const char *text);

/* The candidates' rows. Some have items that the catalogue lacks, and ids that the log lacks. */
const char *candidates_text(void);

#endif
