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

static uintptr_t end_of(region runs)
{
    return runs.start + runs.count * runs.stride;
}

static bool overlap(region a, region b)
{
    /* They may be different columns of one matrix. */
    for (uintptr_t run = 0; run < a.count; run++)
        if (touches(b, a.start + run * a.stride, a.size))
            return true;
    return false;
}

/* An output may be rows of the table that the lookup does not read. */
static bool overlaps_rows_in_use(region out, region table, const kjti_lookup *lookup)
{
    for (int64_t i = 0; i < lookup->input.values.count; i++) {
        int64_t row = kjt_int_at(lookup->input.values, i);
        row = kjti_is_bad_id(lookup->rows, row) ? kjti_row_for_bad_id(lookup->rows, row) : row;
        if (row >= 0 && touches(out, table.start + (uintptr_t)row * table.stride, table.size))
            return true;
    }
    return false;
}

typedef struct output {
    region written;
    uintptr_t reach; /* the furthest end of this output and of those that start before it */
} output;

typedef struct outputs {
    const output *sorted;
    int64_t count;
} outputs;

/* Shell's sort, because qsort may allocate. */
static void sort_by_start(output *list, int64_t count)
{
    for (int64_t gap = count; gap > 1;) {
        gap = gap / 3 + 1;
        for (int64_t i = gap; i < count; i++)
            for (int64_t at = i; at >= gap && list[at - gap].written.start > list[at].written.start;
                 at -= gap) {
                const output later = list[at - gap];
                list[at - gap] = list[at];
                list[at] = later;
            }
    }
}

/* lookup is given if what is read is its table. */
static inline bool is_written(outputs outs, region read, const kjti_lookup *lookup)
{
    int64_t low = 0;
    for (int64_t high = outs.count; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (outs.sorted[middle].reach <= read.start)
            low = middle + 1;
        else
            high = middle;
    }
    for (; read.count > 0 && low < outs.count && outs.sorted[low].written.start < end_of(read); low++) {
        const region written = outs.sorted[low].written;
        if (lookup ? overlaps_rows_in_use(written, read, lookup) : overlap(written, read))
            return true;
    }
    return false;
}

static kjt_status check_lookup(outputs outs, const kjti_lookup *lookup, kjt_error *err)
{
    const kjti_rows *rows = lookup->rows;
    const kjt_array ids = lookup->input.values;
    const char *shared = NULL;
    if (!rows->overlay &&
        is_written(outs, rows_at(rows->data, rows->size, rows->stride, rows->num_rows), lookup))
        shared = "rows";
    else if (is_written(outs, rows_at(ids.data, ids.count * kjti_type_size(ids.type), 0, 1), NULL))
        shared = "ids";
    else if (lookup->input.weights &&
             is_written(outs, rows_at(lookup->input.weights, ids.count * (int64_t)sizeof(float), 0, 1), NULL))
        shared = "weights";
    if (shared)
        return kjti_fail(err, KJT_ERR_INVALID, "the output shares memory with the %s for table '%s'", shared,
                         lookup->table->desc.name);
    return KJT_OK;
}

kjt_status kjti_check_apart(const kjt_matrix *outs, int64_t num_outs, const kjti_lookup *lookups,
                            int64_t count, kjt_workspace *workspace, kjt_error *err)
{
    output *sorted = kjti_scratch(workspace, KJTI_SCRATCH_BINDING, num_outs, sizeof *sorted, err);
    if (!sorted)
        return KJT_ERR_NO_MEMORY;
    int64_t used = 0;
    for (const kjt_matrix *out = outs; num_outs > 0 && out < outs + num_outs; out++) {
        const int64_t element = kjti_type_size(out->type);
        sorted[used].written = rows_at(out->data, out->cols * element, out->stride * element, out->rows);
        used += sorted[used].written.count > 0;
    }
    sort_by_start(sorted, used);
    for (int64_t i = 0; i < used; i++) {
        const uintptr_t end = end_of(sorted[i].written);
        sorted[i].reach = i > 0 && sorted[i - 1].reach > end ? sorted[i - 1].reach : end;
    }
    for (int64_t i = 0; i < count; i++)
        KJTI_TRY(check_lookup((outputs){sorted, used}, &lookups[i], err));
    return KJT_OK;
}
