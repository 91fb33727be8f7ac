/* How a file of text is written, as a spec or a caller states it. */
#ifndef KJTI_DIALECT_H
#define KJTI_DIALECT_H

#include <kjt/core.h>

/* Where separator or decimal is 0, the file decides. */
typedef struct kjti_dialect {
    char separator;
    char quote;  /* 0: none */
    char escape; /* comes before a quote inside a field. 0: not stated, so the quote is doubled */
    char decimal;
    const char *encoding;
} kjti_dialect;

/* The same, spelled as in kjt_file_desc. NULL is not stated. */
typedef struct kjti_dialect_text {
    const char *separator;
    const char *quote;
    const char *escape;
    const char *decimal;
    const char *encoding;
} kjti_dialect_text;

kjt_status kjti_dialect_override(kjti_dialect *dialect, kjti_dialect_text stated, kjt_error *err);

#endif
