#include "embedding/id_map.h"

#include <unistd.h>

#include "core/array.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/memory.h"

enum {
    SLOTS = KJTI_BUCKET_SLOTS,
    IDS_IN_FOUR_BUCKETS = 11, /* at most, on average */
    LONGEST_CHAIN = 6,        /* buckets. Chance fills so many in one of 10^13 chains */
};

static int64_t buckets_for(int64_t count)
{
    return kjti_max(kjti_ceil_div(4 * count, IDS_IN_FOUR_BUCKETS), 1);
}

/* Each overflow bucket follows a full one. As many again hold the ids while the seed changes. */
static int64_t overflow_for(int64_t count)
{
    return 2 * (count / SLOTS + 1);
}

static int64_t bytes_of(int64_t num_buckets)
{
    return kjti_mul(num_buckets, sizeof(kjti_bucket));
}

kjt_status kjti_map_init(kjti_id_map *map, int64_t most_ids, kjt_error *err)
{
    *map = (kjti_id_map){.shape.num_buckets = 1};
    KJTI_TRY(kjti_region_init(&map->buckets, bytes_of(buckets_for(most_ids)), err));
    KJTI_TRY(kjti_region_init(&map->overflow, bytes_of(overflow_for(most_ids)), err));
    return kjti_map_reserve(map, 0, err);
}

void kjti_map_free(kjti_id_map *map)
{
    kjti_region_free(&map->buckets);
    kjti_region_free(&map->overflow);
}

kjt_status kjti_map_reserve(kjti_id_map *map, int64_t count, kjt_error *err)
{
    KJTI_TRY(kjti_region_grow(&map->buckets, bytes_of(buckets_for(count)), err));
    return kjti_region_grow(&map->overflow, bytes_of(overflow_for(count)), err);
}

/* ---- Finding ---- */

static inline int64_t home_index(kjti_map_shape shape, int64_t id)
{
    const uint64_t count = (uint64_t)shape.num_buckets;
    const uint64_t mask = UINT64_MAX >> __builtin_clzll(count);
    const uint64_t index = kjti_random_at(shape.seed, (uint64_t)id) & mask;
    /* A bucket that does not exist yet is still part of the one that it will be split from. */
    return (int64_t)(index & (mask >> (index >= count)));
}

static inline kjti_bucket *home_of(const kjti_id_map *map, int64_t id)
{
    return (kjti_bucket *)map->buckets.data + home_index(map->shape, id);
}

static inline kjti_bucket *next_of(const kjti_id_map *map, const kjti_bucket *bucket)
{
    return bucket->next ? (kjti_bucket *)map->overflow.data + (bucket->next - 1) : NULL;
}

/* The same in a map that may be damaged. */
static inline const kjti_bucket *next_within(const kjti_id_map *map, const kjti_bucket *bucket)
{
    return bucket->next <= map->shape.num_overflow ? next_of(map, bucket) : NULL;
}

/* Without a branch. An empty slot may seem to hold id 0, but it follows those in use, and its value is 0. */
static inline uint32_t value_in(const kjti_bucket *bucket, int64_t id)
{
    uint32_t value = 0;
#pragma GCC unroll 5
    for (int slot = SLOTS - 1; slot >= 0; slot--) {
#ifdef __x86_64__ /* compilers would branch, or spend five instructions */
        __asm__("cmp %2, %1\n\tcmove %3, %0"
                : "+r"(value)
                : "r"(id), "m"(bucket->ids[slot]), "m"(bucket->values[slot])
                : "cc");
#else
        value |= bucket->values[slot] & -(uint32_t)(bucket->ids[slot] == id);
#endif
    }
    return value;
}

static int count_in(const kjti_bucket *bucket)
{
    int count = 0;
    for (int slot = 0; slot < SLOTS; slot++)
        count += bucket->values[slot] != 0;
    return count;
}

