#include "rows/propose/lists.h"

#include "rows/null_words.h"
#include "text/numbers.h"

/* What may split a cell, the least ambiguous first. The last three occur in prose too. */
static const char SPLITS[] = "\x02|^;, ";

typedef struct outline {
    int64_t cells;
    int64_t bracketed;
    int64_t intervals; /* such as [1,10) */
    int64_t objects;
    int64_t grouped; /* numbers such as 1,234 */
    int64_t with[sizeof SPLITS - 1];
} outline;

static bool has(kjti_span text, char c)
{
    return memchr(text.data, c, (size_t)text.size) != NULL;
}

static outline outline_of(kjti_walk walk)
{
    static const kjti_list_syntax printed = {{",", 1}, true};
    outline seen = {0};
    for (kjti_span cell; kjti_next_token(&walk, &cell);) {
        if (kjti_null_word(cell) >= 0)
            continue;
        const char open = cell.data[0];
        const char close = cell.data[cell.size - 1];
        seen.cells++;
        seen.bracketed += kjti_open_list(&printed, cell).printed;
        seen.intervals += ((open == '[' && close == ')') || (open == '(' && close == ']')) && has(cell, ',');
        seen.objects += (open == '{' || kjti_span_starts_with(cell, "[{")) && has(cell, ':');
        seen.grouped += kjti_may_be_grouped(cell, ',');
        for (size_t s = 0; SPLITS[s]; s++)
            seen.with[s] += has(cell, SPLITS[s]);
    }
    return seen;
}

static int64_t cells_with(const outline *seen, char split)
{
    return seen->with[strchr(SPLITS, split) - SPLITS];
}

static kjti_cutting cut_at(char split, bool brackets)
{
    return (kjti_cutting){{{strchr(SPLITS, split), 1}, brackets}};
}

static bool makes_a_list(const kjti_choice *column, char split, const kjti_profile *items)
{
    const kjti_profile *cells = &column->tokens;
    if (items->lists == 0)
        return false;
    if (kjti_all_integers(items) || (!(column->hints & KJTI_SAYS_TEXT) && split == '\x02'))
        return true;
    const bool are_codes = items->with_digits == items->count && items->spaces == 0;
    const bool is_named = column->hints & KJTI_SAYS_LIST;
    const bool is_common = 20 * items->lists >= items->filled;
    if (column->hints & KJTI_SAYS_TEXT || items->spaces > 2 * items->count || !(is_common || is_named))
        return false;
    if (split == '|' || split == '^' || are_codes)
        return true;
    /* Names and prose have commas and spaces too. The items of a list recur, in many combinations. */
    const bool recur = 2 * items->distinct <= items->count;
    if (split != ' ')
        return is_named ||
               (recur && (4 * items->lists >= items->filled || 2 * cells->distinct < cells->count));
    const bool combine = 2 * cells->distinct >= 3 * items->distinct && items->distinct <= 500;
    const bool vary = items->lists < items->filled || items->count % items->filled != 0;
    return recur && ((combine && vary) || (is_named && cells->distinct > items->distinct));
}

static kjt_status find_split(kjti_survey *survey, kjti_choice *column, const outline *seen, kjt_error *err)
{
    for (const char *split = SPLITS; *split; split++) {
        const int64_t cells = cells_with(seen, *split);
        const bool groups_digits =
            *split == ',' && seen->grouped == cells && column->hints & KJTI_SAYS_MEASURE;
        if (cells == 0 || groups_digits)
            continue;
        const kjti_cutting cutting = cut_at(*split, false);
        const kjti_walk walk = {
            &survey->excerpt, column->position, &cutting,
            1000 * cells > seen->cells * kjti_glance(&survey->excerpt) ? kjti_glance(&survey->excerpt) : 1};
        kjti_profile items;
        KJTI_TRY(kjti_profile_of(walk, &survey->tally, &items, err));
        if (makes_a_list(column, *split, &items)) {
            column->cutting = cutting;
            break;
        }
    }
    return KJT_OK;
}

/* Finds items like N5-1, whose marks are labels, and like 17:0.5, with a weight. */
static void find_suffix(const kjti_survey *survey, kjti_choice *column)
{
    for (const char *mark = "-:"; *mark; mark++) {
        kjti_cutting cutting = {column->cutting.list, {mark, 1}};
        kjti_walk walk = {&survey->excerpt, column->position, &cutting};
        int64_t count = 0;
        int64_t bits[2] = {0};
        bool fits = true;
        for (kjti_span token; fits && kjti_next_token(&walk, &token); count++) {
            double number = 0;
            fits = kjti_read_plain_number(&survey->excerpt.lexer, walk.suffix, &number) && number < 1e30 &&
                   number > -1e30;
            if (fits && walk.suffix.size == 1 && number <= 1)
                bits[number == 1]++;
        }
        column->has_marks = fits && bits[0] > 0 && bits[1] > 0 && bits[0] + bits[1] == count;
        if (column->has_marks || (fits && count > 0 && *mark == ':' && !column->heading->holds_lists)) {
            column->cutting = cutting;
            return;
        }
    }
}

static kjt_status find_cutting(kjti_survey *survey, kjti_choice *column, kjt_error *err)
{
    const outline seen = outline_of(kjti_walk_of(survey, column));
    column->holds_objects = seen.objects > 0 && 2 * (seen.objects + seen.bracketed) > seen.cells;
    if (column->holds_objects || seen.intervals > 0)
        return KJT_OK;
    if (seen.bracketed > 0 && 10 * seen.bracketed >= 9 * seen.cells) {
        const bool has_spaces_only = cells_with(&seen, ',') == 0 && cells_with(&seen, ' ') > 0;
        column->cutting = cut_at(has_spaces_only ? ' ' : ',', true);
        return KJT_OK;
    }
    return find_split(survey, column, &seen, err);
}

kjt_status kjti_find_list(kjti_survey *survey, kjti_choice *column, kjt_error *err)
{
    if (column->heading->holds_lists)
        column->cutting.list.split = kjti_span_of(KJTI_BETWEEN_ITEMS);
    else if (column->hints & KJTI_TYPED_SEQUENCE &&
             (column->tokens.spaces > 0 || kjti_all_numbers(&column->tokens)))
        column->cutting = cut_at(' ', false);
    else if (!kjti_all_numbers(&column->tokens) &&
             (column->hints & (KJTI_TYPED_TOKEN | KJTI_TYPED_SEQUENCE)) != KJTI_TYPED_TOKEN)
        KJTI_TRY(find_cutting(survey, column, err));
    if (!kjti_is_list(column) && column->hints & KJTI_TYPED_SEQUENCE)
        column->cutting = cut_at(' ', false);
    if (!kjti_is_list(column))
        return KJT_OK;
    if (!column->heading->is_rest)
        find_suffix(survey, column);
    KJTI_TRY(kjti_profile_of(kjti_walk_of(survey, column), &survey->tally, &column->tokens, err));
    if (!column->tokens.broken)
        return KJT_OK;
    /* Without brackets, no list can be broken. The first and last items then keep theirs. */
    column->cutting = (kjti_cutting){{column->cutting.list.split}};
    column->has_marks = false;
    KJTI_TRY(kjti_profile_of(kjti_walk_of(survey, column), &survey->tally, &column->tokens, err));
    column->tokens.broken = true;
    return KJT_OK;
}
