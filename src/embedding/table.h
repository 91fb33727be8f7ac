/* Inside a table. */
#ifndef KJTI_TABLE_H
#define KJTI_TABLE_H

#include <kjt/table.h>

#include "core/memory.h"
#include "core/slabs.h"
#include "kernels/rows.h"

struct kjt_table {
    kjt_table_desc desc;
    kjti_rows rows;
    kjti_refcount references;
    const char **name;      /* owns desc.name */
    const char **features;  /* owns desc.feature_names */
    uint8_t *writable_rows; /* rows.data, or NULL if that is read-only. For writer.c alone */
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

kjt_status kjti_require_writable(const kjt_table *table, kjt_error *err);

/* A table with a shape and no rows, whatever desc says of its data. A batch can be bound to it, which settles
 * its ids, but nothing can be looked up until it is given rows. */
kjt_status kjti_table_create_shape(const kjt_table_desc *desc, kjt_table **table, kjt_error *err);

/* Gives such a table rows of its own, all of which the caller must then write. */
kjt_status kjti_table_allocate_rows(kjt_table *table, kjt_error *err);

#endif
