#include "rows/profile.h"

#include "core/hash.h"
#include "text/lists.h"
#include "text/numbers.h"

const char *const kjti_null_words[] = {"NA",   "N/A",  "n/a",  "#N/A", "<NA>", "NaN", "nan",
                                       "NULL", "null", "None", "\\N",  "?",    "-",   NULL};

int kjti_null_word(kjti_span token)
{
    for (int i = 0; kjti_null_words[i]; i++)
        if (kjti_span_equal(token, kjti_span_of(kjti_null_words[i])))
            return i;
    return -1;
}

static void add_token(kjti_token_profile *tokens, const kjti_lexer *lexer, kjti_span token)
{
    token = kjti_trim(token);
    if (token.size == 0)
        return;
    const int null_word = kjti_null_word(token);
    if (null_word >= 0) {
        tokens->null_words |= 1U << null_word;
        return;
    }
    const int boolean_word = kjti_boolean_word(token);
    tokens->booleans += boolean_word >= 0;
    tokens->boolean_words |= boolean_word >= 0 ? 1U << boolean_word : 0;
    tokens->count++;
    const uint64_t bit = kjti_hash(token.data, token.size, 0) % (8 * sizeof tokens->sketch);
    tokens->sketch[bit / 64] |= UINT64_C(1) << bit % 64;

    kjti_integer integer;
    tokens->hex += (token.size == 8 || token.size == 16) && kjti_parse_hex(token, &integer, NULL) == KJT_OK;
    double number = 0;
    const bool is_code = token.size > 1 && token.data[0] == '0' && kjti_is_digit(token.data[1]);
    if (is_code || kjti_parse_number(lexer, token, &number, NULL) != KJT_OK)
        return;
    tokens->min = tokens->numbers == 0 || number < tokens->min ? number : tokens->min;
    tokens->max = tokens->numbers == 0 || number > tokens->max ? number : tokens->max;
    tokens->numbers++;
    tokens->binary += number == 0 || number == 1;
    tokens->integers += kjti_parse_integer(lexer, token, &integer, NULL) == KJT_OK;
}

void kjti_profile_add(kjti_profile *profile, const kjti_lexer *lexer, kjti_span cell)
{
    add_token(&profile->cells, lexer, cell);
    bool bracketed = false;
    for (size_t s = 0; KJTI_SPLITS[s]; s++) {
        kjti_list_syntax syntax = {{&KJTI_SPLITS[s], 1}, true};
        syntax.brackets = kjti_open_list(&syntax, cell).printed;
        bracketed |= syntax.brackets;
        kjti_list list = kjti_open_list(&syntax, cell);
        int64_t count = 0;
        for (kjti_span item; list.rest.data && kjti_take_item(&list, &item, NULL) == KJT_OK; count++)
            add_token(&profile->items[s], lexer, item);
        profile->lists[s] += count > 1;
    }
    profile->bracketed += bracketed;
}

int64_t kjti_profile_distinct(const kjti_token_profile *tokens)
{
    int64_t bits = 0;
    for (size_t i = 0; i < sizeof tokens->sketch / sizeof *tokens->sketch; i++)
        bits += __builtin_popcountll(tokens->sketch[i]);
    return bits;
}
