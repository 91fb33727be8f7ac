#include "embedding/overlay.h"

#include "core/error.h"

kjti_overlays kjti_overlays_of(const void *base, int64_t base_rows, int64_t stride, int64_t most_rows)
{
    const kjti_overlay side = {base, base_rows, NULL, stride};
    return (kjti_overlays){{side, side}, .most_rows = most_rows};
}

/* Its entries, and then its filter. */
static int64_t words_in_map(int64_t capacity)
{
    return capacity + capacity / 4;
}

static void free_map(kjti_slot_map *map)
{
    kjt_free(map->entries);
    *map = (kjti_slot_map){0};
}

void kjti_overlays_free(kjti_overlays *overlays)
{
    for (int side = 0; side < 2; side++) {
        free_map(&overlays->sides[side].slots);
        free_map(&overlays->larger[side]);
    }
    kjti_region_free(&overlays->spare);
    kjti_buffer_free(&overlays->free_slots);
}

/* ---- Making room ---- */

static kjt_status reserve_map(const kjti_slot_map *map, int64_t count, kjti_slot_map *larger, kjt_error *err)
{
    int64_t capacity = kjti_max(kjti_max(map->capacity, larger->capacity), 16);
    while (3 * count > 2 * capacity)
        capacity *= 2;
    if (capacity == map->capacity || capacity == larger->capacity)
        return KJT_OK;
    uint64_t *words = kjti_alloc_zeroed(words_in_map(capacity), sizeof *words, err);
    if (!words)
        return KJT_ERR_NO_MEMORY;
    free_map(larger);
    *larger = (kjti_slot_map){words, words + capacity, capacity};
    return KJT_OK;
}

kjt_status kjti_overlays_reserve(kjti_overlays *overlays, int side, const kjti_row_patch *patch,
                                 kjt_error *err)
{
    const kjti_overlay *overlay = &overlays->sides[side];
    const int64_t num_free = overlays->free_slots.size / (int64_t)sizeof(uint32_t);
    const int64_t num_slots = overlays->num_slots + kjti_max(patch->count - num_free, 0);
    if (kjti_max(patch->num_rows, num_slots) > KJTI_MOST_OVERLAID_ROWS)
        return kjti_fail(err, KJT_ERR_LIMIT,
                         "a live table has at most %" PRId64 " rows, with those that replace others",
                         KJTI_MOST_OVERLAID_ROWS);
    if (!overlays->spare.data)
        KJTI_TRY(
            kjti_region_init(&overlays->spare, kjti_mul(2 * overlays->most_rows + 1, overlay->stride), err));
    KJTI_TRY(kjti_region_grow(&overlays->spare, (num_slots + 1) * overlay->stride, err));
    KJTI_TRY(kjti_buffer_reserve(&overlays->free_slots,
                                 kjti_min(patch->count, overlay->slots.count) * (int64_t)sizeof(uint32_t),
                                 err));
    const int64_t most = kjti_min(overlay->slots.count + patch->count, overlays->most_rows);
    return reserve_map(&overlay->slots, most, &overlays->larger[side], err);
}

/* ---- Changing a side ---- */

/* Returns the slot that the row had, or -1. */
static int64_t set_slot(kjti_slot_map *map, int64_t row, int64_t slot)
{
    uint64_t *entry = kjti_slot_entry(map, row);
    const int64_t before = (int64_t)(uint32_t)*entry - 1;
    *entry = (uint64_t)row << 32 | (uint64_t)(slot + 1);
    const int64_t bit = row & (16 * map->capacity - 1);
    map->filter[bit / 64] |= UINT64_C(1) << bit % 64;
    map->count += before < 0;
    return before;
}

static kjti_overlay *open_side(kjti_overlays *overlays, int side)
{
    kjti_overlay *overlay = &overlays->sides[side];
    const int64_t apart = ((intptr_t)overlay->base - (intptr_t)overlays->spare.data) % overlay->stride;
    overlay->spare = (uint8_t *)overlays->spare.data + (apart + overlay->stride) % overlay->stride;
    kjti_slot_map *larger = &overlays->larger[side];
    if (!larger->entries)
        return overlay;
    for (int64_t i = 0; i < overlay->slots.capacity; i++) {
        const uint64_t entry = overlay->slots.entries[i];
        if (entry)
            (void)set_slot(larger, (int64_t)(entry >> 32), (int64_t)(uint32_t)entry - 1);
    }
    free_map(&overlay->slots);
    overlay->slots = *larger;
    *larger = (kjti_slot_map){0};
    return overlay;
}

static int64_t take_slot(kjti_overlays *overlays)
{
    kjti_buffer *unused = &overlays->free_slots;
    if (unused->size == 0)
        return overlays->num_slots++;
    unused->size -= (int64_t)sizeof(uint32_t);
    return *(uint32_t *)(unused->data + unused->size);
}

void kjti_overlays_show(kjti_overlays *overlays, int side, const kjti_row_patch *patch)
{
    kjti_overlay *overlay = open_side(overlays, side);
    for (int64_t i = 0; i < patch->count; i++) {
        const int64_t slot = take_slot(overlays);
        kjti_copy((uint8_t *)overlay->spare + slot * overlay->stride, patch->rows + i * patch->size,
                  patch->size);
        (void)set_slot(&overlay->slots, kjti_patched_row(patch, i), slot);
    }
}

void kjti_overlays_follow(kjti_overlays *overlays, int side, const kjti_row_patch *patch)
{
    kjti_overlay *overlay = open_side(overlays, side);
    for (int64_t i = 0; i < patch->count; i++) {
        const int64_t row = kjti_patched_row(patch, i);
        const int64_t replaced =
            set_slot(&overlay->slots, row, kjti_slot_of(&overlays->sides[!side].slots, row));
        if (replaced >= 0)
            kjti_buffer_put(&overlays->free_slots, &(uint32_t){(uint32_t)replaced}, sizeof(uint32_t));
    }
}

void kjti_overlays_clear(kjti_overlays *overlays, int side)
{
    kjti_overlay *overlay = &overlays->sides[side];
    kjti_slot_map *map = &overlay->slots;
    const int64_t map_size = words_in_map(map->capacity) * (int64_t)sizeof *map->entries;
    const bool keeps =
        kjti_is_worth_keeping(overlays->spare.usable + map_size, overlay->base_rows * overlay->stride);
    /* Emptying a map that an earlier patch made large would take longer than this one did. */
    if (keeps && map->count > map->capacity / 16) {
        memset(map->entries, 0, (size_t)map_size);
        map->count = 0;
    } else {
        free_map(map);
    }
    overlays->num_slots = 0;
    if (!keeps)
        kjti_region_free(&overlays->spare);
}
