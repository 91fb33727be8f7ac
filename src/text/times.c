#include "text/times.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "text/calendar.h"
#include "text/numbers.h"
#include "text/spelling.h"

enum {
    MINUTE = KJTI_SECONDS_IN_MINUTE,
    HOUR = KJTI_SECONDS_IN_HOUR,
    DAY = KJTI_SECONDS_IN_DAY,
    LONGEST_TEXT = 127,
    LEAP_YEAR = 2000, /* for a pattern without a year */
};

static const char DIGITS[] = "0123456789";

int64_t kjti_time_id(const kjti_time_rule *rule, int64_t seconds)
{
    const int64_t local = seconds + rule->utc_offset * MINUTE;
    /* The year 1 began on a Monday. Another week keeps an offset from reaching before it. */
    const int64_t since_monday = local - KJTI_FIRST_SECOND + INT64_C(7) * DAY;
    if (rule->part == KJTI_HOUR || rule->part == KJTI_WEEKDAY)
        return rule->part == KJTI_HOUR ? since_monday / HOUR % 24 : since_monday / DAY % 7;
    const kjti_civil time = kjti_civil_of(local);
    return rule->part == KJTI_DAY ? time.day : time.month;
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

static bool read_zone(kjti_span text, kjti_civil *time)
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

static bool read_iso(kjti_span text, kjti_civil *time)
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

/* The letter of the conversion that begins here, after the flags and the width that glibc passes over. */
static const char *letter_of(const char *conversion)
{
    const char *width = conversion + 1 + strspn(conversion + 1, "-_0^#");
    return width + strspn(width, DIGITS);
}

/* The first conversion whose letter is among these, or is not; or NULL. */
static const char *find_conversion(const char *pattern, const char *letters, bool among)
{
    for (const char *at = strchr(pattern, '%'); at;) {
        const char *letter = letter_of(at);
        if ((*letter && strchr(letters, *letter)) == among)
            return at;
        at = *letter ? strchr(letter + 1, '%') : NULL;
    }
    return NULL;
}

static bool converts(const char *pattern, const char *letters)
{
    return find_conversion(pattern, letters, true);
}

static kjt_status check_conversions(const char *pattern, kjt_error *err)
{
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
    static const char known[] = "aAbBcCdDefFgGhHIjklmMnprRStTuUVwWxXyYz%";
    const char *unknown = find_conversion(pattern, known, false);
    if (unknown)
        return kjti_fail(err, KJT_ERR_INVALID, "a pattern cannot have '%.*s'; after %% may come one of %s",
                         (int)(letter_of(unknown) + 1 - unknown), unknown, known);
    const char *fraction = find_conversion(pattern, "f", true);
    if (fraction && converts(letter_of(fraction), "f"))
        return kjti_fail(err, KJT_ERR_INVALID, "a pattern may have only one %%f");
    return KJT_OK;
}

kjt_status kjti_check_time_rule(const kjti_time_rule *rule, kjt_error *err)
{
    const char *pattern = rule->pattern;
    if (rule->format != KJTI_TIME_PATTERN)
        return KJT_OK;
    KJTI_TRY(check_conversions(pattern, err));
    const bool has_year = converts(pattern, "YyDFcx");
    const bool has_month = converts(pattern, "mbBhDFcx") || (has_year && converts(pattern, "j"));
    const bool has_day = converts(pattern, "deDFcx") || (has_year && converts(pattern, "j"));
    const bool has_date = has_year && has_month && has_day;
    const bool has_part[] = {converts(pattern, "HkTRrcXIl"), has_date, has_day, has_month};
    if (!has_part[rule->part])
        return kjti_fail(err, KJT_ERR_INVALID, "the pattern '%.60s' does not read %s", pattern,
                         (const char *[]){"the hour", "a whole date", "the day", "the month"}[rule->part]);
    const bool shifts = rule->utc_offset != 0 || converts(pattern, "z");
    if ((shifts || rule->part == KJTI_HOUR) && converts(pattern, "Il") != converts(pattern, "p"))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the pattern '%.60s' does not read the hour: %%I needs %%p, and %%p needs %%I",
                         pattern);
    if (shifts && rule->part != KJTI_HOUR && !has_date)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the pattern '%.60s' does not read a whole date, which %%z and \"utc_offset\" need, "
                         "since they may lead into another month",
                         pattern);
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
    char *fraction = (char *)find_conversion(pattern, "f", true);
    if (!fraction)
        return true;
    const size_t size = (size_t)(letter_of(fraction) + 1 - fraction);
    *fraction = '\0';
    char *digits = strptime_l(text, pattern, &(struct tm){0}, plain);
    if (digits)
        cut(digits, strspn(digits, DIGITS));
    cut(fraction, size);
    return digits;
}

