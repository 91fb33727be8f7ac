/* How a file of text is written, as a spec or a caller states it. */
#ifndef KJTI_DIALECT_H
#define KJTI_DIALECT_H

#include <kjt/core.h>

enum {
    KJTI_MAX_SEPARATOR = 16 /* bytes */
};

/* What lies between the cells of a row. */
typedef struct kjti_separator {
    char text[KJTI_MAX_SEPARATOR + 1];
    int size;
    bool merges_runs; /* of spaces: a run is one separator, and none at either end of a line */
} kjti_separator;

/* The text must fit. */
kjti_separator kjti_separator_of(const char *text);

/* Whether it is that one character. */
static inline bool kjti_separator_is(const kjti_separator *separator, char c)
{
    return separator->size == 1 && separator->text[0] == c;
}

/* Where the separator is empty or decimal is 0, the file decides. */
typedef struct kjti_dialect {
    kjti_separator separator;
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
