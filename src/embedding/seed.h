#ifndef KJTI_SEED_H
#define KJTI_SEED_H

#include "embedding/table.h"

/* Draws all of a writable table's rows. It is the part, from first_row and first_column on, of the table
 * that whole describes with every default filled in, and gets the bytes that this would have there. */
kjt_status kjti_seed_rows(kjt_table *table, const kjt_table_desc *whole, int64_t first_row,
                          int64_t first_column, kjt_error *err);

/* Draws rows one by one into the part of a table that has a vocabulary, whose bounds have been checked. */
typedef struct kjti_seeder {
    const kjt_table *table;
    uint64_t stream;
    float *scratch;
} kjti_seeder;

/* The floats of scratch for a whole row. */
static inline int64_t kjti_seed_scratch(const kjti_rows *whole)
{
    return whole->dim + kjti_ceil_div(whole->size, sizeof(float)) + KJTI_CACHE_LINE;
}

kjti_seeder kjti_seeder_of(const kjt_table *table, float *scratch);

/* row is one of the part's. An id gets what the row of that number would in a table without a vocabulary. */
void kjti_seed_row_of_id(const kjti_seeder *seeder, int64_t id, int64_t row);
void kjti_seed_unknown_row(const kjti_seeder *seeder, int64_t index, int64_t row);

#endif