/* The bucket that has the id, or NULL. */
static kjti_bucket *find_slot(const kjti_id_map *map, int64_t id, int *slot)
{
    kjti_bucket *bucket = home_of(map, id);
    while (bucket && !value_in(bucket, id))
        bucket = next_of(map, bucket);
    for (*slot = 0; bucket && bucket->ids[*slot] != id;)
        ++*slot;
    return bucket;
}

uint32_t *kjti_map_find(const kjti_id_map *map, int64_t id)
{
    int slot = 0;
    kjti_bucket *bucket = find_slot(map, id, &slot);
    return bucket ? &bucket->values[slot] : NULL;
}

void kjti_map_prefetch(const kjti_id_map *map, int64_t id)
{
    __builtin_prefetch(home_of(map, id));
}

const kjti_bucket *kjti_map_home(const kjti_id_map *map, const kjti_overlay *const *overlays, int64_t id)
{
    return overlays[0] ? (const void *)kjti_overlaid_row(overlays[0], home_index(map->shape, id))
                       : home_of(map, id);
}

const kjti_bucket *kjti_map_next(const kjti_id_map *map, const kjti_overlay *const *overlays,
                                 const kjti_bucket *bucket, int64_t id)
{
    if (!bucket->next || bucket->next > map->shape.num_overflow || value_in(bucket, id))
        return NULL;
    return overlays[0] ? (const void *)kjti_overlaid_row(overlays[1], bucket->next - 1)
                       : next_of(map, bucket);
}

enum {
    BLOCK = 2048,
    AHEAD = 48,
};

/* Ids that their first bucket does not settle wait until the end, while the next is fetched. */
KJTI_ALWAYS_INLINE void find_block(const kjti_id_map *map, kjt_array ids, uint32_t *restrict values)
{
    const kjti_bucket *buckets[BLOCK];
    uint16_t unsettled[BLOCK];
    int64_t num_unsettled = 0;
    for (int64_t i = 0; i < kjti_min(AHEAD, ids.count); i++)
        __builtin_prefetch(buckets[i] = home_of(map, kjt_int_at(ids, i)));
    for (int64_t i = 0; i < ids.count; i++) {
        if (i + AHEAD < ids.count)
            __builtin_prefetch(buckets[i + AHEAD] = home_of(map, kjt_int_at(ids, i + AHEAD)));
        values[i] = value_in(buckets[i], kjt_int_at(ids, i));
        if (__builtin_expect((values[i] == 0) & (buckets[i]->next != 0), 0)) {
            __builtin_prefetch(next_within(map, buckets[i]));
            unsettled[num_unsettled++] = (uint16_t)i;
        }
    }
    for (int64_t k = 0; k < num_unsettled; k++) {
        const int64_t i = unsettled[k];
        const kjti_bucket *bucket = buckets[i];
        for (int length = 1; !values[i] && length < LONGEST_CHAIN && (bucket = next_within(map, bucket));
             length++)
            values[i] = value_in(bucket, kjt_int_at(ids, i));
    }
}

void kjti_map_find_all(const kjti_id_map *map, kjt_array ids, uint32_t *values)
{
    const kjti_id_map unchanging = *map;
    for (int64_t first = 0; first < ids.count; first += BLOCK) {
        const int64_t count = kjti_min(BLOCK, ids.count - first);
        if (ids.type == KJT_I32)
            find_block(&unchanging, kjt_i32((const int32_t *)ids.data + first, count), values + first);
        else
            find_block(&unchanging, kjt_i64((const int64_t *)ids.data + first, count), values + first);
    }
}

void kjti_map_find_overlaid(const kjti_id_map *map, const kjti_overlay *const *overlays, kjt_array ids,
                            uint32_t *values)
{
    for (int64_t first = 0; first < ids.count; first += AHEAD) {
        const int64_t count = kjti_min(AHEAD, ids.count - first);
        const kjti_bucket *homes[AHEAD];
        for (int64_t i = 0; i < count; i++)
            __builtin_prefetch(homes[i] = kjti_map_home(map, overlays, kjt_int_at(ids, first + i)));
        for (int64_t i = 0; i < count; i++) {
            const int64_t id = kjt_int_at(ids, first + i);
            const kjti_bucket *bucket = homes[i];
            uint32_t value = value_in(bucket, id);
            for (int length = 1;
                 !value && length < LONGEST_CHAIN && (bucket = kjti_map_next(map, overlays, bucket, id));
                 length++)
                value = value_in(bucket, id);
            values[first + i] = value;
        }
    }
}

