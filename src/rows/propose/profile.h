/* Going through the tokens of a column, and counting what they look like. */
#ifndef KJTI_PROFILE_H
#define KJTI_PROFILE_H

#include "rows/propose/excerpt.h"
#include "text/lists.h"

/* How cells are cut into tokens. All zero: a cell is one. */
typedef struct kjti_cutting {
    kjti_list_syntax list;
    kjti_span before_suffix; /* each item ends in this, and then a weight or a label */
} kjti_cutting;

/* Set the first three fields, and step if it is to look at only some rows. */
typedef struct kjti_walk {
    const kjti_excerpt *excerpt;
    int64_t column;
    const kjti_cutting *cutting; /* or NULL */
    int64_t step;

    int64_t row; /* of the latest token */
    kjti_span suffix;
    bool broken; /* some list could not be read */
    int64_t next_row;
    kjti_list list;
} kjti_walk;

/* Gives the next token that is not empty. */
bool kjti_next_token(kjti_walk *walk, kjti_span *token);

/* A step that spreads a couple of thousand rows over the excerpt. */
static inline int64_t kjti_glance(const kjti_excerpt *excerpt)
{
    return (excerpt->num_rows / 2000) | 1;
}

/* Counts distinct hashes, up to a bound that is above the rows of any excerpt. */
typedef struct kjti_tally {
    kjti_buffer slots;
    int64_t size;
    int64_t distinct;
} kjti_tally;

kjt_status kjti_tally_reset(kjti_tally *tally, const kjti_walk *walk, kjt_error *err);
void kjti_tally_note(kjti_tally *tally, uint64_t hash);

enum {
    KJTI_MAX_STRAYS = 4
};

/* A few distinct tokens that are not like the others in their column. */
typedef struct kjti_strays {
    kjti_span tokens[KJTI_MAX_STRAYS];
    int count;
    bool too_many;
} kjti_strays;

void kjti_add_stray(kjti_strays *strays, kjti_span token);

typedef struct kjti_profile {
    unsigned null_words; /* a bit for each that was seen. The counts leave them out */
    int64_t count;
    int64_t filled; /* rows that have a token */
    int64_t lists;  /* and those that have several */
    int64_t distinct;
    bool broken;

    int64_t numbers;  /* without leading zeros, which would make them codes */
    int64_t integers; /* among those */
    int64_t halves;   /* multiples of 0.5 */
    kjti_strays not_numbers;
    double min, max, mean, std;
    int64_t falls;  /* numbers below the one before */
    int64_t counts; /* numbers one above the one before */

    int64_t booleans;       /* words */
    int64_t trues;          /* among those */
    unsigned boolean_words; /* a bit for each of kjti_boolean_word that was seen */
    int64_t hex;            /* of 8 or 16 digits */
    int64_t with_digits;
    int64_t spaces;
    int64_t bytes;
    kjti_span bad_text; /* the first token that is not UTF-8 */
    int64_t bad_text_row;
} kjti_profile;

kjt_status kjti_profile_of(kjti_walk walk, kjti_tally *tally, kjti_profile *profile, kjt_error *err);

/* False for a code such as 05201. */
bool kjti_read_plain_number(const kjti_lexer *lexer, kjti_span token, double *number);

static inline bool kjti_all_numbers(const kjti_profile *tokens)
{
    return tokens->count > 0 && tokens->numbers == tokens->count;
}

static inline bool kjti_all_integers(const kjti_profile *tokens)
{
    return tokens->count > 0 && tokens->integers == tokens->count;
}

static inline bool kjti_all_hex(const kjti_profile *tokens)
{
    return tokens->hex == tokens->count && tokens->integers < tokens->count;
}

/* But for a few words, which can be listed as missing. */
static inline bool kjti_mostly_numbers(const kjti_profile *tokens)
{
    return tokens->count > 0 && !tokens->not_numbers.too_many && 10 * tokens->numbers >= 8 * tokens->count;
}

/* Words of one pair. A lone letter, such as F, is more likely one of several categories. */
static inline bool kjti_all_booleans(const kjti_profile *tokens)
{
    const unsigned words = tokens->boolean_words;
    return tokens->count > 0 && tokens->booleans == tokens->count &&
           (words <= 3 || words == 3 << 2 || words == 3 << 4 || words == 3 << 6);
}

/* Nothing but 0 and 1, or false and true. */
static inline bool kjti_all_bits(const kjti_profile *tokens)
{
    return kjti_all_numbers(tokens) && (kjti_all_integers(tokens) || kjti_all_booleans(tokens)) &&
           tokens->min >= 0 && tokens->max <= 1;
}

static inline bool kjti_is_skewed(const kjti_profile *tokens)
{
    return tokens->min >= 0 && tokens->max >= 20 && tokens->std >= 0.8 * tokens->mean;
}

#endif
