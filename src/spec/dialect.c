#include "spec/dialect.h"

#include "core/error.h"
#include "text/span.h"

static bool is_plain_character(const char *text)
{
    return text[0] && !text[1] && (unsigned char)text[0] < 0x80 && text[0] != '\n' && text[0] != '\r';
}

kjt_status kjti_dialect_override(kjti_dialect *dialect, const char *separator, const char *quote,
                                 const char *decimal, const char *encoding, kjt_error *err)
{
    /* A shell passes '\t' as two characters. */
    if (separator && (strcmp(separator, "tab") == 0 || strcmp(separator, "\\t") == 0))
        separator = "\t";
    if (quote && strcmp(quote, "none") == 0)
        quote = "";
    if (separator && !is_plain_character(separator))
        return kjti_fail(err, KJT_ERR_INVALID, "the separator is '%.20s', not one ASCII character or 'tab'",
                         separator);
    if (quote && *quote && (!is_plain_character(quote) || kjti_is_blank(*quote)))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the quote is '%.20s', not one visible ASCII character or 'none'", quote);
    if (decimal && strcmp(decimal, ".") != 0 && strcmp(decimal, ",") != 0)
        return kjti_fail(err, KJT_ERR_INVALID, "the decimal mark is '%.20s', not '.' or ','", decimal);
    /* iconv would take an empty name from the locale, and drop or alter text after a suffix like //IGNORE. */
    if (encoding && (!*encoding || strchr(encoding, '/')))
        return kjti_fail(err, KJT_ERR_INVALID, "'%.60s' is not the name of an encoding", encoding);

    if (separator)
        dialect->separator = *separator;
    if (quote)
        dialect->quote = *quote;
    if (decimal)
        dialect->decimal = *decimal;
    if (encoding)
        dialect->encoding = encoding;
    if (dialect->separator && dialect->separator == dialect->quote)
        return kjti_fail(err, KJT_ERR_INVALID, "'%c' is both the separator and the quote", dialect->quote);
    return KJT_OK;
}
