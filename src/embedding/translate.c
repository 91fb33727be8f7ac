/* From raw ids to rows, for the lookups whose tables have a vocabulary. The kernels then run as usual. */
#include "core/array.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/parallel.h"
#include "embedding/lookup.h"
#include "embedding/table_vocabulary.h"

enum {
    IDS_IN_TASK = 4096,
    WORK_PER_ID = 2 * KJTI_CACHE_LINE,
};

static void find_slots(const kjti_vocabulary *vocabulary, kjt_array ids, uint32_t *slots)
{
    const kjti_id_map *map = &vocabulary->maps[KJTI_ADMITTED];
    if (vocabulary->overlays[0])
        kjti_map_find_overlaid(map, vocabulary->overlays, ids, slots);
    else
        kjti_map_find_all(map, ids, slots);
}

/* Returns how many are unknown. Those get the row that they share, or else -1. */
static int64_t translate(const kjti_vocabulary *vocabulary, kjt_array ids, int32_t *rows)
{
    find_slots(vocabulary, ids, (uint32_t *)rows);
    const int32_t shared = (int32_t)vocabulary->desc.unknown_rows;
    int32_t num_unknown = 0;
    for (int64_t i = 0; i < ids.count; i++) {
        num_unknown += rows[i] == 0;
        rows[i] = (int32_t)((uint32_t)rows[i] + (uint32_t)shared - 1); /* a damaged map may give any slot */
    }
    for (int64_t i = 0; shared > 1 && num_unknown > 0 && i < ids.count; i++)
        if (rows[i] < shared)
            rows[i] = (int32_t)(kjti_random_at(0, (uint64_t)kjt_int_at(ids, i)) % (uint64_t)shared);
    return num_unknown;
}

typedef struct piece {
    kjti_lookup *lookup;
    int64_t first;
} piece;

static void translate_piece(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    const piece *own = (const piece *)context + task;
    kjti_lookup *lookup = own->lookup;
    const kjt_array all = lookup->raw_ids;
    const kjt_array ids = {kjti_advance(all.data, own->first * kjti_type_size(all.type)),
                           kjti_min(IDS_IN_TASK, all.count - own->first), all.type, 0};
    const int64_t num_unknown =
        translate(lookup->table->vocabulary, ids, (int32_t *)lookup->input.values.data + own->first);
    if (num_unknown > 0)
        lookup->num_unknown += num_unknown;
}

kjt_status kjti_translate(kjti_lookup *lookups, int64_t count, kjt_workspace *workspace, kjt_error *err)
{
    int64_t num_ids = 0;
    for (const kjti_lookup *lookup = lookups; lookup < lookups + count; lookup++)
        num_ids = kjti_add(num_ids, lookup->table->vocabulary ? lookup->input.values.count : 0);
    if (num_ids == 0)
        return KJT_OK;
    int32_t *rows = kjti_scratch(workspace, KJTI_SCRATCH_TRANSLATED, num_ids, sizeof *rows, err);
    piece *pieces =
        kjti_scratch(workspace, KJTI_SCRATCH_TASKS, num_ids / IDS_IN_TASK + count, sizeof *pieces, err);
    if (!rows || !pieces)
        return KJT_ERR_NO_MEMORY;
    int64_t num_pieces = 0;
    for (kjti_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        if (!lookup->table->vocabulary)
            continue;
        lookup->raw_ids = lookup->input.values;
        lookup->input.values = kjt_i32(rows, lookup->raw_ids.count);
        rows += lookup->raw_ids.count;
        for (int64_t first = 0; first < lookup->raw_ids.count; first += IDS_IN_TASK)
            pieces[num_pieces++] = (piece){lookup, first};
        /* A request has too few ids in each lookup for their reads to overlap otherwise. */
        const bool prefetches = lookup->raw_ids.count <= 8 && !lookup->table->vocabulary->overlays[0];
        for (int64_t i = 0; prefetches && i < lookup->raw_ids.count; i++)
            kjti_map_prefetch(&lookup->table->vocabulary->maps[KJTI_ADMITTED],
                              kjt_int_at(lookup->raw_ids, i));
    }
    kjti_parallel_for(kjti_threads_for(workspace, kjti_mul(num_ids, WORK_PER_ID)), num_pieces,
                      translate_piece, pieces);
    return KJT_OK;
}

