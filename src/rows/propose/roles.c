#include "rows/propose/roles.h"

#include <float.h>
#include <math.h>

/* How many rows it takes to believe something of a column. */
enum {
    FEW_ROWS = 5,
    SOME_ROWS = 20,
    MANY_ROWS = 200,
    PLENTY_OF_ROWS = 5000,
};

/* ---- Columns that teach nothing ---- */

static bool leave_out_constant(const kjti_survey *survey, kjti_choice *c)
{
    const int64_t rows = survey->excerpt.num_rows;
    /* A short sample of a log may be all one user's. */
    const bool may_be_id = c->hints & KJTI_SAYS_ID || (!c->heading->by_name && c->position == 0);
    const bool is_empty =
        c->tokens.count == 0 && (rows >= FEW_ROWS || !c->heading->by_name || !survey->excerpt.is_delimited);
    const bool is_constant = c->tokens.distinct == 1 && c->tokens.count == rows && c->tokens.lists == 0 &&
                             rows >= (may_be_id ? MANY_ROWS : FEW_ROWS);
    if (!is_empty && !is_constant)
        return false;
    if (survey->excerpt.reach == KJTI_WHOLE_FILE)
        kjti_choose(c, KJTI_AS_NOTHING, "%s", is_empty ? "empty" : "the same in every row");
    else if (may_be_id && is_constant && survey->excerpt.reach == KJTI_START_OF_FILE)
        return false;
    else
        kjti_guess(c, KJTI_AS_NOTHING, "%s in these rows; add it if later ones differ",
                   is_empty ? "empty" : "the same");
    return true;
}

static bool leave_out_text(kjti_choice *c)
{
    const kjti_profile *cells = &c->tokens;
    if (c->holds_objects) {
        kjti_guess(c, KJTI_AS_NOTHING, "JSON objects, which a spec reads only as JSON lines");
        return true;
    }
    if (cells->count == 0 || c->hints & (KJTI_SAYS_ID | KJTI_TYPED_SEQUENCE) || kjti_mostly_numbers(cells))
        return false;
    const bool seldom_repeats = 2 * cells->distinct > cells->count;
    const bool is_prose = cells->spaces >= 5 * cells->count && (seldom_repeats || c->hints & KJTI_SAYS_TEXT);
    const bool is_title = cells->count >= SOME_ROWS && seldom_repeats && !kjti_is_list(c) &&
                          (c->hints & KJTI_SAYS_TEXT ||
                           (2 * cells->spaces >= cells->count && 10 * cells->distinct > 9 * cells->count));
    if (is_prose || is_title)
        kjti_choose(c, KJTI_AS_NOTHING, "free text; \"split\": \" \" would make a bag of its words");
    return is_prose || is_title;
}

static bool leave_out_time(const kjti_survey *survey, kjti_choice *c)
{
    const kjti_profile *cells = &c->tokens;
    const bool is_sorted = kjti_all_numbers(cells) && cells->falls == 0 && cells->distinct >= SOME_ROWS &&
                           !(c->hints & (KJTI_SAYS_CODE | KJTI_SAYS_MEASURE));
    const bool is_far =
        cells->mean > 1e8 || (cells->numbers == 0 && 2 * cells->distinct > survey->excerpt.num_rows);
    /* Microseconds and nanoseconds, from 2001 to 2033. */
    const bool is_fine =
        kjti_all_numbers(cells) &&
        ((cells->min > 1e15 && cells->max < 2e15) || (cells->min > 1e18 && cells->max < 2e18)) &&
        cells->max < 1.2 * cells->min && !c->heading->by_name;
    const bool is_time = c->hints & KJTI_SAYS_MOMENT
                             ? !kjti_all_bits(cells) && !(c->hints & KJTI_SAYS_CODE)
                             : (c->hints & KJTI_SAYS_TIME && (is_sorted || is_far)) || is_fine;
    const bool may_be_time = is_time && !(c->hints & KJTI_SAYS_ID) && 2 * cells->with_digits > cells->count;
    if (!may_be_time && !c->heading->holds_times)
        return false;
    kjti_guess(c, KJTI_AS_NOTHING, "it seems to hold times, but in no form that gives an hour or a weekday");
    return true;
}

