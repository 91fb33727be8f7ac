/* Spelling that no locale changes. */
#ifndef KJTI_SPELLING_H
#define KJTI_SPELLING_H

#include "text/value.h"

enum {
    KJTI_VALUE_TEXT = 40
};

/* A value as a file of text would have it: a time as ISO 8601 in UTC, and no value as nothing. */
kjti_span kjti_value_text(const kjti_value *value, char room[KJTI_VALUE_TEXT]);

/* Only ASCII letters have cases here. strcasecmp would not match I with i in Turkish. */
bool kjti_equal_in_any_case(kjti_span a, kjti_span b);

#endif
