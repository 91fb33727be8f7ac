#include "rows/propose/amounts.h"

#include <math.h>
#include <stdlib.h>

#include "rows/propose/label.h"

enum {
    STUDIED_ROWS = 50000,
    FEWEST_BINS = 4,
};

static const double CONVINCING = 3; /* standard errors */
static const double SUGGESTIVE = 1;

/* Rows that have one value. */
typedef struct group {
    double value;
    double rows;
    double excess; /* of their labels over the mean label, summed */
} group;

typedef struct study {
    group *groups; /* by rising value */
    int64_t count;
    double rows; /* in the groups */
    group gaps;  /* rows without a number */
    double label_variance;
} study;

static int by_value(const void *left, const void *right)
{
    const group *a = left;
    const group *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

static void merge(group *whole, group part)
{
    whole->rows += part.rows;
    whole->excess += part.excess;
}

static int64_t step_of(const kjti_survey *survey)
{
    return (survey->excerpt.num_rows / STUDIED_ROWS + 1) | 1;
}

/* A group for each row, with its label as the excess. Returns the mean label. */
static double read_rows(const kjti_survey *survey, const kjti_choice *c, study *found)
{
    const kjti_excerpt *excerpt = &survey->excerpt;
    double mean = 0;
    double seen = 0;
    for (int64_t row = 0; row < excerpt->num_rows; row += step_of(survey)) {
        group one = {.rows = 1};
        if (!kjti_read_label(survey, row, &one.excess))
            continue;
        const double distance = one.excess - mean;
        mean += distance / ++seen;
        found->label_variance += distance * (one.excess - mean);
        if (kjti_read_plain_number(&excerpt->lexer, kjti_excerpt_cell(excerpt, row, c->position), &one.value))
            found->groups[found->count++] = one;
        else
            merge(&found->gaps, one);
    }
    found->label_variance /= fmax(seen, 1);
    return mean;
}

static study study_of(const kjti_survey *survey, const kjti_choice *c, group *room)
{
    study found = {room};
    const double mean = read_rows(survey, c, &found);
    const int64_t rows = found.count;
    qsort(room, (size_t)rows, sizeof *room, by_value);
    found.rows = (double)rows;
    found.gaps.excess -= mean * found.gaps.rows;
    found.count = 0;
    for (int64_t i = 0; i < rows; i++) {
        room[i].excess -= mean;
        if (found.count > 0 && room[found.count - 1].value == room[i].value)
            merge(&room[found.count - 1], room[i]);
        else
            room[found.count++] = room[i];
    }
    return found;
}

/* Whether the label rises, falls or arches along the values. Each value is one witness, however many rows it
 * has, so that codes which merely differ do not pass. */
static bool order_matters(const study *found)
{
    double sums[2] = {0};
    double squares[2] = {0};
    double below = 0;
    for (const group *each = found->groups; each < found->groups + found->count; each++) {
        const double share = each->rows / found->rows;
        const double place = below / found->rows + share / 2 - 0.5;
        const double shapes[2] = {place, place * place + (share * share - 1) / 12}; /* both average 0 */
        below += each->rows;
        for (int i = 0; i < 2; i++) {
            sums[i] += shapes[i] * each->excess;
            squares[i] += shapes[i] * each->excess * shapes[i] * each->excess;
        }
    }
    return fabs(sums[0]) > CONVINCING * sqrt(squares[0]) || fabs(sums[1]) > CONVINCING * sqrt(squares[1]);
}

/* ---- Bins ---- */

/* What a mean of their own takes off the labels' sum of squares. */
static double explained_by(group rows)
{
    return rows.rows > 0 ? rows.excess * rows.excess / rows.rows : 0;
}

/* Makes at most that many bins, with about as many rows each. Returns what they explain. */
static double cut(const study *found, int64_t bins, kjti_choice *c)
{
    double explained = explained_by(found->gaps);
    double left = found->rows;
    group bin = {0};
    c->num_boundaries = 0;
    for (const group *each = found->groups; each < found->groups + found->count; merge(&bin, *each++)) {
        if (bin.rows == 0 || bin.rows + each->rows / 2 <= left / (double)(bins - c->num_boundaries))
            continue;
        c->boundaries[c->num_boundaries++] = each->value;
        explained += explained_by(bin);
        left -= bin.rows;
        bin = (group){0};
    }
    return explained + explained_by(bin);
}

static double explained_by_line(const study *found, const kjti_choice *c)
{
    const bool takes_log = kjti_takes_log(c);
    double sum = 0;
    double squares = 0;
    double products = 0;
    double excess = 0;
    for (const group *each = found->groups; each < found->groups + found->count; each++) {
        const double x = takes_log ? log1p(fmax(each->value, 0)) : each->value - c->tokens.mean;
        sum += x * each->rows;
        squares += x * x * each->rows;
        products += x * each->excess;
        excess += each->excess;
    }
    const double mean = sum / found->rows;
    return pow(products - mean * excess, 2) / (squares - mean * sum);
}

/* Whether so many more means explain more than they would by chance. */
static bool is_real_gain(const study *found, double gain, int64_t means, double standard_errors)
{
    return gain > found->label_variance * ((double)means + standard_errors * sqrt(2 * (double)means));
}

/* Bins cost a small log more than they give, so a column gets them only if a line will not do. They replace
 * codes only if nothing hints that single values matter. */
static void consider_bins(const study *found, kjti_choice *c)
{
    const int64_t most = kjti_min(kjti_max((int64_t)(cbrt(found->rows) / 1.5), FEWEST_BINS), KJTI_MOST_BINS);
    const double by_bins = cut(found, most, c);
    double by_values = explained_by(found->gaps);
    for (int64_t i = 0; i < found->count; i++)
        by_values += explained_by(found->groups[i]);
    if (!is_real_gain(found, by_bins - explained_by_line(found, c), c->num_boundaries, CONVINCING) ||
        (c->role == KJTI_AS_FEATURE &&
         is_real_gain(found, by_values - by_bins, found->count - c->num_boundaries - 1, SUGGESTIVE)))
        c->num_boundaries = 0;
}

/* ---- Columns ---- */

static bool may_be_amount(const kjti_choice *c)
{
    return c->role == KJTI_AS_FEATURE && !kjti_is_list(c) && kjti_all_integers(&c->tokens) &&
           !kjti_is_named_as_code(c) && (c->heading->by_name || c->position > 1) &&
           fmax(c->tokens.max, -c->tokens.min) < 1e15;
}

static void study_column(const kjti_survey *survey, kjti_choice *c, group *room)
{
    const study found = study_of(survey, c, room);
    const bool has_codes = c->role == KJTI_AS_FEATURE;
    if (has_codes && !order_matters(&found))
        return;
    consider_bins(&found, c);
    if (!has_codes)
        return;
    c->is_also_dense = c->num_boundaries == 0;
    kjti_choose(c, c->is_also_dense ? KJTI_AS_FEATURE : KJTI_AS_DENSE,
                "integers, whose order tells of the label; %" PRId64 " differ", c->tokens.distinct);
}

/* A network needs a feature, so in a log of measures alone, the first that can be is cut in two. */
static void ensure_feature(kjti_survey *survey, group *room)
{
    KJTI_EACH_COLUMN(c, survey)
    if (kjti_has_ids(c) || c->role == KJTI_AS_TIME || c->num_boundaries > 0)
        return;
    KJTI_EACH_COLUMN(c, survey)
    {
        if (c->role != KJTI_AS_DENSE)
            continue;
        const study found = study_of(survey, c, room);
        (void)cut(&found, 2, c);
        if (c->num_boundaries > 0)
            return;
    }
}

kjt_status kjti_study_amounts(kjti_survey *survey, kjt_error *err)
{
    if (!survey->label || survey->label->has_marks)
        return KJT_OK;
    group *room = kjti_alloc_zeroed(survey->excerpt.num_rows / step_of(survey) + 1, sizeof *room, err);
    if (!room)
        return KJT_ERR_NO_MEMORY;
    KJTI_EACH_COLUMN(c, survey)
    if (c->role == KJTI_AS_DENSE || may_be_amount(c))
        study_column(survey, c, room);
    ensure_feature(survey, room);
    kjt_free(room);
    return KJT_OK;
}
