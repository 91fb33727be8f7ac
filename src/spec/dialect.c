#include "spec/dialect.h"

#include "core/error.h"
#include "text/span.h"

static bool is_plain_character(const char *text)
{
    return text[0] && !text[1] && (unsigned char)text[0] < 0x80 && text[0] != '\n' && text[0] != '\r';
}

static bool is_visible_character(const char *text)
{
    return is_plain_character(text) && !kjti_is_blank(*text);
}

static kjt_status check(kjti_dialect_text stated, kjt_error *err)
{
    if (stated.separator && !is_plain_character(stated.separator))
        return kjti_fail(err, KJT_ERR_INVALID, "the separator is '%.20s', not one ASCII character or 'tab'",
                         stated.separator);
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
        dialect->separator = *stated.separator;
    if (stated.quote)
        dialect->quote = *stated.quote;
    if (stated.escape)
        dialect->escape = *stated.escape;
    if (stated.decimal)
        dialect->decimal = *stated.decimal;
    if (stated.encoding)
        dialect->encoding = stated.encoding;
    if (dialect->separator && (dialect->separator == dialect->quote || dialect->separator == dialect->escape))
        return kjti_fail(err, KJT_ERR_INVALID, "'%c' is both the separator and the %s", dialect->separator,
                         dialect->separator == dialect->quote ? "quote" : "escape");
    return KJT_OK;
}
