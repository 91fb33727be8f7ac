/* Inside an optimizer. */
#ifndef KJTI_OPTIMIZER_H
#define KJTI_OPTIMIZER_H

#include <kjt/train.h>

#include "train/gradient.h"

enum {
    KJTI_STATE_SLOTS = 2
};

/* The columns that a slot of state has for rows of this dim, or 0 if the algorithm does not use it. */
static inline int64_t kjti_state_dim(kjt_algorithm algorithm, int64_t slot, int64_t dim)
{
    if (algorithm == KJT_SGD || (slot > 0 && algorithm != KJT_ADAM))
        return 0;
    return algorithm == KJT_ROWWISE_ADAGRAD ? 1 : dim;
}

/* A table being trained. */
typedef struct kjti_trainee {
    kjti_follower follower;
    kjt_table *table;
    kjt_matrix state[KJTI_STATE_SLOTS];    /* with a row for each of the table's, whatever they say */
    kjti_region growing[KJTI_STATE_SLOTS]; /* the memory of those, if the table grows */
    uint64_t noise_stream;
    const kjti_table_gradient *pending;
    const kjti_table_gradient *applied; /* during a step: its part of that step's gradient, or NULL */

    /* Where the table lies in a larger one, if it is a shard. */
    int64_t first_row;
    int64_t row_step;
    int64_t first_column;
    /* For row-wise Adagrad on a slice of columns: each pending row's mean square over all slices. Or NULL. */
    float *squares;
} kjti_trainee;

struct kjt_optimizer {
    kjt_optimizer_desc desc; /* its tables are the pending gradient's, which keeps them alive */
    kjt_gradient *pending;
    kjti_trainee *trainees;
    kjti_row_run *runs; /* scratch: for each table */
    int64_t widest;     /* the largest dim */
};

/* Takes lr, eps, the betas, weight_decay and steps from settings: all of them, or none. */
kjt_status kjti_optimizer_retune(kjt_optimizer *optimizer, const kjt_optimizer_desc *settings,
                                 kjt_error *err);

/* The optimizer must train the table. */
static inline kjti_trainee *kjti_trainee_of(const kjt_optimizer *optimizer, const kjt_table *table)
{
    return &optimizer->trainees[kjti_gradient_index(optimizer->pending, table)];
}

#endif
