/* Matching header names, whatever their case, accents' encoding or surrounding space. */
#ifndef KJTI_HEADER_H
#define KJTI_HEADER_H

#include "core/names.h"
#include "text/tokens.h"

/* The names in one row. Zero it to start; it can be filled again and again. */
typedef struct kjti_header {
    const kjti_span *given;
    int64_t count;
    kjti_lexer lexer;
    kjti_buffer folded; /* the names end to end, each with a terminator */
    kjti_buffer names;  /* a pointer to each */
    kjti_buffer sought;
    kjti_name_index index;
} kjti_header;

/* The header borrows the names. */
kjt_status kjti_header_fill(kjti_header *header, const kjti_span *given, int64_t count, kjt_error *err);
void kjti_header_free(kjti_header *header);

/* Gives the name's position, KJTI_MISSING or KJTI_AMBIGUOUS. Among names that differ only in case, an exact
 * match wins. */
kjt_status kjti_header_find(kjti_header *header, const char *name, int64_t *position, kjt_error *err);

/* Fails with a message that says why the name has no position. place says where the header is, and advice is
 * added unless the names are in another encoding. */
kjt_status kjti_header_refuse(const kjti_header *header, const char *name, int64_t position,
                              const char *place, const char *advice, kjt_error *err);

#endif
