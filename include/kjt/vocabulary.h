/* A vocabulary gives each raw 64-bit id a row of its own, in a table that grows as ids are admitted.
 *
 * Give one to a table in its description. Batches, lookups and training then take raw ids, and never admit.
 * Admission changes rows, so it must not overlap any other use of the table, its optimizers or its gradients.
 *
 * Rows, state and the map grow in place, in addresses that are reserved at the start and do not come from
 * kjt_set_allocator, so the process shows a large virtual size. An id takes about 26 bytes, with eviction 32
 * more, and under LFU another 28 while it trains. Files hold waiting ids and the order of eviction too. A
 * mapped table admits nothing, and damage to its map may give wrong rows until the file is verified. If ids
 * are chosen to collide, the map takes a secret seed: results stay the same, but saved bytes do not.
 */
#ifndef KJT_VOCABULARY_H
#define KJT_VOCABULARY_H

#include <kjt/collection.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most ids that one vocabulary holds, whatever its capacity. Also the default capacity. */
#define KJT_MAX_VOCABULARY 2000000000
#define KJT_MAX_UNKNOWN_ROWS 1048576

/* What an id reads that has no row. */
typedef enum kjt_unknown_policy {
    KJT_UNKNOWN_SHARED = 0, /* one of the table's first unknown_rows rows, which train like any other */
    KJT_UNKNOWN_SKIP = 1,   /* nothing; in a sequence, a row of zeros */
    KJT_UNKNOWN_ERROR = 2,
} kjt_unknown_policy;

/* Which id gives up its row when the table is full. Never one of the batch that is being admitted. */
typedef enum kjt_eviction {
    KJT_EVICT_NONE = 0, /* none: new ids stay unknown */
    KJT_EVICT_LRU = 1,  /* the one that admissions saw longest ago */
    KJT_EVICT_LFU = 2,  /* the one that they saw least often, and of those, longest ago */
} kjt_eviction;

typedef struct kjt_vocabulary_desc {
    size_t struct_size;
    int64_t min_count; /* an id gets a row once admissions have seen it so often. Default: 1 */
    kjt_unknown_policy unknown;
    kjt_eviction eviction;
    int64_t unknown_rows; /* on top of the capacity. Default: 1 if they are shared, and otherwise none */
    int64_t max_age;      /* an id is evicted when more admissions in a row have not seen it. 0: never */

    /* Optional: distinct ids that the table starts with. A table's data needs them, even if there are none:
     * it holds the unknown rows and then a row for each, and is always copied. */
    kjt_array ids;
} kjt_vocabulary_desc;

/* ---- Admission. An id counts each time a sample has it. If a call fails, nothing has changed. ---- */

/* Admits the batch's ids to each table of the collection that has a vocabulary. A new row depends only on
 * the table's seed, name and bounds, and on the id. An evicted row loses its values, its optimizer state and
 * any gradient that has not been applied.
 *
 * Old ids go first, and new ones then take rows in the order of the table's features and their samples. An
 * evicted id's count starts again. An id below min_count is forgotten only after 1,048,576 other waiting ids
 * have been seen since it was, or as many as the vocabulary holds if that is more.
 */
kjt_status kjt_ebc_admit(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                         kjt_error *err);
kjt_status kjt_ec_admit(const kjt_ec *ec, const kjt_tensor *batch, kjt_workspace *workspace, kjt_error *err);
kjt_status kjt_table_admit(kjt_table *table, kjt_array ids, kjt_workspace *workspace, kjt_error *err);

/* ---- Looking inside ---- */

/* The ids that have a row, and those that are counted and have none yet. 0 without a vocabulary. */
int64_t kjt_vocabulary_size(const kjt_table *table);
int64_t kjt_vocabulary_num_waiting(const kjt_table *table);

/* Writes kjt_vocabulary_size ids, in the order of their rows. */
kjt_status kjt_vocabulary_ids(const kjt_table *table, int64_t *ids, kjt_error *err);

/* Writes the row of each id, or -1 if it has none of its own. */
kjt_status kjt_vocabulary_rows(const kjt_table *table, kjt_array ids, kjt_workspace *workspace, int64_t *rows,
                               kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
