#include "rows/profile.h"

#include "core/hash.h"
#include "text/numbers.h"

const char *const kjti_null_words[] = {"NA",   "N/A",  "n/a",  "#N/A", "<NA>", "NaN", "nan",
                                       "NULL", "null", "None", "\\N",  "?",    "-",   NULL};

static void add_token(kjti_token_profile *tokens, const kjti_lexer *lexer, kjti_span token)
{
    token = kjti_trim(token);
    if (token.size == 0)
        return;
    for (unsigned i = 0; kjti_null_words[i]; i++) {
        if (kjti_span_equal(token, kjti_span_of(kjti_null_words[i]))) {
            tokens->null_words |= 1U << i;
            return;
        }
    }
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
    cell = kjti_trim(cell);
    if (cell.size >= 2 && cell.data[0] == '[' && cell.data[cell.size - 1] == ']') {
        cell = (kjti_span){cell.data + 1, cell.size - 2};
        profile->bracketed++;
    }
    for (size_t s = 0; KJTI_SPLITS[s]; s++) {
        int64_t start = 0;
        for (int64_t at = 0; at < cell.size; at++) {
            if (cell.data[at] == KJTI_SPLITS[s]) {
                add_token(&profile->items[s], lexer, (kjti_span){cell.data + start, at - start});
                start = at + 1;
            }
        }
        add_token(&profile->items[s], lexer, (kjti_span){cell.data + start, cell.size - start});
        profile->lists[s] += start > 0;
    }
}

int64_t kjti_profile_distinct(const kjti_token_profile *tokens)
{
    int64_t bits = 0;
    for (size_t i = 0; i < sizeof tokens->sketch / sizeof *tokens->sketch; i++)
        bits += __builtin_popcountll(tokens->sketch[i]);
    return bits;
}
