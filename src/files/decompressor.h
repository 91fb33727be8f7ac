/* Stored bytes, decompressed if their first ones show gzip, zstd, xz, bzip2 or zip. */
#ifndef KJTI_DECOMPRESSOR_H
#define KJTI_DECOMPRESSOR_H

#include "files/stored.h"

typedef struct kjti_decompressor kjti_decompressor;

/* Waits for the first bytes. It borrows stored. */
kjt_status kjti_decompressor_open(kjti_stored *stored, kjti_decompressor **decompressor, kjt_error *err);
void kjti_decompressor_free(kjti_decompressor *decompressor);

/* Waits for the stored bytes once at most, and so may write nothing before the end. */
kjt_status kjti_decompressor_step(kjti_decompressor *decompressor, char *out, int64_t capacity, int64_t *size,
                                  kjt_error *err);
bool kjti_decompressor_has_ended(const kjti_decompressor *decompressor);

/* Whether a step would not wait, now or within that time. */
bool kjti_decompressor_is_ready(const kjti_decompressor *decompressor, int milliseconds);

#endif
