/* The Gregorian calendar by arithmetic, since the C library's follows the leap seconds of TZ. */
#ifndef KJTI_CALENDAR_H
#define KJTI_CALENDAR_H

#include <kjt/core.h>

enum {
    KJTI_SECONDS_IN_MINUTE = 60,
    KJTI_SECONDS_IN_HOUR = 3600,
    KJTI_SECONDS_IN_DAY = 86400,
};

/* Of the years 1 to 9999, counted from the start of 1970. */
#define KJTI_FIRST_SECOND INT64_C(-62135596800)
#define KJTI_LAST_SECOND INT64_C(253402300799)

typedef struct kjti_civil {
    int year, month, day, hour, minute, second;
    int zone; /* seconds east of UTC */
} kjti_civil;

/* False if there is no such time. A leap second counts as the one before it. */
bool kjti_seconds_of(kjti_civil time, int64_t *seconds);

/* In UTC. The time may lie up to a year outside the years 1 to 9999. */
kjti_civil kjti_civil_of(int64_t seconds);

#endif
