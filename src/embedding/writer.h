/* The one writer of rows. Whatever changes a table's row does so through these calls.
 *
 * They mark what they change, for deltas. None can fail: the caller has checked that the table is writable
 * and has the rows. Threads may write distinct rows of one table at once.
 */
#ifndef KJTI_WRITER_H
#define KJTI_WRITER_H

#include "embedding/table.h"
#include "kernels/train.h"

/* Stores floats as a row, rounding to the nearest. kjti_format_fault tells beforehand whether they fit. */
void kjti_write_floats(kjt_table *table, int64_t row, const float *values);

/* Zero bytes are zeros in every format. */
void kjti_write_zeros(kjt_table *table, int64_t row);

/* Copies count rows that are in the table's format already, laid out as from says, to first_row on. If they
 * are wider than the table, it takes their columns from first_column on. */
void kjti_write_bytes(kjt_table *table, int64_t first_row, int64_t count, const kjti_rows *from,
                      const uint8_t *bytes, int64_t first_column);

/* An optimizer's step on a table that holds floats. */
typedef struct kjti_row_steps {
    kjti_isa isa;
    const kjti_rule *rule;
    const kjt_matrix *state; /* two slots, each with a row for each of the table's, or all zero */

    /* Rounding to 16 bits is stochastic, by the stream and a value's place in the whole table. */
    uint64_t noise_stream;
    int64_t first_row;
    int64_t row_step;
    int64_t first_column;

    float *scratch; /* room for a row */
} kjti_row_steps;

/* L2 decay overwrites the gradient. mean_square is as in kjti_row_update. */
void kjti_write_step(kjt_table *table, const kjti_row_steps *steps, int64_t row, float *gradient,
                     const float *mean_square);

/* Starts loading all that a step on this row will change. */
void kjti_expect_step(const kjt_table *table, const kjti_row_steps *steps, int64_t row);

#endif
