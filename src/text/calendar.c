#include "text/calendar.h"

#include "core/memory.h"

enum {
    MINUTE = KJTI_SECONDS_IN_MINUTE,
    HOUR = KJTI_SECONDS_IN_HOUR,
    DAY = KJTI_SECONDS_IN_DAY,
    YEARS_IN_CYCLE = 400,
    DAYS_IN_CYCLE = 146097,
};

/* Since the year 1 began. The month may be 13. */
static int64_t days_before(int year, int month)
{
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    const bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    const int64_t years = year - 1;
    return years * 365 + years / 4 - years / 100 + years / 400 + before[month - 1] + (is_leap && month > 2);
}

bool kjti_seconds_of(kjti_civil time, int64_t *seconds)
{
    if (time.year < 1 || time.month < 1 || time.month > 12 || time.day < 1 || time.hour > 23 ||
        time.minute > 59 || time.second > 60)
        return false;
    const int64_t days = days_before(time.year, time.month) + time.day - 1;
    if (days >= days_before(time.year, time.month + 1))
        return false;
    *seconds = KJTI_FIRST_SECOND + days * DAY + (time.hour * HOUR + time.minute * MINUTE - time.zone) +
               kjti_min(time.second, 59);
    return true;
}

kjti_civil kjti_civil_of(int64_t seconds)
{
    /* A cycle later the calendar is the same, and nothing is negative. */
    const int64_t days = (seconds - KJTI_FIRST_SECOND + (int64_t)DAYS_IN_CYCLE * DAY) / DAY;
    const int rest = (int)(seconds - KJTI_FIRST_SECOND - (days - DAYS_IN_CYCLE) * DAY);
    /* Each guess is right, or one too low. */
    int year = (int)(days * YEARS_IN_CYCLE / DAYS_IN_CYCLE) + 1;
    year += days >= days_before(year + 1, 1);
    int month = (int)(days - days_before(year, 1)) / 31 + 1;
    month += days >= days_before(year, month + 1);
    const int day = (int)(days - days_before(year, month)) + 1;
    return (kjti_civil){year - YEARS_IN_CYCLE, month, day, rest / HOUR, rest % HOUR / MINUTE, rest % MINUTE};
}
