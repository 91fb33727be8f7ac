#include "text/numbers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_NUMBER_SIZE = 400, /* bytes: any double fits without an exponent */
    MAX_EXPONENT = 99999,
    EXACT_DIGITS = 15,
    EXACT_POWERS = 22,
};

static const char *skip_sign(const char *next, const char *end, bool *negative)
{
    *negative = next < end && *next == '-';
    return next < end && (*next == '-' || *next == '+') ? next + 1 : next;
}

static const char *skip_run(const char *next, const char *end, char low, char high)
{
    while (next < end && *next >= low && *next <= high)
        next++;
    return next;
}

/* Whether the decimal mark could as well separate thousands, as in 12,345. */
static bool looks_grouped(const kjti_lexer *lexer, const char *digits, const char *mark, const char *end)
{
    return lexer->unsure_of_decimal && mark - digits >= 1 && mark - digits <= 3 && *digits != '0' &&
           end - mark == 4;
}

bool kjti_may_be_grouped(kjti_span text, char mark)
{
    bool negative = false;
    const char *end = text.data + text.size;
    const char *digits = skip_sign(text.data, end, &negative);
    const char *next = skip_run(digits, end, '0', '9');
    return looks_grouped(&(kjti_lexer){.unsure_of_decimal = true}, digits, next, end) && *next == mark &&
           skip_run(next + 1, end, '0', '9') == end;
}

static kjt_status refuse(const kjti_lexer *lexer, kjti_span text, const char *wanted, kjt_error *err)
{
    const char other_mark = lexer->decimal == '.' ? ',' : '.';
    if (!kjti_is_utf8(text))
        return kjti_refuse_encoding(text, err);
    if (lexer->unsure_of_decimal && kjti_may_be_grouped(text, lexer->decimal))
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "in '%.*s', the point may group thousands, to judge by the file's other numbers; save "
            "it without grouping, or if it is a decimal point, give --decimal '.'",
            KJTI_QUOTED(text));
    if (lexer->decimal && memchr(text.data, other_mark, (size_t)text.size))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "'%.*s' is not %s. The decimal mark is '%c', which --decimal can change; digits "
                         "cannot be grouped in thousands, and a list needs \"split\"%s",
                         KJTI_QUOTED(text), wanted, lexer->decimal,
                         text.data[0] == '[' ? " and \"brackets\"" : "");
    return kjti_fail(err, KJT_ERR_FORMAT, "'%.*s' is not %s; if it means no value, list it in \"missing\"",
                     KJTI_QUOTED(text), wanted);
}

static kjt_status refuse_size(kjti_span text, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_FORMAT,
                     "'%.*s' does not fit in 64 bits; \"ids\": \"hash\" takes any length", KJTI_QUOTED(text));
}

/* Each digit's value plus one. A table, because branches on random digits would be mispredicted. */
static const uint8_t HEX_DIGITS[256] = {
    ['0'] = 1,  2,  3,  4,  5,  6,  7, 8, 9, 10, //
    ['A'] = 11, 12, 13, 14, 15, 16,              //
    ['a'] = 11, 12, 13, 14, 15, 16,
};

kjt_status kjti_parse_hex(kjti_span text, kjti_integer *value, kjt_error *err)
{
    value->negative = false;
    if (text.size == 8 && kjti_read_eight_hex(text.data, &value->magnitude))
        return KJT_OK;
    const char *next = text.data;
    const char *end = next + text.size;
    if (text.size > 2 && (next[1] | 0x20) == 'x' && next[0] == '0')
        next += 2;
    while (end - next > 16 && *next == '0')
        next++;
    const bool overflow = end - next > 16;
    uint64_t magnitude = 0;
    uint64_t all_digits = 0;
    for (; next < end; next++) {
        const uint64_t digit = HEX_DIGITS[(uint8_t)*next] - UINT64_C(1);
        all_digits |= digit;
        magnitude = magnitude << 4 | digit;
    }
    if (all_digits > 15 || text.size == 0)
        return refuse(&(kjti_lexer){0}, text, "a hexadecimal integer", err);
    *value = (kjti_integer){magnitude, false};
    return overflow ? refuse_size(text, err) : KJT_OK;
}

/* A number taken apart: the digits of whole and fraction, as one integer, times ten to the exponent. */
typedef struct decimal_parts {
    bool negative;
    kjti_span whole;
    kjti_span fraction;
    uint64_t digits; /* wraps if there are many */
    int exponent;
} decimal_parts;

static const char *read_digits(const char *next, const char *end, kjti_span *run, uint64_t *digits)
{
    run->data = next;
    for (; next < end && kjti_is_digit(*next); next++)
        *digits = *digits * 10 + (uint64_t)(*next - '0');
    run->size = next - run->data;
    return next;
}

