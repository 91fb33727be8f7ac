/* What specs and model headers share in reading JSON. */
#ifndef KJTI_JSON_H
#define KJTI_JSON_H

#include "core/error.h"

enum {
    KJTI_MAX_JSON_VALUES = 1 << 22
};

/* jansson takes up to 80 times the size of its text, so the values are counted before it sees them. */
static inline kjt_status kjti_check_json_size(const char *text, int64_t size, kjt_error *err)
{
    int64_t count = 0;
    bool quoted = false;
    for (int64_t at = 0; at < size; at++) {
        quoted ^= text[at] == '"';
        count += !quoted && (text[at] == ',' || text[at] == '[' || text[at] == '{');
        at += quoted && text[at] == '\\';
    }
    return kjti_check_count(count, KJTI_MAX_JSON_VALUES, "the number of values in the JSON", err);
}

#endif
