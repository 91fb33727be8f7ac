/* Inside a table. */
#ifndef KJTI_TABLE_H
#define KJTI_TABLE_H

#include <pthread.h>

#include <kjt/table.h>

#include "core/memory.h"
#include "core/slabs.h"
#include "embedding/admission.h"
#include "embedding/changes.h"

typedef struct kjti_follower kjti_follower;

/* The memory of a table that grows. For growth.c. */
typedef struct kjti_growth {
    kjti_region rows;
    int64_t most_rows;
    kjti_follower *followers;
    pthread_mutex_t lock; /* of that list */
} kjti_growth;

/* Where the rows of a vocabulary are: in its own table, or, if that is sharded, some of them in this one. It
 * has every row_step-th row from first_row on, which is less than that. */
typedef struct kjti_table_part {
    kjt_table *table; /* NULL if none is here */
    int64_t first_row;
    int64_t row_step;
    int64_t first_column;
} kjti_table_part;

/* How many of the first so many rows it has. */
static inline int64_t kjti_rows_in_part(const kjti_table_part *part, int64_t num_rows)
{
    return (num_rows + part->row_step - 1 - part->first_row) / part->row_step;
}

/* Or -1. */
static inline int64_t kjti_row_in_part(const kjti_table_part *part, int64_t row)
{
    if (part->row_step == 1)
        return row;
    return row % part->row_step == part->first_row ? row / part->row_step : -1;
}

/* For cold.c. */
typedef struct kjti_paging {
    bool is_mapped;
    atomic_int coldness; /* how many more ids have their pages asked for, if none of them needs the disk */
} kjti_paging;

struct kjt_table {
    kjt_table_desc desc;
    kjti_rows rows;
    kjti_paging paging;
    kjti_vocabulary *vocabulary; /* or NULL, like the next */
    kjti_growth *growth;
    kjti_table_part part; /* only with a vocabulary */
    kjti_refcount references;
    const char **name;      /* owns desc.name */
    const char **features;  /* owns desc.feature_names */
    uint8_t *writable_rows; /* rows.data, or NULL if that is read-only. For writer.c alone */
    kjti_changes changes;
    kjti_lasting owned_rows;
    kjt_release_fn *release;
    void *release_context;
};

/* Checks a description and fills in its defaults, all but feature_names. padding_idx becomes -1 or a row. */
kjt_status kjti_table_resolve(kjt_table_desc *desc, kjt_error *err);

/* Turns a caller's padding_idx, which may count from the end, into a row. */
kjt_status kjti_resolve_padding(int64_t padding_idx, int64_t num_rows, int64_t *row, kjt_error *err);

/* The kernels' view of the rows that desc describes. */
kjti_rows kjti_table_rows(const kjt_table_desc *desc);

/* For a pass over a table: starts to read these rows, and as many after them, if it is mapped. */
void kjti_read_rows_ahead(const kjt_table *table, int64_t first_row, int64_t count);

kjt_status kjti_require_writable(const kjt_table *table, kjt_error *err);
/* A live model's table serves lookups, but has no one array of rows to save or train. */
kjt_status kjti_require_not_live(const kjt_table *table, kjt_error *err);
kjt_status kjti_require_vocabulary(const kjt_table *table, kjt_error *err);

/* Gives a table and its part as many rows as its vocabulary now has. They must have been reserved. */
void kjti_settle_rows(kjt_table *table);

/* A table with a shape and no rows, whatever desc says of its data. A batch can be bound to it, which settles
 * its ids, but nothing can be looked up until it is given rows. */
kjt_status kjti_table_create_shape(const kjt_table_desc *desc, kjt_table **table, kjt_error *err);

/* Gives such a table rows of its own, all of which the caller must then write. */
kjt_status kjti_table_allocate_rows(kjt_table *table, kjt_error *err);

#endif
