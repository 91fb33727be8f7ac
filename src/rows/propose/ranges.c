#include "rows/propose/ranges.h"

#include <math.h>

enum {
    FEWEST_FLAGS = 5,
    FEWEST_PLACES = 3,
};

static bool is_flag(const kjti_choice *first, const kjti_choice *c)
{
    (void)first;
    return !c->role && !kjti_is_list(c) && kjti_all_bits(&c->tokens) && !c->tokens.null_words &&
           !(c->hints & KJTI_SAYS_ID);
}

static bool is_place(const kjti_choice *first, const kjti_choice *c)
{
    const kjti_profile *values = &c->tokens;
    return !c->role && !kjti_is_list(c) && !c->time.rule.pattern && c->hints & KJTI_SAYS_HISTORY &&
           !(c->hints & KJTI_SAYS_MEASURE) &&
           kjti_names_are_a_series(first->heading->name, c->heading->name) &&
           values->integers == values->numbers && !values->bad_text.data && !c->heading->is_rounded;
}

static int64_t length_of_run(const kjti_survey *survey, const kjti_choice *first,
                             bool (*belongs)(const kjti_choice *, const kjti_choice *))
{
    int64_t length = 0;
    while (first->position + length < survey->excerpt.num_columns && belongs(first, first + length))
        length++;
    return length;
}

static void take_run(kjti_choice *first, int64_t length)
{
    first->last = first->position + length - 1;
    for (kjti_choice *c = first + 1; c < first + length; c++) {
        c->role = KJTI_IN_RANGE;
        /* The first column speaks for all. */
        kjti_profile *all = &first->tokens;
        all->null_words |= c->tokens.null_words;
        all->count += c->tokens.count;
        all->numbers += c->tokens.numbers;
        all->integers += c->tokens.integers;
        all->hex += c->tokens.hex;
        all->booleans += c->tokens.booleans;
        all->distinct = kjti_max(all->distinct, c->tokens.distinct);
        all->min = fmin(all->min, c->tokens.min);
        all->max = fmax(all->max, c->tokens.max);
    }
}

void kjti_choose_ranges(kjti_survey *survey)
{
    /* The keys of a JSON object have no order. */
    if (survey->excerpt.is_sparse ||
        (survey->excerpt.file.format && strcmp(survey->excerpt.file.format, "jsonl") == 0))
        return;
    KJTI_EACH_COLUMN(c, survey)
    {
        const int64_t flags = length_of_run(survey, c, is_flag);
        const int64_t places = length_of_run(survey, c, is_place);
        c->flags = flags >= FEWEST_FLAGS;
        if (c->flags) {
            take_run(c, flags);
            kjti_choose(c, KJTI_AS_RANGE, "%" PRId64 " columns of flags", flags);
        } else if (places >= FEWEST_PLACES) {
            take_run(c, places);
            kjti_choose(c, KJTI_AS_RANGE, "%" PRId64 " numbered columns of a history", places);
        }
    }
}
