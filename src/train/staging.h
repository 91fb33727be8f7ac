/* Staging: from the gradient of a lookup's output to a gradient for what its batch stores.
 *
 * Samples that share a stored bag add their gradients into one staged row, so the rest of the work is done
 * once for each stored bag. A pooled lookup stages a row for each bag, and a sequence lookup one for each id.
 * Where that would be a plain copy, the gradient's own rows can stand for the staged ones.
 */
#ifndef KJTI_STAGING_H
#define KJTI_STAGING_H

#include "embedding/lookup.h"

typedef enum kjti_lookup_kind {
    KJTI_POOLED,
    KJTI_EXPANDED_SEQUENCE,
    KJTI_COMPACT_SEQUENCE
} kjti_lookup_kind;

typedef struct kjti_staging {
    kjti_lookup *lookup; /* its out is the gradient */
    kjti_lookup_kind kind;
    float limit; /* clamps the gradient's elements */
    /* For each bag, the samples whose gradients were summed for it; or NULL for one. */
    const int64_t *stands_for;

    /* Room for kjti_count_staged of each, which kjti_stage fills. */
    float *staged; /* rows */
    int64_t *uses; /* how many samples each stands for. A row with none is not written */

    /* The caller can take the gradient's own rows for the staged ones. kjti_stage leaves this set only if it
     * did not write them, since they would have been the same. */
    bool in_place;

    /* Set by kjti_stage. */
    kjti_isa isa;
    int64_t faulty_sample; /* the first whose gradient is not finite, or -1 */
    float largest;         /* no element of the gradient is larger in size */
    /* NULL unless a staged row can get more than a block of terms. Its full blocks are then carried here. */
    double *carries;
    int64_t *carry_places; /* for each such staged row, where its carry starts */
    int64_t carries_used;
} kjti_staging;

static inline bool kjti_stages_maxima(const kjti_staging *staging)
{
    return staging->kind == KJTI_POOLED && staging->lookup->pooling == KJT_POOL_MAX;
}

/* Max pooling stages both: a row for each bag, and then one for each id with the columns that it won. */
static inline int64_t kjti_count_staged(const kjti_staging *staging)
{
    const kjt_jagged *input = &staging->lookup->input;
    if (staging->kind != KJTI_POOLED)
        return input->values.count;
    return input->num_bags + (kjti_stages_maxima(staging) ? input->values.count : 0);
}

/* The staged row that the id at this position, in this bag, takes. */
static inline int64_t kjti_staged_row(const kjti_staging *staging, int64_t bag, int64_t position)
{
    if (staging->kind != KJTI_POOLED)
        return position;
    return kjti_stages_maxima(staging) ? staging->lookup->input.num_bags + position : bag;
}

/* The row that the id at this position trains, or -1. Notes a bad id in the lookup. */
static inline int64_t kjti_trained_row(kjti_lookup *lookup, int64_t position)
{
    int64_t row = kjt_int_at(lookup->input.values, position);
    if (kjti_is_bad_id(lookup->rows, row)) {
        atomic_store_explicit(&lookup->saw_bad_id, true, memory_order_relaxed);
        row = kjti_row_for_bad_id(lookup->rows, row);
    }
    return row == lookup->rows->padding ? -1 : row;
}

/* Follows the staging at this index on the same thread, while its rows are in cache. */
typedef void kjti_staged_fn(void *context, int64_t index);

/* Runs the stagings, on as many threads as the work is worth. then may be NULL. Fails, naming the sample, if
 * a gradient is not finite. */
kjt_status kjti_stage(kjti_staging *stagings, int64_t count, int64_t work, kjt_workspace *workspace,
                      kjti_staged_fn *then, void *context, kjt_error *err);

#endif
