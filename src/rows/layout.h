/* The columns that a spec reads, and where one input has them. */
#ifndef KJTI_LAYOUT_H
#define KJTI_LAYOUT_H

#include <kjt/reader.h>

#include "spec/spec.h"

/* A format fills it in when it opens. It never changes after that, so threads may share it. */
typedef struct kjti_layout {
    const kjt_spec *spec;
    uint64_t flags; /* KJT_READ_* */

    /* Each feature's column, each feature's weights, then the dense columns and labels that are read. */
    kjti_column *columns;
    int64_t num_columns;
    int64_t *positions; /* of each in a row. It starts as the spec's, or -1 for a name or for no column */

    char decimal;
    bool unsure_of_decimal; /* as in kjti_lexer */

    /* For messages. */
    const char *row_noun;     /* "line", unless the format says otherwise */
    const char *const *names; /* of each column, if the input knows them better than the spec; or NULL */
} kjti_layout;

/* It borrows the spec. Free the layout even if this fails. */
kjt_status kjti_layout_init(kjti_layout *layout, const kjt_spec *spec, uint64_t flags, kjt_error *err);
void kjti_layout_free(kjti_layout *layout);

/* The next two give an index among the columns. */
static inline int64_t kjti_weights_of(const kjti_layout *layout, int64_t feature)
{
    return layout->spec->num_features + feature;
}

static inline int64_t kjti_first_number(const kjti_layout *layout)
{
    return 2 * layout->spec->num_features;
}

#endif
