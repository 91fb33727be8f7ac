#include "rows/null_words.h"

const char *const kjti_null_words[] = {"NA",  "NaN",  "NULL", "\\N", "N/A", "n/a",  "#N/A", "<NA>",
                                       "nan", "null", "None", "?",   "-",   "-inf", "inf",  NULL};

int kjti_null_word(kjti_span token)
{
    if (token.size == 0 || token.size > 4 || kjti_is_digit(token.data[token.size - 1]))
        return -1;
    for (int i = 0; kjti_null_words[i]; i++)
        if (kjti_span_equal(token, kjti_span_of(kjti_null_words[i])))
            return i;
    return -1;
}
