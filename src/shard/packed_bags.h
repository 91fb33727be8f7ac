/* What a rank sends to a shard for one output: bags that are not empty, of ids that number the shard's
 * own rows. The owner uses the arrays where they arrive.
 */
#ifndef KJTI_PACKED_BAGS_H
#define KJTI_PACKED_BAGS_H

#include "core/array.h"
#include "core/memory.h"

typedef struct kjti_packed_head {
    int64_t num_bags;
    int64_t num_ids;
    int32_t output;
    uint8_t id_type; /* a kjt_type: the narrowest that the shard allows */
    bool weighted;
    bool counted;
    uint8_t unused;
} kjti_packed_head;

/* The arrays follow the head in this order. Those that are left out are NULL. */
typedef struct kjti_packed_bags {
    kjti_packed_head head;
    int64_t *offsets; /* left out if each bag has one id */
    int64_t *uses;    /* if counted: how many samples each bag stands for */
    void *ids;
    float *weights;
    int64_t size; /* of the head and all of them: a multiple of 8 */
} kjti_packed_bags;

/* The bags with this head at these bytes, which may be NULL to get only their size. */
static inline kjti_packed_bags kjti_packed_bags_at(kjti_packed_head head, void *bytes)
{
    const int64_t word = sizeof(int64_t);
    const int64_t offsets = sizeof head;
    const int64_t uses = offsets + (head.num_bags < head.num_ids ? (head.num_bags + 1) * word : 0);
    const int64_t ids = uses + (head.counted ? head.num_bags * word : 0);
    const int64_t weights = ids + head.num_ids * kjti_type_size((kjt_type)head.id_type);
    const int64_t end = weights + (head.weighted ? head.num_ids * (int64_t)sizeof(float) : 0);
    return (kjti_packed_bags){
        .head = head,
        .offsets = uses > offsets ? kjti_advance(bytes, offsets) : NULL,
        .uses = head.counted ? kjti_advance(bytes, uses) : NULL,
        .ids = kjti_advance(bytes, ids),
        .weights = head.weighted ? kjti_advance(bytes, weights) : NULL,
        .size = kjti_round_up(end, word),
    };
}

#endif
