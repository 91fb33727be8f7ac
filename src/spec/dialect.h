/* How a file of text is written, as a spec or a caller states it. */
#ifndef KJTI_DIALECT_H
#define KJTI_DIALECT_H

#include <kjt/core.h>

/* Where separator or decimal is 0, the file decides. */
typedef struct kjti_dialect {
    char separator;
    char quote; /* 0: none */
    char decimal;
    const char *encoding;
} kjti_dialect;

/* Sets the fields that are not NULL, spelled as in kjt_file_desc. */
kjt_status kjti_dialect_override(kjti_dialect *dialect, const char *separator, const char *quote,
                                 const char *decimal, const char *encoding, kjt_error *err);

#endif