static bool take_apart(const kjti_lexer *lexer, kjti_span text, decimal_parts *parts)
{
    const char *end = text.data + text.size;
    const char *next = skip_sign(text.data, end, &parts->negative);
    next = read_digits(next, end, &parts->whole, &parts->digits);
    parts->fraction.data = next;
    if (next < end && *next == lexer->decimal) {
        if (looks_grouped(lexer, parts->whole.data, next, end))
            return false;
        next = read_digits(next + 1, end, &parts->fraction, &parts->digits);
    }
    if (end - next > 1 && (*next | 0x20) == 'e' && kjti_is_digit(end[-1])) {
        bool negative = false;
        for (next = skip_sign(next + 1, end, &negative); next < end && kjti_is_digit(*next); next++)
            parts->exponent = (int)kjti_min(parts->exponent * 10 + (*next - '0'), MAX_EXPONENT);
        parts->exponent *= negative ? -1 : 1;
    }
    parts->exponent -= (int)parts->fraction.size;
    return next == end && parts->whole.size + parts->fraction.size > 0;
}

static double magnitude_of(const decimal_parts *parts)
{
    static const double powers[EXACT_POWERS + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    /* Both operands are exact, so the one rounding is the right one. */
    if (parts->whole.size + parts->fraction.size <= EXACT_DIGITS && abs(parts->exponent) <= EXACT_POWERS)
        return parts->exponent < 0 ? (double)(int64_t)parts->digits / powers[-parts->exponent]
                                   : (double)(int64_t)parts->digits * powers[parts->exponent];
    /* Written without a decimal mark, the number reads alike in every locale. */
    char plain[MAX_NUMBER_SIZE + 16];
    (void)snprintf(plain, sizeof plain, "%.*s%.*se%d", (int)parts->whole.size, parts->whole.data,
                   (int)parts->fraction.size, parts->fraction.data, parts->exponent);
    return strtod(plain, NULL);
}

/* R writes 100000 as 1e+05. Spreadsheets write 1.23457E+15 for an id that they have shortened, from 10^11 on.
 */
static kjt_status parse_with_exponent(const decimal_parts *parts, kjti_span text, kjti_integer *value,
                                      kjt_error *err)
{
    const int64_t num_digits = parts->whole.size + parts->fraction.size;
    bool whole = true;
    for (int64_t i = kjti_max(num_digits + parts->exponent, 0); i < num_digits; i++)
        whole &= (i < parts->whole.size ? parts->whole.data[i]
                                        : parts->fraction.data[i - parts->whole.size]) == '0';
    const double magnitude = magnitude_of(parts);
    if (!whole)
        return kjti_fail(err, KJT_ERR_FORMAT, "'%.*s' is not an integer", KJTI_QUOTED(text));
    if (magnitude >= 1e11)
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "'%.*s' is not an integer but has an exponent, and may have lost digits; save ids in full",
            KJTI_QUOTED(text));
    *value = (kjti_integer){(uint64_t)magnitude, parts->negative};
    return KJT_OK;
}

kjt_status kjti_parse_integer(const kjti_lexer *lexer, kjti_span text, kjti_integer *value, kjt_error *err)
{
    const char *end = text.data + text.size;
    const char *digits = skip_sign(text.data, end, &value->negative);
    const char *next = digits;
    uint64_t magnitude = 0;
    bool overflow = false;
    for (; next < end && kjti_is_digit(*next); next++) {
        overflow |= __builtin_mul_overflow(magnitude, 10, &magnitude);
        overflow |= __builtin_add_overflow(magnitude, (uint64_t)(*next - '0'), &magnitude);
    }
    const bool whole =
        next == end || (*next == lexer->decimal && end - next > 1 &&
                        skip_run(next + 1, end, '0', '0') == end && !looks_grouped(lexer, digits, next, end));
    decimal_parts parts = {0};
    if (next > digits && !whole && text.size <= MAX_NUMBER_SIZE && take_apart(lexer, text, &parts) &&
        parts.fraction.data + parts.fraction.size < end)
        return parse_with_exponent(&parts, text, value, err);
    if (next == digits || !whole)
        return refuse(lexer, text, "an integer", err);
    if (overflow || (value->negative && magnitude > UINT64_C(1) << 63))
        return refuse_size(text, err);
    value->magnitude = magnitude;
    return KJT_OK;
}

static bool is_word(kjti_span text, const char *lower)
{
    int64_t i = 0;
    while (i < text.size && (text.data[i] | 0x20) == lower[i])
        i++;
    return i == text.size && !lower[i];
}

int kjti_boolean_word(kjti_span text)
{
    static const char *const words[] = {"false", "true", "no", "yes", "f", "t", "n", "y"};
    for (int i = 0; i < (int)(sizeof words / sizeof *words); i++)
        if (is_word(text, words[i]))
            return i;
    return -1;
}

kjt_status kjti_parse_number(const kjti_lexer *lexer, kjti_span text, double *value, kjt_error *err)
{
    if (kjti_read_few_decimals(lexer, text, value))
        return KJT_OK;
    decimal_parts parts = {0};
    if (text.size > MAX_NUMBER_SIZE || !take_apart(lexer, text, &parts)) {
        *value = is_word(text, "true");
        return *value != 0 || is_word(text, "false") ? KJT_OK : refuse(lexer, text, "a number", err);
    }
    const double magnitude = magnitude_of(&parts);
    if (isinf(magnitude))
        return kjti_fail(err, KJT_ERR_FORMAT, "'%.*s' is too large a number", KJTI_QUOTED(text));
    *value = parts.negative ? -magnitude : magnitude;
    return KJT_OK;
}
