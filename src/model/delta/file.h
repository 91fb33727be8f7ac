/* A delta's file. docs/formats.md describes it. */
#ifndef KJTI_DELTA_FILE_H
#define KJTI_DELTA_FILE_H

#include "embedding/overlay.h"
#include "model/model.h"

#define KJTI_DELTA_VERSION "3" /* numbered with models' versions, so that no release takes it for a model */
#define KJTI_DELTA_LINK KJTI_DELTA_KEY ".checksums"
#define KJTI_DELTA_ROWS KJTI_DELTA_KEY ".rows."
#define KJTI_DELTA_IDS KJTI_DELTA_KEY ".ids."

/* The checksums of three models. */
typedef struct kjti_link {
    uint64_t base;
    uint64_t result;
    uint64_t root; /* from which the chain began */
} kjti_link;

typedef struct kjti_delta {
    kjti_link link;
    kjti_safetensors file; /* closed, and its tensors have their data */
    json_t *contents;
    json_t *num_rows; /* for each patched section */
    json_t *removed;
    kjti_name_index index;
    kjti_mapping *mapping; /* or NULL */
} kjti_delta;

/* Checks every byte. Without room, it maps the file. Otherwise it reads it into room, on the calling thread
 * alone, and so is safe from whatever then happens to the file. Close it even after a failure. */
kjt_status kjti_delta_open(kjti_delta *delta, const char *path, kjti_buffer *room, kjt_error *err);
void kjti_delta_close(kjti_delta *delta);

/* By the file's first bytes, so also if it is cut short. */
bool kjti_is_delta(const char *path);

/* The tensor of that prefix and name, or NULL. */
const kjt_extra *kjti_delta_tensor(const kjti_delta *delta, const char *prefix, const char *name);

/* Unchecked. Returns false if the section has none. */
bool kjti_delta_patch(const kjti_delta *delta, const char *section, kjti_row_patch *patch);

#define kjti_bad_delta(err, ...) kjti_fail(err, KJT_ERR_FORMAT, "the delta is damaged: " __VA_ARGS__)

#endif
