/* What is known of a file's columns, and what each is to become. propose.c has the order of the steps. */
#ifndef KJTI_SURVEY_H
#define KJTI_SURVEY_H

#include "rows/propose/hints.h"
#include "rows/propose/profile.h"
#include "text/ids.h"

enum {
    KJTI_MOST_BINS = 24
};

typedef enum kjti_role {
    KJTI_UNDECIDED,
    KJTI_AS_NOTHING,
    KJTI_AS_LABEL,
    KJTI_AS_IMPRESSION, /* a list to explode, of items and their labels */
    KJTI_AS_DENSE,
    KJTI_AS_FEATURE,
    KJTI_AS_TIME,
    KJTI_AS_RANGE, /* the first of several columns that make one bag */
    KJTI_IN_RANGE,
} kjti_role;

typedef struct kjti_time_finding {
    kjti_time_rule rule; /* its pattern is a spec's "format", or NULL if the column holds no times */
    kjti_strays strays;
    bool has_hour;
    bool has_weekday;
    bool is_ambiguous; /* day and month could be the other way round */
} kjti_time_finding;

typedef struct kjti_choice {
    const kjti_heading *heading;
    int64_t position;
    unsigned hints;
    kjti_cutting cutting;
    bool holds_objects; /* of JSON */
    bool has_marks;     /* the suffixes of its items are 0 and 1 */
    kjti_profile tokens;
    kjti_time_finding time;

    kjti_role role;
    bool unsure;
    char why[200];

    kjti_id_rule ids;  /* for a feature or a range */
    int64_t colliding; /* ids that would share a bucket with an earlier one */
    int64_t last;      /* of a range */
    bool flags;
    bool is_count; /* dense, and to have its logarithm taken */

    bool is_also_dense;     /* a feature */
    int64_t num_boundaries; /* of the bins that a dense column has besides, if any */
    double boundaries[KJTI_MOST_BINS - 1];
} kjti_choice;

/* Zero it to start. */
typedef struct kjti_survey {
    kjti_excerpt excerpt;
    kjti_choice *columns;
    kjti_tally tally;
    kjti_choice *label;     /* or NULL */
    const char *positive;   /* the word that it reads as 1, or NULL */
    bool needs_every_label; /* so a row without one is bad, and gets no default */

    /* For a side file. */
    const kjti_choice *on; /* the log's column */
    kjti_choice *key;
    bool many;
    char name[64];
} kjti_survey;

#define KJTI_EACH_COLUMN(c, survey)                                                                          \
    for (kjti_choice *c = (survey)->columns; (c) < (survey)->columns + (survey)->excerpt.num_columns; (c)++)

void kjti_survey_free(kjti_survey *survey);

/* Both give the column its role, and say why. */
void kjti_choose(kjti_choice *column, kjti_role role, const char *format, ...) KJTI_PRINTF(3);
void kjti_guess(kjti_choice *column, kjti_role role, const char *format, ...) KJTI_PRINTF(3);

static inline kjti_walk kjti_walk_of(const kjti_survey *survey, const kjti_choice *column)
{
    return (kjti_walk){&survey->excerpt, column->position, &column->cutting};
}

static inline bool kjti_is_list(const kjti_choice *column)
{
    return column->cutting.list.split.size > 0;
}

static inline bool kjti_is_named_as_code(const kjti_choice *column)
{
    return column->hints & (KJTI_SAYS_ID | KJTI_SAYS_CODE | KJTI_TYPED_TOKEN);
}

/* Whether each row has a value of its own. */
static inline bool kjti_is_unique(const kjti_survey *survey, const kjti_choice *column)
{
    return !kjti_is_list(column) && column->tokens.distinct == survey->excerpt.num_rows;
}

/* Whether it makes one table, of the tokens as they are. */
static inline bool kjti_has_ids(const kjti_choice *column)
{
    return column->role == KJTI_AS_FEATURE || column->role == KJTI_AS_IMPRESSION ||
           column->role == KJTI_AS_RANGE;
}

/* Whether a column's logarithm suits a network better than its distance from the mean. */
static inline bool kjti_takes_log(const kjti_choice *column)
{
    return column->is_count || kjti_is_skewed(&column->tokens);
}

/* Otherwise it is near 0 and 1 as it is. */
static inline bool kjti_takes_standardizing(const kjti_choice *column)
{
    const kjti_profile *values = &column->tokens;
    return values->min < -4 || values->max > 4 || (values->std < 0.1 && values->std > 1e-30);
}

/* Whether a label has two values, of which the larger is to read as 1. */
static inline bool kjti_takes_threshold(const kjti_choice *label)
{
    const kjti_profile *values = &label->tokens;
    const bool is_signed = values->min == -1 && values->max == 1;
    return values->distinct == 2 && kjti_all_integers(values) &&
           (is_signed || (values->min == 1 && values->max == 2 && !(label->hints & KJTI_SAYS_RATING)));
}

#endif
