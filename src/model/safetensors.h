/* The safetensors container: the size of a JSON header in 8 bytes, the header, then the tensors' bytes with
 * no gaps. Nothing here knows about tables.
 */
#ifndef KJTI_SAFETENSORS_H
#define KJTI_SAFETENSORS_H

#include <jansson.h>

#include <kjt/model.h>

#include "core/arena.h"
#include "files/sink.h"

#define KJTI_METADATA_KEY "__metadata__"

/* A tensor's place in a file. */
typedef struct kjti_stored {
    kjt_extra tensor;
    int64_t offset; /* from the start of the file */
    int64_t index;  /* in the header */
    int64_t part;   /* which file of a set it is in */
} kjti_stored;

/* The bytes that one element of a known dtype aligns to. */
int64_t kjti_dtype_alignment(const char *dtype);

/* Checks that the dtype is known, and that it and the shape make up the size. A fault gets the given status.
 */
kjt_status kjti_extra_check(const kjt_extra *tensor, kjt_status fault, kjt_error *err);

/* For messages: "[6, 2]". */
typedef struct kjti_shape_text {
    char text[128];
} kjti_shape_text;

kjti_shape_text kjti_shape_to_text(const kjt_extra *tensor);

/* ---- Reading ---- */

typedef struct kjti_safetensors {
    int file; /* borrowed */
    int64_t file_size;
    kjti_stored *tensors; /* as the header lists them, without data */
    int64_t num_tensors;
    json_t *metadata; /* an object of strings, or NULL */
    json_t *header;   /* owns the strings */
    kjti_arena arena;
} kjti_safetensors;

kjt_status kjti_model_open(const char *path, int *file, kjt_error *err);

/* Reads the header, and nothing after it, and checks it against the file. Close it even after a failure. */
kjt_status kjti_safetensors_open(kjti_safetensors *safetensors, int file, kjt_error *err);
void kjti_safetensors_close(kjti_safetensors *safetensors);

kjt_status kjti_safetensors_read(const kjti_safetensors *safetensors, int64_t offset, int64_t size, void *to,
                                 kjt_error *err);

/* ---- Writing ---- */

/* Writes a header for these tensors, which must be valid. Sets each one's index to its place in the list,
 * gives it an offset, and sorts the list into the order in which the caller must then write their bytes. */
kjt_status kjti_safetensors_begin(kjti_sink *sink, kjti_stored *tensors, int64_t num_tensors,
                                  json_t *metadata, kjt_error *err);

#endif
