/* An output file that appears whole or not at all. */
#ifndef KJTI_OUTPUT_H
#define KJTI_OUTPUT_H

#include <kjt/core.h>

typedef struct kjti_output kjti_output;

/* Starts a temporary file beside path, or beside the file that it links to. A device, a pipe or a file that
 * is open already, as "-" and /dev/stdout are, cannot be replaced, and is written directly. */
kjt_status kjti_output_open(const char *path, kjti_output **output, kjt_error *err);

kjt_status kjti_output_write(kjti_output *output, const void *bytes, int64_t size, kjt_error *err);

/* Replaces bytes that were written earlier, such as a header. Fails on a pipe. */
kjt_status kjti_output_rewrite(kjti_output *output, int64_t offset, const void *bytes, int64_t size,
                               kjt_error *err);

/* Passes on what is buffered, so that a pipe's reader gets it and a full disk shows. */
kjt_status kjti_output_flush(kjti_output *output, kjt_error *err);

/* Also waits for the disk, which may only then turn out to be full. For files that belong together. */
kjt_status kjti_output_sync(kjti_output *output, kjt_error *err);

/* A descriptor, which stays the output's, for reading what was flushed so far; or -1 for a device, a
 * pipe, or a file that holds something else first. */
int kjti_output_file(const kjti_output *output);

/* Frees the output, which may be NULL. If status is KJT_OK, the file is synced and takes the place of path;
 * otherwise it is discarded. Returns status, or the failure to do that. */
kjt_status kjti_output_finish(kjti_output *output, kjt_status status, kjt_error *err);

/* For the handler of a signal that ends the program. Where temporary files need names, they would stay. */
void kjti_output_remove_temporaries(void);

#endif
