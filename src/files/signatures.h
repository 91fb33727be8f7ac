/* Files that are not text, by their first bytes. */
#ifndef KJTI_SIGNATURES_H
#define KJTI_SIGNATURES_H

#include "files/stored.h"

/* Fails if these bytes begin such a file, with its kind and what to do about it. */
kjt_status kjti_refuse_other_files(const char *start, int64_t size, kjt_error *err);

/* False for a pipe, which it leaves alone, and for a file that cannot be read. */
bool kjti_is_parquet(const kjti_origin *file);

#endif
