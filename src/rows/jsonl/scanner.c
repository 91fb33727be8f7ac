#include "rows/jsonl/scanner.h"

#include "text/numbers.h"

kjt_status kjti_json_refuse(const kjti_json_scanner *scanner, const kjti_line *line, kjt_error *err)
{
    const int64_t offset = scanner->fault_at - line->text;
    if (offset >= line->size)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "line %" PRId64 ": the line ends where %s; each row must be whole on its line",
                         line->number, scanner->fault);
    return kjti_fail(err, KJT_ERR_FORMAT, "line %" PRId64 ", byte %" PRId64 ": %s, at '%.*s'", line->number,
                     offset + 1, scanner->fault, (int)kjti_min(line->size - offset, 20), scanner->fault_at);
}

/* ---- Strings ---- */

/* The code of an escape such as \u00e9, or -1. */
static int32_t code_unit_at(const char *at)
{
    char digits[] = "00000000";
    uint64_t code = 0;
    if (at[0] != '\\' || at[1] != 'u')
        return -1;
    memcpy(digits + 4, at + 2, 4);
    return kjti_read_eight_hex(digits, &code) ? (int32_t)code : -1;
}

/* Reads the escape at a backslash. Returns its size, or 0 if it is none. */
static int read_escape(const char *at, int32_t *code)
{
    static const char MEANINGS[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                       ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    if ((*code = (uint8_t)MEANINGS[(uint8_t)at[1]]))
        return 2;
    if ((*code = code_unit_at(at)) < 0)
        return 0;
    const int32_t low = *code >> 10 == 0xd800 >> 10 ? code_unit_at(at + 6) : 0;
    if (low < 0xdc00 || low > 0xdfff)
        return 6;
    *code = 0x10000 + ((*code & 0x3ff) << 10) + (low & 0x3ff);
    return 12;
}

static char *put_utf8(char *out, int32_t code)
{
    static const uint8_t LEADS[] = {0, 0xc0, 0xe0, 0xf0};
    int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(LEADS[tail] | code >> 6 * tail);
    while (tail-- > 0)
        *out++ = (char)(0x80 | (code >> 6 * tail & 0x3f));
    return out;
}

/* No character is longer than its escape, so the text can shrink in place. */
static char *take_string(kjti_json_scanner *scanner, char *open, kjti_json_scalar *scalar)
{
    char *at = kjti_json_skip_plain(open + 1);
    char *out = at;
    scalar->kind = KJTI_JSON_STRING;
    while (*at == '\\') {
        int32_t code = 0;
        const int size = read_escape(at, &code);
        if (size == 0)
            return kjti_json_fail(scanner, at, "a string has an escape that JSON lacks");
        if (code >= 0xd800 && code <= 0xdfff)
            scalar->kind = KJTI_JSON_HALF_PAIR;
        out = put_utf8(out, code);
        const char *plain = at + size;
        at = kjti_json_skip_plain(at + size);
        memmove(out, plain, (size_t)(at - plain));
        out += at - plain;
    }
    if (*at != '"')
        return kjti_json_fail(scanner, at,
                              *at == '\n' ? "a string is open"
                                          : "a string has a control character that is not escaped");
    scalar->text = (kjti_span){open + 1, out - open - 1};
    return kjti_json_skip_space(at + 1);
}

/* ---- Numbers and words ---- */

static char *pass_digits(char *at)
{
    return kjti_is_digit(*at) ? kjti_json_skip_digits(at) : NULL;
}

static char *take_number(kjti_json_scanner *scanner, char *start, kjti_json_scalar *scalar)
{
    char *digits = start + (*start == '-');
    char *at = pass_digits(digits);
    if (at && *digits == '0' && at - digits > 1)
        return kjti_json_fail(scanner, start, "a number has a leading zero, so it must be a string");
    if (at && *at == '.')
        at = pass_digits(at + 1);
    if (at && (*at | 0x20) == 'e')
        at = pass_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    if (!at)
        return kjti_json_fail(scanner, start, "a number lacks digits");
    *scalar = (kjti_json_scalar){KJTI_JSON_NUMBER, {start, at - start}};
    return kjti_json_skip_space(at);
}

static bool pass_word(char **at, const char *word)
{
    if (memcmp(*at, word, strlen(word)) != 0)
        return false;
    *at = kjti_json_skip_space(*at + strlen(word));
    return true;
}

char *kjti_json_take_rare_scalar(kjti_json_scanner *scanner, char *at, kjti_json_scalar *scalar)
{
    if (*at == '"')
        return take_string(scanner, at, scalar);
    if (pass_word(&at, "null") || pass_word(&at, "NaN"))
        *scalar = (kjti_json_scalar){KJTI_JSON_NULL, {"", 0}};
    else if (kjti_is_digit(*at) || (*at == '-' && at[1] != 'I'))
        return take_number(scanner, at, scalar);
    else if (pass_word(&at, "true"))
        *scalar = (kjti_json_scalar){KJTI_JSON_NUMBER, {"1", 1}};
    else if (pass_word(&at, "false"))
        *scalar = (kjti_json_scalar){KJTI_JSON_NUMBER, {"0", 1}};
    else if (pass_word(&at, "Infinity")) /* as Python writes it in CSV, so that one "missing" serves both */
        *scalar = (kjti_json_scalar){KJTI_JSON_STRING, {"inf", 3}};
    else if (pass_word(&at, "-Infinity"))
        *scalar = (kjti_json_scalar){KJTI_JSON_STRING, {"-inf", 4}};
    else
        return kjti_json_fail(scanner, at, "a value is expected");
    return at;
}

/* ---- Any value ---- */

// NOLINTNEXTLINE(misc-no-recursion): no deeper than KJTI_MAX_JSON_DEPTH
char *kjti_json_skip_value(kjti_json_scanner *scanner, char *at, int depth)
{
    kjti_json_scalar unused;
    if (kjti_json_is_scalar(at))
        return kjti_json_take_scalar(scanner, at, &unused);
    const char close = *at == '{' ? '}' : ']';
    bool more = false;
    for (at = kjti_json_enter(scanner, at, depth, &more); at && more;
         at = kjti_json_go_on(scanner, at, close, &more)) {
        if (close == '}' && !(at = kjti_json_take_key(scanner, at, &unused.text)))
            return NULL;
        at = kjti_json_is_scalar(at) ? kjti_json_take_scalar(scanner, at, &unused)
                                     : kjti_json_skip_value(scanner, at, depth + 1);
    }
    return at;
}
