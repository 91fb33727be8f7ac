/* What the name of a request's field stands for: a feature or dense column, a column that some read, or both;
 * and it may be the key of a join. */
#ifndef KJTI_WORDS_H
#define KJTI_WORDS_H

#include "rows/header.h"
#include "rows/layout.h"

/* Each is an index among the layout's columns, or -1. */
typedef struct kjti_word {
    int64_t feature;      /* that has this name */
    int64_t number;       /* likewise */
    int64_t first_reader; /* of the column that has this name. next_reader gives the others */
    bool is_ambiguous;    /* what has this name reads another column, and something else reads this one */

    /* A bit for each join. */
    uint64_t joins;            /* that have this name, or whose key's column has */
    uint64_t joins_of_feature; /* whose key is in the column that the feature reads */
} kjti_word;

typedef struct kjti_words {
    kjti_layout layout;
    int64_t *next_reader;
    const char *
        *names; /* of columns, and then of features and numbers. A repeated one has its word at the first */
    kjti_word *words;
    kjti_name_index index;
    kjti_header columns;
    kjti_arena arena;
} kjti_words;

/* They borrow the spec. Free the words even if this fails. */
kjt_status kjti_words_init(kjti_words *words, const kjt_spec *spec, kjt_error *err);
void kjti_words_free(kjti_words *words);

/* Columns are also found as a header's are, in any case. */
kjt_status kjti_words_find(kjti_words *words, const char *name, kjti_word *word, kjt_error *err);

#endif
