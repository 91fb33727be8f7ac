/* What the words in a column's name suggest. */
#ifndef KJTI_HINTS_H
#define KJTI_HINTS_H

#include "text/span.h"

enum {
    KJTI_SAYS_ID = 1 << 0,
    KJTI_SAYS_ROW = 1 << 1, /* an id of the row itself */
    KJTI_SAYS_CODE = 1 << 2,
    KJTI_SAYS_MEASURE = 1 << 3,
    KJTI_SAYS_TIME = 1 << 4,
    KJTI_SAYS_MOMENT = 1 << 5, /* a time, and not a length of time */
    KJTI_SAYS_LIST = 1 << 6,
    KJTI_SAYS_HISTORY = 1 << 7,
    KJTI_SAYS_TEXT = 1 << 8,
    KJTI_SAYS_TRAIT = 1 << 9,    /* of a user, an item or the setting, and so not a label */
    KJTI_SAYS_SUMMARY = 1 << 10, /* of earlier events */
    KJTI_SAYS_NOT = 1 << 11,
    KJTI_SAYS_LABEL = 1 << 12,
    KJTI_SAYS_CLICK = 1 << 13,
    KJTI_SAYS_RATING = 1 << 14,
    KJTI_SAYS_ACTION = 1 << 15,   /* that a user may take on an item */
    KJTI_SAYS_USE = 1 << 16,      /* how much the user played or watched */
    KJTI_SAYS_REACTION = 1 << 17, /* of others, to the row's event */
    KJTI_SAYS_SCORE = 1 << 18,
    KJTI_SAYS_AGE = 1 << 19,
    KJTI_SAYS_SHARE = 1 << 20, /* of a whole */

    /* Types after a colon, as in price:float. */
    KJTI_TYPED_TOKEN = 1 << 21,
    KJTI_TYPED_FLOAT = 1 << 22,
    KJTI_TYPED_SEQUENCE = 1 << 23,
};

unsigned kjti_hints_of(kjti_span name);

/* The name without a type after a colon. */
kjti_span kjti_untyped_name(kjti_span name);

/* Whether two names mean one thing, as user, userId and USER_ID:token do. */
bool kjti_names_agree(const char *a, const char *b);

/* Whether they differ only in a number at their end, as hist_1 and hist_2 do. */
bool kjti_names_are_a_series(const char *a, const char *b);

#endif
