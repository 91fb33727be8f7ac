/* Files mapped read-only, shared by the tables and the model that point into them. */
#ifndef KJTI_MAPPING_H
#define KJTI_MAPPING_H

#include "core/memory.h"

typedef struct kjti_mapping {
    kjti_refcount references;
    char *data;
    int64_t size;
    bool prefaulted;
} kjti_mapping;

/* A whole file, and where it starts in a mapping: at a multiple of the page size. */
typedef struct kjti_file_part {
    int file;
    int64_t start;
    int64_t size;
} kjti_file_part;

/* The parts' starts rise from 0. The files may be closed afterwards. */
kjt_status kjti_mapping_create(const kjti_file_part *parts, int64_t count, bool prefault,
                               kjti_mapping **mapping, kjt_error *err);

/* Takes a kjti_mapping or NULL, in the form of a kjt_release_fn. */
void kjti_mapping_release(void *context);

/* Keeps a pass over a whole model from growing the process: unmaps the pages of these bytes, until they are
 * next read. Does nothing if mapping is NULL or was prefaulted, or if the bytes lie elsewhere. */
void kjti_mapping_done_with(const kjti_mapping *mapping, const void *bytes, int64_t size);

#endif
