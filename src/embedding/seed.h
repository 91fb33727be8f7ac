#ifndef KJTI_SEED_H
#define KJTI_SEED_H

#include <kjt/table.h>

/* Draws all of a writable table's rows. It is the part, from first_row and first_column on, of the table
 * that whole describes with every default filled in, and gets the bytes that this would have there. */
kjt_status kjti_seed_rows(kjt_table *table, const kjt_table_desc *whole, int64_t first_row,
                          int64_t first_column, kjt_error *err);

#endif
