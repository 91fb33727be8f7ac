/* Running lookups: what both collections and the stateless calls reduce to. */
#ifndef KJTI_LOOKUP_H
#define KJTI_LOOKUP_H

#include <kjt/collection.h>

#include "embedding/table.h"
#include "embedding/workspace.h"
#include "kernels/kernels.h"

/* One feature through one table. */
typedef struct kjti_lookup {
    const kjt_table *table;
    const kjti_rows *rows; /* the table's, unless the call has options of its own */
    kjt_jagged input;      /* its key may be NULL, and its weights are used if it has any */
    kjt_pooling pooling;
    kjti_out_rows out;
    int64_t num_out_rows;

    /* Set while running. */
    kjti_out_rows stored_out; /* for pooled stored bags: out, or scratch if there are inverse indices */
    atomic_bool saw_bad_id;
} kjti_lookup;

/* Refuses outputs that share a byte with the rows, ids or weights that these lookups read. */
kjt_status kjti_check_apart(const kjt_matrix *outs, int64_t num_outs, const kjti_lookup *lookups,
                            int64_t count, kjt_workspace *workspace, kjt_error *err);

/* Writes a row for each sample, and leaves bad ids unsettled. Lookups with inverse indices have equally many.
 */
kjt_status kjti_run_pooling(kjti_lookup *lookups, int64_t count, kjt_workspace *workspace, kjt_error *err);

/* The same, and settles bad ids. */
kjt_status kjti_pool_lookups(kjti_lookup *lookups, int64_t count, kjt_workspace *workspace, kjt_error *err);

/* Writes a row for each id. */
kjt_status kjti_gather(kjti_lookup *lookups, int64_t count, kjt_sequence_form form, kjt_workspace *workspace,
                       kjt_error *err);

/* After the kernels have run: fills the workspace's counters, or reports the first id that is an error. Only
 * ids that a sample uses count, once for each use. */
kjt_status kjti_settle_bad_ids(const kjti_lookup *lookups, int64_t count, kjt_workspace *workspace,
                               kjt_error *err);

/* Puts the key and sample, as far as the input has them, before the message. */
void kjti_locate_error(const kjt_jagged *input, int64_t sample, kjt_error *err);

/* ---- Dividing work among threads. Its unit is a byte moved. ---- */

/* Part of a lookup: bags, samples or ids [first, end), which write from row out_row on. */
typedef struct kjti_task {
    kjti_lookup *lookup;
    int64_t first;
    int64_t end;
    int64_t out_row;
} kjti_task;

/* The work that a task should have; more than total if the call should stay on one thread. */
static inline int64_t kjti_work_per_task(const kjt_workspace *workspace, int64_t total)
{
    /* Fewer tasks than this are over before a sleeping thread has woken. */
    const int64_t least_shared = 8;
    const int64_t tasks_per_thread = 16;
    if (workspace->num_threads == 1 || total < least_shared * workspace->least_task)
        return INT64_MAX;
    return kjti_max(kjti_max(total / (workspace->num_threads * tasks_per_thread), workspace->least_task), 1);
}

static inline int64_t kjti_threads_for(const kjt_workspace *workspace, int64_t total)
{
    return kjti_work_per_task(workspace, total) < total ? workspace->num_threads : 1;
}

/* An output too large to stay in cache is better written past it, which needs whole cache lines. */
static inline void kjti_choose_streaming(const kjt_workspace *workspace, int64_t output_size,
                                         kjti_lookup *lookup)
{
    const uintptr_t sizes = (uintptr_t)(lookup->out.stride | lookup->rows->dim) * sizeof(float);
    lookup->out.stream = output_size >= workspace->least_streamed &&
                         ((uintptr_t)lookup->out.data | sizes) % KJTI_CACHE_LINE == 0;
}

static inline kjti_out_rows kjti_out_rows_from(kjti_out_rows out, int64_t row)
{
    out.data += row * out.stride;
    return out;
}

/* Prefetches the rows that a kernel starting at id first is too late for. Returns how many. */
static inline int64_t kjti_warm_up(const kjti_lookup *lookup, int64_t first)
{
    const kjti_rows *rows = lookup->rows;
    const int64_t count = kjti_min(rows->lookahead, lookup->input.values.count - first);
    for (int64_t i = first; i < first + count; i++)
        kjti_prefetch_row(rows, kjt_int_at(lookup->input.values, i), 0, rows->size);
    return count;
}

#endif
