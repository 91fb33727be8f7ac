#include "rows/propose/leaks.h"

#include <math.h>

#include "core/hash.h"
#include "rows/null_words.h"
#include "rows/propose/label.h"

enum {
    FEWEST_OF_A_CLASS = 5, /* below that, agreement may be chance */
    FEW_VALUES = 16,
};

/* What a column holds in the rows of one of the label's two classes. */
typedef struct class_of_rows {
    int64_t rows;
    int64_t filled;
    double min, max;
    uint64_t values[FEW_VALUES]; /* hashes, of the first that were seen */
    int num_values;
} class_of_rows;

static bool has_value(const class_of_rows *rows, uint64_t hash)
{
    for (int i = 0; i < rows->num_values; i++)
        if (rows->values[i] == hash)
            return true;
    return false;
}

/* False if the label has not two classes of enough rows. */
static bool split_by_label(const kjti_survey *survey, const kjti_choice *c, class_of_rows classes[2])
{
    const kjti_excerpt *excerpt = &survey->excerpt;
    const kjti_choice *label = survey->label;
    if (!label || label->has_marks || label->tokens.distinct != 2 || kjti_is_list(c))
        return false;
    classes[0] = classes[1] = (class_of_rows){.min = INFINITY, .max = -INFINITY};
    const int64_t step = (excerpt->num_rows / 20000) | 1;
    for (int64_t row = 0; row < excerpt->num_rows; row += step) {
        double number = 0;
        (void)kjti_read_label(survey, row, &number);
        class_of_rows *rows = &classes[number == label->tokens.max];
        const kjti_span cell = kjti_excerpt_cell(excerpt, row, c->position);
        const uint64_t hash = kjti_hash(cell.data, cell.size, 0);
        rows->rows++;
        rows->filled += cell.size > 0 && kjti_null_word(cell) < 0;
        if (rows->num_values < FEW_VALUES && !has_value(rows, hash))
            rows->values[rows->num_values++] = hash;
        if (kjti_all_numbers(&c->tokens) && kjti_read_plain_number(&excerpt->lexer, cell, &number)) {
            rows->min = fmin(rows->min, number);
            rows->max = fmax(rows->max, number);
        }
    }
    return kjti_min(classes[0].rows, classes[1].rows) >= FEWEST_OF_A_CLASS &&
           classes[0].rows + classes[1].rows >= 4 * (int64_t)FEWEST_OF_A_CLASS;
}

static bool share_no_value(const class_of_rows classes[2])
{
    for (int i = 0; i < classes[0].num_values; i++)
        if (has_value(&classes[1], classes[0].values[i]))
            return false;
    return true;
}

static bool is_named_like_an_outcome(const kjti_choice *c)
{
    if (c->hints & (KJTI_SAYS_ID | KJTI_SAYS_SUMMARY | KJTI_SAYS_CODE) || c->time.rule.pattern)
        return false;
    if (c->hints & KJTI_SAYS_REACTION)
        return kjti_all_numbers(&c->tokens);
    const bool is_number =
        !kjti_is_list(c) && (kjti_all_numbers(&c->tokens) || kjti_all_booleans(&c->tokens));
    /* Larger counts of clicks or likes are an item's, over many users. */
    if (c->hints & (KJTI_SAYS_LABEL | KJTI_SAYS_CLICK | KJTI_SAYS_ACTION) && c->tokens.distinct <= 2)
        return is_number;
    const bool is_bare_measure = c->hints == (KJTI_SAYS_USE | KJTI_SAYS_MEASURE);
    const bool is_own_rating = c->hints & KJTI_SAYS_RATING && c->tokens.halves == c->tokens.numbers;
    return is_number &&
           (is_own_rating || c->hints & KJTI_SAYS_LABEL ||
            (c->hints & KJTI_SAYS_USE && !(is_bare_measure && !strpbrk(c->heading->name, "_ "))) ||
            (c->hints & KJTI_SAYS_ACTION && c->hints & KJTI_SAYS_TIME));
}

void kjti_leave_out_outcomes(kjti_survey *survey)
{
    KJTI_EACH_COLUMN(c, survey)
    {
        class_of_rows classes[2];
        if (c->role || !survey->label)
            continue;
        const bool can_compare = split_by_label(survey, c, classes);
        if (can_compare && classes[0].num_values == 1 && classes[1].num_values == 1 &&
            share_no_value(classes))
            kjti_guess(c, KJTI_AS_NOTHING, "the label again, or its opposite");
        else if (can_compare && classes[0].filled == 0 && 2 * classes[1].filled > classes[1].rows)
            kjti_guess(c, KJTI_AS_NOTHING, "filled only where the label is 1, so it would leak it");
        else if (is_named_like_an_outcome(c))
            kjti_guess(c, KJTI_AS_NOTHING,
                       "named like an outcome, which may leak the label; --label picks it");
    }
}

void kjti_doubt_predictors(kjti_survey *survey)
{
    KJTI_EACH_COLUMN(c, survey)
    {
        class_of_rows classes[2];
        if ((c->role != KJTI_AS_FEATURE && c->role != KJTI_AS_DENSE) || !split_by_label(survey, c, classes))
            continue;
        const bool by_size = kjti_all_numbers(&c->tokens) && classes[0].filled > 0 && classes[1].filled > 0 &&
                             (classes[0].max < classes[1].min || classes[1].max < classes[0].min);
        if (by_size || (c->tokens.distinct < FEW_VALUES && share_no_value(classes)))
            kjti_guess(c, c->role, "it alone tells the label; remove it if it is known only afterwards");
    }
}
