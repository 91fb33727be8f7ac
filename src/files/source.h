/* The text of a file, standard input or memory: decompressed, and converted to UTF-8. */
#ifndef KJTI_SOURCE_H
#define KJTI_SOURCE_H

#include "files/stored.h"

typedef struct kjti_source kjti_source;

enum {
    KJTI_STEP_BYTES = 1 << 17 /* with steps of one size, a failure always comes after the same text */
};

/* Messages do not name the file. */
kjt_status kjti_source_open(const kjti_origin *file, const char *encoding, kjti_source **source,
                            kjt_error *err);
void kjti_source_free(kjti_source *source);

/* Writes some text, into room for at least a few characters. *size is 0 only at the end. */
kjt_status kjti_source_read(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err);

/* The same, but it waits for the stored bytes once at most, and so may write nothing before the end. */
kjt_status kjti_source_step(kjti_source *source, char *out, int64_t capacity, int64_t *size, kjt_error *err);
bool kjti_source_has_ended(const kjti_source *source);

/* Makes about size bytes of text ready for the next steps, unless that could mean waiting. A failure is kept
 * for the step that reaches it. */
void kjti_source_read_ahead(kjti_source *source, int64_t size);

/* Whether a step would not wait, now or within that time. */
bool kjti_source_is_ready(const kjti_source *source, int milliseconds);

/* Progress through the stored bytes. The total is -1 if unknown. */
int64_t kjti_source_position(const kjti_source *source);
int64_t kjti_source_total(const kjti_source *source);

#endif
