/* A tensor's checksum: the sum of kjti_row_checksum over its pieces. docs/formats.md defines it. */
#ifndef KJTI_CHECKSUM_H
#define KJTI_CHECKSUM_H

#include <kjt/model.h>

#include "core/hash.h"

/* The bytes in each piece but the last: a row of a matrix, which every table is, and otherwise 64 KiB. */
int64_t kjti_piece_size(const kjt_extra *tensor);

/* What these pieces add to a checksum, of which the first has that index. On the calling thread. */
uint64_t kjti_sum_pieces(const void *bytes, int64_t size, int64_t piece_size, int64_t first);

/* Of a tensor whose data is in memory. Large ones take the default threads. */
uint64_t kjti_checksum(const kjt_extra *tensor);

/* Takes a tensor's bytes in runs of any size. It is aligned to a cache line, so keep it on the stack. */
typedef struct kjti_running_checksum {
    XXH3_state_t open_piece;
    int64_t piece_size;
    int64_t num_threads; /* for long runs */
    int64_t size;        /* so far */
    uint64_t sum;        /* of the whole pieces */
} kjti_running_checksum;

/* The tensor's data is not read. */
void kjti_checksum_begin(kjti_running_checksum *running, const kjt_extra *tensor, int64_t num_threads);
void kjti_checksum_add(kjti_running_checksum *running, const void *bytes, int64_t size);
uint64_t kjti_checksum_end(const kjti_running_checksum *running);

#endif
