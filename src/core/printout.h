/* Building text for people. */
#ifndef KJTI_PRINTOUT_H
#define KJTI_PRINTOUT_H

#include "core/error.h"
#include "core/memory.h"

/* Zero it to start. A failed append is remembered and reported by kjti_printout_finish. */
typedef struct kjti_printout {
    kjti_buffer buffer;
    bool failed;
} kjti_printout;

void kjti_printout_append(kjti_printout *text, const char *format, ...) KJTI_PRINTF(2);

/* Appends a user's name, made printable. */
void kjti_printout_append_name(kjti_printout *text, const char *name);

/* Hands over the string, for kjt_free, or frees it if an append failed. */
kjt_status kjti_printout_finish(kjti_printout *text, char **string, kjt_error *err);

#endif
