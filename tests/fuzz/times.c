/* A time, after two bytes that choose a rule and an offset. A pattern of its own ends at a line feed. */
#include "text/times.h"
#include "fuzz.h"

static const char *take_pattern(input *in)
{
    const char *end = memchr(in->data, '\n', (size_t)in->size);
    const int64_t size = end ? end - in->data : 0;
    char *pattern = memcpy(scratch(size + 1, 1), in->data, (size_t)size);
    *in = (input){in->data + size + (end != NULL), in->size - size - (end != NULL)};
    return pattern;
}

void fuzz_times(input *in)
{
    const int64_t choice = draw(in, 32);
    kjti_time_rule rule = {(kjti_time_format)(choice % 4), .part = (kjti_time_part)(choice / 4 % 4)};
    rule.utc_offset = (draw(in, 256) - 128) * 11;
    if (rule.format == KJTI_TIME_PATTERN)
        rule.pattern = take_pattern(in);
    if (!accepted(kjti_check_time_rule(&rule, &err)))
        return;

    kjti_value value = kjti_text_value(kjti_trim((kjti_span){in->data, in->size}));
    if (choice >= 16) {
        double number = 0;
        memcpy(&number, draw_bytes(in, sizeof number), sizeof number);
        value = kjti_float_value(number, false);
    }
    int64_t seconds = 0;
    if (!kjti_has_value(&value) ||
        !accepted(kjti_read_time(&rule, &(kjti_lexer){.decimal = '.'}, &value, &seconds, &err)))
        return;
    const int64_t id = kjti_time_id(&rule, seconds);
    HOLDS(id >= (rule.part >= KJTI_DAY) && id < kjti_time_buckets(rule.part));
}
