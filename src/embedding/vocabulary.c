#include "embedding/vocabulary.h"

#include "core/array.h"
#include "core/error.h"

kjt_status kjti_vocabulary_resolve(const kjt_vocabulary_desc *given, kjt_vocabulary_desc *desc,
                                   kjt_error *err)
{
    KJTI_TRY(kjti_read_desc(given, desc, sizeof *desc, err));
    KJTI_TRY(kjti_check_count(desc->min_count, INT32_MAX, "min_count", err));
    KJTI_TRY(kjti_check_choice((int)desc->unknown, KJT_UNKNOWN_ERROR, "unknown", err));
    KJTI_TRY(kjti_check_choice((int)desc->eviction, KJT_EVICT_LFU, "eviction", err));
    KJTI_TRY(kjti_check_count(desc->unknown_rows, KJT_MAX_UNKNOWN_ROWS, "unknown_rows", err));
    KJTI_TRY(kjti_check_count(desc->max_age, KJT_MAX_COUNT, "max_age", err));
    KJTI_TRY(kjti_check_array(desc->ids, KJTI_INTEGERS | KJTI_ABSENT, "the vocabulary's ids", err));
    if (desc->unknown != KJT_UNKNOWN_SHARED && desc->unknown_rows > 1)
        return kjti_fail(err, KJT_ERR_INVALID, "unknown_rows is %" PRId64 ", but unknown ids share no rows",
                         desc->unknown_rows);
    desc->unknown_rows = desc->unknown == KJT_UNKNOWN_SHARED ? kjti_max(desc->unknown_rows, 1) : 0;
    desc->min_count = kjti_max(desc->min_count, 1);
    return KJT_OK;
}

bool kjti_same_vocabulary_desc(const kjt_vocabulary_desc *a, const kjt_vocabulary_desc *b)
{
    if (!a || !b)
        return a == b;
    return a->min_count == b->min_count && a->unknown == b->unknown && a->eviction == b->eviction &&
           a->unknown_rows == b->unknown_rows && a->max_age == b->max_age;
}

kjti_vocabulary kjti_vocabulary_of(const kjt_vocabulary_desc *resolved, int64_t capacity, uint64_t seed)
{
    kjti_vocabulary vocabulary = {*resolved, capacity, seed, .least_generation = 1 << 20};
    vocabulary.desc.ids = (kjt_array){0};
    return vocabulary;
}

kjt_status kjti_vocabulary_open(kjti_vocabulary *vocabulary, kjt_error *err)
{
    const int64_t most = kjti_most_slots(vocabulary);
    for (int use = 0; use < kjti_num_maps(vocabulary); use++)
        KJTI_TRY(kjti_map_init(&vocabulary->maps[use], use == KJTI_ADMITTED ? most : UINT32_MAX, err));
    if (!kjti_evicts(vocabulary))
        return KJT_OK;
    return kjti_tenants_init(&vocabulary->tenants, most, vocabulary->desc.eviction == KJT_EVICT_LFU, err);
}

void kjti_vocabulary_close(kjti_vocabulary *vocabulary)
{
    for (int use = 0; use < KJTI_NUM_MAPS; use++)
        kjti_map_free(&vocabulary->maps[use]);
    kjti_tenants_free(&vocabulary->tenants);
}

kjt_status kjti_vocabulary_reserve_copy(kjti_vocabulary *vocabulary, const kjti_vocabulary *from,
                                        kjt_error *err)
{
    for (int use = 0; use < kjti_num_maps(from); use++)
        KJTI_TRY(kjti_map_reserve_copy(&vocabulary->maps[use], &from->maps[use], err));
    return kjti_evicts(from) ? kjti_tenants_reserve(&vocabulary->tenants, from->num_slots, err) : KJT_OK;
}

void kjti_vocabulary_copy(kjti_vocabulary *vocabulary, const kjti_vocabulary *from)
{
    vocabulary->seed = from->seed;
    vocabulary->admissions = from->admissions;
    vocabulary->num_slots = from->num_slots;
    for (int use = 0; use < kjti_num_maps(from); use++)
        kjti_map_copy(&vocabulary->maps[use], &from->maps[use]);
    if (kjti_evicts(from))
        kjti_tenants_copy(&vocabulary->tenants, &from->tenants, from->num_slots);
}
