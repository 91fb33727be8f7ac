/* The columns that a spec reads, and where one input has them. */
#ifndef KJTI_LAYOUT_H
#define KJTI_LAYOUT_H

#include <kjt/reader.h>

#include "rows/header.h"
#include "spec/spec.h"

/* A format fills it in when it opens. It never changes after that, so threads may share it. */
typedef struct kjti_layout {
    const kjt_spec *spec;
    uint64_t flags; /* KJT_READ_* */

    /* The functions below give their order. What is read from a side table has no column here. */
    kjti_column *columns;
    int64_t num_columns;
    int64_t num_numbers; /* the dense columns and labels that are read */
    int64_t *positions;  /* of each in a row. It starts as the spec's, or -1 for a name or for no column */
    bool reads_all; /* rows must have every cell, as for a proposal. A cell that cannot be read is empty */

    char decimal;
    bool unsure_of_decimal; /* as in kjti_lexer */

    const char *row_noun;     /* for messages: "line", unless the format says otherwise */
    const char *const *names; /* by position, if the input names its columns itself; or NULL */
    int64_t num_names;

    /* What the parts of a folder must agree on. Each is 0 if the input does not show it. */
    int64_t width;  /* of a table without names */
    uint64_t order; /* a hash of the names of the columns that are read by position or in a range */
    bool is_part;   /* of several, so that a column which may be absent is not required of it */
} kjti_layout;

/* It borrows the spec. Free the layout even if this fails. */
kjt_status kjti_layout_init(kjti_layout *layout, const kjt_spec *spec, uint64_t flags, kjt_error *err);
void kjti_layout_free(kjti_layout *layout);

/* Finds the columns among an input's names, which are matched as a header's are, and which the layout
 * borrows. place is for messages, such as "the Arrow schema". */
kjt_status kjti_layout_place(kjti_layout *layout, const char *const *names, int64_t count, const char *place,
                             kjt_error *err);

/* Sets the order, once the columns are placed among these names. */
void kjti_layout_note_order(kjti_layout *layout, const kjti_header *header);

/* Fails if the columns, once placed, contradict the spec. */
kjt_status kjti_layout_check(const kjti_layout *layout, kjt_error *err);

/* Sets is_read for each of count positions, once the columns are placed. A format may leave the others empty.
 */
void kjti_layout_mark_read(const kjti_layout *layout, bool *is_read, int64_t count);

/* The fewest cells that a row needs, if a feature reads the rest of the row however long it is; or -1. */
int64_t kjti_layout_least_width(const kjti_layout *layout);

/* ---- Indices among the columns. Each feature's own column comes first, at the feature's index. ---- */

static inline int64_t kjti_weights_of(const kjti_layout *layout, int64_t feature)
{
    return layout->spec->num_features + feature;
}

static inline int64_t kjti_first_number(const kjti_layout *layout)
{
    return 2 * layout->spec->num_features;
}

static inline int64_t kjti_key_of(const kjti_layout *layout, int64_t join)
{
    return kjti_first_number(layout) + layout->num_numbers + join;
}

static inline int64_t kjti_exploded_column(const kjti_layout *layout)
{
    return kjti_key_of(layout, layout->spec->num_joins);
}

/* The end of a feature's range of columns. */
static inline int64_t kjti_last_of(const kjti_layout *layout, int64_t feature)
{
    return kjti_exploded_column(layout) + 1 + feature;
}

/* The position after a column, or after the range that it begins, in a row of count cells. */
static inline int64_t kjti_end_of_column(const kjti_layout *layout, int64_t column, int64_t count)
{
    const bool is_range = column < layout->spec->num_features && layout->spec->features[column].is_range;
    const int64_t last = layout->positions[is_range ? kjti_last_of(layout, column) : column];
    return last < 0 ? count : kjti_min(last + 1, count);
}

#endif
