/* A file that a delta's writer, or one who applies it, fills tensor by tensor. */
#ifndef KJTI_DELTA_OUTPUT_H
#define KJTI_DELTA_OUTPUT_H

#include "model/delta/edition.h"

typedef struct kjti_output kjti_output;

/* Passes the bytes of the tensor that was added as this one to kjti_output_write. */
typedef kjt_status kjti_fill_fn(void *context, int64_t index, kjti_output *out, kjt_error *err);

/* Set the first three, and zero the rest. */
struct kjti_output {
    kjti_fill_fn *write;
    void *context;
    json_t *metadata;

    kjti_buffer tensors; /* of kjti_stored. Once saved, they are in the file's order and have checksums */
    kjti_buffer chunk;   /* scratch for write */
    kjt_save_options options;
    kjti_sink *sink;
    kjti_tensor_writer *writer;
    int64_t done;
    int64_t total;
};

kjt_status kjti_output_metadata(kjti_output *out, const kjti_edition *edition, bool with_spec,
                                kjt_error *err);
kjt_status kjti_output_tensor(kjti_output *out, const kjt_extra *tensor, kjt_error *err);

/* options are a caller's, or NULL. */
kjt_status kjti_output_save(kjti_output *out, const char *path, const kjt_save_options *options,
                            kjt_error *err);
kjt_status kjti_output_write(kjti_output *out, const void *bytes, int64_t size, kjt_error *err);

/* Frees it. Only if status is KJT_OK does the file take the place of its path. */
kjt_status kjti_output_finish(kjti_output *out, kjt_status status, kjt_error *err);

#endif
