#include "jagged/bags.h"

#include <stdlib.h>

#include "core/array.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/memory.h"
#include "text/ids.h"

static int compare_ids(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

void kjti_sort_ids(int64_t *ids, int64_t count)
{
    qsort(ids, (size_t)count, sizeof *ids, compare_ids);
}

static bool passes(const kjti_selection *selection, int64_t id)
{
    return (bsearch(&id, selection->listed, (size_t)selection->num_listed, sizeof id, compare_ids) != NULL) ==
           selection->keep_listed;
}

static int64_t truncate_bag(const kjti_selection *selection, kjti_bag bag, void *ids, float *weights)
{
    const int64_t kept = kjti_min(bag.ids.count, selection->max_length);
    const int64_t first = selection->keep_last ? bag.ids.count - kept : 0;
    if (ids && kept > 0) {
        memmove(ids, (const char *)bag.ids.data + first * bag.entry_size, (size_t)(kept * bag.entry_size));
        if (bag.weights)
            memmove(weights, bag.weights + first, (size_t)kept * sizeof *weights);
    }
    return kept;
}

int64_t kjti_select(const kjti_selection *selection, kjti_bag bag, void *ids, float *weights)
{
    if (!selection->listed)
        return truncate_bag(selection, bag, ids, weights);
    int64_t first = 0;
    if (selection->keep_last) {
        first = bag.ids.count;
        for (int64_t found = 0; first > 0 && found < selection->max_length;)
            found += passes(selection, kjt_int_at(bag.ids, --first));
    }
    int64_t kept = 0;
    for (int64_t i = first; i < bag.ids.count && kept < selection->max_length; i++) {
        const int64_t id = kjt_int_at(bag.ids, i);
        if (!passes(selection, id))
            continue;
        if (ids)
            kjti_set_int(ids, bag.ids.type, kept, id);
        if (ids && bag.weights)
            weights[kept] = bag.weights[i];
        kept++;
    }
    return kept;
}

kjt_status kjti_cross_size(int64_t a, int64_t b, int64_t *size, kjt_error *err)
{
    *size = kjti_mul(a, b);
    if (*size > KJT_MAX_CROSS)
        return kjti_fail(err, KJT_ERR_LIMIT,
                         "bags of %" PRId64 " and %" PRId64 " ids make more pairs than the limit of %d", a, b,
                         KJT_MAX_CROSS);
    return KJT_OK;
}

void kjti_cross_bags(kjti_bag a, kjti_bag b, int64_t buckets, uint64_t seed, void *ids, float *weights)
{
    for (int64_t i = 0, at = 0; i < a.ids.count; i++) {
        for (int64_t j = 0; j < b.ids.count; j++, at++) {
            const int64_t pair[2] = {kjt_int_at(a.ids, i), kjt_int_at(b.ids, j)};
            kjti_set_int(ids, a.ids.type, at, kjti_id_of_hash(kjti_hash(pair, sizeof pair, seed), buckets));
            if (weights)
                weights[at] = a.weights[i] * b.weights[j];
        }
    }
}
