#include "embedding/live_table.h"

#include "core/error.h"
#include "embedding/cold.h"
#include "embedding/growth.h"
#include "embedding/writer.h"

enum {
    ROWS_AHEAD = 16
};

static kjti_region *buckets_of(const kjti_live_table *live, int array)
{
    kjti_id_map *map = &live->base->vocabulary->maps[KJTI_ADMITTED];
    return array == KJTI_LIVE_BUCKETS ? &map->buckets : &map->overflow;
}

void kjti_live_table_init(kjti_live_table *live, kjt_table *base)
{
    const kjti_vocabulary *vocabulary = base->vocabulary;
    const int64_t most_rows =
        vocabulary ? vocabulary->desc.unknown_rows + KJT_MAX_VOCABULARY : base->rows.num_rows;
    *live = (kjti_live_table){base, base->writable_rows != NULL};
    live->arrays[KJTI_LIVE_ROWS] =
        kjti_overlays_of(base->rows.data, base->rows.num_rows, base->rows.stride, most_rows);
    if (vocabulary) {
        const kjti_id_map *map = &vocabulary->maps[KJTI_ADMITTED];
        live->arrays[KJTI_LIVE_BUCKETS] =
            kjti_overlays_of(map->buckets.data, map->shape.num_buckets, sizeof(kjti_bucket), most_rows);
        live->arrays[KJTI_LIVE_OVERFLOW] =
            kjti_overlays_of(map->overflow.data, map->shape.num_overflow, sizeof(kjti_bucket), most_rows);
    }
    base->rows.overlay = &live->arrays[KJTI_LIVE_ROWS].sides[0];
    base->desc.flags &= ~(uint64_t)KJT_TABLE_WRITABLE;
    base->desc.data = NULL;
}

void kjti_live_table_free(kjti_live_table *live)
{
    for (int array = 0; array < KJTI_NUM_LIVE_ARRAYS; array++)
        kjti_overlays_free(&live->arrays[array]);
}

/* ---- Preparing ---- */

/* The vocabulary's head after the patch. Returns false while it is the base's. */
static bool find_head(const kjti_live_table *live, const kjti_table_patch *patch, kjti_vocabulary_head *head)
{
    memcpy(head, patch->head ? patch->head : &live->head, sizeof *head);
    return patch->head || live->has_head;
}

static kjt_status check_vocabulary(const kjti_live_table *live, const kjti_table_patch *patch, kjt_error *err)
{
    const kjti_vocabulary *vocabulary = live->base->vocabulary;
    const kjti_row_patch *arrays = patch->arrays;
    kjti_vocabulary_head head;
    const bool has_head = find_head(live, patch, &head);
    const int64_t num_slots = has_head ? head.num_slots : vocabulary->num_slots;
    const kjti_map_shape shape = has_head ? head.maps[KJTI_ADMITTED] : vocabulary->maps[KJTI_ADMITTED].shape;
    if ((has_head && !kjti_has_possible_counts(&head)) || shape.num_buckets < 1 ||
        arrays[KJTI_LIVE_ROWS].num_rows != vocabulary->desc.unknown_rows + num_slots ||
        arrays[KJTI_LIVE_BUCKETS].num_rows != shape.num_buckets ||
        arrays[KJTI_LIVE_OVERFLOW].num_rows != shape.num_overflow ||
        (!patch->head && arrays[KJTI_LIVE_BUCKETS].count + arrays[KJTI_LIVE_OVERFLOW].count > 0))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the delta is damaged: the vocabulary of table '%s' does not fit its rows",
                         live->base->desc.name);
    return KJT_OK;
}

static kjt_status grow_base(const kjti_live_table *live, int array, int64_t num_rows, kjt_error *err)
{
    if (array != KJTI_LIVE_ROWS)
        return kjti_region_grow(buckets_of(live, array), num_rows * (int64_t)sizeof(kjti_bucket), err);
    return live->base->growth ? kjti_reserve_rows(live->base, num_rows, err) : KJT_OK;
}

