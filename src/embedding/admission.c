#include "embedding/admission.h"

#include "core/error.h"

enum {
    AHEAD = 16
};

static int64_t uses_of(const kjti_admission *admission, int64_t index)
{
    return admission->uses ? admission->uses[index] : 1;
}

static bool is_too_old(const kjti_vocabulary *vocabulary, int64_t slot, int64_t now)
{
    const int64_t max_age = vocabulary->desc.max_age;
    return max_age > 0 && slot != 0 && now - kjti_tenant_at(&vocabulary->tenants, slot)->seen > max_age;
}

void kjti_survey(kjti_admission *admission)
{
    const kjti_vocabulary *vocabulary = admission->vocabulary;
    kjti_map_find_all(&vocabulary->maps[KJTI_ADMITTED], kjt_i64(admission->ids, admission->count),
                      admission->slots);
    int64_t num_unknown = 0;
    for (int64_t i = 0; i < admission->count; i++)
        num_unknown += admission->slots[i] == 0;
    admission->num_unknown = num_unknown;
    admission->most_changes = kjti_min(num_unknown, vocabulary->capacity);
    for (int64_t slot = vocabulary->tenants.lists.oldest;
         is_too_old(vocabulary, slot, vocabulary->admissions + 1);
         slot = kjti_tenant_at(&vocabulary->tenants, slot)->newer)
        admission->most_changes++;
}

static bool young_is_full(const kjti_vocabulary *vocabulary)
{
    return vocabulary->maps[KJTI_YOUNG].shape.count >=
           kjti_max(vocabulary->least_generation, vocabulary->maps[KJTI_ADMITTED].shape.count);
}

kjt_status kjti_reserve_admission(const kjti_admission *admission, int64_t *most_rows, kjt_error *err)
{
    kjti_vocabulary *vocabulary = admission->vocabulary;
    kjti_id_map *maps = vocabulary->maps;
    const int64_t most_ids =
        kjti_min(maps[KJTI_ADMITTED].shape.count + admission->num_unknown, vocabulary->capacity);
    KJTI_TRY(kjti_check_count(most_ids, KJT_MAX_VOCABULARY, "the number of ids in a vocabulary", err));
    const int64_t most_slots = kjti_max(most_ids, vocabulary->num_slots);
    *most_rows = vocabulary->desc.unknown_rows + most_slots;
    KJTI_TRY(kjti_map_reserve(&maps[KJTI_ADMITTED], most_ids, err));
    if (kjti_evicts(vocabulary))
        KJTI_TRY(kjti_tenants_reserve(&vocabulary->tenants, most_slots, err));
    if (vocabulary->desc.min_count == 1)
        return KJT_OK;
    if (young_is_full(vocabulary))
        return kjti_map_reserve(&maps[KJTI_OLD], admission->num_unknown, err);
    return kjti_map_reserve(&maps[KJTI_YOUNG], maps[KJTI_YOUNG].shape.count + admission->num_unknown, err);
}

/* ---- Ids that have a row ---- */

static void note_visits(const kjti_admission *admission)
{
    kjti_tenants *tenants = &admission->vocabulary->tenants;
    const uint32_t *slots = admission->slots;
    for (int64_t i = 0; i < admission->count; i++) {
        if (i + AHEAD < admission->count && slots[i + AHEAD])
            __builtin_prefetch(kjti_tenant_at(tenants, slots[i + AHEAD]));
        if (slots[i])
            kjti_note_visit(tenants, slots[i], uses_of(admission, i), admission->vocabulary->admissions);
    }
}

static void evict(kjti_vocabulary *vocabulary, int64_t slot)
{
    (void)kjti_map_remove(&vocabulary->maps[KJTI_ADMITTED], kjti_tenant_at(&vocabulary->tenants, slot)->id);
    kjti_move_out(&vocabulary->tenants, slot);
}

static void evict_the_old(kjti_admission *admission)
{
    kjti_vocabulary *vocabulary = admission->vocabulary;
    for (int64_t slot;
         is_too_old(vocabulary, slot = vocabulary->tenants.lists.oldest, vocabulary->admissions);) {
        evict(vocabulary, slot);
        admission->changes[admission->num_changes++] = (kjti_row_change){kjti_row_of_slot(vocabulary, slot)};
    }
}

/* ---- Ids that have none ---- */

