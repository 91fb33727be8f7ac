/* Adding lookups' gradients to a gradient's tables, in phases. Only the last changes what it holds, and only
 * the others can fail, so ranks can agree in between. */
#ifndef KJTI_ACCUMULATE_H
#define KJTI_ACCUMULATE_H

#include "train/gradient.h"
#include "train/staging.h"

/* Bound lookups, with the gradients of their outputs for destinations. */
typedef struct kjti_backward {
    kjti_lookup *lookups;
    int64_t count;
    kjti_lookup_kind kind;
    /* NULL, or says that the gradients are relayed: clipped and summed over samples already. It then has an
     * entry for each lookup, as in a staging. */
    const int64_t *const *stands_for;
    bool must_copy; /* otherwise the gradients may be read where they lie, until their bags are summed */
} kjti_backward;

/* Stages the gradients, and gives each table the rows of its summed gradient, and a bag of staged rows for
 * each. *bounded says that nothing was kept before and that no sum can be too large: a step may then sum the
 * bags itself, in place of the later phases. */
kjt_status kjti_sort_into_bags(kjt_gradient *gradient, kjti_backward call, kjt_workspace *workspace,
                               bool *bounded, kjt_error *err);

/* Fills the values of each summed gradient. */
kjt_status kjti_sum_bags(kjt_gradient *gradient, kjt_workspace *workspace, kjt_error *err);

/* Both of those. */
kjt_status kjti_sum_gradients(kjt_gradient *gradient, kjti_backward call, kjt_workspace *workspace,
                              kjt_error *err);

void kjti_keep_sums(kjt_gradient *gradient);

/* Once there are bags: how often the call used the row at this index of a summed gradient. */
static inline int64_t kjti_row_frequency(const kjti_table_gradient *part, int64_t index)
{
    const kjti_sums *bags = &part->bags;
    int64_t frequency = 0;
    for (int64_t i = bags->offsets[index]; i < bags->offsets[index + 1]; i++)
        frequency += part->uses[bags->terms.indices[i]];
    return frequency;
}

#endif
