/* The side tables of a spec's joins: each key's bags and dense values, already encoded. They come from a
 * model's file, or from the side files when they are first needed, and never change after that. */
#ifndef KJTI_SIDES_H
#define KJTI_SIDES_H

#include <pthread.h>

#include "core/arena.h"
#include "jagged/bags.h"

/* Rows lie end to end, in the order of their keys, and are known by their first word. A lookup then reads one
 * place. docs/formats.md has their layout. */
typedef struct kjti_side_table {
    int64_t num_features;
    int64_t num_dense;
    bool weighted;
    const uint64_t *words;
    int64_t num_words;

    /* Found by indexing. */
    int64_t num_keys;
    int64_t missing_row;       /* the last, which is for any key that has none */
    const uint32_t *directory; /* for each value of a key's top bits, the first row from there on */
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

/* What goes before a join's file, to make its path. */
static inline const char *kjti_side_folder(const kjti_sides *sides, const char *file)
{
    return *file == '/' ? "" : sides->folder;
}

/* A sample without a key has this one, which no text is known to hash to. */
#define KJTI_NO_KEY UINT64_C(0)

/* Finds what is not stored. A table from a file may be damaged, so it checks the rows too. */
kjt_status kjti_index_side_table(kjti_side_table *table, kjti_arena *arena, kjt_error *err);

/* ---- The parts of a row ---- */

/* The words before its ids. */
static inline int64_t kjti_side_head(const kjti_side_table *table)
{
    return 1 + (table->num_features + table->num_dense + 1) / 2;
}

/* The number of its ids that come before a feature's, or before the end. */
static inline int64_t kjti_side_offset(const kjti_side_table *table, int64_t row, int64_t feature)
{
    return feature > 0 ? ((const uint32_t *)&table->words[row + 1])[feature - 1] : 0;
}

static inline const float *kjti_side_dense(const kjti_side_table *table, int64_t row)
{
    return (const float *)&table->words[row + 1] + table->num_features;
}

static inline int64_t kjti_side_row_size(const kjti_side_table *table, int64_t num_ids)
{
    return kjti_side_head(table) + num_ids + (table->weighted ? (num_ids + 1) / 2 : 0);
}

static inline int64_t kjti_next_side_row(const kjti_side_table *table, int64_t row)
{
    return row + kjti_side_row_size(table, kjti_side_offset(table, row, table->num_features));
}

static inline kjti_bag kjti_side_bag(const kjti_side_table *table, int64_t row, int64_t feature)
{
    const int64_t *ids = (const int64_t *)&table->words[row + kjti_side_head(table)];
    const int64_t first = kjti_side_offset(table, row, feature);
    return (kjti_bag){kjt_i64(ids + first, kjti_side_offset(table, row, feature + 1) - first), sizeof *ids,
                      table->weighted
                          ? (const float *)(ids + kjti_side_offset(table, row, table->num_features)) + first
                          : NULL};
}

/* Its first two or three cache lines, wherever it starts. */
KJTI_ALWAYS_INLINE void kjti_prefetch_side_row(const kjti_side_table *table, int64_t row)
{
    for (int64_t word = row; word <= row + 16; word += 8)
        __builtin_prefetch(&table->words[kjti_min(word, table->num_words - 1)]);
}

static inline int64_t kjti_side_row(const kjti_side_table *table, uint64_t key)
{
    const uint32_t *range = &table->directory[key >> table->shift];
    for (int64_t row = range[0]; row < range[1]; row = kjti_next_side_row(table, row))
        if (table->words[row] == key)
            return row;
    return table->missing_row;
}

#endif
