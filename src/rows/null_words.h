/* Words that commonly stand for no value. Only guesses use them: a spec lists its own. */
#ifndef KJTI_NULL_WORDS_H
#define KJTI_NULL_WORDS_H

#include "text/span.h"

/* NULL ends the list. */
extern const char *const kjti_null_words[];

enum {
    KJTI_USUAL_NULL_WORDS = 0xf /* a bit for each of the first, which are the most common */
};

/* The token's place among them, or -1. */
int kjti_null_word(kjti_span token);

#endif
