#include "rows/propose/times.h"

#include <stdlib.h>

#include "rows/null_words.h"

enum {
    HOUR = 3600,
    DAY = 24 * HOUR,
};

/* A bare number is a time only in these years. Without a name to say so, they are 1994 to 2033. */
static const int64_t NAMED_YEARS[] = {200000000, 4100000000};
static const int64_t LIKELY_YEARS[] = {760000000, 2000000000};

/* Numbers that spell a date, by their count of digits. */
static const struct {
    const char *pattern;
    int64_t digits;
    bool needs_name;
} SPELLED[] = {{"%Y%m%d", 8},      {"%y%m%d%H", 8, true}, {"%y%m%d", 6, true},   {"%Y%m%d%H", 10},
               {"%Y%m%d%H%M", 12}, {"%Y%m%d%H%M%S", 14},  {"%Y%m%d%H%M%S%f", 17}};

/* Each pattern with the month first is followed by its twin with the day first. */
#define EITHER_WAY(mark, rest) "%m" mark "%d" mark rest, "%d" mark "%m" mark rest
static const char *const WRITTEN[] = {
    EITHER_WAY("/", "%y"),
    EITHER_WAY("/", "%y %H:%M"),
    EITHER_WAY("/", "%Y"),
    EITHER_WAY("/", "%Y %H:%M"),
    EITHER_WAY("/", "%Y %H:%M:%S"),
    EITHER_WAY("/", "%Y %I:%M %p"),
    EITHER_WAY("/", "%Y %I:%M:%S %p"),
    "%Y/%m/%d",
    "%Y/%m/%d %H:%M",
    "%Y/%m/%d %H:%M:%S",
    "%Y-%m-%d",
    "%Y-%m-%d %H:%M:%S",
    EITHER_WAY("-", "%Y"),
    EITHER_WAY("-", "%Y %H:%M"),
    EITHER_WAY("-", "%Y %H:%M:%S"),
    "%d.%m.%Y",
    "%d.%m.%Y %H:%M",
    "%d.%m.%Y %H:%M:%S",
    "%d-%b-%Y",
    "%d %b %Y",
    "%b %d, %Y",
    "%m %d, %Y",
    "%a %b %d %H:%M:%S %z %Y",
    "%a %b %d %H:%M:%S %Y",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%H:%M:%S",
    "%H:%M",
    NULL,
};

static bool read_time(const kjti_excerpt *excerpt, const kjti_time_rule *rule, kjti_span token,
                      int64_t *seconds)
{
    const kjti_value value = kjti_text_value(token);
    return kjti_read_time(rule, &excerpt->lexer, &value, seconds, NULL) == KJT_OK;
}

static bool can_give(kjti_time_rule rule, kjti_time_part part)
{
    rule.part = part;
    return kjti_check_time_rule(&rule, NULL) == KJT_OK;
}

/* years is NULL if any will do. */
static bool try_rule(const kjti_survey *survey, const kjti_choice *column, kjti_time_rule rule,
                     const int64_t *years, kjti_time_finding *found)
{
    const kjti_excerpt *excerpt = &survey->excerpt;
    kjti_time_finding time = {rule};
    int64_t read = 0;
    int64_t odd = 0;
    int64_t first = INT64_MAX;
    int64_t last = INT64_MIN;
    unsigned hours = 0;
    unsigned weekdays = 0;
    kjti_walk walk = {excerpt, column->position};
    for (kjti_span token; kjti_next_token(&walk, &token);) {
        int64_t seconds = 0;
        if (kjti_null_word(token) >= 0)
            continue;
        const bool is_time = read_time(excerpt, &rule, token, &seconds);
        if (!is_time)
            kjti_add_stray(&time.strays, token);
        if (!is_time || (years && (seconds < years[0] || seconds > years[1]))) {
            if (time.strays.too_many || 20 * ++odd > column->tokens.count)
                return false;
            continue;
        }
        read++;
        first = kjti_min(first, seconds);
        last = kjti_max(last, seconds);
        hours |= 1U << kjti_time_id(&(kjti_time_rule){.part = KJTI_HOUR}, seconds);
        weekdays |= 1U << kjti_time_id(&(kjti_time_rule){.part = KJTI_WEEKDAY}, seconds);
    }
    if (read == 0 || (odd > 0 && column->heading->holds_times))
        return false;
    /* The start of a log that is sorted by time may cover too little of it for a part to vary. */
    const bool goes_on = excerpt->reach == KJTI_START_OF_FILE;
    time.has_hour = can_give(rule, KJTI_HOUR) && (hours & (hours - 1) || (goes_on && last - first < HOUR));
    time.has_weekday =
        can_give(rule, KJTI_WEEKDAY) && (weekdays & (weekdays - 1) || (goes_on && last - first < DAY));
    *found = time;
    return true;
}

static kjti_time_rule rule_of(const char *pattern)
{
    return (kjti_time_rule){KJTI_TIME_PATTERN, pattern};
}

