/* Running lookups: what both collections and the stateless calls reduce to. */
#ifndef KJTI_LOOKUP_H
#define KJTI_LOOKUP_H

#include <kjt/collection.h>

#include "core/array.h"
#include "embedding/strips.h"
#include "embedding/table.h"

/* What a matrix with a lookup's shape is for: its name in messages, and the types that it may have. */
typedef struct kjti_role {
    const char *name;
    unsigned types;
} kjti_role;

static inline kjti_role kjti_output_role(const char *name)
{
    return (kjti_role){name, KJTI_FLOATS | KJTI_HALVES};
}

static inline kjti_role kjti_fp32_role(const char *name)
{
    return (kjti_role){name, KJTI_FLOATS};
}

static inline kjti_out_rows kjti_rows_of(kjt_matrix matrix)
{
    return (kjti_out_rows){matrix.data, matrix.stride, matrix.type};
}

/* One feature through one table. */
typedef struct kjti_lookup {
    const kjt_table *table;
    const kjti_rows *rows; /* the table's, unless the call has options of its own */
    kjt_jagged input;      /* its key may be NULL, and its weights are used if it has any */
    kjt_pooling pooling;
    kjti_out_rows out;
    int64_t num_out_rows;
    atomic_bool saw_bad_id; /* set while running */

    /* Set by kjti_translate. */
    atomic_int_fast64_t num_unknown; /* among the stored ids */
    kjt_array raw_ids;
} kjti_lookup;

/* Replaces the ids of each lookup whose table has a vocabulary by their rows. */
kjt_status kjti_translate(kjti_lookup *lookups, int64_t count, kjt_workspace *workspace, kjt_error *err);

/* Refuses outputs that share a byte with the rows, ids or weights that these lookups read. */
kjt_status kjti_check_apart(const kjt_matrix *outs, int64_t num_outs, const kjti_lookup *lookups,
                            int64_t count, kjt_workspace *workspace, kjt_error *err);

/* Writes a row for each sample, and leaves bad ids unsettled. Lookups with inverse indices have equally many.
 */
kjt_status kjti_run_pooling(kjti_lookup *lookups, int64_t count, kjt_workspace *workspace, kjt_error *err);

/* The same, and settles bad ids. */
kjt_status kjti_pool_lookups(kjti_lookup *lookups, int64_t count, kjt_workspace *workspace, kjt_error *err);

/* Writes a row for each id. */
kjt_status kjti_gather(kjti_lookup *lookups, int64_t count, kjt_sequence_form form, kjt_workspace *workspace,
                       kjt_error *err);

/* After the kernels have run: fills the workspace's counters, or reports the first id that is an error. Only
 * ids that a sample uses count, once for each use. */
kjt_status kjti_settle_bad_ids(const kjti_lookup *lookups, int64_t count, kjt_workspace *workspace,
                               kjt_error *err);

/* Puts the key and sample, as far as the input has them, before the message. */
void kjti_locate_error(const kjt_jagged *input, int64_t sample, kjt_error *err);

#endif
