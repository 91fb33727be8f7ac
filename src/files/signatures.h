/* Files that are not text, by their first bytes. */
#ifndef KJTI_SIGNATURES_H
#define KJTI_SIGNATURES_H

#include <kjt/core.h>

/* Fails if these bytes begin such a file, with its kind and what to do about it. */
kjt_status kjti_refuse_other_files(const char *start, int64_t size, kjt_error *err);

#endif
