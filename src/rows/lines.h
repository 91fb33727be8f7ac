/* Taking text a line at a time, for formats whose rows never span lines. */
#ifndef KJTI_LINES_H
#define KJTI_LINES_H

#include "rows/window.h"

enum {
    KJTI_LINE_PADDING = 16
};

/* A copy that a parser may change, without its byte order mark. KJTI_LINE_PADDING line feeds follow it, and
 * it has none of its own, so a parser can look ahead and needs no other check for the end. */
typedef struct kjti_line {
    char *text; /* NULL: the text has no whole line left */
    int64_t size;
    int64_t number;
    kjti_buffer room;
} kjti_line;

/* Zero the line to start, and free its room when done. A line past the limit is KJT_ERR_LIMIT. */
kjt_status kjti_take_line(kjti_cursor *cursor, kjti_line *line, kjt_error *err);

/* ---- Looking at 16 bytes at once ---- */

typedef unsigned char kjti_bytes16 __attribute__((vector_size(16)));

static inline kjti_bytes16 kjti_load_bytes16(const char *text)
{
    kjti_bytes16 bytes;
    memcpy(&bytes, text, sizeof bytes);
    return bytes;
}

/* The place of the first byte for which a comparison held, or 16. */
static inline int kjti_first_hit(kjti_bytes16 hits)
{
#ifdef __SSE2__
    typedef char chars16 __attribute__((vector_size(16)));
    return __builtin_ctz((unsigned)__builtin_ia32_pmovmskb128((chars16)hits) | 1U << 16);
#else
    uint64_t words[2];
    memcpy(words, &hits, sizeof words);
    return words[0] ? __builtin_ctzll(words[0]) / 8 : words[1] ? 8 + __builtin_ctzll(words[1]) / 8 : 16;
#endif
}

#endif
