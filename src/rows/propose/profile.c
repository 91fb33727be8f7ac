#include "rows/propose/profile.h"

#include <math.h>

#include "core/hash.h"
#include "rows/null_words.h"
#include "text/numbers.h"

enum {
    MOST_DISTINCT = 1 << 18,
    ITEMS_IN_A_ROW = 256, /* that a tally has room for */
};

/* ---- Walking ---- */

static bool next_item(kjti_walk *walk, kjti_span *item)
{
    while (!walk->list.rest.data) {
        if (walk->next_row >= walk->excerpt->num_rows)
            return false;
        walk->row = walk->next_row;
        walk->next_row += kjti_max(walk->step, 1);
        *item = kjti_excerpt_cell(walk->excerpt, walk->row, walk->column);
        if (!walk->cutting || walk->cutting->list.split.size == 0)
            return true;
        walk->list = kjti_open_list(&walk->cutting->list, *item);
    }
    if (kjti_take_item(&walk->list, item, NULL) != KJT_OK) {
        walk->broken = true;
        walk->list.rest.data = NULL;
        *item = kjti_span_of("");
    }
    return true;
}

bool kjti_next_token(kjti_walk *walk, kjti_span *token)
{
    while (next_item(walk, token)) {
        walk->suffix = kjti_span_of("");
        if (walk->cutting && walk->cutting->before_suffix.size > 0)
            (void)kjti_cut_weight(token, walk->cutting->before_suffix, &walk->suffix);
        *token = kjti_trim(*token);
        if (token->size > 0)
            return true;
    }
    return false;
}

/* ---- Counting ---- */

kjt_status kjti_tally_reset(kjti_tally *tally, const kjti_walk *walk, kjt_error *err)
{
    const int64_t rows = walk->excerpt->num_rows / kjti_max(walk->step, 1) + 1;
    const bool has_lists = walk->cutting && walk->cutting->list.split.size > 0;
    tally->size = kjti_hash_table_size(kjti_min(has_lists ? rows * ITEMS_IN_A_ROW : rows, MOST_DISTINCT));
    tally->distinct = 0;
    if (!kjti_buffer_reuse(&tally->slots, tally->size, sizeof(uint64_t), err))
        return KJT_ERR_NO_MEMORY;
    memset(tally->slots.data, 0, (size_t)tally->size * sizeof(uint64_t));
    return KJT_OK;
}

void kjti_tally_note(kjti_tally *tally, uint64_t hash)
{
    if (2 * tally->distinct >= tally->size)
        return;
    uint64_t *slots = (uint64_t *)tally->slots.data;
    const uint64_t mask = (uint64_t)tally->size - 1;
    const uint64_t mark = hash | UINT64_C(1) << 63;
    uint64_t at = hash & mask;
    while (slots[at] && slots[at] != mark)
        at = (at + 1) & mask;
    tally->distinct += !slots[at];
    slots[at] = mark;
}

void kjti_add_stray(kjti_strays *strays, kjti_span token)
{
    for (int i = 0; i < strays->count && !strays->too_many; i++)
        if (kjti_span_equal(strays->tokens[i], token))
            return;
    strays->too_many = strays->too_many || strays->count == KJTI_MAX_STRAYS || token.size > 40 ||
                       !kjti_is_utf8(token) || memchr(token.data, 0, (size_t)token.size);
    if (!strays->too_many)
        strays->tokens[strays->count++] = token;
}

bool kjti_read_plain_number(const kjti_lexer *lexer, kjti_span token, double *number)
{
    const bool is_code = token.size > 1 && token.data[0] == '0' && kjti_is_digit(token.data[1]);
    return !is_code && kjti_parse_number(lexer, token, number, NULL) == KJT_OK;
}

/* Until the end, std holds the sum of squares about the mean. */
static void add_number(kjti_profile *profile, double number, double before)
{
    const bool first = profile->numbers++ == 0;
    profile->min = first ? number : fmin(number, profile->min);
    profile->max = first ? number : fmax(number, profile->max);
    profile->falls += !first && number < before;
    profile->counts += !first && number == before + 1;
    profile->halves += 2 * number == floor(2 * number);
    const double distance = number - profile->mean;
    profile->mean += distance / (double)profile->numbers;
    profile->std += distance * (number - profile->mean);
}

static void add_spelling(kjti_profile *profile, kjti_span token, int64_t row)
{
    bool has_digit = false;
    bool is_ascii = true;
    for (int64_t i = 0; i < token.size; i++) {
        has_digit |= kjti_is_digit(token.data[i]);
        is_ascii &= (unsigned char)token.data[i] < 0x80;
        profile->spaces += token.data[i] == ' ';
    }
    profile->with_digits += has_digit;
    profile->bytes += token.size;
    if (!is_ascii && !profile->bad_text.data && !kjti_is_utf8(token)) {
        profile->bad_text = token;
        profile->bad_text_row = row;
    }
    const int word = has_digit ? -1 : kjti_boolean_word(token);
    profile->booleans += word >= 0;
    profile->trues += word >= 0 && word % 2 == 1;
    profile->boolean_words |= word >= 0 ? 1U << word : 0;
    kjti_integer integer;
    profile->hex += (token.size == 8 || token.size == 16) && kjti_parse_hex(token, &integer, NULL) == KJT_OK;
}

/* Returns a hash, under which 12 and 12.0 are one. */
static uint64_t add_value(kjti_profile *profile, const kjti_lexer *lexer, kjti_span token, double *latest)
{
    double number = 0;
    kjti_integer integer;
    if (!kjti_read_plain_number(lexer, token, &number)) {
        kjti_add_stray(&profile->not_numbers, token);
        return kjti_hash(token.data, token.size, 0);
    }
    add_number(profile, number, *latest);
    *latest = number;
    if (number != floor(number) || kjti_parse_integer(lexer, token, &integer, NULL) != KJT_OK)
        return kjti_hash(&number, sizeof number, 1);
    profile->integers++;
    return kjti_random_at(integer.magnitude, integer.negative);
}

kjt_status kjti_profile_of(kjti_walk walk, kjti_tally *tally, kjti_profile *profile, kjt_error *err)
{
    *profile = (kjti_profile){0};
    KJTI_TRY(kjti_tally_reset(tally, &walk, err));
    int64_t row = -1;
    int64_t in_row = 0;
    double latest = 0;
    for (kjti_span token; kjti_next_token(&walk, &token);) {
        const int null_word = kjti_null_word(token);
        if (null_word >= 0) {
            profile->null_words |= 1U << null_word;
            continue;
        }
        in_row = walk.row == row ? in_row + 1 : 1;
        row = walk.row;
        profile->count++;
        profile->filled += in_row == 1;
        profile->lists += in_row == 2;
        add_spelling(profile, token, row);
        kjti_tally_note(tally, add_value(profile, &walk.excerpt->lexer, token, &latest));
    }
    profile->distinct = tally->distinct;
    profile->broken = walk.broken;
    profile->std = sqrt(profile->std / (double)kjti_max(profile->numbers, 1));
    return KJT_OK;
}
