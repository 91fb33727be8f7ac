/* Turning a caller's lengths or offsets into offsets that kernels can trust. */
#ifndef KJTI_OFFSETS_H
#define KJTI_OFFSETS_H

#include <kjt/core.h>

/* How far into the caller's arrays reading has come. */
typedef struct kjti_bag_cursor {
    int64_t bag;
    int64_t value;
    int64_t num_values;
} kjti_bag_cursor;

/* Each reads the next num_bags bags, and writes num_bags + 1 offsets that start at 0. A bag of negative
 * length, or one that ends past num_values, is an error. */
kjt_status kjti_read_lengths(kjt_array lengths, kjti_bag_cursor *cursor, int64_t num_bags, int64_t *out,
                             kjt_error *err);
kjt_status kjti_read_offsets(kjt_array offsets, kjti_bag_cursor *cursor, int64_t num_bags, int64_t *out,
                             kjt_error *err);

/* The same for bags whose place among the values is not known yet. Returns false for a negative or huge
 * length. */
bool kjti_add_up_lengths(kjt_array lengths, int64_t first, int64_t num_bags, int64_t *out);

/* Whether the integers are 1, 1, 1 or 0, 1, 2 and so on. An absent array is both. */
bool kjti_are_ones(kjt_array integers);
bool kjti_counts_up(kjt_array integers);

/* Writes 0, 1, 2 and so on. */
void kjti_count_up(int64_t *out, int64_t count);

#endif
