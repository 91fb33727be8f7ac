#include "embedding/eviction.h"

#include "core/error.h"
#include "core/memory.h"

/* A slot's rank when it was last looked at. Ranks only rise, so a visit need not touch the heap: an entry
 * that is out of date is noticed when it reaches the top. */
typedef struct ranked {
    int64_t count;
    int64_t seen;
    int64_t slot;
} ranked;

enum {
    CHILDREN = 4
};

kjt_status kjti_tenants_init(kjti_tenants *tenants, int64_t most_slots, bool by_frequency, kjt_error *err)
{
    *tenants = (kjti_tenants){0};
    KJTI_TRY(kjti_region_init(&tenants->tenants, most_slots * (int64_t)sizeof(kjti_tenant), err));
    if (!by_frequency)
        return KJT_OK;
    KJTI_TRY(kjti_region_init(&tenants->heap, most_slots * (int64_t)sizeof(ranked), err));
    return kjti_region_init(&tenants->places, most_slots * (int64_t)sizeof(uint32_t), err);
}

void kjti_tenants_free(kjti_tenants *tenants)
{
    kjti_region_free(&tenants->tenants);
    kjti_region_free(&tenants->heap);
    kjti_region_free(&tenants->places);
}

kjt_status kjti_tenants_reserve(kjti_tenants *tenants, int64_t num_slots, kjt_error *err)
{
    KJTI_TRY(kjti_region_grow(&tenants->tenants, num_slots * (int64_t)sizeof(kjti_tenant), err));
    if (!tenants->heap.data)
        return KJT_OK;
    KJTI_TRY(kjti_region_grow(&tenants->heap, num_slots * (int64_t)sizeof(ranked), err));
    return kjti_region_grow(&tenants->places, num_slots * (int64_t)sizeof(uint32_t), err);
}

/* ---- The heap ---- */

static ranked *heap_of(const kjti_tenants *tenants)
{
    return (ranked *)tenants->heap.data;
}

static uint32_t *place_of(const kjti_tenants *tenants, int64_t slot)
{
    return (uint32_t *)tenants->places.data + (slot - 1);
}

static ranked rank_of(const kjti_tenants *tenants, int64_t slot)
{
    const kjti_tenant *tenant = kjti_tenant_at(tenants, slot);
    return (ranked){tenant->count, tenant->seen, slot};
}

static bool goes_first(ranked a, ranked b)
{
    return a.count != b.count ? a.count < b.count : a.seen != b.seen ? a.seen < b.seen : a.slot < b.slot;
}

static void put(kjti_tenants *tenants, int64_t place, ranked entry)
{
    heap_of(tenants)[place] = entry;
    *place_of(tenants, entry.slot) = (uint32_t)place;
}

static void rise(kjti_tenants *tenants, int64_t place, ranked entry)
{
    for (; place > 0 && goes_first(entry, heap_of(tenants)[(place - 1) / CHILDREN]);
         place = (place - 1) / CHILDREN)
        put(tenants, place, heap_of(tenants)[(place - 1) / CHILDREN]);
    put(tenants, place, entry);
}

static void replace_top(kjti_tenants *tenants, ranked entry)
{
    const ranked *heap = heap_of(tenants);
    int64_t place = 0;
    for (int64_t first = 1; first < tenants->heap_size; first = CHILDREN * place + 1) {
        int64_t least = first;
        for (int64_t child = first + 1; child < kjti_min(first + CHILDREN, tenants->heap_size); child++)
            least = goes_first(heap[child], heap[least]) ? child : least;
        if (!goes_first(heap[least], entry))
            break;
        put(tenants, place, heap[least]);
        place = least;
    }
    put(tenants, place, entry);
}

static void push(kjti_tenants *tenants, int64_t slot)
{
    rise(tenants, tenants->heap_size++, rank_of(tenants, slot));
}

static void set_top_aside(kjti_tenants *tenants)
{
    const ranked top = heap_of(tenants)[0];
    replace_top(tenants, heap_of(tenants)[--tenants->heap_size]);
    put(tenants, tenants->heap_size, top);
    tenants->num_set_aside++;
}

static int64_t least_frequent(kjti_tenants *tenants, int64_t now)
{
    while (tenants->heap_size > 0) {
        const ranked current = rank_of(tenants, heap_of(tenants)[0].slot);
        if (goes_first(heap_of(tenants)[0], current)) {
            replace_top(tenants, current);
            continue;
        }
        set_top_aside(tenants);
        if (current.seen != now)
            return current.slot;
    }
    return 0;
}

