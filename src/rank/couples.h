/* A couple is two features, or one bag with itself, whose pairs of ids each have a weight of their own. It
 * learns what no short vectors can hold: that pairs differ with no pattern. All couples hash into one array.
 */
#ifndef KJTI_COUPLES_H
#define KJTI_COUPLES_H

#include <kjt/tensor.h>

#include "core/hash.h"
#include "rank/support.h"

enum {
    KJTI_MOST_COUPLES = 256,
    KJTI_COUPLED_IDS = 32, /* the first of a bag */
};

typedef struct kjti_couple {
    const char *features[2]; /* a spec's own text */
    double l2;
} kjti_couple;

typedef struct kjti_couples {
    int64_t count;
    kjti_couple of[KJTI_MOST_COUPLES];
    int64_t num_cells; /* a power of two */
    float *weights;
} kjti_couples;

/* x is the product of the two ids' weights. */
typedef void kjti_cell_fn(void *context, int64_t sample, int64_t cell, float x);

/* A couple's features in a batch. */
typedef struct kjti_coupled {
    kjt_jagged a;
    kjt_jagged b;
    bool is_one;
    uint64_t seed;
    int64_t num_cells;
} kjti_coupled;

static inline kjt_status kjti_find_coupled(const kjti_couple *couple, uint64_t seed, int64_t num_cells,
                                           const kjt_tensor *batch, kjti_coupled *found, kjt_error *err)
{
    int64_t keys[2];
    KJTI_TRY(kjt_tensor_find(batch, couple->features[0], &keys[0], err));
    KJTI_TRY(kjt_tensor_find(batch, couple->features[1], &keys[1], err));
    *found = (kjti_coupled){kjt_tensor_at(batch, keys[0]), kjt_tensor_at(batch, keys[1]), keys[0] == keys[1],
                            seed, num_cells};
    return KJT_OK;
}

KJTI_ALWAYS_INLINE void kjti_visit_sample(kjti_coupled bags, int64_t sample, kjti_cell_fn *visit,
                                          void *context)
{
    const kjt_jagged a = bags.a, b = bags.b;
    const int64_t *in_a = a.offsets + kjt_jagged_bag(&a, sample);
    const int64_t *in_b = b.offsets + kjt_jagged_bag(&b, sample);
    for (int64_t i = in_a[0]; i < kjti_min(in_a[1], in_a[0] + KJTI_COUPLED_IDS); i++) {
        for (int64_t j = bags.is_one ? i + 1 : in_b[0]; j < kjti_min(in_b[1], in_b[0] + KJTI_COUPLED_IDS);
             j++) {
            const int64_t left = kjt_int_at(a.values, i);
            const int64_t right = kjt_int_at(b.values, j);
            const bool swaps = bags.is_one && right < left;
            const uint64_t hash = kjti_random_at(kjti_random_at(bags.seed, (uint64_t)(swaps ? right : left)),
                                                 (uint64_t)(swaps ? left : right));
            visit(context, sample, (int64_t)(hash & (uint64_t)(bags.num_cells - 1)),
                  a.weights ? a.weights[i] * b.weights[j] : 1);
        }
    }
}

/* Calls visit for each pair of ids of each sample, in order. */
KJTI_ALWAYS_INLINE kjt_status kjti_visit_cells(const kjti_couple *couple, uint64_t seed, int64_t num_cells,
                                               const kjt_tensor *batch, kjti_cell_fn *visit, void *context,
                                               kjt_error *err)
{
    kjti_coupled bags;
    KJTI_TRY(kjti_find_coupled(couple, seed, num_cells, batch, &bags, err));
    for (int64_t sample = 0; sample < bags.a.num_samples; sample++)
        kjti_visit_sample(bags, sample, visit, context);
    return KJT_OK;
}

kjt_status kjti_add_couples(const kjti_couples *couples, const kjt_tensor *batch, float *logits,
                            kjt_error *err);

#endif
