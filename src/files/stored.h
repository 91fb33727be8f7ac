/* The bytes of a file, standard input or memory, as they are stored. */
#ifndef KJTI_STORED_H
#define KJTI_STORED_H

#include <kjt/core.h>

typedef struct kjti_stored kjti_stored;

/* Where the bytes are stored. */
typedef struct kjti_origin {
    const char *path; /* "-" is standard input. NULL reads data */
    const void *data;
    int64_t size;
} kjti_origin;

/* Messages do not name the file. */
kjt_status kjti_stored_open(const kjti_origin *origin, kjti_stored **stored, kjt_error *err);
void kjti_stored_free(kjti_stored *stored);

/* Waits for some bytes. *size is 0 only at the end. A forked child reads on by itself in a file, and fails on
 * a pipe. */
kjt_status kjti_stored_read(kjti_stored *stored, char *out, int64_t capacity, int64_t *size, kjt_error *err);

/* Reads size bytes at an offset, and leaves the position alone. Only where the total is known. */
kjt_status kjti_stored_read_at(const kjti_stored *stored, int64_t offset, void *out, int64_t size,
                               kjt_error *err);

/* The same for any descriptor of a file that is known to hold those bytes. */
kjt_status kjti_read_fully(int fd, int64_t offset, void *out, int64_t size, kjt_error *err);

/* Whether a read would not wait. A pipe or a terminal gets this long to send something, or to end. */
bool kjti_stored_is_ready(const kjti_stored *stored, int milliseconds);

/* The bytes read so far, and all of them. The total is -1 if unknown. */
int64_t kjti_stored_position(const kjti_stored *stored);
int64_t kjti_stored_total(const kjti_stored *stored);

/* For a library that reads a file itself. It stays ours, and is -1 for memory. */
int kjti_stored_descriptor(const kjti_stored *stored);

/* Reads the first bytes of memory or of a regular file, if it has that many. It allocates nothing, and does
 * not open a pipe, whose writer would notice. */
bool kjti_peek(const kjti_origin *origin, void *out, int64_t size);

#endif
