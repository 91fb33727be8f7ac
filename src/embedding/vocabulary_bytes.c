#include "embedding/vocabulary_bytes.h"

#include "core/error.h"
#include "core/hash.h"

_Static_assert(sizeof(kjti_vocabulary_head) == 192 && sizeof(kjti_bucket) == 64 && sizeof(kjti_tenant) == 32,
               "files hold these structs");

static int64_t tenants_size(const kjti_vocabulary *vocabulary)
{
    return kjti_evicts(vocabulary) ? vocabulary->num_slots * (int64_t)sizeof(kjti_tenant) : 0;
}

static void list_runs(const kjti_vocabulary *vocabulary, kjti_vocabulary_bytes *bytes)
{
    static const char padding[KJTI_CACHE_LINE];
    *bytes = (kjti_vocabulary_bytes){.head = {0, vocabulary->seed, vocabulary->admissions,
                                              vocabulary->num_slots, 0, vocabulary->tenants.lists}};
    kjti_byte_run *run = bytes->runs;
    *run++ = (kjti_byte_run){&bytes->head, sizeof bytes->head};
    for (int use = 0; use < KJTI_NUM_MAPS; use++) {
        const kjti_id_map *map = &vocabulary->maps[use];
        bytes->head.maps[use] = map->shape;
        *run++ = (kjti_byte_run){map->buckets.data, map->shape.num_buckets * (int64_t)sizeof(kjti_bucket)};
        *run++ = (kjti_byte_run){map->overflow.data, map->shape.num_overflow * (int64_t)sizeof(kjti_bucket)};
    }
    *run++ = (kjti_byte_run){vocabulary->tenants.tenants.data, tenants_size(vocabulary)};
    *run = (kjti_byte_run){padding, tenants_size(vocabulary) % KJTI_CACHE_LINE};
    for (int i = 0; i < KJTI_VOCABULARY_RUNS; i++)
        bytes->size += bytes->runs[i].size;
}

void kjti_vocabulary_to_bytes(const kjti_vocabulary *vocabulary, kjti_vocabulary_bytes *bytes)
{
    list_runs(vocabulary, bytes);
    uint64_t checksum = 0;
    for (const kjti_byte_run *run = bytes->runs; run < bytes->runs + KJTI_VOCABULARY_RUNS; run++)
        checksum = run->size > 0 ? kjti_hash(run->data, run->size, checksum) : checksum;
    bytes->head.checksum = checksum;
}

/* ---- Reading ---- */

static bool is_within(int64_t count, int64_t least, int64_t most)
{
    return count >= least && count <= most;
}

bool kjti_has_possible_counts(const kjti_vocabulary_head *head)
{
    return is_within(head->num_slots, 0, KJT_MAX_VOCABULARY) &&
           is_within(head->admissions, 0, KJT_MAX_COUNT) &&
           is_within(head->maps[KJTI_ADMITTED].count, 0, head->num_slots) &&
           is_within(head->maps[KJTI_YOUNG].count, 0, KJT_MAX_COUNT) &&
           is_within(head->maps[KJTI_OLD].count, 0, KJT_MAX_COUNT);
}

/* Returns false if the head does not describe so many bytes. */
static bool point_at(kjti_vocabulary *vocabulary, kjti_byte_run stored)
{
    const kjti_vocabulary_head *head = stored.data;
    if (stored.size < (int64_t)sizeof *head || !kjti_has_possible_counts(head))
        return false;
    vocabulary->seed = head->seed;
    vocabulary->admissions = head->admissions;
    vocabulary->num_slots = head->num_slots;
    int64_t at = sizeof *head;
    for (int use = 0; use < kjti_num_maps(vocabulary); use++) {
        const kjti_map_shape shape = head->maps[use];
        const int64_t room = kjti_min((stored.size - at) / (int64_t)sizeof(kjti_bucket), UINT32_MAX);
        if (!is_within(shape.num_buckets, 1, room) ||
            !is_within(shape.num_overflow, 0, room - shape.num_buckets) ||
            shape.count > room * KJTI_BUCKET_SLOTS)
            return false;
        char *buckets = (char *)stored.data + at;
        vocabulary->maps[use] =
            (kjti_id_map){shape, {buckets}, {buckets + shape.num_buckets * (int64_t)sizeof(kjti_bucket)}};
        at += (shape.num_buckets + shape.num_overflow) * (int64_t)sizeof(kjti_bucket);
    }
    if (kjti_evicts(vocabulary))
        vocabulary->tenants = (kjti_tenants){head->lists, {(char *)stored.data + at}};
    return stored.size - at == tenants_size(vocabulary) + tenants_size(vocabulary) % KJTI_CACHE_LINE;
}

