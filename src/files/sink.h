/* An output file that appears whole or not at all. */
#ifndef KJTI_SINK_H
#define KJTI_SINK_H

#include <kjt/core.h>

typedef struct kjti_sink kjti_sink;

/* Starts a temporary file beside path, or beside the file that it links to. A device, a pipe or a file that
 * is open already, as "-" and /dev/stdout are, cannot be replaced, and is written directly. */
kjt_status kjti_sink_open(const char *path, kjti_sink **sink, kjt_error *err);

kjt_status kjti_sink_write(kjti_sink *sink, const void *bytes, int64_t size, kjt_error *err);

/* Replaces bytes that were written earlier, such as a header. Fails on a pipe. */
kjt_status kjti_sink_rewrite(kjti_sink *sink, int64_t offset, const void *bytes, int64_t size,
                             kjt_error *err);

bool kjti_sink_can_rewrite(const kjti_sink *sink);

/* Passes on what is buffered, so that a pipe's reader gets it and a full disk shows. */
kjt_status kjti_sink_flush(kjti_sink *sink, kjt_error *err);

/* Also waits for the disk, which may only then turn out to be full. For files that belong together. */
kjt_status kjti_sink_sync(kjti_sink *sink, kjt_error *err);

/* A descriptor, which stays the sink's, for reading what was flushed so far; or -1 for a device, a
 * pipe, or a file that holds something else first. */
int kjti_sink_file(const kjti_sink *sink);

/* Frees the sink, which may be NULL. If status is KJT_OK, the file is synced and takes the place of path;
 * otherwise it is discarded. Returns status, or the failure to do that. */
kjt_status kjti_sink_finish(kjti_sink *sink, kjt_status status, kjt_error *err);

/* Fails as kjti_sink_open would, and changes nothing. For a program that has long work to do first. */
kjt_status kjti_check_writable(const char *path, kjt_error *err);

/* For the handler of a signal that ends the program. Where temporary files need names, they would stay. */
void kjti_sink_remove_temporaries(void);

#endif
