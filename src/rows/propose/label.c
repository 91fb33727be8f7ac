#include "rows/propose/label.h"

#include <float.h>
#include <math.h>

#include "core/printout.h"
#include "rows/null_words.h"
#include "text/numbers.h"
#include "text/spelling.h"

enum {
    FLAGS_IN_A_RUN = 4
};

/* What speaks for a column, the weakest first. */
typedef enum evidence {
    NONE,
    IS_CONSTANT_BIT,
    IS_LAST_NUMBER,
    IS_INNER_BIT,
    NAMES_USE,
    NAMES_SHARE_OF_USE,
    IS_ON_A_SCALE,
    IS_LAST_BIT,
    IS_FIRST_BIT,
    NAMES_SCORE,
    NAMES_ACTION, /* from here on there is little doubt */
    NAMES_RATING,
    HAS_MARKS,
    NAMES_CLICK,
    NAMES_LABEL,
} evidence;

static const char *const REASONS[] = {
    [IS_CONSTANT_BIT] = "the first column",
    [IS_LAST_NUMBER] = "an amount, in the last column",
    [IS_INNER_BIT] = "a column of two values",
    [NAMES_USE] = "named like an amount of use",
    [NAMES_SHARE_OF_USE] = "named like an amount of use",
    [IS_ON_A_SCALE] = "a scale like a rating's, after ids",
    [IS_LAST_BIT] = "two values, in the last column",
    [IS_FIRST_BIT] = "two values, in the first column",
    [NAMES_SCORE] = "named like a score",
    [NAMES_ACTION] = "named like an outcome",
    [NAMES_RATING] = "named like a rating",
    [HAS_MARKS] = "lists of items, each marked 0 or 1",
    [NAMES_CLICK] = "named like a click",
    [NAMES_LABEL] = "named like a label",
};

/* ---- Evidence ---- */

static bool is_in_words(const kjti_profile *values)
{
    return values->count > 0 && values->booleans == values->count;
}

static bool can_be_label(const kjti_choice *c)
{
    const kjti_profile *values = &c->tokens;
    return !kjti_is_list(c) &&
           (is_in_words(values) || (kjti_mostly_numbers(values) && values->booleans == 0 &&
                                    fmax(values->max, -values->min) <= FLT_MAX));
}

static bool is_binary(const kjti_choice *c)
{
    return !kjti_is_list(c) && (kjti_all_bits(&c->tokens) || kjti_all_booleans(&c->tokens) ||
                                (kjti_takes_threshold(c) && c->tokens.min < 0));
}

static bool is_among_flags(const kjti_survey *survey, const kjti_choice *c)
{
    int64_t first = c->position;
    int64_t last = c->position;
    while (first > 0 && last - first < FLAGS_IN_A_RUN && is_binary(&survey->columns[first - 1]))
        first--;
    while (last + 1 < survey->excerpt.num_columns && last - first < FLAGS_IN_A_RUN &&
           is_binary(&survey->columns[last + 1]))
        last++;
    return last - first + 1 >= FLAGS_IN_A_RUN;
}

static bool is_on_a_scale(const kjti_profile *values)
{
    return values->halves == values->numbers && values->min >= 0 && values->max >= 3 && values->max <= 10 &&
           values->mean >= 0.45 * values->max;
}

static bool follows_two_ids(const kjti_survey *survey, const kjti_choice *c)
{
    int64_t ids = 0;
    for (const kjti_choice *before = survey->columns; before < c && before < survey->columns + 4; before++)
        ids += !before->time.rule.pattern && !kjti_is_list(before) && before->tokens.spaces == 0 &&
               !(before->heading->by_name && before->hints & (KJTI_SAYS_CODE | KJTI_SAYS_MEASURE)) &&
               (!kjti_all_numbers(&before->tokens) || kjti_all_integers(&before->tokens));
    return c->position <= 3 && ids >= 2;
}

static bool is_last_but_for_times(const kjti_survey *survey, const kjti_choice *c)
{
    while (++c < survey->columns + survey->excerpt.num_columns)
        if (!c->time.rule.pattern)
            return false;
    return true;
}

/* A table of users or items has a row for each, and describes them. */
static bool is_catalogue(const kjti_survey *survey)
{
    const kjti_choice *first = survey->columns;
    return survey->excerpt.num_rows >= 20 && kjti_is_unique(survey, first) &&
           !(first->hints & KJTI_SAYS_ROW) && (first->hints & KJTI_SAYS_ID || !survey->excerpt.has_header) &&
           !first->time.rule.pattern;
}

