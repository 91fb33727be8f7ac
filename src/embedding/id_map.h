/* A map from any 64-bit id to a 32-bit value that is not 0.
 *
 * A bucket is one cache line, so finding an id is nearly always one read, which a batch can prefetch. The map
 * grows by splitting one bucket at a time (linear hashing), so it never stops to rebuild and takes about 26
 * bytes an id at any size. Its two arrays are also its stored form: docs/formats.md.
 */
#ifndef KJTI_ID_MAP_H
#define KJTI_ID_MAP_H

#include "embedding/overlay.h"

enum {
    KJTI_BUCKET_SLOTS = 5
};

/* Slots fill from the first, and an empty one is all zeros. Only a full bucket has a next. */
typedef struct kjti_bucket {
    int64_t ids[KJTI_BUCKET_SLOTS];
    uint32_t values[KJTI_BUCKET_SLOTS];
    uint32_t next; /* 1 + its index among the overflow buckets, or 0 */
} kjti_bucket;

typedef struct kjti_map_shape {
    uint64_t seed; /* 0, until ids collide far more than chance allows; then a secret */
    int64_t count;
    int64_t num_buckets;
    int64_t num_overflow;
} kjti_map_shape;

typedef struct kjti_id_map {
    kjti_map_shape shape;
    kjti_region buckets;
    kjti_region overflow;
} kjti_id_map;

/* Free it even after a failure. */
kjt_status kjti_map_init(kjti_id_map *map, int64_t most_ids, kjt_error *err);
void kjti_map_free(kjti_id_map *map);

/* Until the map has more ids than this in all, no change can fail. */
kjt_status kjti_map_reserve(kjti_id_map *map, int64_t count, kjt_error *err);

/* The id's value, which may be changed until the map is; or NULL. */
uint32_t *kjti_map_find(const kjti_id_map *map, int64_t id);
/* Writes each id's value, or 0. Like the next four, it is safe whatever the buckets hold. */
void kjti_map_find_all(const kjti_id_map *map, kjt_array ids, uint32_t *values);
void kjti_map_prefetch(const kjti_id_map *map, int64_t id);

/* These take the map's two arrays from overlays, if the first of those is not NULL. */
const kjti_bucket *kjti_map_home(const kjti_id_map *map, const kjti_overlay *const *overlays, int64_t id);
/* NULL if this bucket settles the id. */
const kjti_bucket *kjti_map_next(const kjti_id_map *map, const kjti_overlay *const *overlays,
                                 const kjti_bucket *bucket, int64_t id);
void kjti_map_find_overlaid(const kjti_id_map *map, const kjti_overlay *const *overlays, kjt_array ids,
                            uint32_t *values);

/* The id must be new. */
void kjti_map_insert(kjti_id_map *map, int64_t id, uint32_t value);
/* Returns the value that the id had, or 0. */
uint32_t kjti_map_remove(kjti_id_map *map, int64_t id);
void kjti_map_clear(kjti_id_map *map);

/* The two steps of a copy, of which the second cannot fail. */
kjt_status kjti_map_reserve_copy(kjti_id_map *map, const kjti_id_map *from, kjt_error *err);
void kjti_map_copy(kjti_id_map *map, const kjti_id_map *from);

/* What is wrong with a map that came from a file, or NULL. Its arrays must have the sizes that it states. */
const char *kjti_map_fault(const kjti_id_map *map);

/* Bucket index of all the map's, of which there are num_buckets + num_overflow. */
static inline const kjti_bucket *kjti_bucket_at(const kjti_id_map *map, int64_t index)
{
    return index < map->shape.num_buckets
               ? (const kjti_bucket *)map->buckets.data + index
               : (const kjti_bucket *)map->overflow.data + (index - map->shape.num_buckets);
}

#endif