/* taken is zeroed, and has a bit for each slot. */
static const char *slots_fault(const kjti_vocabulary *vocabulary, uint8_t *taken)
{
    const kjti_id_map *map = &vocabulary->maps[KJTI_ADMITTED];
    for (int64_t index = 0; index < map->shape.num_buckets + map->shape.num_overflow; index++) {
        const kjti_bucket *bucket = kjti_bucket_at(map, index);
        for (int i = 0; i < KJTI_BUCKET_SLOTS && bucket->values[i]; i++) {
            const uint32_t slot = bucket->values[i];
            if (slot > vocabulary->num_slots)
                return "an id has a row outside the table";
            if (taken[slot / 8] >> slot % 8 & 1)
                return "two ids have one row";
            taken[slot / 8] |= (uint8_t)(1U << slot % 8);
            const kjti_tenant *tenant =
                kjti_evicts(vocabulary) ? kjti_tenant_at(&vocabulary->tenants, slot) : NULL;
            if (tenant && (tenant->id != bucket->ids[i] || tenant->seen == 0))
                return "its map and its order of eviction disagree";
        }
    }
    return NULL;
}

static const char *counts_fault(const kjti_vocabulary *vocabulary)
{
    for (int use = 0; use < kjti_num_maps(vocabulary); use++) {
        const char *fault = kjti_map_fault(&vocabulary->maps[use]);
        if (fault)
            return fault;
    }
    const int64_t count = vocabulary->maps[KJTI_ADMITTED].shape.count;
    if (kjti_evicts(vocabulary) ? count > vocabulary->num_slots : count != vocabulary->num_slots)
        return "its ids are not as many as its rows";
    return kjti_evicts(vocabulary) ? kjti_tenants_fault(&vocabulary->tenants, vocabulary->num_slots, count,
                                                        vocabulary->admissions)
                                   : NULL;
}

static bool has_its_checksum(const kjti_vocabulary *vocabulary, kjti_byte_run stored)
{
    kjti_vocabulary_bytes bytes;
    kjti_vocabulary_to_bytes(vocabulary, &bytes);
    const kjti_byte_run padding = bytes.runs[KJTI_VOCABULARY_RUNS - 1];
    return kjti_same_bytes(&bytes.head, stored.data, sizeof bytes.head) &&
           kjti_same_bytes(padding.data, (const char *)stored.data + stored.size - padding.size,
                           padding.size);
}

static kjt_status damaged(const char *fault, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_FORMAT, "the vocabulary is damaged: %s", fault);
}

kjt_status kjti_vocabulary_view(kjti_vocabulary *vocabulary, kjti_byte_run stored, kjt_error *err)
{
    if (!point_at(vocabulary, stored))
        return damaged("its size does not fit its counts and settings", err);
    vocabulary->viewed = stored.data;
    vocabulary->viewed_size = stored.size;
    if (vocabulary->num_slots > vocabulary->capacity)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the vocabulary has more rows than num_embeddings allows: %" PRId64,
                         vocabulary->num_slots);
    return KJT_OK;
}

kjt_status kjti_vocabulary_check(const kjti_vocabulary *vocabulary, kjt_error *err)
{
    if (!vocabulary->viewed)
        return KJT_OK;
    const char *fault = counts_fault(vocabulary);
    if (!fault) {
        uint8_t *taken = kjti_alloc_zeroed(vocabulary->num_slots / 8 + 1, 1, err);
        if (!taken)
            return KJT_ERR_NO_MEMORY;
        fault = slots_fault(vocabulary, taken);
        kjt_free(taken);
    }
    if (!fault && !has_its_checksum(vocabulary, (kjti_byte_run){vocabulary->viewed, vocabulary->viewed_size}))
        fault = "its checksum is wrong";
    return fault ? damaged(fault, err) : KJT_OK;
}
