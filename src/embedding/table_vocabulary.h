/* Giving a table its vocabulary: an empty one, a caller's ids, or one that was stored. Each call takes a
 * table that is only a shape, and whose description has a vocabulary. */
#ifndef KJTI_TABLE_VOCABULARY_H
#define KJTI_TABLE_VOCABULARY_H

#include "embedding/table.h"
#include "embedding/vocabulary_bytes.h"

/* Gives it the vocabulary of given, and those rows or seeded ones. */
kjt_status kjti_fill_vocabulary_table(kjt_table *table, const kjt_table_desc *given, kjt_error *err);

/* Uses a stored vocabulary, for so many rows, where it lies. The table gets no rows. */
kjt_status kjti_borrow_vocabulary(kjt_table *table, kjti_byte_run stored, int64_t num_rows, kjt_error *err);

/* Lookups are safe in a borrowed vocabulary that is damaged, so borrowing reads only its head. Whatever walks
 * or copies one calls this first. It takes any table. */
kjt_status kjti_check_vocabulary(const kjt_table *table, kjt_error *err);

/* Gives it an empty vocabulary, or a copy of from's. Its part then gets as many rows, of zeros. That part is
 * the table itself, unless the caller has set another, which must also be only a shape. */
kjt_status kjti_own_vocabulary(kjt_table *table, const kjt_table *from, kjt_error *err);

/* Seeds the rows that unknown ids share, in the table's part. */
kjt_status kjti_seed_unknown_rows(const kjt_table *table, kjt_error *err);

/* The two steps of replacing a live table's vocabulary by from's. The second cannot fail, and the caller must
 * then write every row. Gradients are dropped, and optimizers' state is left as it is. */
kjt_status kjti_reserve_replacement(kjt_table *table, const kjt_table *from, kjt_error *err);
void kjti_replace_vocabulary(kjt_table *table, const kjt_table *from);

#endif
