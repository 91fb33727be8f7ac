#include "spec/dialect.h"

#include "text/tokens.h"

kjti_separator kjti_separator_of(const char *text)
{
    kjti_separator separator = {.size = (int)strlen(text)};
    memcpy(separator.text, text, (size_t)separator.size);
    return separator;
}

static bool is_plain_character(const char *text)
{
    return text[0] && !text[1] && (unsigned char)text[0] < 0x80 && text[0] != '\n' && text[0] != '\r';
}

static bool is_visible_character(const char *text)
{
    return is_plain_character(text) && !kjti_is_blank(*text);
}

/* A name such as "comma" or a pattern such as "\s+", which would leave every row in one piece. */
static bool describes_a_separator(const char *text)
{
    const char *end = text;
    while ((*end | 0x20) >= 'a' && (*end | 0x20) <= 'z')
        end++;
    return text[1] && (!*end || strchr(text, '\\'));
}

static kjt_status check_separator(const char *text, kjt_error *err)
{
    const kjti_span span = kjti_span_of(text);
    if (span.size == 0 || span.size > KJTI_MAX_SEPARATOR || strpbrk(text, "\r\n") || !kjti_is_utf8(span))
        return kjti_fail(
            err, KJT_ERR_INVALID,
            "the separator is '%.20s', not 'tab' or from 1 to %d bytes of UTF-8 with no line end", text,
            KJTI_MAX_SEPARATOR);
    if (describes_a_separator(text))
        return kjti_fail(
            err, KJT_ERR_INVALID,
            "the separator is '%s', but must be 'tab' or the very characters, such as ',', ' ' or '::'",
            text);
    return KJT_OK;
}

static kjt_status check_overlap(const kjti_separator *separator, char c, const char *role, kjt_error *err)
{
    if (c && strchr(separator->text, c))
        return kjti_fail(err, KJT_ERR_INVALID, "'%c' is both %sthe separator and the %s", c,
                         separator->size > 1 ? "in " : "", role);
    return KJT_OK;
}

static kjt_status check(kjti_dialect_text stated, kjt_error *err)
{
    if (stated.separator)
        KJTI_TRY(check_separator(stated.separator, err));
    if (stated.quote && *stated.quote && !is_visible_character(stated.quote))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the quote is '%.20s', not one visible ASCII character or 'none'", stated.quote);
    if (stated.escape && !is_visible_character(stated.escape))
        return kjti_fail(err, KJT_ERR_INVALID, "the escape is '%.20s', not one visible ASCII character",
                         stated.escape);
    if (stated.decimal && strcmp(stated.decimal, ".") != 0 && strcmp(stated.decimal, ",") != 0)
        return kjti_fail(err, KJT_ERR_INVALID, "the decimal mark is '%.20s', not '.' or ','", stated.decimal);
    /* iconv would take an empty name from the locale, and drop or alter text after a suffix like //IGNORE. */
    if (stated.encoding && (!*stated.encoding || strchr(stated.encoding, '/')))
        return kjti_fail(err, KJT_ERR_INVALID, "'%.60s' is not the name of an encoding", stated.encoding);
    return KJT_OK;
}

kjt_status kjti_dialect_override(kjti_dialect *dialect, kjti_dialect_text stated, kjt_error *err)
{
    /* A shell passes '\t' and '\\' as two characters. */
    if (stated.separator && (strcmp(stated.separator, "tab") == 0 || strcmp(stated.separator, "\\t") == 0))
        stated.separator = "\t";
    if (stated.escape && strcmp(stated.escape, "\\\\") == 0)
        stated.escape = "\\";
    if (stated.quote && strcmp(stated.quote, "none") == 0)
        stated.quote = "";
    KJTI_TRY(check(stated, err));

    if (stated.separator)
        dialect->separator = kjti_separator_of(stated.separator);
    if (stated.quote)
        dialect->quote = *stated.quote;
    if (stated.escape)
        dialect->escape = *stated.escape;
    if (stated.decimal)
        dialect->decimal = *stated.decimal;
    if (stated.encoding)
        dialect->encoding = stated.encoding;
    KJTI_TRY(check_overlap(&dialect->separator, dialect->quote, "quote", err));
    return check_overlap(&dialect->separator, dialect->escape, "escape", err);
}
