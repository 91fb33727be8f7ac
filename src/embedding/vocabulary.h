/* Inside a vocabulary: which id has which row. It knows nothing of what rows hold. */
#ifndef KJTI_VOCABULARY_H
#define KJTI_VOCABULARY_H

#include <kjt/vocabulary.h>

#include "core/memory.h"
#include "embedding/eviction.h"
#include "embedding/id_map.h"

/* Waiting ids are counted in two generations. When the young one is full, the old one is forgotten. */
typedef enum kjti_map_use {
    KJTI_ADMITTED, /* its values are slots */
    KJTI_YOUNG,
    KJTI_OLD,
    KJTI_NUM_MAPS,
} kjti_map_use;

typedef struct kjti_vocabulary {
    kjt_vocabulary_desc desc; /* with every default filled in, and no ids */
    int64_t capacity;
    uint64_t seed;
    int64_t admissions;
    int64_t num_slots;        /* rows of ids, of which some may be free */
    int64_t least_generation; /* of waiting ids. A field, so that tests reach it with few */
    kjti_id_map maps[KJTI_NUM_MAPS];
    kjti_tenants tenants; /* only if it evicts */
    /* Once a delta has changed it: the buckets and the overflow buckets of the admitted ids. The maps are
     * then only shapes. */
    const kjti_overlay *overlays[2];
    /* A view of stored bytes can be looked up in. For anything else, kjti_vocabulary_check it first. */
    const void *viewed;
    int64_t viewed_size;
} kjti_vocabulary;

/* Checks a caller's description, and gives it our layout and its defaults. */
kjt_status kjti_vocabulary_resolve(const kjt_vocabulary_desc *given, kjt_vocabulary_desc *desc,
                                   kjt_error *err);

/* Both are resolved, or NULL. */
bool kjti_same_vocabulary_desc(const kjt_vocabulary_desc *a, const kjt_vocabulary_desc *b);

/* One with settings and no memory yet. It is then opened, or made a view of stored bytes. */
kjti_vocabulary kjti_vocabulary_of(const kjt_vocabulary_desc *resolved, int64_t capacity, uint64_t seed);
kjt_status kjti_vocabulary_open(kjti_vocabulary *vocabulary, kjt_error *err);
void kjti_vocabulary_close(kjti_vocabulary *vocabulary);

/* The two steps of a copy between equal settings, of which the second cannot fail. */
kjt_status kjti_vocabulary_reserve_copy(kjti_vocabulary *vocabulary, const kjti_vocabulary *from,
                                        kjt_error *err);
void kjti_vocabulary_copy(kjti_vocabulary *vocabulary, const kjti_vocabulary *from);

static inline bool kjti_evicts(const kjti_vocabulary *vocabulary)
{
    return vocabulary->desc.eviction != KJT_EVICT_NONE || vocabulary->desc.max_age > 0;
}

static inline int kjti_num_maps(const kjti_vocabulary *vocabulary)
{
    return vocabulary->desc.min_count > 1 ? KJTI_NUM_MAPS : 1;
}

static inline int64_t kjti_most_slots(const kjti_vocabulary *vocabulary)
{
    return kjti_min(vocabulary->capacity, KJT_MAX_VOCABULARY);
}

static inline int64_t kjti_row_of_slot(const kjti_vocabulary *vocabulary, int64_t slot)
{
    return vocabulary->desc.unknown_rows + slot - 1;
}

static inline int64_t kjti_vocabulary_num_rows(const kjti_vocabulary *vocabulary)
{
    return vocabulary->desc.unknown_rows + vocabulary->num_slots;
}

#endif
