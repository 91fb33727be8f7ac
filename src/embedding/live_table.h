/* A table that takes patches while it is read. Readers use *views*: tables that show one side of its
 * overlays.
 *
 * A base that is writable has each patch folded in, so side 0 is always empty and side 1 is in use only for a
 * moment. Any other keeps the overlays, and the sides take turns.
 */
#ifndef KJTI_LIVE_TABLE_H
#define KJTI_LIVE_TABLE_H

#include "embedding/table.h"
#include "embedding/vocabulary_bytes.h"

typedef enum kjti_live_array {
    KJTI_LIVE_ROWS,
    KJTI_LIVE_BUCKETS,
    KJTI_LIVE_OVERFLOW,
    KJTI_NUM_LIVE_ARRAYS,
} kjti_live_array;

typedef struct kjti_table_patch {
    kjti_row_patch arrays[KJTI_NUM_LIVE_ARRAYS]; /* all have num_rows, and some a count */
    const void *head;                            /* of the vocabulary, at any alignment; or NULL */
} kjti_table_patch;

typedef struct kjti_live_table {
    kjt_table *base; /* borrowed */
    bool folds;
    kjti_overlays arrays[KJTI_NUM_LIVE_ARRAYS];
    bool has_head;
    kjti_vocabulary_head head;
} kjti_live_table;

/* The base becomes the first view, of side 0, and read-only to all others. The live table must not move. */
void kjti_live_table_init(kjti_live_table *live, kjt_table *base);
void kjti_live_table_free(kjti_live_table *live);

/* Checks a patch, and makes room for it. */
kjt_status kjti_live_table_reserve(kjti_live_table *live, const kjti_table_patch *patch, kjt_error *err);

/* A view that will show the patched table. desc has the base's layout. */
kjt_status kjti_live_table_view(const kjti_live_table *live, const kjt_table_desc *desc,
                                const kjti_table_patch *patch, int side, kjt_table **view, kjt_error *err);

/* The steps of a patch, none of which can fail. Show it on a side that nobody reads, and move the readers
 * there. */
void kjti_live_table_show(kjti_live_table *live, const kjti_table_patch *patch, int side);
/* When they have all moved, bring the side that they left up to date. */
void kjti_live_table_follow(kjti_live_table *live, const kjti_table_patch *patch, int side);
/* If it folds, move them back, and then call this. */
void kjti_live_table_clear(kjti_live_table *live);

#endif
