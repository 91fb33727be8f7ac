#include "rank/fit/leaks.h"

#include <stdlib.h>

enum {
    SAMPLED_ROWS = 8192,
    NEIGHBOURS = 8, /* dense values, whose labels predict each other's */
};

static const double MOST_EXPLAINED = 0.9;

typedef struct point {
    double value;
    double label; /* less the mean */
} point;

static int by_value(const void *left, const void *right)
{
    const point *a = left;
    const point *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

/* The share of the labels' variance that goes if each is predicted by the others of its group. A group has
 * equal values, and at least that many. */
static double explained(point *points, int64_t count, int64_t least)
{
    qsort(points, (size_t)count, sizeof *points, by_value);
    double before = 0;
    double after = 0;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        double sum = 0;
        for (; end < count && (end - first < least || points[end].value == points[end - 1].value); end++)
            sum += points[end].label;
        for (const point *at = points + first; at < points + end; at++) {
            const double miss =
                at->label - (end - first > 1 ? (sum - at->label) / (double)(end - first - 1) : 0);
            before += at->label * at->label;
            after += miss * miss;
        }
    }
    return before > 0 ? 1 - after / before : 0;
}

static double value_of_bag(const kjt_jagged *feature, int64_t sample)
{
    const kjt_array ids = kjt_jagged_values(feature, sample);
    uint64_t hash = 0;
    for (int64_t i = 0; i < ids.count; i++)
        hash = kjti_random_at(hash, (uint64_t)kjt_int_at(ids, i));
    return (double)(hash >> 11);
}

kjt_status kjti_warn_of_leaks(kjti_log *log, kjti_reporter *reporter, kjt_error *err)
{
    KJTI_TRY(kjti_deck_shuffle(&log->train, 0, err));
    KJTI_TRY(kjti_deck_deal(&log->train, SAMPLED_ROWS, NULL, err));
    const kjti_hand *hand = &log->train.hand;
    const int64_t count = hand->dense.rows;
    point *points = kjt_allocate(count, sizeof *points, err);
    if (!points)
        return KJT_ERR_NO_MEMORY;
    double mean = 0;
    for (int64_t i = 0; i < count; i++)
        mean += hand->labels[i];
    mean /= (double)count;
    for (int64_t column = -log->form.num_dense; column < log->form.num_keys; column++) {
        const int64_t dense = column + log->form.num_dense;
        const kjt_jagged feature = kjt_tensor_at(hand->batch, column);
        for (int64_t i = 0; i < count; i++)
            points[i] = (point){column < 0 ? ((const float *)hand->dense.data)[i * hand->dense.stride + dense]
                                           : value_of_bag(&feature, i),
                                hand->labels[i] - mean};
        const double share = explained(points, count, column < 0 ? NEIGHBOURS : 1);
        if (share >= MOST_EXPLAINED)
            kjti_warn(
                reporter,
                "'%s' gives the label away: alone it explains %.0f%% of it. If it is known only after the outcome, "
                "it is a leak, so take it out of the spec",
                column < 0 ? kjt_spec_dense_name(log->spec, dense) : feature.key, 100 * share);
    }
    kjt_free(points);
    return KJT_OK;
}
