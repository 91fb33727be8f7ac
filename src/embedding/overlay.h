/* Rows that replace some of a base's, or follow them, while the base is being read.
 *
 * There are two sides, so that one can be changed while readers are on the other. They share the spare rows,
 * and differ in which of those they show.
 */
#ifndef KJTI_OVERLAY_H
#define KJTI_OVERLAY_H

#include "core/memory.h"
#include "core/region.h"
#include "kernels/rows.h"

#define KJTI_MOST_OVERLAID_ROWS INT64_C(0xffffffff)

/* From a row to its slot among the spare rows. Its memory follows their number, not the base's. */
typedef struct kjti_slot_map {
    uint64_t *entries; /* a row in the high half, and 1 + its slot in the low one */
    uint64_t *filter;  /* 16 bits for each entry, which rule out most rows without a search */
    int64_t capacity;
    int64_t count;
} kjti_slot_map;

/* One side. */
typedef struct kjti_overlay {
    const uint8_t *base;
    int64_t base_rows;    /* at the start */
    const uint8_t *spare; /* a whole number of strides from the base */
    int64_t stride;
    kjti_slot_map slots;
} kjti_overlay;

static inline uint64_t *kjti_slot_entry(const kjti_slot_map *map, int64_t row)
{
    const uint64_t mask = (uint64_t)map->capacity - 1;
    uint64_t at = (uint64_t)row * UINT64_C(0x9e3779b97f4a7c15) >> 31;
    while (map->entries[at & mask] && map->entries[at & mask] >> 32 != (uint64_t)row)
        at++;
    return &map->entries[at & mask];
}

/* Or -1, for a row of the base. The map is not empty. */
static inline int64_t kjti_slot_of(const kjti_slot_map *map, int64_t row)
{
    const uint64_t bit = (uint64_t)row & (uint64_t)(16 * map->capacity - 1);
    return map->filter[bit / 64] >> bit % 64 & 1 ? (int64_t)(uint32_t)*kjti_slot_entry(map, row) - 1 : -1;
}

static inline const uint8_t *kjti_overlaid_row(const kjti_overlay *overlay, int64_t row)
{
    const int64_t slot = overlay->slots.count > 0 ? kjti_slot_of(&overlay->slots, row) : -1;
    return slot < 0 ? overlay->base + row * overlay->stride : overlay->spare + slot * overlay->stride;
}

static inline const uint8_t *kjti_row_address_of(const kjti_rows *rows, int64_t row)
{
    return rows->overlay ? kjti_overlaid_row(rows->overlay, row) : rows->data + row * rows->stride;
}

/* New bytes for some rows. */
typedef struct kjti_row_patch {
    int64_t num_rows; /* of the whole, afterwards */
    int64_t count;
    kjt_array ids; /* rising. Absent if all rows are given */
    const uint8_t *rows;
    int64_t size; /* of each */
} kjti_row_patch;

static inline int64_t kjti_patched_row(const kjti_row_patch *patch, int64_t index)
{
    return patch->ids.type == KJT_NONE ? index : kjt_int_at(patch->ids, index);
}

/* Whether memory that one delta needed should wait for the next. Fresh pages cost as much as the rest of the
 * work, and on some virtual machines ten times that. */
static inline bool kjti_is_worth_keeping(int64_t bytes, int64_t base_size)
{
    return bytes <= kjti_min(kjti_max(1 << 20, base_size / 8), 256 << 20);
}

typedef struct kjti_overlays {
    kjti_overlay sides[2];
    kjti_slot_map larger[2]; /* for each side to move into, when it is next changed */
    int64_t most_rows;
    kjti_region spare;
    int64_t num_slots;
    kjti_buffer free_slots;
} kjti_overlays;

kjti_overlays kjti_overlays_of(const void *base, int64_t base_rows, int64_t stride, int64_t most_rows);
void kjti_overlays_free(kjti_overlays *overlays);

/* Makes room for a patch to be shown on this side. It changes nothing that a reader sees. The calls below
 * cannot fail after it, and need a side that nobody reads. */
kjt_status kjti_overlays_reserve(kjti_overlays *overlays, int side, const kjti_row_patch *patch,
                                 kjt_error *err);

/* Copies the rows, and shows them on one side. */
void kjti_overlays_show(kjti_overlays *overlays, int side, const kjti_row_patch *patch);

/* Shows them on the second side too, which frees the rows that they replace. */
void kjti_overlays_follow(kjti_overlays *overlays, int side, const kjti_row_patch *patch);

/* Or, once the base has them, and the second side shows nothing: empties the first. */
void kjti_overlays_clear(kjti_overlays *overlays, int side);

#endif
