/* The side tables of a spec's joins: each key's bags and dense values, already encoded. They come from a
 * model's file, or from the side files when they are first needed, and never change after that. */
#ifndef KJTI_SIDES_H
#define KJTI_SIDES_H

#include <pthread.h>

#include "core/arena.h"

/* Rows are in the order of their keys. One more, at num_keys, is what a key that the table lacks gets. */
typedef struct kjti_side_table {
    int64_t num_keys;
    int64_t num_features;
    int64_t num_dense;
    int64_t num_ids;
    const uint64_t *keys;   /* hashes, rising */
    const int64_t *offsets; /* into ids: for each row each feature's, and then the end */
    const int64_t *ids;
    const float *weights; /* NULL unless the spec has weights */
    const float *dense;

    /* For each value of a key's top bits, the first row from there on. */
    const uint32_t *directory;
    int shift;
} kjti_side_table;

typedef struct kjti_sides {
    kjti_refcount references;
    pthread_mutex_t lock; /* for filling and indexing */
    atomic_bool ready;
    const char *folder; /* that the files are relative to, with its slash */
    kjti_arena arena;
    kjt_release_fn *release; /* hands back the memory of tables that are not in the arena */
    void *release_context;
    kjti_side_table tables[];
} kjti_sides;

/* The tables start unfilled. spec_path may be NULL. */
kjt_status kjti_sides_create(int64_t count, const char *spec_path, kjti_sides **sides, kjt_error *err);
void kjti_sides_free(kjti_sides *sides);

static inline kjti_sides *kjti_sides_retain(kjti_sides *sides)
{
    kjti_retain(&sides->references);
    return sides;
}

/* A sample without a key has this one, which no text is known to hash to. */
#define KJTI_NO_KEY UINT64_C(0)

/* Makes the directory, which is not stored. A table from a file may be damaged, so it checks the rest too. */
kjt_status kjti_index_side_table(kjti_side_table *table, kjti_arena *arena, kjt_error *err);

static inline int64_t kjti_side_row(const kjti_side_table *table, uint64_t key)
{
    const uint32_t *range = &table->directory[key >> table->shift];
    int64_t low = range[0];
    for (int64_t high = range[1]; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (table->keys[middle] == key)
            return middle;
        if (table->keys[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return table->num_keys;
}

/* Where a row's bags start, and after them where the last ends. */
static inline const int64_t *kjti_side_offsets(const kjti_side_table *table, int64_t row)
{
    return table->offsets + row * table->num_features;
}

#endif
