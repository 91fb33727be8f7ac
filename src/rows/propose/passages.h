/* The text that an excerpt is taken from: the start of a file, and stretches of what follows. */
#ifndef KJTI_PROPOSE_PASSAGES_H
#define KJTI_PROPOSE_PASSAGES_H

#include "core/array.h"
#include "files/parts.h"
#include "rows/propose/excerpt.h"
#include "rows/window.h"

/* Zero it to start. Both texts are whole lines, in UTF-8. */
typedef struct kjti_passages {
    kjti_buffer start;
    kjti_buffer later; /* since logs are often sorted */
    kjti_reach reach;
    kjti_dialect dialect; /* as the caller stated it */
} kjti_passages;

kjt_status kjti_read_passages(const kjt_file_desc *file, const kjti_part_list *parts, kjti_passages *passages,
                              kjt_error *err);
void kjti_passages_free(kjti_passages *passages);

static inline kjti_cursor kjti_cursor_over(const kjti_buffer *text)
{
    return (kjti_cursor){text->data, kjti_advance(text->data, text->size), true, 1};
}

/* Adds the rows at the cursor until the excerpt has reached that percentage. */
typedef kjt_status kjti_take_rows_fn(void *context, kjti_cursor *text, bool is_start, int64_t percent,
                                     kjt_error *err);

/* Shares the excerpt's room between the passages, from body on, and sets its reach. */
kjt_status kjti_take_passages(kjti_passages *passages, kjti_cursor body, kjti_take_rows_fn *take,
                              void *context, kjti_excerpt *excerpt, kjt_error *err);

#endif
