/* Bags that several samples of a reader's batch share: those of a side table's row, and those of a row that
 * was exploded. Until the batch ends a sample has only its marks, so that threads find the same inverse
 * indices as one would, and the side tables are read many rows at a time. */
#ifndef KJTI_SHARING_H
#define KJTI_SHARING_H

#include "jagged/builder.h"
#include "spec/sides.h"
#include "spec/spec.h"

/* A sample's marks are its key for each join, and then, if rows are exploded, whether it begins one. */
static inline int64_t kjti_num_marks(const kjt_spec *spec)
{
    return spec->num_joins + kjti_has_column(spec->explode.column);
}

/* Zero it to start. */
typedef struct kjti_sharing {
    kjti_buffer scratch;
    kjti_buffer slots;
} kjti_sharing;

/* Gives the builder's keys their shared bags, which last until the next call, and fills in the dense columns
 * of side tables. dense is NULL if it is not read. It adds to missing_keys, which has a count for each join.
 */
kjt_status kjti_share_bags(kjti_sharing *sharing, const kjt_spec *spec, const uint64_t *marks,
                           kjt_builder *builder, float *dense, int64_t *missing_keys, kjt_error *err);
void kjti_sharing_free(kjti_sharing *sharing);

/* Adds one of a side table's bags to a key's open one. */
static inline kjt_status kjti_add_side_bag(kjt_builder *builder, int64_t key, const kjti_side_table *table,
                                           int64_t row, int64_t feature, kjt_error *err)
{
    const kjti_bag bag = kjti_side_bag(table, row, feature);
    for (int64_t i = 0; i < bag.ids.count; i++)
        KJTI_TRY(kjti_open_push(builder, key, ((const int64_t *)bag.ids.data)[i],
                                bag.weights ? bag.weights[i] : 1, err));
    return KJT_OK;
}

#endif