/* ---- Changing ---- */

/* Returns the length of the chain. */
static int append(kjti_id_map *map, int64_t id, uint32_t value)
{
    kjti_bucket *bucket = home_of(map, id);
    int length = 1;
    for (; bucket->next; length++)
        bucket = next_of(map, bucket);
    if (bucket->values[SLOTS - 1]) {
        bucket->next = (uint32_t)++map->shape.num_overflow;
        bucket = memset(next_of(map, bucket), 0, sizeof *bucket);
        length++;
    }
    const int slot = count_in(bucket);
    bucket->ids[slot] = id;
    bucket->values[slot] = value;
    return length;
}

/* Takes the end off a chain of several buckets. The last overflow bucket moves into the gap. */
static void drop_last(kjti_id_map *map, kjti_bucket *chain)
{
    while (next_of(map, chain)->next)
        chain = next_of(map, chain);
    const uint32_t gap = chain->next;
    const uint32_t last = (uint32_t)map->shape.num_overflow--;
    chain->next = 0;
    if (gap == last)
        return;
    kjti_bucket *overflow = (kjti_bucket *)map->overflow.data;
    kjti_bucket *before = home_of(map, overflow[last - 1].ids[0]);
    while (before->next != last)
        before = next_of(map, before);
    before->next = gap;
    overflow[gap - 1] = overflow[last - 1];
}

/* Returns false, unfinished, at a chain that is too long. */
static bool append_all(kjti_id_map *map, const kjti_bucket *from, int64_t count)
{
    for (const kjti_bucket *bucket = from; bucket < from + count; bucket++)
        for (int slot = 0; slot < SLOTS && bucket->values[slot]; slot++)
            if (append(map, bucket->ids[slot], bucket->values[slot]) > LONGEST_CHAIN)
                return false;
    return true;
}

static void split_next(kjti_id_map *map)
{
    kjti_bucket *buckets = (kjti_bucket *)map->buckets.data;
    const int64_t count = map->shape.num_buckets;
    kjti_bucket *split = &buckets[count - (INT64_C(1) << (63 - __builtin_clzll((uint64_t)count)))];
    kjti_bucket taken[LONGEST_CHAIN];
    int64_t length = 0;
    for (const kjti_bucket *bucket = split; bucket; bucket = next_of(map, bucket))
        taken[length++] = *bucket;
    while (split->next)
        drop_last(map, split);
    *split = buckets[map->shape.num_buckets++] = (kjti_bucket){0};
    (void)append_all(map, taken, length);
}

/* Someone who knows the seed has chosen the ids, so the map takes one that nobody knows. */
static void change_seed(kjti_id_map *map)
{
    const int64_t half = overflow_for(map->shape.count) / 2;
    kjti_bucket *held = memset((kjti_bucket *)map->overflow.data + half, 0, (size_t)bytes_of(half));
    for (int64_t index = 0, count = 0; index < map->shape.num_buckets + map->shape.num_overflow; index++) {
        const kjti_bucket *bucket = kjti_bucket_at(map, index);
        for (int slot = 0; slot < SLOTS && bucket->values[slot]; slot++, count++) {
            held[count / SLOTS].ids[count % SLOTS] = bucket->ids[slot];
            held[count / SLOTS].values[count % SLOTS] = bucket->values[slot];
        }
    }
    do {
        uint64_t secret = (uintptr_t)held;
        (void)!getentropy(&secret, sizeof secret);
        map->shape.seed = kjti_random_at(map->shape.seed, secret);
        map->shape.num_overflow = 0;
        memset(map->buckets.data, 0, (size_t)bytes_of(map->shape.num_buckets));
    } while (!append_all(map, held, half));
}

