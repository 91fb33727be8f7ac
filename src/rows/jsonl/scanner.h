/* JSON's grammar (RFC 8259), over one line. Python's NaN and Infinity are accepted too.
 *
 * Each step takes the place where something begins, and returns the place of the next token. If the text is
 * broken, it returns NULL and the scanner says why. */
#ifndef KJTI_JSONL_SCANNER_H
#define KJTI_JSONL_SCANNER_H

#include "rows/lines.h"

enum {
    KJTI_MAX_JSON_DEPTH = 128 /* objects and arrays inside one another, counting the row */
};

typedef struct kjti_json_scanner {
    const char *fault;
    const char *fault_at;
} kjti_json_scanner;

typedef enum kjti_json_kind {
    KJTI_JSON_NULL, /* or NaN */
    KJTI_JSON_STRING,
    KJTI_JSON_HALF_PAIR, /* a string with an escape that is half of a surrogate pair */
    KJTI_JSON_NUMBER,    /* or a boolean, as 0 or 1 */
} kjti_json_kind;

typedef struct kjti_json_scalar {
    kjti_json_kind kind;
    kjti_span text; /* a string is unescaped where it lies, and a number is as it was written */
} kjti_json_scalar;

static inline char *kjti_json_fail(kjti_json_scanner *scanner, const char *at, const char *fault)
{
    *scanner = (kjti_json_scanner){fault, at};
    return NULL;
}

/* Reports the scanner's fault as KJT_ERR_FORMAT. */
kjt_status kjti_json_refuse(const kjti_json_scanner *scanner, const kjti_line *line, kjt_error *err);

static inline char *kjti_json_skip_space(char *at)
{
    while (kjti_is_blank(*at))
        at++;
    return at;
}

/* ---- Scalars ---- */

/* The first quote, backslash or control character. */
static inline char *kjti_json_skip_plain(char *at)
{
    for (;; at += 16) {
        const kjti_bytes16 bytes = kjti_load_bytes16(at);
        const int place = kjti_first_hit((kjti_bytes16)((bytes == '"') | (bytes == '\\') | (bytes < ' ')));
        if (place < 16)
            return at + place;
    }
}

static inline char *kjti_json_skip_digits(char *at)
{
    for (;; at += 16) {
        const int place = kjti_first_hit((kjti_bytes16)(kjti_load_bytes16(at) - '0' > 9));
        if (place < 16)
            return at + place;
    }
}

/* What kjti_json_take_scalar does with all but plain strings and counts. */
char *kjti_json_take_rare_scalar(kjti_json_scanner *scanner, char *at, kjti_json_scalar *scalar);

static inline char *kjti_json_take_scalar(kjti_json_scanner *scanner, char *at, kjti_json_scalar *scalar)
{
    if (*at == '"') {
        char *close = kjti_json_skip_plain(at + 1);
        *scalar = (kjti_json_scalar){KJTI_JSON_STRING, {at + 1, close - at - 1}};
        if (*close == '"')
            return kjti_json_skip_space(close + 1);
    } else {
        char *end = kjti_json_skip_digits(at);
        *scalar = (kjti_json_scalar){KJTI_JSON_NUMBER, {at, end - at}};
        if ((end > at) & ((*at != '0') | (end == at + 1)) & (*end != '.') & ((*end | 0x20) != 'e'))
            return kjti_json_skip_space(end);
    }
    return kjti_json_take_rare_scalar(scanner, at, scalar);
}

/* ---- Objects and arrays ---- */

/* Passes the bracket that opens one, which lies inside depth others. more says whether it holds anything; if
 * not, its end is passed too. */
static inline char *kjti_json_enter(kjti_json_scanner *scanner, char *at, int depth, bool *more)
{
    _Static_assert(KJTI_MAX_JSON_DEPTH == 128, "the message gives the limit");
    if (depth == KJTI_MAX_JSON_DEPTH)
        return kjti_json_fail(scanner, at, "objects and arrays are nested deeper than the limit of 128");
    const char close = *at == '{' ? '}' : ']';
    at = kjti_json_skip_space(at + 1);
    *more = *at != close;
    return *more ? at : kjti_json_skip_space(at + 1);
}

/* Passes a key and its colon. */
static inline char *kjti_json_take_key(kjti_json_scanner *scanner, char *at, kjti_span *key)
{
    if (*at != '"')
        return kjti_json_fail(scanner, at, "a key in double quotes is expected");
    kjti_json_scalar scalar;
    if (!(at = kjti_json_take_scalar(scanner, at, &scalar)))
        return NULL;
    *key = scalar.text;
    return *at == ':' ? kjti_json_skip_space(at + 1) : kjti_json_fail(scanner, at, "':' is expected");
}

/* Passes the comma or the closing bracket that follows a value. at may be NULL. */
static inline char *kjti_json_go_on(kjti_json_scanner *scanner, char *at, char close, bool *more)
{
    if (!at)
        return NULL;
    *more = *at == ',';
    if (!*more && *at != close)
        return kjti_json_fail(scanner, at,
                              close == '}' ? "',' or '}' is expected" : "',' or ']' is expected");
    return kjti_json_skip_space(at + 1);
}

static inline bool kjti_json_is_scalar(const char *at)
{
    return *at != '{' && *at != '[';
}

/* Checks any value, and passes it. */
char *kjti_json_skip_value(kjti_json_scanner *scanner, char *at, int depth);

#endif
