/* Finding damage by a file's checksums. It is KJT_ERR_FORMAT, and what has no checksum passes. */
#ifndef KJTI_DAMAGE_H
#define KJTI_DAMAGE_H

#include "model/file_set.h"

/* Reads a whole file, in little memory. options may be NULL. */
kjt_status kjti_check_file(const kjti_safetensors *file, const kjt_checksum_options *options, kjt_error *err);

/* Gives a new model what its files say of themselves, for the next. */
kjt_status kjti_remember_checksums(kjt_model *model, const kjti_file_set *files, kjt_error *err);

/* Of the file that a model was loaded from. */
kjt_status kjti_check_header(const kjt_model *model, kjt_error *err);

/* Checks that header, and reads all that it has mapped. What it copied was
 * checked then. Call it before writing the model anew, or the new checksums would vouch for old damage. */
kjt_status kjti_check_origin(const kjt_model *model, int64_t num_threads, kjt_error *err);

#endif
