#include "text/spelling.h"

#include <inttypes.h>
#include <stdio.h>

#include "text/calendar.h"
#include "text/tokens.h"

static kjti_span time_text(int64_t seconds, char room[KJTI_VALUE_TEXT])
{
    if (seconds < KJTI_FIRST_SECOND || seconds > KJTI_LAST_SECOND)
        return kjti_integer_text(seconds, room);
    const kjti_civil time = kjti_civil_of(seconds);
    return (kjti_span){room, snprintf(room, KJTI_VALUE_TEXT, "%04d-%02d-%02dT%02d:%02d:%02d", time.year,
                                      time.month, time.day, time.hour, time.minute, time.second)};
}

static kjti_span real_text(double number, int digits, char room[KJTI_VALUE_TEXT])
{
    (void)snprintf(room, KJTI_VALUE_TEXT, "%.*g", digits, number);
    /* The locale's decimal mark may have several bytes. */
    char *mark = room + strspn(room, "0123456789+-einf");
    if (*mark) {
        const char *fraction = mark + strcspn(mark, "0123456789");
        memmove(mark + 1, fraction, strlen(fraction) + 1);
        *mark = '.';
    }
    return kjti_span_of(room);
}

kjti_span kjti_value_text(const kjti_value *value, char room[KJTI_VALUE_TEXT])
{
    if (!kjti_has_value(value))
        return kjti_span_of("");
    switch (value->kind) {
    case KJTI_TEXT: return value->text;
    case KJTI_INTEGER: return kjti_integer_text(value->integer, room);
    case KJTI_UNSIGNED:
        return (kjti_span){room, snprintf(room, KJTI_VALUE_TEXT, "%" PRIu64, (uint64_t)value->integer)};
    case KJTI_TIME: return time_text(value->integer, room);
    default: return real_text(value->number, value->kind == KJTI_FLOAT ? 9 : 17, room);
    }
}

static int lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c | 0x20 : c;
}

bool kjti_equal_in_any_case(kjti_span a, kjti_span b)
{
    bool same = a.size == b.size;
    for (int64_t i = 0; same && i < a.size; i++)
        same = lower(a.data[i]) == lower(b.data[i]);
    return same;
}
