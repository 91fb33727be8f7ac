/* Pieces of text, where they lie. */
#ifndef KJTI_SPAN_H
#define KJTI_SPAN_H

#include "core/memory.h"

/* Text that is borrowed, and has no terminator. */
typedef struct kjti_span {
    const char *data;
    int64_t size;
} kjti_span;

/* The arguments of "%.*s" that quote the start of a span in a message. */
#define KJTI_QUOTED(span) (int)kjti_min((span).size, 60), (span).data

static inline kjti_span kjti_span_of(const char *string)
{
    return (kjti_span){string, (int64_t)strlen(string)};
}

static inline bool kjti_span_equal(kjti_span a, kjti_span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, (size_t)a.size) == 0);
}

static inline kjti_span kjti_span_from(kjti_span text, int64_t first)
{
    return (kjti_span){text.data + first, text.size - first};
}

static inline bool kjti_span_starts_with(kjti_span text, const char *start)
{
    const size_t size = strlen(start);
    return (size_t)text.size >= size && memcmp(text.data, start, size) == 0;
}

static inline bool kjti_is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline bool kjti_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline kjti_span kjti_trim(kjti_span text)
{
    while (text.size > 0 && kjti_is_blank(text.data[text.size - 1]))
        text.size--;
    while (text.size > 0 && kjti_is_blank(text.data[0]))
        text = kjti_span_from(text, 1);
    return text;
}

static inline kjti_span kjti_without_bom(kjti_span text)
{
    while (kjti_span_starts_with(text, "\xef\xbb\xbf"))
        text = kjti_span_from(text, 3);
    return text;
}

#endif
