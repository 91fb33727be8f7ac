/* One value as a format or a caller holds it, before any rule has read it. */
#ifndef KJTI_VALUE_H
#define KJTI_VALUE_H

#include "text/span.h"

typedef enum kjti_value_kind {
    KJTI_NO_VALUE,
    KJTI_TEXT,
    KJTI_INTEGER,  /* also a boolean, as 0 or 1 */
    KJTI_UNSIGNED, /* only from 2^63 on */
    KJTI_FLOAT,    /* one that was fp32 or narrower */
    KJTI_DOUBLE,
    KJTI_TIME, /* from a column of times, in whole seconds since 1970 began in UTC */
} kjti_value_kind;

typedef struct kjti_value {
    kjti_value_kind kind;
    union {
        kjti_span text;
        struct {
            int64_t integer; /* an unsigned one keeps its bits */
            double number;   /* set for integers too */
        };
    };
} kjti_value;

static inline kjti_value kjti_text_value(kjti_span text)
{
    return (kjti_value){KJTI_TEXT, .text = text};
}

static inline kjti_value kjti_integer_value(int64_t integer)
{
    return (kjti_value){KJTI_INTEGER, .integer = integer, .number = (double)integer};
}

static inline kjti_value kjti_unsigned_value(uint64_t integer)
{
    return (kjti_value){integer > INT64_MAX ? KJTI_UNSIGNED : KJTI_INTEGER, .integer = (int64_t)integer,
                        .number = (double)integer};
}

static inline kjti_value kjti_float_value(double number, bool fp32)
{
    return (kjti_value){fp32 ? KJTI_FLOAT : KJTI_DOUBLE, .number = number};
}

static inline kjti_value kjti_time_value(int64_t seconds)
{
    return (kjti_value){KJTI_TIME, .integer = seconds, .number = (double)seconds};
}

/* pandas marks a gap with NaN. */
static inline bool kjti_has_value(const kjti_value *value)
{
    return value->kind == KJTI_TEXT || (value->kind != KJTI_NO_VALUE && !__builtin_isnan(value->number));
}

static inline kjti_value kjti_value_at(kjt_array numbers, int64_t index)
{
    if (numbers.type == KJT_U64)
        return kjti_unsigned_value(((const uint64_t *)numbers.data)[index]);
    if (numbers.type == KJT_F64)
        return kjti_float_value(((const double *)numbers.data)[index], false);
    return numbers.type == KJT_F32 ? kjti_float_value(((const float *)numbers.data)[index], true)
                                   : kjti_integer_value(kjt_int_at(numbers, index));
}

#endif