static evidence evidence_in_name(const kjti_survey *survey, const kjti_choice *c)
{
    const unsigned hints = c->hints;
    if (hints & (KJTI_SAYS_ID | KJTI_SAYS_NOT | KJTI_SAYS_HISTORY))
        return NONE;
    const bool is_summary = hints & KJTI_SAYS_SUMMARY;
    if (hints & KJTI_SAYS_LABEL &&
        (is_binary(c) || !(is_summary || hints & (KJTI_SAYS_CODE | KJTI_SAYS_TIME | KJTI_SAYS_AGE))))
        return NAMES_LABEL;
    if (hints & KJTI_SAYS_CLICK && !is_summary && is_binary(c))
        return NAMES_CLICK;
    if (hints & KJTI_SAYS_RATING && !(hints & KJTI_SAYS_TIME) && c->tokens.max <= 100 &&
        (!is_summary || (is_on_a_scale(&c->tokens) && !(hints & KJTI_SAYS_MEASURE))))
        return is_summary ? NAMES_SCORE : NAMES_RATING;
    if (hints & (KJTI_SAYS_ACTION | KJTI_SAYS_USE) && !is_summary && is_binary(c))
        return NAMES_ACTION;
    if (is_catalogue(survey))
        return NONE;
    if (hints & (KJTI_SAYS_CLICK | KJTI_SAYS_ACTION) && is_binary(c) && c->tokens.distinct == 2)
        return IS_INNER_BIT;
    if (hints & KJTI_SAYS_SCORE && !is_summary && is_on_a_scale(&c->tokens))
        return IS_ON_A_SCALE;
    if (hints & KJTI_SAYS_CLICK && !is_summary && !(hints & KJTI_SAYS_TIME))
        return NAMES_USE;
    if (hints & (KJTI_SAYS_USE | KJTI_SAYS_SCORE) && !(hints & KJTI_SAYS_CODE) &&
        (follows_two_ids(survey, c) || hints & KJTI_SAYS_SHARE))
        return hints & KJTI_SAYS_SHARE ? NAMES_SHARE_OF_USE : NAMES_USE;
    return NONE;
}

static evidence evidence_in_bits(const kjti_survey *survey, const kjti_choice *c)
{
    const bool is_first = c->position == 0 || (c->position == 1 && survey->columns->hints & KJTI_SAYS_ROW);
    if (c->tokens.distinct == 1)
        return c->position == 0 && !survey->excerpt.has_header && survey->excerpt.reach != KJTI_WHOLE_FILE
                   ? IS_CONSTANT_BIT
                   : NONE;
    if (is_first)
        return IS_FIRST_BIT;
    const bool among_flags = is_among_flags(survey, c);
    if (is_last_but_for_times(survey, c))
        return among_flags && is_catalogue(survey) ? NONE : IS_LAST_BIT;
    /* A yes or no among other columns is more likely the answer to some question. */
    return among_flags || is_catalogue(survey) || c->tokens.numbers == 0 ? NONE : IS_INNER_BIT;
}

static evidence evidence_in_values(const kjti_survey *survey, const kjti_choice *c)
{
    const unsigned other_things = KJTI_SAYS_ID | KJTI_SAYS_TRAIT | KJTI_SAYS_SUMMARY | KJTI_SAYS_AGE |
                                  KJTI_SAYS_TIME | KJTI_SAYS_MEASURE | KJTI_SAYS_NOT;
    const kjti_profile *values = &c->tokens;
    const int64_t usable = kjti_all_booleans(values) ? values->count : values->numbers;
    /* Whatever it was once a measure of, a last column of two values is an answer. */
    const bool is_answer = is_binary(c) && is_last_but_for_times(survey, c);
    if (c->hints & other_things & ~(is_answer ? (unsigned)KJTI_SAYS_MEASURE : 0) ||
        usable < survey->excerpt.num_rows)
        return NONE;
    if (is_binary(c))
        return evidence_in_bits(survey, c);
    if (c->hints & KJTI_SAYS_CODE || is_catalogue(survey) || !follows_two_ids(survey, c))
        return NONE;
    const bool is_last = is_last_but_for_times(survey, c);
    if (is_on_a_scale(values) &&
        (!survey->excerpt.has_header || (is_last && c->position == 2 && values->max == 5)))
        return IS_ON_A_SCALE;
    /* Where ids are integers too, only fractions show that a column is an amount. */
    const bool is_amount =
        !kjti_all_integers(values) || (kjti_is_skewed(values) && c[-1].tokens.numbers < c[-1].tokens.count);
    return !survey->excerpt.has_header && is_last && is_amount ? IS_LAST_NUMBER : NONE;
}

