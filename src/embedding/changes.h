/* Which rows of a table have changed since some moment. The writer marks them.
 *
 * Each block of 64 rows also keeps the checksum of those that are not marked. That gives the table's checksum
 * from the marked rows alone, and shows in which blocks someone has written without the writer.
 */
#ifndef KJTI_CHANGES_H
#define KJTI_CHANGES_H

#include "core/memory.h"
#include "core/region.h"
#include "kernels/rows.h"

typedef struct kjti_row_marks {
    _Atomic uint64_t changed;
    _Atomic uint64_t sum;
} kjti_row_marks;

/* Zero it to start. */
typedef struct kjti_changes {
    const void *owner;
    int64_t num_rows;    /* at that moment, or 0 if nobody asks. Any further rows count as changed */
    int64_t stored_size; /* of a row in a file, which pads it with zeros */
    kjti_region blocks;
} kjti_changes;

/* What rows add to the checksum of a file's tensor. */
uint64_t kjti_sum_rows(const kjti_rows *rows, int64_t stored_size, int64_t first, int64_t count);

/* The calls below need room for the table's present rows, and cannot fail then. */
kjt_status kjti_changes_reserve(kjti_changes *changes, const kjti_rows *rows, int64_t most_rows,
                                kjt_error *err);

/* Marks all rows, for a new owner. */
void kjti_changes_begin(kjti_changes *changes, const void *owner, int64_t stored_size);
void kjti_changes_end(kjti_changes *changes);

/* For rows that have moved to another table, which has room for their marks. */
void kjti_changes_move(kjti_changes *from, kjti_changes *to);

/* Before the rows are written. Threads may note distinct rows at once. */
void kjti_changes_note(kjti_changes *changes, const kjti_rows *rows, int64_t first, int64_t count);

/* Writes a bit for each row, and returns the table's checksum. If it rereads, it also marks the blocks that
 * have changed unnoticed. */
uint64_t kjti_changes_find(kjti_changes *changes, const kjti_rows *rows, bool rereads, uint64_t *marks);

/* Makes this the moment, and returns the checksum. */
uint64_t kjti_changes_settle(kjti_changes *changes, const kjti_rows *rows);

static inline int64_t kjti_size_of_marks(int64_t num_rows)
{
    return kjti_ceil_div(num_rows, 64) * (int64_t)sizeof(kjti_row_marks);
}

static inline kjti_row_marks *kjti_marks_of(const kjti_changes *changes, int64_t row)
{
    return (kjti_row_marks *)changes->blocks.data + row / 64;
}

#endif