static bool leave_out_row_id(const kjti_survey *survey, kjti_choice *c)
{
    const kjti_profile *cells = &c->tokens;
    const int64_t rows = survey->excerpt.num_rows;
    const bool is_unique =
        !kjti_is_list(c) && cells->count > 1 && 1000 * cells->distinct >= 999 * cells->count;
    if (!is_unique || survey->excerpt.num_columns == 1)
        return false;
    const bool counts_up = kjti_all_integers(cells) && 100 * (cells->counts + 1) >= 99 * rows;
    const bool is_pandas_index = survey->excerpt.has_header && !c->heading->by_name && c->position == 0;
    const bool is_unnamed_first = !c->heading->by_name && c->position == 0;
    if (c->hints & KJTI_SAYS_ROW || (is_pandas_index && kjti_all_integers(cells)))
        kjti_choose(c, KJTI_AS_NOTHING, "an id of the row itself");
    else if (survey->on && !survey->many && cells->count >= SOME_ROWS && 2 * cells->count > rows)
        kjti_choose(c, KJTI_AS_NOTHING, "another value for each key, so it says no more than the key");
    else if (survey->label && !(c->hints & KJTI_SAYS_ID) &&
             ((counts_up && (rows >= SOME_ROWS || survey->label->has_marks) &&
               (is_unnamed_first || c->heading->by_name)) ||
              cells->count >= (cells->bytes >= 16 * cells->count ? MANY_ROWS : PLENTY_OF_ROWS)))
        kjti_guess(c, KJTI_AS_NOTHING, "no value repeats, so it seems to be an id of the row itself");
    return c->role;
}

/* ---- Numbers ---- */

/* Where a file without names writes its categories in hex, its integers from about zero up are counts. */
static bool is_count_among_hex(const kjti_choice *c, bool has_hex)
{
    const kjti_profile *cells = &c->tokens;
    return has_hex && (cells->min <= 3 || 20 * cells->min <= cells->max) &&
           (!c->heading->by_name || (!c->hints && kjti_is_skewed(cells)));
}

/* Why the column is a measure, or NULL if it is not. */
static const char *find_measure(kjti_choice *c, bool has_hex)
{
    const kjti_profile *cells = &c->tokens;
    const unsigned amounts = KJTI_SAYS_MEASURE | KJTI_SAYS_USE | KJTI_SAYS_RATING | KJTI_SAYS_REACTION |
                             KJTI_SAYS_CLICK | KJTI_SAYS_ACTION;
    if (kjti_is_list(c) || !kjti_mostly_numbers(cells) || cells->booleans > 0 || c->hints & KJTI_TYPED_TOKEN)
        return NULL;
    if (c->hints & KJTI_TYPED_FLOAT)
        return "typed as float";
    const bool names_id = c->hints & KJTI_SAYS_ID;
    const bool are_long_ids = cells->min > 1e15 || cells->max > 1e19;
    if (cells->integers < cells->numbers && !names_id && !are_long_ids &&
        (kjti_all_numbers(cells) || 2 * cells->integers < cells->numbers || c->hints & amounts))
        return "fractions";
    if (names_id || c->hints & KJTI_SAYS_CODE || are_long_ids)
        return NULL;
    if (c->hints & KJTI_SAYS_AGE)
        return cells->distinct > 12 ? "named like a measure" : NULL;
    const bool is_bit = kjti_all_bits(cells) && !(c->hints & KJTI_SAYS_MEASURE);
    c->is_count = has_hex && kjti_all_integers(cells) && cells->min >= -10 &&
                  (c->hints & KJTI_SAYS_MEASURE || is_count_among_hex(c, has_hex));
    if (!is_bit && (c->hints & amounts || (c->hints & KJTI_SAYS_TIME && cells->distinct > 31)))
        return "named like a measure";
    return kjti_all_integers(cells) && is_count_among_hex(c, has_hex) ? "integers, beside categories in hex"
                                                                      : NULL;
}

