/* Reading numbers from trimmed text, the same in every locale. */
#ifndef KJTI_NUMBERS_H
#define KJTI_NUMBERS_H

#include "text/tokens.h"

/* An exact integer from -2^63 to 2^64 - 1. */
typedef struct kjti_integer {
    uint64_t magnitude;
    bool negative;
} kjti_integer;

/* Each fails with KJT_ERR_FORMAT. A decimal integer may end in a fraction of zeros, and below 10^11 it
 * may have an exponent. */
kjt_status kjti_parse_integer(const kjti_lexer *lexer, kjti_span text, kjti_integer *value, kjt_error *err);
kjt_status kjti_parse_hex(kjti_span text, kjti_integer *value, kjt_error *err);

/* A finite number, rounded to nearest. true and false, in any case, are 1 and 0. */
kjt_status kjti_parse_number(const kjti_lexer *lexer, kjti_span text, double *value, kjt_error *err);

/* Whether text is a number like 12,345, whose mark could be decimal or could group thousands. */
bool kjti_may_be_grouped(kjti_span text, char mark);

/* The place of text, in any case, among false, true, no, yes, f, t, n and y; or -1. Odd ones are true. */
int kjti_boolean_word(kjti_span text);

/* Eight digits at once: the size of a 32-bit hash, and so of most hex ids. */
static inline bool kjti_read_eight_hex(const char *text, uint64_t *magnitude)
{
    const uint64_t each = UINT64_C(0x0101010101010101);
    uint64_t word = 0;
    memcpy(&word, text, sizeof word);
    /* Adding 0x80 - c sets the top bit of each ASCII byte that is at least c. */
    const uint64_t lower = word | 0x20 * each;
    const uint64_t digits = (word + (0x80 - '0') * each) & ~(word + (0x7f - '9') * each);
    const uint64_t letters = (lower + (0x80 - 'a') * each) & ~(lower + (0x7f - 'f') * each);
    uint64_t x = __builtin_bswap64((word & 15 * each) + 9 * (letters >> 7 & each));
    x = (x | x >> 4) & UINT64_C(0x00ff00ff00ff00ff);
    x = (x | x >> 8) & UINT64_C(0x0000ffff0000ffff);
    *magnitude = (uint32_t)(x | x >> 16);
    return ((digits | letters) & ~word & 0x80 * each) == 0x80 * each;
}

/* Nothing but digits, and few enough to be exact in a double. No digit at all reads as 0. */
static inline bool kjti_read_few_digits(kjti_span text, uint64_t *magnitude)
{
    if (text.size > 15)
        return false;
    uint64_t value = 0;
    for (int64_t i = 0; i < text.size; i++) {
        if (!kjti_is_digit(text.data[i]))
            return false;
        value = value * 10 + (uint64_t)(text.data[i] - '0');
    }
    *magnitude = value;
    return true;
}

/* The same with a decimal mark among the digits, to the bits that kjti_parse_number gives. */
static inline bool kjti_read_few_decimals(const kjti_lexer *lexer, kjti_span text, double *value)
{
    if (text.size > 15 || lexer->unsure_of_decimal)
        return false;
    int64_t digits = 0, divisor = 1, i = 0;
    for (; i < text.size && kjti_is_digit(text.data[i]); i++)
        digits = digits * 10 + (text.data[i] - '0');
    if (i == 0)
        return false;
    if (i < text.size && text.data[i] == lexer->decimal)
        for (i++; i < text.size && kjti_is_digit(text.data[i]); i++, divisor *= 10)
            digits = digits * 10 + (text.data[i] - '0');
    *value = (double)digits / (double)divisor;
    return i == text.size;
}

#endif
