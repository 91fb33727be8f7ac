/* A file mapped read-only, shared by the tables and the model that point into it. */
#ifndef KJTI_MAPPING_H
#define KJTI_MAPPING_H

#include "core/memory.h"

typedef struct kjti_mapping {
    kjti_refcount references;
    char *data;
    int64_t size;
    bool prefaulted;
} kjti_mapping;

/* The file may be closed afterwards. */
kjt_status kjti_mapping_create(int file, int64_t size, bool prefault, kjti_mapping **mapping, kjt_error *err);

/* Takes a kjti_mapping or NULL, in the form of a kjt_release_fn. */
void kjti_mapping_release(void *context);

/* Keeps a pass over a whole model from growing the process: unmaps the pages of these bytes, until they are
 * next read. Does nothing if mapping is NULL or was prefaulted, or if the bytes lie elsewhere. */
void kjti_mapping_done_with(const kjti_mapping *mapping, const void *bytes, int64_t size);

#endif