/* Names are English in any locale. */
static bool read_pattern(const char *given_pattern, kjti_span given, kjti_civil *time)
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
    *time = (kjti_civil){parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday,       parts.tm_hour,
                         parts.tm_min,         parts.tm_sec,     (int)parts.tm_gmtoff};
    return end && !*end;
}

/* ---- Times as numbers. A column like 0130 is one of numbers in Parquet and in pandas, and so has 130. ----
 */

typedef struct numeral {
    bool is_possible; /* a number keeps all that the pattern reads */
    bool is_whole;
    int64_t width; /* of the whole part, if that may have lost zeros */
} numeral;

static numeral numeral_of(const kjti_time_rule *rule)
{
    if (rule->format == KJTI_TIME_ISO)
        return (numeral){true, true};
    const char *rest = rule->pattern;
    int64_t width = 0;
    for (const char *letter; *rest == '%' && *(letter = letter_of(rest)) && strchr("YjCymdeHkIlMS", *letter);
         rest = letter + 1) {
        if (width > 0 && rest[1] == '-') /* written without its zero, so the widths vary */
            return (numeral){0};
        width += *letter == 'Y' ? 4 : *letter == 'j' ? 3 : 2;
    }
    /* A short number is then more likely a slip than a year before 1000. */
    const bool year_is_first = width > 0 && *letter_of(rule->pattern) == 'Y';
    const bool is_possible = !*rest || strcmp(rest, ".%f") == 0 || (year_is_first && strcmp(rest, "%f") == 0);
    return (numeral){is_possible, is_possible && *rest != '.', is_possible && !year_is_first ? width : 0};
}

/* Makes 0130 of 130 and of 130.0. */
static kjti_span restore_digits(numeral form, kjti_span text, char room[LONGEST_TEXT])
{
    kjti_span rest = text;
    skip_digits(&rest);
    const int64_t digits = text.size - rest.size;
    if (digits == 0 || (rest.size > 0 && !take(&rest, ".")))
        return text;
    while (take(&rest, "0"))
        ;
    if (form.is_whole && rest.size == 0)
        text.size = digits;
    const int64_t zeros = form.width - digits;
    if (zeros <= 0 || zeros + text.size > LONGEST_TEXT)
        return text;
    memset(room, '0', (size_t)zeros);
    kjti_copy(room + zeros, text.data, text.size);
    return (kjti_span){room, zeros + text.size};
}

/* ---- Values ---- */

static kjt_status read_written(const kjti_time_rule *rule, const kjti_value *value, int64_t *seconds,
                               kjt_error *err)
{
    const bool is_iso = rule->format == KJTI_TIME_ISO;
    const char *example = is_iso ? "2024-01-31T09:30:00" : rule->pattern;
    char number[KJTI_VALUE_TEXT];
    char restored[LONGEST_TEXT];
    const kjti_span given = kjti_value_text(value, number);
    const numeral form = numeral_of(rule);
    const bool is_rounded = value->kind == KJTI_FLOAT && value->number >= 0x1p24;
    if (value->kind != KJTI_TEXT && (!form.is_possible || is_rounded))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the number %.*s may have lost digits of a time like %s; store the column as text",
                         KJTI_QUOTED(given), example);
    const kjti_span text = restore_digits(form, given, restored);
    kjti_civil time = {0};
    if ((is_iso ? read_iso(text, &time) : read_pattern(rule->pattern, text, &time)) &&
        kjti_seconds_of(time, seconds))
        return KJT_OK;
    return kjti_fail(
        err, KJT_ERR_FORMAT,
        "'%.*s' is not a time like %s; \"format\" may be unix, unix_ms, iso or a strptime pattern",
        KJTI_QUOTED(given), example);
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
    if (!(whole >= (double)KJTI_FIRST_SECOND && whole <= (double)KJTI_LAST_SECOND))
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
