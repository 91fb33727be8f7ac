/* Times, and the part of one that is an id. */
#ifndef KJTI_TIMES_H
#define KJTI_TIMES_H

#include "text/tokens.h"
#include "text/value.h"

typedef enum kjti_time_format {
    KJTI_TIME_ISO,
    KJTI_TIME_UNIX,
    KJTI_TIME_UNIX_MS,
    KJTI_TIME_PATTERN,
} kjti_time_format;

typedef enum kjti_time_part {
    KJTI_HOUR,
    KJTI_WEEKDAY, /* Monday is 0 */
    KJTI_DAY,
    KJTI_MONTH,
} kjti_time_part;

typedef struct kjti_time_rule {
    kjti_time_format format;
    const char *pattern; /* for strptime */
    kjti_time_part part;
    int64_t utc_offset; /* in minutes */
} kjti_time_rule;

/* One more than the largest id. */
static inline int64_t kjti_time_buckets(kjti_time_part part)
{
    return part == KJTI_HOUR ? 24 : part == KJTI_WEEKDAY ? 7 : part == KJTI_DAY ? 32 : 13;
}

/* Fails unless the pattern reads all that the part depends on. */
kjt_status kjti_check_time_rule(const kjti_time_rule *rule, kjt_error *err);

/* Whole seconds since 1970 began in UTC, in the years 1 to 9999. Text must be trimmed. */
kjt_status kjti_read_time(const kjti_time_rule *rule, const kjti_lexer *lexer, const kjti_value *value,
                          int64_t *seconds, kjt_error *err);

int64_t kjti_time_id(const kjti_time_rule *rule, int64_t seconds);

#endif