kjt_status kjti_live_table_reserve(kjti_live_table *live, const kjti_table_patch *patch, kjt_error *err)
{
    if (live->base->vocabulary)
        KJTI_TRY(check_vocabulary(live, patch, err));
    for (int array = 0; array < KJTI_NUM_LIVE_ARRAYS; array++) {
        const kjti_row_patch *rows = &patch->arrays[array];
        if (rows->count == 0)
            continue;
        KJTI_TRY(kjti_overlays_reserve(&live->arrays[array], 1, rows, err));
        KJTI_TRY(live->folds ? grow_base(live, array, rows->num_rows, err)
                             : kjti_overlays_reserve(&live->arrays[array], 0, rows, err));
    }
    return KJT_OK;
}

static void view_vocabulary(const kjti_live_table *live, const kjti_table_patch *patch, int side,
                            kjti_vocabulary *view)
{
    const kjti_vocabulary *base = live->base->vocabulary;
    kjti_vocabulary_head head;
    const bool has_head = find_head(live, patch, &head);
    view->num_slots = has_head ? head.num_slots : base->num_slots;
    view->admissions = has_head ? head.admissions : base->admissions;
    for (int use = 0; use < KJTI_NUM_MAPS; use++) {
        const kjti_id_map *map = &base->maps[use];
        view->maps[use] =
            (kjti_id_map){has_head ? head.maps[use] : map->shape, {map->buckets.data}, {map->overflow.data}};
    }
    for (int i = 0; has_head && i < 2; i++)
        view->overlays[i] = &live->arrays[KJTI_LIVE_BUCKETS + i].sides[side];
}

kjt_status kjti_live_table_view(const kjti_live_table *live, const kjt_table_desc *desc,
                                const kjti_table_patch *patch, int side, kjt_table **view, kjt_error *err)
{
    KJTI_TRY(kjti_table_create_shape(desc, view, err));
    kjti_rows *rows = &(*view)->rows;
    rows->data = live->base->rows.data;
    rows->stride = live->base->rows.stride;
    rows->num_rows = patch->arrays[KJTI_LIVE_ROWS].num_rows;
    rows->overlay = &live->arrays[KJTI_LIVE_ROWS].sides[side];
    (*view)->paging.is_mapped = live->base->paging.is_mapped;
    (void)kjti_stop_reading_neighbours(live->base);
    if ((*view)->vocabulary)
        view_vocabulary(live, patch, side, (*view)->vocabulary);
    return KJT_OK;
}

/* ---- Patching ---- */

void kjti_live_table_show(kjti_live_table *live, const kjti_table_patch *patch, int side)
{
    for (int array = 0; array < KJTI_NUM_LIVE_ARRAYS; array++)
        if (patch->arrays[array].count > 0)
            kjti_overlays_show(&live->arrays[array], side, &patch->arrays[array]);
    if (patch->head) {
        memcpy(&live->head, patch->head, sizeof live->head);
        live->has_head = true;
    }
}

static void fold(const kjti_live_table *live, int array, const kjti_row_patch *patch)
{
    kjti_rows packed = live->base->rows;
    packed.stride = patch->size;
    for (int64_t i = 0; i < patch->count; i++) {
        if (array == KJTI_LIVE_ROWS && i + ROWS_AHEAD < patch->count)
            kjti_prefetch_row(&live->base->rows, kjti_patched_row(patch, i + ROWS_AHEAD));
        const int64_t row = kjti_patched_row(patch, i);
        const uint8_t *bytes = patch->rows + i * patch->size;
        if (array == KJTI_LIVE_ROWS)
            kjti_write_bytes(live->base, row, 1, &packed, bytes, 0);
        else
            memcpy((kjti_bucket *)buckets_of(live, array)->data + row, bytes, sizeof(kjti_bucket));
    }
}

void kjti_live_table_follow(kjti_live_table *live, const kjti_table_patch *patch, int side)
{
    for (int array = 0; array < KJTI_NUM_LIVE_ARRAYS; array++) {
        if (live->folds)
            fold(live, array, &patch->arrays[array]);
        else if (patch->arrays[array].count > 0)
            kjti_overlays_follow(&live->arrays[array], side, &patch->arrays[array]);
    }
}

void kjti_live_table_clear(kjti_live_table *live)
{
    for (int array = 0; array < KJTI_NUM_LIVE_ARRAYS; array++)
        kjti_overlays_clear(&live->arrays[array], 1);
}