/* ---- For callers ---- */

typedef struct rows_job {
    const kjti_vocabulary *vocabulary;
    kjt_array ids;
    int64_t *rows;
} rows_job;

static void find_rows(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    const rows_job *job = context;
    const int64_t first = task * IDS_IN_TASK;
    const kjt_array ids = {kjti_advance(job->ids.data, first * kjti_type_size(job->ids.type)),
                           kjti_min(IDS_IN_TASK, job->ids.count - first), job->ids.type, 0};
    uint32_t slots[IDS_IN_TASK];
    find_slots(job->vocabulary, ids, slots);
    const int64_t shared = job->vocabulary->desc.unknown_rows;
    const uint32_t num_slots = (uint32_t)job->vocabulary->num_slots;
    for (int64_t i = 0; i < ids.count; i++)
        job->rows[first + i] = (slots[i] - INT64_C(1) + shared) | -(int64_t)(slots[i] - 1 >= num_slots);
}

kjt_status kjt_vocabulary_rows(const kjt_table *table, kjt_array ids, kjt_workspace *workspace, int64_t *rows,
                               kjt_error *err)
{
    KJTI_TRY(kjti_require_vocabulary(table, err));
    KJTI_TRY(kjti_check_array(ids, KJTI_INTEGERS, "ids", err));
    if (ids.count > 0)
        KJTI_REQUIRE(rows, err);
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    rows_job job = {table->vocabulary, ids};
    job.rows = rows;
    kjti_parallel_for(kjti_threads_for(workspace, kjti_mul(ids.count, WORK_PER_ID)),
                      kjti_ceil_div(ids.count, IDS_IN_TASK), find_rows, &job);
    return kjti_workspace_end(workspace, &temporary, KJT_OK);
}

int64_t kjt_vocabulary_size(const kjt_table *table)
{
    return table->vocabulary ? table->vocabulary->maps[KJTI_ADMITTED].shape.count : 0;
}

int64_t kjt_vocabulary_num_waiting(const kjt_table *table)
{
    const kjti_vocabulary *vocabulary = table->vocabulary;
    return vocabulary ? vocabulary->maps[KJTI_YOUNG].shape.count + vocabulary->maps[KJTI_OLD].shape.count : 0;
}

kjt_status kjt_vocabulary_ids(const kjt_table *table, int64_t *ids, kjt_error *err)
{
    KJTI_TRY(kjti_require_vocabulary(table, err));
    KJTI_TRY(kjti_require_not_live(table, err));
    const kjti_vocabulary *vocabulary = table->vocabulary;
    const kjti_id_map *map = &vocabulary->maps[KJTI_ADMITTED];
    if (map->shape.count == 0)
        return KJT_OK;
    KJTI_REQUIRE(ids, err);
    KJTI_TRY(kjti_check_vocabulary(table, err));
    if (kjti_evicts(vocabulary)) {
        for (int64_t slot = 1; slot <= vocabulary->num_slots; slot++)
            if (kjti_tenant_at(&vocabulary->tenants, slot)->seen != 0)
                *ids++ = kjti_tenant_at(&vocabulary->tenants, slot)->id;
        return KJT_OK;
    }
    for (int64_t index = 0; index < map->shape.num_buckets + map->shape.num_overflow; index++) {
        const kjti_bucket *bucket = kjti_bucket_at(map, index);
        for (int i = 0; i < KJTI_BUCKET_SLOTS && bucket->values[i]; i++)
            ids[bucket->values[i] - 1] = bucket->ids[i];
    }
    return KJT_OK;
}