static evidence evidence_of(const kjti_survey *survey, const kjti_choice *c)
{
    if (c->has_marks)
        return HAS_MARKS;
    if (survey->excerpt.num_columns == 1 || !can_be_label(c) || c->time.rule.pattern)
        return NONE;
    const evidence named = evidence_in_name(survey, c);
    return named ? named : evidence_in_values(survey, c);
}

/* ---- Choosing ---- */

bool kjti_read_label(const kjti_survey *survey, int64_t row, double *label)
{
    const kjti_span cell = kjti_excerpt_cell(&survey->excerpt, row, survey->label->position);
    if (kjti_read_plain_number(&survey->excerpt.lexer, cell, label))
        return true;
    const int word = kjti_boolean_word(cell);
    *label = survey->positive ? kjti_span_equal(cell, kjti_span_of(survey->positive)) : word % 2 == 1;
    return survey->positive ? cell.size > 0 && kjti_null_word(cell) < 0 : word >= 0;
}

/* In a label, though not in a dense column, words such as yes and no are numbers. */
static void count_words_as_numbers(kjti_profile *values)
{
    values->numbers = values->count;
    values->not_numbers = (kjti_strays){0};
    values->min = values->trues == values->count;
    values->max = values->trues > 0;
    values->mean = (double)values->trues / (double)values->count;
    values->distinct = 1 + (values->min < values->max);
}

static void take(kjti_survey *survey, kjti_choice *c, const char *reason, bool is_sure)
{
    if (is_in_words(&c->tokens) && !c->has_marks)
        count_words_as_numbers(&c->tokens);
    const kjti_profile *values = &c->tokens;
    const char *advice = is_sure ? "" : "; --label names another";
    void (*const settle)(kjti_choice *, kjti_role, const char *, ...) = is_sure ? kjti_choose : kjti_guess;
    survey->label = c;
    if (c->has_marks)
        settle(c, KJTI_AS_IMPRESSION, "%s%s", reason, advice);
    else if (values->numbers < survey->excerpt.num_rows)
        kjti_guess(c, KJTI_AS_LABEL, "%s; rows without a number, here %" PRId64 ", %s", reason,
                   survey->excerpt.num_rows - values->numbers,
                   survey->needs_every_label ? "take --skip-bad-rows" : "get its \"default\"");
    else if (values->distinct == 1)
        kjti_guess(c, KJTI_AS_LABEL, "%s, but always %g in these rows%s", reason, values->min, advice);
    else if (kjti_takes_threshold(c))
        settle(c, KJTI_AS_LABEL, "%s; %g reads as 0 and %g as 1%s", reason, values->min, values->max, advice);
    else if (kjti_all_bits(values) || is_in_words(values))
        settle(c, KJTI_AS_LABEL, "%s; %.3g%% are 1%s", reason, 100 * values->mean, advice);
    else
        settle(c, KJTI_AS_LABEL, "%s, from %g to %g; \"threshold\": %g would make it 0/1%s", reason,
               values->min, values->max, is_on_a_scale(values) ? ceil(0.8 * values->max) : ceil(values->mean),
               advice);
}

static bool names_a_label_in_words(const kjti_choice *c)
{
    return c->hints & (KJTI_SAYS_LABEL | KJTI_SAYS_CLICK | KJTI_SAYS_ACTION) &&
           !(c->hints & (KJTI_SAYS_SUMMARY | KJTI_SAYS_ID)) && c->tokens.distinct == 2 &&
           c->tokens.numbers == 0 && !kjti_is_list(c) && !can_be_label(c);
}

static void choose_likeliest(kjti_survey *survey)
{
    kjti_choice *best = NULL;
    evidence most = NONE;
    int64_t rivals = 0;
    bool in_words = false;
    KJTI_EACH_COLUMN(c, survey)
    {
        const evidence found = evidence_of(survey, c);
        rivals = found > most ? 0 : rivals + (found == most);
        best = found > most ? c : best;
        most = found > most ? found : most;
        in_words |= names_a_label_in_words(c);
    }
    if (most >= NAMES_ACTION || (best && !in_words)) {
        take(survey, best, REASONS[most], most >= NAMES_ACTION && rivals == 0);
        return;
    }
    KJTI_EACH_COLUMN(c, survey)
    if (names_a_label_in_words(c))
        kjti_guess(c, KJTI_AS_NOTHING,
                   "named like a label, but in words; --label COLUMN=WORD says which is 1");
}

