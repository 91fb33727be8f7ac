/* Pooled lookup. The inverse-index rule is here: each stored bag is pooled once, and its row is then copied
 * to every sample that uses it. */
#include "core/error.h"
#include "embedding/lookup.h"

static kjti_strip strip_of_bags(kjti_lookup *lookup, kjti_out_rows out)
{
    const kjt_jagged *input = &lookup->input;
    return (kjti_strip){lookup->rows,
                        input->values,
                        input->weights,
                        input->offsets,
                        input->num_bags,
                        lookup->pooling,
                        out,
                        .saw_bad_id = &lookup->saw_bad_id};
}

/* Pools the stored bags of the lookups that have inverse indices, each into a small table of its own. */
static kjt_status pool_shared_bags(kjti_lookup *lookups, int64_t count, kjti_strip *strips,
                                   kjti_rows **tables, kjt_workspace *workspace, kjt_error *err)
{
    int64_t num_shared = 0;
    int64_t num_floats = 0;
    for (const kjti_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        num_shared += lookup->input.inverse != NULL;
        if (lookup->input.inverse)
            num_floats = kjti_add(num_floats, kjti_mul(lookup->input.num_bags, lookup->rows->dim));
    }
    *tables = kjti_scratch(workspace, KJTI_SCRATCH_POOLED_TABLES, num_shared, sizeof **tables, err);
    float *floats = kjti_scratch(workspace, KJTI_SCRATCH_POOLED, num_floats, sizeof *floats, err);
    if (!*tables || !floats)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0, shared = 0; shared < num_shared; i++) {
        if (!lookups[i].input.inverse)
            continue;
        const int64_t dim = lookups[i].rows->dim;
        const int64_t size = dim * (int64_t)sizeof(float);
        (*tables)[shared] =
            (kjti_rows){(const uint8_t *)floats, lookups[i].input.num_bags, dim, size, size, .padding = -1};
        strips[shared++] = strip_of_bags(&lookups[i], (kjti_out_rows){floats, dim});
        floats += lookups[i].input.num_bags * dim;
    }
    return num_shared > 0 ? kjti_run_strips(strips, num_shared, workspace, err) : KJT_OK;
}

kjt_status kjti_run_pooling(kjti_lookup *lookups, int64_t count, kjt_workspace *workspace, kjt_error *err)
{
    kjti_strip *strips = kjti_scratch(workspace, KJTI_SCRATCH_STRIPS, count, sizeof *strips, err);
    kjti_rows *pooled = NULL;
    if (!strips)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(pool_shared_bags(lookups, count, strips, &pooled, workspace, err));
    /* Expanding is a sequence lookup: the pooled bags are the table, and the inverse indices are the ids. */
    for (int64_t i = 0; i < count; i++) {
        const kjt_jagged *input = &lookups[i].input;
        if (input->inverse)
            strips[i] = (kjti_strip){pooled++, kjt_i64(input->inverse, input->num_samples),
                                     .count = input->num_samples, .out = lookups[i].out,
                                     .saw_bad_id = &lookups[i].saw_bad_id};
        else
            strips[i] = strip_of_bags(&lookups[i], lookups[i].out);
    }
    return kjti_run_strips(strips, count, workspace, err);
}

kjt_status kjti_pool_lookups(kjti_lookup *lookups, int64_t count, kjt_workspace *workspace, kjt_error *err)
{
    KJTI_TRY(kjti_run_pooling(lookups, count, workspace, err));
    return kjti_settle_bad_ids(lookups, count, workspace, err);
}
