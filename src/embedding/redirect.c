#include "embedding/redirect.h"

#include "core/error.h"
#include "core/parallel.h"
#include "embedding/overlay.h"

enum {
    IDS_IN_TASK = 8192,
    WORK_PER_ID = 32,
};

/* Where the base and the spare rows begin, in a table that starts at the lower of them. */
typedef struct joint_table {
    kjti_rows rows;
    int64_t first_of_base;
    int64_t first_spare;
} joint_table;

typedef struct piece {
    const kjti_rows *rows;
    const joint_table *joint;
    kjt_array ids;
    int64_t first;
    int64_t *redirected;
    atomic_bool *saw_bad_id;
} piece;

KJTI_ALWAYS_INLINE int64_t joint_row(const joint_table *joint, const kjti_slot_map *slots, int64_t row)
{
    const int64_t slot = kjti_slot_of(slots, row);
    return slot < 0 ? joint->first_of_base + row : joint->first_spare + slot;
}

static joint_table join(const kjti_rows *rows)
{
    const kjti_overlay *overlay = rows->overlay;
    const int64_t apart = ((intptr_t)overlay->spare - (intptr_t)overlay->base) / overlay->stride;
    joint_table joint = {*rows, kjti_max(-apart, 0), kjti_max(apart, 0)};
    joint.rows.data = apart < 0 ? overlay->spare : overlay->base;
    joint.rows.num_rows = INT64_MAX / overlay->stride;
    joint.rows.bad_ids = KJT_BAD_ID_SKIP;
    joint.rows.overlay = NULL;
    if (rows->padding >= 0)
        joint.rows.padding = joint_row(&joint, &overlay->slots, rows->padding);
    return joint;
}

/* The range check is made here, against the real table. */
static void redirect_piece(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    const piece own = ((const piece *)context)[task];
    const kjti_rows rows = *own.rows;
    const joint_table joint = *own.joint;
    const kjti_slot_map slots = rows.overlay->slots;
    for (int64_t i = own.first; i < kjti_min(own.first + IDS_IN_TASK, own.ids.count); i++) {
        int64_t row = kjt_int_at(own.ids, i);
        if (__builtin_expect(kjti_is_bad_id(&rows, row), 0)) {
            atomic_store_explicit(own.saw_bad_id, true, memory_order_relaxed);
            row = kjti_row_for_bad_id(&rows, row);
        }
        own.redirected[i] = row < 0 ? -1 : joint_row(&joint, &slots, row);
    }
}

kjt_status kjti_redirect(kjti_strip *strips, int64_t count, kjt_workspace *workspace, kjt_error *err)
{
    /* There is room even for overlays that are empty, so that a delta makes no warm request allocate. */
    int64_t num_ids = 0;
    for (const kjti_strip *strip = strips; strip < strips + count; strip++)
        num_ids = kjti_add(num_ids, strip->rows->overlay ? strip->ids.count : 0);
    int64_t *ids = kjti_scratch(workspace, KJTI_SCRATCH_REDIRECTED, num_ids, sizeof *ids, err);
    joint_table *joint = kjti_scratch(workspace, KJTI_SCRATCH_JOINT_TABLES, count, sizeof *joint, err);
    piece *pieces =
        kjti_scratch(workspace, KJTI_SCRATCH_TASKS, num_ids / IDS_IN_TASK + count, sizeof *pieces, err);
    if (!ids || !joint || !pieces)
        return KJT_ERR_NO_MEMORY;
    int64_t num_pieces = 0;
    for (kjti_strip *strip = strips; strip < strips + count; strip++) {
        if (!strip->rows->overlay || strip->rows->overlay->slots.count == 0)
            continue;
        *joint = join(strip->rows);
        for (int64_t first = 0; first < strip->ids.count; first += IDS_IN_TASK)
            pieces[num_pieces++] = (piece){strip->rows, joint, strip->ids, first, ids, strip->saw_bad_id};
        strip->rows = &joint++->rows;
        strip->ids = kjt_i64(ids, strip->ids.count);
        ids += strip->ids.count;
    }
    kjti_parallel_for(kjti_threads_for(workspace, kjti_mul(num_ids, WORK_PER_ID)), num_pieces, redirect_piece,
                      pieces);
    return KJT_OK;
}
