/* The safetensors container: the size of a JSON header in 8 bytes, the header, then the tensors' bytes with
 * no gaps. Nothing here knows about tables.
 */
#ifndef KJTI_SAFETENSORS_H
#define KJTI_SAFETENSORS_H

#include <jansson.h>

#include <kjt/model.h>

#include "core/arena.h"
#include "files/sink.h"
#include "model/checksum.h"

#define KJTI_METADATA_KEY "__metadata__"

/* Checksums are fields of the tensors' entries. Whoever rewrites a file drops those, but would keep metadata.
 * The header's own is the last field of the last entry. */
#define KJTI_CHECKSUM_FIELD "kjt.checksum"
#define KJTI_SEAL_FIELD "kjt.header_checksum"

/* A tensor's place in a file. */
typedef struct kjti_stored {
    kjt_extra tensor;
    int64_t offset; /* from the start of the file */
    int64_t index;  /* in the header */
    int64_t part;   /* which file of a set it is in */
    uint64_t checksum;
    bool has_checksum; /* in a header that matches its own */
} kjti_stored;

/* The bytes that one element of a known dtype aligns to. */
int64_t kjti_dtype_alignment(const char *dtype);

/* Checks that the dtype is known, and that it and the shape make up the size. A fault gets the given status.
 */
kjt_status kjti_extra_check(const kjt_extra *tensor, kjt_status fault, kjt_error *err);

/* Gives a tensor a name, dtype and shape of its own, in the arena. */
kjt_status kjti_copy_outline(kjti_arena *arena, kjt_extra *tensor, kjt_error *err);

/* Fails if the tensor has a checksum, and it is not this one. */
kjt_status kjti_check_sum(const kjti_stored *stored, uint64_t checksum, kjt_error *err);

/* A checksum as a header spells it. */
typedef struct kjti_checksum_text {
    char digits[17];
} kjti_checksum_text;

kjti_checksum_text kjti_checksum_to_text(uint64_t checksum);

/* Finds the place of a padded header's own checksum, and what belongs there. Returns -1 if it has no place.
 */
int64_t kjti_find_seal(const char *header, int64_t size, kjti_checksum_text *seal);

/* For messages: "[6, 2]". */
typedef struct kjti_shape_text {
    char text[128];
} kjti_shape_text;

kjti_shape_text kjti_shape_to_text(const kjt_extra *tensor);

/* ---- Reading ---- */

typedef enum kjti_seal {
    KJTI_UNSEALED, /* the header has no checksums */
    KJTI_SEALED,
    KJTI_SEAL_BROKEN, /* it has some, and does not match its own. The tensors' are then ignored */
} kjti_seal;

typedef struct kjti_safetensors {
    int file; /* borrowed */
    int64_t file_size;
    kjti_stored *tensors; /* as the header lists them, without data */
    int64_t num_tensors;
    json_t *metadata; /* an object of strings, or NULL */
    json_t *header;   /* owns the strings */
    kjti_seal seal;
    kjti_arena arena;
} kjti_safetensors;

kjt_status kjti_model_open(const char *path, int *file, kjt_error *err);

/* Reads the header, and nothing after it, and checks it against the file. Close it even after a failure. */
kjt_status kjti_safetensors_open(kjti_safetensors *safetensors, int file, kjt_error *err);
void kjti_safetensors_close(kjti_safetensors *safetensors);

kjt_status kjti_safetensors_read(const kjti_safetensors *safetensors, int64_t offset, int64_t size, void *to,
                                 kjt_error *err);

/* Reads all of a tensor, and checks it if it has a checksum. */
kjt_status kjti_safetensors_read_tensor(const kjti_safetensors *safetensors, const kjti_stored *stored,
                                        void *to, kjt_error *err);

/* ---- Writing ---- */

typedef struct kjti_tensor_writer kjti_tensor_writer;

/* Passes the bytes of all tensors, in the list's new order, to kjti_safetensors_write. */
typedef kjt_status kjti_write_tensors_fn(void *context, kjti_tensor_writer *writer, kjt_error *err);

typedef struct kjti_contents {
    kjti_stored *tensors; /* at least one, and all valid */
    int64_t num_tensors;
    json_t *metadata;
    /* A pipe needs the checksums before the bytes, so for one this runs twice, and must give the same. NULL
     * writes each tensor's data. */
    kjti_write_tensors_fn *write;
    void *context;
    int64_t num_threads; /* 0 for the default */
} kjti_contents;

/* Writes a file with checksums. Before it calls write, it sets each tensor's index to its place in the list,
 * gives it an offset, and sorts the list into the file's order. Afterwards each has its checksum. */
kjt_status kjti_safetensors_save(kjti_sink *sink, const kjti_contents *contents, kjt_error *err);

/* The next bytes. A run may have any size, and cross from one tensor into the next. */
kjt_status kjti_safetensors_write(kjti_tensor_writer *writer, const void *bytes, int64_t size,
                                  kjt_error *err);

/* Replaces all bytes of one of the tensors, once it has been written. Fails on a pipe. */
kjt_status kjti_safetensors_replace(kjti_tensor_writer *writer, kjti_stored *stored, const void *bytes,
                                    kjt_error *err);

/* Whether this is the first of two runs, which writes nothing. */
bool kjti_is_rehearsal(const kjti_tensor_writer *writer);

#endif