void kjti_map_insert(kjti_id_map *map, int64_t id, uint32_t value)
{
    kjti_map_shape *shape = &map->shape;
    if (4 * ++shape->count > IDS_IN_FOUR_BUCKETS * shape->num_buckets)
        split_next(map);
    /* By chance, at most a tenth of the buckets overflow. */
    if (append(map, id, value) > LONGEST_CHAIN || shape->num_overflow > shape->num_buckets / 5 + 64)
        change_seed(map);
}

uint32_t kjti_map_remove(kjti_id_map *map, int64_t id)
{
    int slot = 0;
    kjti_bucket *bucket = find_slot(map, id, &slot);
    if (!bucket)
        return 0;
    const uint32_t value = bucket->values[slot];
    kjti_bucket *last = bucket;
    while (last->next)
        last = next_of(map, last);
    const int last_slot = count_in(last) - 1;
    bucket->ids[slot] = last->ids[last_slot];
    bucket->values[slot] = last->values[last_slot];
    last->ids[last_slot] = last->values[last_slot] = 0;
    if (last_slot == 0 && last != home_of(map, id))
        drop_last(map, home_of(map, id));
    map->shape.count--;
    return value;
}

void kjti_map_clear(kjti_id_map *map)
{
    map->shape = (kjti_map_shape){.seed = map->shape.seed, .num_buckets = 1};
    memset(map->buckets.data, 0, sizeof(kjti_bucket));
}

kjt_status kjti_map_reserve_copy(kjti_id_map *map, const kjti_id_map *from, kjt_error *err)
{
    KJTI_TRY(kjti_region_grow(&map->buckets, bytes_of(from->shape.num_buckets), err));
    return kjti_map_reserve(map, from->shape.count, err);
}

void kjti_map_copy(kjti_id_map *map, const kjti_id_map *from)
{
    map->shape = from->shape;
    kjti_copy(map->buckets.data, from->buckets.data, bytes_of(from->shape.num_buckets));
    kjti_copy(map->overflow.data, from->overflow.data, bytes_of(from->shape.num_overflow));
}

/* ---- Checking ---- */

static bool is_packed(const kjti_bucket *bucket, bool is_first)
{
    const int count = count_in(bucket);
    bool packed = (is_first || count > 0) && (!bucket->next || count == SLOTS);
    for (int slot = 0; slot < SLOTS; slot++)
        packed &= slot < count ? bucket->values[slot] != 0 : bucket->ids[slot] == 0;
    return packed;
}

/* An id has one home, so chains that pass this share no bucket. Adds what the chain holds to found. */
static const char *chain_fault(const kjti_id_map *map, const kjti_bucket *home, kjti_map_shape *found)
{
    int64_t ids[LONGEST_CHAIN * SLOTS];
    int count = 0;
    for (const kjti_bucket *bucket = home; bucket; bucket = next_of(map, bucket)) {
        if (count == LONGEST_CHAIN * SLOTS || bucket->next > map->shape.num_overflow ||
            !is_packed(bucket, bucket == home))
            return "a chain of buckets is broken";
        memcpy(ids + count, bucket->ids, sizeof bucket->ids);
        count += count_in(bucket);
        found->num_overflow += bucket != home;
    }
    for (int i = 0; i < count; i++) {
        if (home_of(map, ids[i]) != home)
            return "an id is not in its bucket";
        for (int earlier = 0; earlier < i; earlier++)
            if (ids[earlier] == ids[i])
                return "an id is there twice";
    }
    found->count += count;
    return NULL;
}

const char *kjti_map_fault(const kjti_id_map *map)
{
    kjti_map_shape found = {0};
    for (int64_t index = 0; index < map->shape.num_buckets; index++) {
        const char *fault = chain_fault(map, kjti_bucket_at(map, index), &found);
        if (fault)
            return fault;
    }
    if (found.count != map->shape.count || found.num_overflow != map->shape.num_overflow ||
        map->shape.num_buckets < buckets_for(found.count))
        return "its counts disagree with its buckets";
    return NULL;
}