static void prefetch_unknown(const kjti_admission *admission, int64_t index)
{
    if (index >= admission->count || admission->slots[index])
        return;
    for (int use = 0; use < kjti_num_maps(admission->vocabulary); use++)
        kjti_map_prefetch(&admission->vocabulary->maps[use], admission->ids[index]);
}

/* The whole batch is counted before any id is admitted, so that deduplication cannot change their order. */
static void count_waiting(const kjti_admission *admission)
{
    kjti_id_map *maps = admission->vocabulary->maps;
    for (int64_t i = 0; i < admission->count; i++) {
        prefetch_unknown(admission, i + AHEAD);
        if (admission->slots[i])
            continue;
        uint32_t *count = kjti_map_find(&maps[KJTI_YOUNG], admission->ids[i]);
        const int64_t before = count ? *count : kjti_map_remove(&maps[KJTI_OLD], admission->ids[i]);
        const uint32_t total = (uint32_t)kjti_min(before + uses_of(admission, i), UINT32_MAX);
        if (count)
            *count = total;
        else
            kjti_map_insert(&maps[KJTI_YOUNG], admission->ids[i], total);
    }
}

/* A slot for a new id, or 0. */
static int64_t make_room(kjti_vocabulary *vocabulary)
{
    kjti_tenants *tenants = &vocabulary->tenants;
    if (tenants->lists.first_free)
        return tenants->lists.first_free;
    if (vocabulary->num_slots < vocabulary->capacity)
        return ++vocabulary->num_slots;
    const int64_t victim =
        vocabulary->desc.eviction == KJT_EVICT_NONE ? 0 : kjti_choose_victim(tenants, vocabulary->admissions);
    if (victim)
        evict(vocabulary, victim);
    return victim;
}

static void admit(kjti_admission *admission, int64_t id, int64_t count)
{
    kjti_vocabulary *vocabulary = admission->vocabulary;
    const int64_t slot = make_room(vocabulary);
    if (!slot)
        return;
    kjti_map_insert(&vocabulary->maps[KJTI_ADMITTED], id, (uint32_t)slot);
    if (vocabulary->desc.min_count > 1)
        (void)kjti_map_remove(&vocabulary->maps[KJTI_YOUNG], id);
    if (kjti_evicts(vocabulary))
        kjti_move_in(&vocabulary->tenants, slot, id, count, vocabulary->admissions);
    admission->changes[admission->num_changes++] = (kjti_row_change){kjti_row_of_slot(vocabulary, slot), id};
}

static void admit_unknown(kjti_admission *admission)
{
    kjti_vocabulary *vocabulary = admission->vocabulary;
    const bool waits = vocabulary->desc.min_count > 1;
    for (int64_t i = 0; i < admission->count; i++) {
        prefetch_unknown(admission, i + AHEAD);
        if (admission->slots[i])
            continue;
        const int64_t id = admission->ids[i];
        const uint32_t *slot = kjti_map_find(&vocabulary->maps[KJTI_ADMITTED], id);
        if (slot && !waits && kjti_evicts(vocabulary))
            kjti_note_visit(&vocabulary->tenants, *slot, uses_of(admission, i), vocabulary->admissions);
        if (slot)
            continue;
        const int64_t count =
            waits ? *kjti_map_find(&vocabulary->maps[KJTI_YOUNG], id) : uses_of(admission, i);
        if (count >= vocabulary->desc.min_count)
            admit(admission, id, count);
    }
}

void kjti_decide(kjti_admission *admission)
{
    kjti_vocabulary *vocabulary = admission->vocabulary;
    kjti_id_map *maps = vocabulary->maps;
    if (vocabulary->desc.min_count > 1 && young_is_full(vocabulary)) {
        const kjti_id_map forgotten = maps[KJTI_OLD];
        maps[KJTI_OLD] = maps[KJTI_YOUNG];
        maps[KJTI_YOUNG] = forgotten;
        kjti_map_clear(&maps[KJTI_YOUNG]);
    }
    vocabulary->admissions++;
    admission->num_changes = 0;
    if (kjti_evicts(vocabulary)) {
        note_visits(admission);
        evict_the_old(admission);
    }
    admission->num_freed = admission->num_changes;
    if (admission->num_unknown == 0)
        return;
    if (vocabulary->desc.min_count > 1)
        count_waiting(admission);
    admit_unknown(admission);
    kjti_end_evicting(&vocabulary->tenants);
}