static void take_measure(const kjti_survey *survey, kjti_choice *c, const char *reason)
{
    const kjti_profile *cells = &c->tokens;
    if (survey->many)
        kjti_choose(c, KJTI_AS_NOTHING, "a measure, but a key has many rows");
    else if (fmax(cells->max, -cells->min) > FLT_MAX)
        kjti_guess(c, KJTI_AS_NOTHING, "numbers too large for fp32");
    else
        kjti_choose(c, KJTI_AS_DENSE, "%s, from %g to %g", reason, cells->min, cells->max);
}

/* ---- Features ---- */

static void take_list(kjti_choice *c)
{
    const kjti_profile *items = &c->tokens;
    const double length = (double)items->count / (double)kjti_max(items->filled, 1);
    if (c->hints & KJTI_TYPED_FLOAT ||
        (kjti_all_numbers(items) && 2 * items->integers < items->count && items->max < 1e15))
        kjti_choose(c, KJTI_AS_NOTHING, "lists of measures, which are not ids");
    else if (c->heading->lacks_weights)
        kjti_guess(c, KJTI_AS_NOTHING, "maps, whose values are not all numbers, and so cannot be weights");
    else if (items->broken)
        kjti_guess(c, KJTI_AS_FEATURE,
                   "lists, some nested, cut or with escapes, so their brackets stay in the items");
    else
        kjti_choose(c, KJTI_AS_FEATURE, "%s, of %.1f %sitems on average; %" PRId64 " differ",
                    c->heading->is_rest ? "the rest of the row" : "lists", length,
                    c->cutting.before_suffix.size ? "weighted " : "", items->distinct);
}

static void take_category(kjti_choice *c)
{
    const kjti_profile *cells = &c->tokens;
    const char *kind = kjti_all_booleans(cells)   ? "booleans"
                       : c->hints & KJTI_SAYS_ID  ? "named like an id"
                       : kjti_all_integers(cells) ? "integer codes"
                       : kjti_all_hex(cells)      ? "hex codes"
                                                  : "text";
    if (kjti_all_integers(cells) && !kjti_is_named_as_code(c) && cells->distinct > 50 &&
        (c->heading->by_name || c->position > 1))
        kjti_guess(c, KJTI_AS_FEATURE, "%s; %" PRId64 " differ; if they are amounts, move it to \"dense\"",
                   kind, cells->distinct);
    else
        kjti_choose(c, KJTI_AS_FEATURE, "%s; %" PRId64 " differ", kind, cells->distinct);
}

static void choose_role(const kjti_survey *survey, kjti_choice *c, bool has_hex)
{
    if (survey->excerpt.is_sparse && c->tokens.count > 0) {
        take_list(c);
        return;
    }
    if (leave_out_constant(survey, c) || leave_out_text(c) || leave_out_time(survey, c))
        return;
    const char *measure = find_measure(c, has_hex);
    const bool may_number_rows =
        !measure || c->hints & KJTI_SAYS_ROW || c->tokens.counts + 1 == survey->excerpt.num_rows;
    if (may_number_rows && leave_out_row_id(survey, c))
        return;
    if (measure)
        take_measure(survey, c, measure);
    else if (c->heading->is_rounded)
        kjti_guess(c, KJTI_AS_NOTHING,
                   "floats that are not whole, or may have been rounded, and so cannot be ids");
    else if (kjti_is_list(c))
        take_list(c);
    else
        take_category(c);
}

void kjti_choose_roles(kjti_survey *survey)
{
    bool has_hex = false;
    KJTI_EACH_COLUMN(c, survey)
    has_hex |= kjti_all_hex(&c->tokens) && !kjti_is_list(c) && !(c->hints & KJTI_SAYS_ID) &&
               (c->heading->by_name || c->position > 1);
    KJTI_EACH_COLUMN(c, survey)
    if (!c->role)
        choose_role(survey, c, has_hex);
}
