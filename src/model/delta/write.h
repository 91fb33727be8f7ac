/* Writing the delta between two editions. Its maker says which rows differ. */
#ifndef KJTI_DELTA_WRITE_H
#define KJTI_DELTA_WRITE_H

#include "model/delta/edition.h"
#include "model/delta/file.h"

/* Sets a bit in marks, which is zeroed, for each row of a section that is new or may differ. The sections'
 * rows have one size. */
typedef void kjti_mark_fn(void *context, const kjti_item *before, const kjti_item *after, int64_t section,
                          uint64_t *marks);

/* Zero it to start, and free it even after a failure. */
typedef struct kjti_draft {
    const kjti_edition *before; /* of which only outlines and side tables are read */
    const kjti_edition *after;  /* a first edition */
    kjti_buffer entries;
    json_t *contents;
    kjti_arena arena;
} kjti_draft;

kjt_status kjti_draft_delta(kjti_draft *draft, const kjti_edition *before, const kjti_edition *after,
                            kjti_mark_fn *mark, void *context, kjt_error *err);
kjt_status kjti_save_draft(kjti_draft *draft, kjti_link link, const char *path,
                           const kjt_save_options *options, kjt_error *err);
void kjti_draft_free(kjti_draft *draft);

static inline void kjti_mark_row(uint64_t *marks, int64_t row)
{
    marks[row / 64] |= UINT64_C(1) << row % 64;
}

#endif
