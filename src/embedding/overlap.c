/* An output that shares memory with what its lookup reads would give results that depend on the order of
 * work. */
#include "core/array.h"
#include "core/error.h"
#include "embedding/lookup.h"

/* Equal runs of bytes, a stride apart. */
typedef struct region {
    uintptr_t start;
    uintptr_t size;
    uintptr_t stride;
    uintptr_t count;
} region;

static region rows_at(const void *data, int64_t size, int64_t stride, int64_t count)
{
    return (region){(uintptr_t)data, (uintptr_t)size, (uintptr_t)kjti_max(stride, size),
                    data && size ? (uintptr_t)count : 0};
}

static bool touches(region runs, uintptr_t start, uintptr_t size)
{
    if (start <= runs.start)
        return start + size > runs.start;
    const uintptr_t run = (start - runs.start) / runs.stride;
    const uintptr_t into = (start - runs.start) % runs.stride;
    return (run < runs.count && into < runs.size) || (run + 1 < runs.count && into + size > runs.stride);
}

static inline bool overlap(region a, region b)
{
    if (a.start + a.count * a.stride <= b.start || b.start + b.count * b.stride <= a.start || !b.count)
        return false;
    /* They may still be different columns of one matrix. */
    for (uintptr_t run = 0; run < a.count; run++)
        if (touches(b, a.start + run * a.stride, a.size))
            return true;
    return false;
}

kjt_status kjti_check_apart(kjt_matrix out, const kjti_lookup *lookups, int64_t count, kjt_error *err)
{
    const int64_t element = sizeof(float);
    const region written = rows_at(out.data, out.cols * element, out.stride * element, out.rows);
    for (const kjti_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        const kjti_rows *rows = lookup->rows;
        const kjt_array ids = lookup->input.values;
        const char *shared = NULL;
        if (overlap(written, rows_at(rows->data, rows->size, rows->stride, rows->num_rows)))
            shared = "rows";
        else if (overlap(written, rows_at(ids.data, ids.count * kjti_type_size(ids.type), 0, 1)))
            shared = "ids";
        else if (overlap(written, rows_at(lookup->input.weights, ids.count * element, 0, 1)))
            shared = "weights";
        if (shared)
            return kjti_fail(err, KJT_ERR_INVALID, "the output shares memory with the %s for table '%s'",
                             shared, lookup->table->desc.name);
    }
    return KJT_OK;
}
