/* What libsvm and libffm share: a line has a label, and then entries of an id and its weight. */
#ifndef KJTI_SPARSE_H
#define KJTI_SPARSE_H

#include "rows/format.h"
#include "rows/lines.h"

typedef struct kjti_sparse_plan {
    const kjti_layout *layout;
    bool has_fields;
    int64_t width;    /* columns in a row, at least */
    bool *is_read;    /* for each of those */
    bool reads_rest;  /* and so any column past them */
    bool reads_label; /* as a number */
    bool splits_text; /* some feature does, so an id alone must still come as a list */
} kjti_sparse_plan;

typedef struct kjti_sparse {
    kjti_sparse_plan plan;
    bool is_copy; /* which borrows the plan */
    kjti_line line;
    kjti_buffer entries; /* as they come */
    kjti_buffer grouped; /* by column, if they did not come so */
    kjti_buffer texts;
    kjti_buffer cells;
} kjti_sparse;

/* The parts of a kjti_format. */
kjt_status kjti_sparse_open(kjti_sparse *file, kjti_opening *opening, bool has_fields, kjt_error *err);
kjt_status kjti_sparse_next(void *state, kjti_cursor *text, kjti_row *row, kjt_error *err);
void kjti_sparse_copy(const void *state, void *copy);
void kjti_sparse_close(void *state);

#endif
