#include "text/times.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "text/numbers.h"

enum {
    MINUTE = 60,
    HOUR = 3600,
    DAY = 86400,
    LONGEST_TEXT = 127,
    LEAP_YEAR = 2000, /* for a pattern without a year */
};

static const int64_t FIRST_SECOND = -62135596800;
static const int64_t LAST_SECOND = 253402300799;

/* ---- The calendar ---- */

typedef struct civil {
    int year, month, day, hour, minute, second;
    int zone; /* seconds east of UTC */
} civil;

static bool is_leap(int year)
{
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

/* False if there is no such time. A leap second counts as the one before it. */
static bool seconds_of(civil time, int64_t *seconds)
{
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    if (time.year < 1 || time.month < 1 || time.month > 12 || time.day < 1 || time.hour > 23 ||
        time.minute > 59 || time.second > 60)
        return false;
    const bool leap = is_leap(time.year);
    if (time.day > before[time.month] - before[time.month - 1] + (leap && time.month == 2))
        return false;
    const int64_t years = time.year - 1;
    const int64_t days = years * 365 + years / 4 - years / 100 + years / 400 + before[time.month - 1] +
                         (leap && time.month > 2) + time.day - 1;
    *seconds = FIRST_SECOND + days * DAY + (time.hour * HOUR + time.minute * MINUTE - time.zone) +
               kjti_min(time.second, 59);
    return true;
}

int64_t kjti_time_id(const kjti_time_rule *rule, int64_t seconds)
{
    const time_t local = seconds + rule->utc_offset * MINUTE;
    /* The year 1 began on a Monday. Another week keeps an offset from reaching before it. */
    const int64_t since_monday = local - FIRST_SECOND + INT64_C(7) * DAY;
    if (rule->part == KJTI_HOUR || rule->part == KJTI_WEEKDAY)
        return rule->part == KJTI_HOUR ? since_monday / HOUR % 24 : since_monday / DAY % 7;
    struct tm parts = {0};
    (void)gmtime_r(&local, &parts);
    return rule->part == KJTI_DAY ? parts.tm_mday : parts.tm_mon + 1;
}

/* ---- ISO 8601 ---- */

static bool take(kjti_span *text, const char *any_of)
{
    const bool found = text->size > 0 && *text->data && strchr(any_of, *text->data);
    *text = kjti_span_from(*text, found);
    return found;
}

static bool take_digits(kjti_span *text, int count, int *value)
{
    uint64_t digits = 0;
    if (text->size < count || !kjti_read_few_digits((kjti_span){text->data, count}, &digits))
        return false;
    *value = (int)digits;
    *text = kjti_span_from(*text, count);
    return true;
}

static void skip_digits(kjti_span *text)
{
    while (text->size > 0 && kjti_is_digit(*text->data))
        *text = kjti_span_from(*text, 1);
}

static bool read_zone(kjti_span text, civil *time)
{
    text = kjti_trim(text);
    if (text.size == 0 || kjti_span_equal(text, kjti_span_of("UTC")) || (text.size == 1 && take(&text, "Zz")))
        return true;
    const int sign = *text.data == '-' ? -1 : 1;
    int hours = 0;
    int minutes = 0;
    if (!take(&text, "+-") || !take_digits(&text, 2, &hours))
        return false;
    if ((take(&text, ":") || text.size > 0) && !take_digits(&text, 2, &minutes))
        return false;
    time->zone = sign * (hours * HOUR + minutes * MINUTE);
    return text.size == 0 && hours < 24 && minutes < 60;
}

static bool read_iso(kjti_span text, civil *time)
{
    if (!take_digits(&text, 4, &time->year))
        return false;
    const bool dashes = take(&text, "-");
    if (!take_digits(&text, 2, &time->month) || take(&text, "-") != dashes ||
        !take_digits(&text, 2, &time->day))
        return false;
    if (text.size == 0)
        return true;
    if (!take(&text, "Tt ") || !take_digits(&text, 2, &time->hour))
        return false;
    const char *colon = dashes ? ":" : "";
    int *const smaller[] = {&time->minute, &time->second};
    for (int i = 0; i < 2 && (take(&text, colon) || (!dashes && text.size > 0 && kjti_is_digit(*text.data)));
         i++) {
        if (!take_digits(&text, 2, smaller[i]))
            return false;
        if (i == 1 && take(&text, ".,"))
            skip_digits(&text);
    }
    return read_zone(text, time);
}

/* ---- Patterns ---- */

/* Whether the pattern has any of these conversions. */
static bool converts(const char *pattern, const char *letters)
{
    for (const char *at = strchr(pattern, '%'); at && at[1]; at = strchr(at + 1, '%')) {
        at += 1 + strspn(at + 1, "-_0^#EO");
        if (!*at || strchr(letters, *at))
            return *at;
    }
    return false;
}

kjt_status kjti_check_time_rule(const kjti_time_rule *rule, kjt_error *err)
{
    const char *pattern = rule->pattern;
    if (rule->format != KJTI_TIME_PATTERN)
        return KJT_OK;
    if (!strchr(pattern, '%') || strlen(pattern) > LONGEST_TEXT)
        return kjti_fail(
            err, KJT_ERR_INVALID,
            "\"format\" is '%.60s', not unix, unix_ms, iso or a strptime pattern of up to %d bytes", pattern,
            LONGEST_TEXT);
    /* strptime would read the first in the machine's zone, and ignore the second. */
    if (converts(pattern, "sZ"))
        return kjti_fail(
            err, KJT_ERR_INVALID,
            "a pattern cannot have %%s, for which there is \"unix\", or %%Z: use %%z, or spell the zone out");
    const bool has_year = converts(pattern, "YyDFcx");
    const bool has_month = converts(pattern, "mbBhDFcx") || (has_year && converts(pattern, "j"));
    const bool has_day = converts(pattern, "deDFcx") || (has_year && converts(pattern, "j"));
    const bool has_part[] = {converts(pattern, "HkTRrcX") ||
                                 (converts(pattern, "Il") && converts(pattern, "p")),
                             has_year && has_month && has_day, has_day, has_month};
    if (!has_part[rule->part])
        return kjti_fail(err, KJT_ERR_INVALID, "the pattern '%.60s' does not read %s", pattern,
                         (const char *[]){"the hour", "a whole date", "the day", "the month"}[rule->part]);
    return KJT_OK;
}

static void cut(char *text, size_t size)
{
    memmove(text, text + size, strlen(text + size) + 1);
}

/* strptime lacks Python's %f, so that and its digits are cut out. One call must read the rest, since a %p
 * after them changes an %I before them. */
static bool cut_fraction(char *pattern, char *text, locale_t plain)
{
    char *fraction = strstr(pattern, "%f");
    if (!fraction)
        return true;
    *fraction = '\0';
    char *digits = strptime_l(text, pattern, &(struct tm){0}, plain);
    if (digits)
        cut(digits, strspn(digits, "0123456789"));
    cut(fraction, 2);
    return digits;
}

/* Names are English in any locale. */
static bool read_pattern(const char *given_pattern, kjti_span given, civil *time)
{
    char text[LONGEST_TEXT + 1];
    char pattern[LONGEST_TEXT + 1];
    if (snprintf(text, sizeof text, "%.*s", (int)kjti_min(given.size, LONGEST_TEXT), given.data) !=
        given.size)
        return false;
    (void)snprintf(pattern, sizeof pattern, "%s", given_pattern);
    struct tm parts = {.tm_year = LEAP_YEAR - 1900, .tm_mday = 1};
    const locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    const char *end =
        plain && cut_fraction(pattern, text, plain) ? strptime_l(text, pattern, &parts, plain) : NULL;
    if (plain)
        freelocale(plain);
    *time = (civil){parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday,       parts.tm_hour,
                    parts.tm_min,         parts.tm_sec,     (int)parts.tm_gmtoff};
    return end && !*end;
}

/* ---- Values ---- */

static kjt_status read_written(const kjti_time_rule *rule, const kjti_value *value, int64_t *seconds,
                               kjt_error *err)
{
    /* A column of times like 14102100 is one of numbers in Parquet and in pandas. */
    char room[32];
    kjti_span text = value->kind == KJTI_TEXT ? value->text : (kjti_span){room, 0};
    if (value->kind != KJTI_TEXT)
        text.size = snprintf(room, sizeof room, "%.17g", value->number);
    civil time = {0};
    const bool is_iso = rule->format == KJTI_TIME_ISO;
    if ((is_iso ? read_iso(text, &time) : read_pattern(rule->pattern, text, &time)) &&
        seconds_of(time, seconds))
        return KJT_OK;
    return kjti_fail(
        err, KJT_ERR_FORMAT,
        "'%.*s' is not a time like %s; \"format\" may be unix, unix_ms, iso or a strptime pattern",
        KJTI_QUOTED(text), is_iso ? "2024-01-31T09:30:00" : rule->pattern);
}

static kjt_status read_count(const kjti_time_rule *rule, const kjti_lexer *lexer, const kjti_value *value,
                             int64_t *seconds, kjt_error *err)
{
    double count = value->kind == KJTI_TEXT ? 0 : value->number;
    uint64_t digits = 0;
    if (value->kind == KJTI_TEXT && kjti_read_few_digits(value->text, &digits))
        count = (double)digits;
    else if (value->kind == KJTI_TEXT && (kjti_boolean_word(value->text) >= 0 ||
                                          kjti_parse_number(lexer, value->text, &count, NULL) != KJT_OK))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "'%.*s' is not a Unix time; for a date, set \"format\" to iso or a pattern",
                         KJTI_QUOTED(value->text));
    const bool in_milliseconds = rule->format == KJTI_TIME_UNIX_MS && value->kind != KJTI_TIME;
    const double whole = floor(in_milliseconds ? count / 1000 : count);
    if (!(whole >= (double)FIRST_SECOND && whole <= (double)LAST_SECOND))
        return kjti_fail(err, KJT_ERR_FORMAT, "the time %.17g is outside the years 1 to 9999%s", count,
                         rule->format == KJTI_TIME_UNIX ? "; for milliseconds, set \"format\" to unix_ms"
                                                        : "");
    *seconds = (int64_t)whole;
    return KJT_OK;
}

kjt_status kjti_read_time(const kjti_time_rule *rule, const kjti_lexer *lexer, const kjti_value *value,
                          int64_t *seconds, kjt_error *err)
{
    if (value->kind == KJTI_TIME || rule->format == KJTI_TIME_UNIX || rule->format == KJTI_TIME_UNIX_MS)
        return read_count(rule, lexer, value, seconds, err);
    return read_written(rule, value, seconds, err);
}