static void find_numeric(const kjti_survey *survey, kjti_choice *column)
{
    const kjti_profile *cells = &column->tokens;
    const bool is_named = column->hints & KJTI_SAYS_TIME;
    if (column->hints & KJTI_SAYS_ID ||
        (!is_named && column->hints & (KJTI_SAYS_CODE | KJTI_SAYS_MEASURE | KJTI_TYPED_TOKEN)))
        return;
    const int64_t *years = is_named ? NAMED_YEARS : LIKELY_YEARS;
    for (size_t i = 0; i < sizeof SPELLED / sizeof *SPELLED; i++)
        if (cells->bytes == SPELLED[i].digits * cells->count &&
            (is_named || (!SPELLED[i].needs_name && cells->distinct > 1)) &&
            try_rule(survey, column, rule_of(SPELLED[i].pattern), years, &column->time))
            return;
    if (!try_rule(survey, column, (kjti_time_rule){KJTI_TIME_UNIX, "unix"}, years, &column->time))
        (void)try_rule(survey, column, (kjti_time_rule){KJTI_TIME_UNIX_MS, "unix_ms"}, years, &column->time);
}

void kjti_find_time(const kjti_survey *survey, kjti_choice *column)
{
    const kjti_profile *cells = &column->tokens;
    if (column->heading->holds_lists || 2 * cells->with_digits <= cells->count)
        return;
    if (kjti_mostly_numbers(cells)) {
        find_numeric(survey, column);
        return;
    }
    if (try_rule(survey, column, (kjti_time_rule){KJTI_TIME_ISO, "iso"}, NULL, &column->time))
        return;
    /* %Y would take the 12 of 3-7-12 for a year. */
    static const int64_t since_1800[] = {-5364662400, INT64_MAX};
    for (const char *const *pattern = WRITTEN; *pattern; pattern++) {
        if (!try_rule(survey, column, rule_of(*pattern), since_1800, &column->time))
            continue;
        kjti_time_finding twin;
        const bool has_twin = (*pattern)[1] == 'm' && pattern[1][1] == 'd' &&
                              try_rule(survey, column, rule_of(pattern[1]), since_1800, &twin);
        if (has_twin && twin.strays.count < column->time.strays.count)
            column->time = twin;
        else
            column->time.is_ambiguous = has_twin && twin.strays.count == column->time.strays.count;
        return;
    }
}

/* As a date and a timestamp of one event do, in any time zone. */
static bool tell_one_time(const kjti_excerpt *excerpt, const kjti_choice *a, const kjti_choice *b)
{
    int64_t near = 0;
    int64_t far = 0;
    for (int64_t row = 0; row < excerpt->num_rows; row += kjti_glance(excerpt)) {
        int64_t times[2];
        if (read_time(excerpt, &a->time.rule, kjti_excerpt_cell(excerpt, row, a->position), &times[0]) &&
            read_time(excerpt, &b->time.rule, kjti_excerpt_cell(excerpt, row, b->position), &times[1]))
            ++*(llabs(times[0] - times[1]) < 2 * (int64_t)DAY ? &near : &far);
    }
    return near > 20 * far;
}

/* A time that only some rows have may be that of a click or a purchase. */
static bool may_follow_the_label(const kjti_survey *survey, const kjti_choice *column)
{
    return survey->label && column->hints & (KJTI_SAYS_CLICK | KJTI_SAYS_ACTION) &&
           !(column->hints & KJTI_SAYS_SUMMARY) && column->tokens.filled < survey->excerpt.num_rows;
}

void kjti_choose_times(kjti_survey *survey)
{
    const kjti_choice *best = NULL;
    KJTI_EACH_COLUMN(c, survey)
    {
        if (!c->role && c->time.rule.pattern && may_follow_the_label(survey, c))
            kjti_guess(c, KJTI_AS_NOTHING, "the time of an outcome, which would leak the label");
        if (!c->role && c->time.has_weekday && (!best || c->time.has_hour > best->time.has_hour))
            best = c;
    }
    KJTI_EACH_COLUMN(c, survey)
    {
        const char *format = c->time.rule.pattern;
        if (c->role || !format)
            continue;
        if (survey->on)
            kjti_choose(c, KJTI_AS_NOTHING, "times (%s), but not those of the log's events", format);
        else if (!c->time.has_hour && !c->time.has_weekday)
            kjti_choose(c, KJTI_AS_NOTHING, "times (%s), whose hour and weekday do not vary", format);
        else if (best && c != best && tell_one_time(&survey->excerpt, c, best))
            kjti_choose(c, KJTI_AS_NOTHING, "about the same times as '%.60s'", best->heading->name);
        else if (c->time.is_ambiguous)
            kjti_guess(c, KJTI_AS_TIME, "times (%s); if the day comes first, edit \"format\"", format);
        else
            kjti_choose(c, KJTI_AS_TIME, "times (%s)", format);
    }
}