int64_t kjti_choose_victim(kjti_tenants *tenants, int64_t now)
{
    if (kjti_tenant_at(tenants, tenants->lists.oldest)->seen == now)
        return 0;
    return tenants->heap.data ? least_frequent(tenants, now) : tenants->lists.oldest;
}

void kjti_end_evicting(kjti_tenants *tenants)
{
    for (; tenants->num_set_aside > 0; tenants->num_set_aside--)
        push(tenants, heap_of(tenants)[tenants->heap_size].slot);
}

/* ---- The lists ---- */

static void link_as_newest(kjti_tenants *tenants, int64_t slot)
{
    kjti_slot_lists *lists = &tenants->lists;
    kjti_tenant_at(tenants, slot)->older = (uint32_t)lists->newest;
    kjti_tenant_at(tenants, slot)->newer = 0;
    if (lists->newest)
        kjti_tenant_at(tenants, lists->newest)->newer = (uint32_t)slot;
    else
        lists->oldest = slot;
    lists->newest = slot;
}

static void unlink_slot(kjti_tenants *tenants, int64_t slot)
{
    const kjti_tenant *tenant = kjti_tenant_at(tenants, slot);
    if (tenant->older)
        kjti_tenant_at(tenants, tenant->older)->newer = tenant->newer;
    else
        tenants->lists.oldest = tenant->newer;
    if (tenant->newer)
        kjti_tenant_at(tenants, tenant->newer)->older = tenant->older;
    else
        tenants->lists.newest = tenant->older;
}

void kjti_move_in(kjti_tenants *tenants, int64_t slot, int64_t id, int64_t count, int64_t now)
{
    kjti_tenant *tenant = kjti_tenant_at(tenants, slot);
    const bool is_new = slot != tenants->lists.first_free;
    if (!is_new)
        tenants->lists.first_free = tenant->newer;
    *tenant = (kjti_tenant){id, now, count};
    link_as_newest(tenants, slot);
    if (!tenants->heap.data)
        return;
    if (is_new) {
        push(tenants, slot);
        return;
    }
    const int64_t place = *place_of(tenants, slot);
    if (place < tenants->heap_size && goes_first(rank_of(tenants, slot), heap_of(tenants)[place]))
        rise(tenants, place, rank_of(tenants, slot));
}

void kjti_note_visit(kjti_tenants *tenants, int64_t slot, int64_t count, int64_t now)
{
    kjti_tenant *tenant = kjti_tenant_at(tenants, slot);
    tenant->count = kjti_add(tenant->count, count);
    if (tenant->seen == now)
        return;
    tenant->seen = now;
    unlink_slot(tenants, slot);
    link_as_newest(tenants, slot);
}

void kjti_move_out(kjti_tenants *tenants, int64_t slot)
{
    unlink_slot(tenants, slot);
    *kjti_tenant_at(tenants, slot) = (kjti_tenant){.newer = (uint32_t)tenants->lists.first_free};
    tenants->lists.first_free = slot;
}

void kjti_tenants_copy(kjti_tenants *tenants, const kjti_tenants *from, int64_t num_slots)
{
    tenants->lists = from->lists;
    kjti_copy(tenants->tenants.data, from->tenants.data, num_slots * (int64_t)sizeof(kjti_tenant));
    tenants->heap_size = 0;
    for (int64_t slot = 1; tenants->heap.data && slot <= num_slots; slot++)
        push(tenants, slot);
}

const char *kjti_tenants_fault(const kjti_tenants *tenants, int64_t num_slots, int64_t count, int64_t now)
{
    static const char broken[] = "its order of eviction is broken";
    int64_t older = 0;
    int64_t slot = tenants->lists.oldest;
    for (int64_t i = 0, seen = 1; i < count; i++) {
        if (slot < 1 || slot > num_slots)
            return broken;
        const kjti_tenant *tenant = kjti_tenant_at(tenants, slot);
        if (tenant->older != older || tenant->seen < seen || tenant->seen > now || tenant->count < 1)
            return broken;
        seen = tenant->seen;
        older = slot;
        slot = tenant->newer;
    }
    if (slot != 0 || older != tenants->lists.newest)
        return broken;
    slot = tenants->lists.first_free;
    for (int64_t i = count; i < num_slots; i++) {
        if (slot < 1 || slot > num_slots || kjti_tenant_at(tenants, slot)->seen != 0)
            return broken;
        slot = kjti_tenant_at(tenants, slot)->newer;
    }
    return slot == 0 ? NULL : broken;
}