static kjti_choice *find_wanted(const kjti_survey *survey, kjti_span name)
{
    kjti_choice *alike = NULL;
    KJTI_EACH_COLUMN(c, survey)
    {
        const kjti_span plain = kjti_untyped_name(kjti_span_of(c->heading->name));
        if (kjti_span_equal(kjti_span_of(c->heading->name), name))
            return c;
        if (!alike && kjti_equal_in_any_case(plain, name))
            alike = c;
    }
    uint64_t position = 0;
    if (!alike && name.size > 0 && kjti_read_few_digits(name, &position) &&
        position < (uint64_t)survey->excerpt.num_columns)
        return &survey->columns[position];
    return alike;
}

static kjt_status refuse_unknown(const kjti_survey *survey, const char *wanted, kjt_error *err)
{
    kjti_printout names = {0};
    KJTI_EACH_COLUMN(c, survey)
    if (names.buffer.size < (int64_t)sizeof err->message)
        kjti_printout_append(&names, "%s'%s'", c->position ? ", " : "", c->heading->name);
    char *text = NULL;
    KJTI_TRY(kjti_printout_finish(&names, &text, err));
    kjti_set_error(err, KJT_ERR_INVALID,
                   "--label is '%.60s', which is no position from 0 to %" PRId64
                   " and none of the columns %s",
                   wanted, survey->excerpt.num_columns - 1, text);
    kjt_free(text);
    return KJT_ERR_INVALID;
}

static kjt_status refuse_values(const kjti_choice *c, kjt_error *err)
{
    const kjti_strays *words = &c->tokens.not_numbers;
    if (!kjti_is_list(c) && words->count > 0)
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "column '%s' cannot be the label: it holds '%.*s', and a label is a number, or a word like yes or no%s",
            c->heading->name, KJTI_QUOTED(words->tokens[0]),
            c->tokens.numbers > 0
                ? ""
                : "; to read one word as 1 and the others as 0, give --label 'COLUMN=WORD'");
    return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' cannot be the label: it %s", c->heading->name,
                     kjti_is_list(c)        ? "holds lists"
                     : c->tokens.count == 0 ? "is empty"
                                            : "does not hold numbers that fit fp32");
}

/* The column's words become yes for that one, and no for the others. */
static kjt_status take_word(kjti_survey *survey, kjti_choice *c, const char *word, kjt_error *err)
{
    kjti_profile *values = &c->tokens;
    if (values->numbers > 0 || values->not_numbers.count == 0)
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "--label names a word, but column '%s' does not hold only words; for numbers, give the "
            "spec's label a \"threshold\"",
            c->heading->name);
    survey->label = c;
    survey->positive = word;
    values->count = values->trues = 0;
    for (int64_t row = 0; row < survey->excerpt.num_rows; row++) {
        double label = 0;
        values->count += kjti_read_label(survey, row, &label);
        values->trues += label == 1;
    }
    if (values->trues == 0)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "column '%s' has no '%.60s' in these rows; it holds such as '%.*s'",
                         c->heading->name, word, KJTI_QUOTED(values->not_numbers.tokens[0]));
    values->booleans = values->count;
    take(survey, c, "as asked", true);
    return KJT_OK;
}

kjt_status kjti_choose_label(kjti_survey *survey, const char *wanted, kjt_error *err)
{
    if (!wanted && !survey->excerpt.is_sparse) {
        choose_likeliest(survey);
        return KJT_OK;
    }
    kjti_choice *c = wanted ? find_wanted(survey, kjti_span_of(wanted)) : survey->columns;
    const char *equals = c || !wanted ? NULL : strchr(wanted, '=');
    if (equals && (c = find_wanted(survey, (kjti_span){wanted, equals - wanted})))
        return take_word(survey, c, equals + 1, err);
    if (!c)
        return refuse_unknown(survey, wanted, err);
    if (!c->has_marks && !can_be_label(c))
        return refuse_values(c, err);
    take(survey, c, wanted ? "as asked" : "the format's label", true);
    return KJT_OK;
}
