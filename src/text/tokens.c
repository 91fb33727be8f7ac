#include "text/tokens.h"

#include <utf8proc.h>

enum {
    /* Normalising sorts each run of combining marks in quadratic time. No script needs more than 30. */
    MAX_MARKS_IN_A_ROW = 1000,
};

static bool is_ascii(kjti_span text)
{
    unsigned char bits = 0;
    for (int64_t i = 0; i < text.size; i++)
        bits |= (unsigned char)text.data[i];
    return bits < 0x80;
}

/* The longest run of combining marks, or -1 if the text is not UTF-8. */
static int64_t most_marks(kjti_span text)
{
    int64_t longest = 0;
    for (int64_t at = 0, run = 0; at < text.size;) {
        utf8proc_int32_t code = 0;
        const int64_t size = utf8proc_iterate((const uint8_t *)text.data + at, text.size - at, &code);
        if (size < 0)
            return -1;
        const utf8proc_category_t category = utf8proc_category(code);
        run = category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC ? run + 1 : 0;
        longest = kjti_max(longest, run);
        at += size;
    }
    return longest;
}

bool kjti_is_utf8(kjti_span text)
{
    return is_ascii(text) || most_marks(text) >= 0;
}

kjt_status kjti_refuse_encoding(kjti_span text, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_FORMAT,
                     "'%.*s' is not UTF-8; name the file's encoding with --encoding, such as windows-1252",
                     KJTI_QUOTED(text));
}

static kjt_status normalize(kjti_buffer *scratch, kjti_span token, bool fold_case, kjti_span *normal,
                            kjt_error *err)
{
    if (token.size > MAX_MARKS_IN_A_ROW && most_marks(token) > MAX_MARKS_IN_A_ROW)
        return kjti_fail(err, KJT_ERR_LIMIT, "a token has more than %d combining marks in a row",
                         MAX_MARKS_IN_A_ROW);
    const utf8proc_option_t options =
        UTF8PROC_STABLE | UTF8PROC_COMPOSE | (fold_case ? UTF8PROC_CASEFOLD : 0);
    for (int64_t room = token.size;;) {
        /* One more, for the terminator that reencoding writes. */
        utf8proc_int32_t *codes = kjti_buffer_reuse(scratch, room + 1, sizeof *codes, err);
        if (!codes)
            return KJT_ERR_NO_MEMORY;
        const int64_t count =
            utf8proc_decompose((const uint8_t *)token.data, token.size, codes, room, options);
        if (count < 0)
            return kjti_refuse_encoding(token, err);
        if (count <= room) {
            *normal = (kjti_span){scratch->data, utf8proc_reencode(codes, count, options)};
            return KJT_OK;
        }
        room = count;
    }
}

/* pandas writes the integers of a column that has gaps as 12.0. */
static kjti_span without_zero_fraction(kjti_span token)
{
    int64_t mark = token.size - 1;
    while (mark > 0 && token.data[mark] == '0')
        mark--;
    if (mark <= 0 || mark == token.size - 1 || token.data[mark] != '.')
        return token;
    const int64_t first = token.data[0] == '-';
    if (first == mark || (token.data[first] == '0' && mark - first > 1))
        return token;
    for (int64_t i = first; i < mark; i++)
        if (!kjti_is_digit(token.data[i]))
            return token;
    return (kjti_span){token.data, mark};
}

kjt_status kjti_canonical_token(kjti_lexer *lexer, kjti_span token, bool fold_case, kjti_span *canonical,
                                kjt_error *err)
{
    if (!is_ascii(token))
        return normalize(&lexer->scratch, token, fold_case, canonical, err);
    *canonical = without_zero_fraction(token);
    if (!fold_case)
        return KJT_OK;
    char *lower = kjti_buffer_reuse(&lexer->scratch, canonical->size, 1, err);
    if (!lower)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < canonical->size; i++)
        lower[i] =
            (char)(token.data[i] >= 'A' && token.data[i] <= 'Z' ? token.data[i] | 0x20 : token.data[i]);
    canonical->data = lower;
    return KJT_OK;
}

const char *kjti_unicode_version(void)
{
    return utf8proc_unicode_version();
}

kjti_span kjti_integer_text(int64_t value, char room[KJTI_INTEGER_TEXT])
{
    static const char pairs[] =
        "0001020304050607080910111213141516171819202122232425262728293031323334353637383940414243444546474849"
        "5051525354555657585960616263646566676869707172737475767778798081828384858687888990919293949596979899";
    char *first = room + KJTI_INTEGER_TEXT;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    /* Each division waits for the one before, so long numbers lose four digits to each. */
    for (; rest >= 10000; rest /= 10000) {
        const size_t high = (uint32_t)(rest % 10000) / 100, low = (uint32_t)(rest % 10000) % 100;
        first -= 4;
        memcpy(first, &pairs[2 * high], 2);
        memcpy(first + 2, &pairs[2 * low], 2);
    }
    do
        *--first = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);
    if (value < 0)
        *--first = '-';
    return (kjti_span){first, room + KJTI_INTEGER_TEXT - first};
}
