/* What the first cells of a column look like, for proposing a spec. */
#ifndef KJTI_PROFILE_H
#define KJTI_PROFILE_H

#include "text/tokens.h"

/* Words that stand for no value. NULL ends the list. */
extern const char *const kjti_null_words[];

/* The token's place among them, or -1. */
int kjti_null_word(kjti_span token);

/* What may split a cell into a list. */
#define KJTI_SPLITS "|,; "

/* Counts over tokens that are not empty. */
typedef struct kjti_token_profile {
    int64_t count;
    unsigned null_words;    /* a bit for each that was seen. The other counts leave them out */
    int64_t integers;       /* without leading zeros, which would make them codes */
    int64_t numbers;        /* integers too */
    int64_t binary;         /* 0 and 1, or false and true */
    unsigned boolean_words; /* a bit for each of kjti_boolean_word that was seen */
    int64_t booleans;
    int64_t hex; /* of 8 or 16 digits */
    double min;
    double max;
    uint64_t sketch[64]; /* a bit for each token's hash */
} kjti_token_profile;

typedef struct kjti_profile {
    kjti_token_profile cells;
    kjti_token_profile items[sizeof KJTI_SPLITS - 1]; /* under each split, inside any brackets */
    int64_t lists[sizeof KJTI_SPLITS - 1];            /* cells that have several items */
    int64_t bracketed;
} kjti_profile;

void kjti_profile_add(kjti_profile *profile, const kjti_lexer *lexer, kjti_span cell);

/* About how many tokens differ: close for hundreds, and never above 4096. */
int64_t kjti_profile_distinct(const kjti_token_profile *tokens);

#endif
