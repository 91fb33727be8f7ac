/* The sums that a gradient holds for one table. A call costs only the rows that it reaches: they are found
 * through a hash index, new ones go at the end, and all are put in order when someone reads them. */
#ifndef KJTI_KEPT_H
#define KJTI_KEPT_H

#include "embedding/admission.h"

/* Distinct rows, and a sum for each. */
typedef struct kjti_row_sums {
    int64_t count;
    int64_t *rows;
    float *values;
} kjti_row_sums;

typedef enum kjti_kept_buffer {
    KJTI_KEPT_ROWS,
    KJTI_KEPT_VALUES,
    /* The rest serves only calls after the first. */
    KJTI_KEPT_INDEX,
    KJTI_KEPT_TALLIES,   /* for each row, the terms that those calls added; or ~ its place among residues */
    KJTI_KEPT_RESIDUES,  /* for each long sum, what rounding it to fp32 has left out */
    KJTI_KEPT_NEXT_ROWS, /* larger buffers, which take over only once a call cannot fail */
    KJTI_KEPT_NEXT_VALUES,
    KJTI_NUM_KEPT_BUFFERS,
} kjti_kept_buffer;

/* Zero it and set dim to start. */
typedef struct kjti_kept {
    kjti_row_sums sums;
    int64_t dim;
    bool out_of_order;
    int64_t index_size; /* a power of two, or 0 if there is no index */
    int64_t num_indexed;
    kjti_buffer buffers[KJTI_NUM_KEPT_BUFFERS];
} kjti_kept;

/* How a call's sum for one row meets what is kept. */
typedef struct kjti_addition {
    int32_t slot;  /* among the kept sums, or -1 for a new row */
    int32_t tally; /* the row's next, or -1 for a long sum */
} kjti_addition;

/* Whether the call's sum must begin with the kept one, which it then replaces. A long one is added to it. */
static inline bool kjti_continues(kjti_addition addition)
{
    return addition.slot >= 0 && addition.tally >= 0;
}

/* A later call takes these steps in order. Only the last changes the sums, and it cannot fail. */

kjt_status kjti_kept_reserve_index(kjti_kept *kept, int64_t most_new_rows, kjt_error *err);

/* Fills an addition for each of the call's rows. offsets delimit their terms. */
void kjti_kept_match(kjti_kept *kept, kjti_row_sums call, const int64_t *offsets, kjti_addition *additions);

kjt_status kjti_kept_reserve(kjti_kept *kept, const kjti_addition *additions, int64_t count, kjt_error *err);
void kjti_kept_add(kjti_kept *kept, kjti_row_sums call, const kjti_addition *additions);

/* Sorts the sums by row, in memory that it has already. */
void kjti_kept_order(kjti_kept *kept, int64_t last_row);

/* Takes out the sums of any of these rows. */
void kjti_kept_drop(kjti_kept *kept, const kjti_row_change *changes, int64_t count, int64_t last_row);

void kjti_kept_clear(kjti_kept *kept);

#endif
