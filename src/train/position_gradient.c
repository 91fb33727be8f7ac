/* Each id's weight has a gradient, and the ids at one position in their bags add theirs. A position has a
 * term for every bag of the batch, so these sums are doubles until they are kept. */
#include "train/position_gradient.h"

#include "core/error.h"
#include "embedding/collection.h"
#include "train/long_sums.h"
#include "train/weights_gradient.h"

static void *reuse_zeroed(kjti_buffer *buffer, int64_t count, size_t element_size, kjt_error *err)
{
    void *room = kjti_buffer_reuse(buffer, count, element_size, err);
    return room ? memset(room, 0, (size_t)count * element_size) : NULL;
}

/* At the first output that reads the feature. */
static kjt_status begin_feature(kjti_position_gradient *part, const kjti_route *route, const kjt_jagged *bags,
                                kjt_error *err)
{
    const int64_t count = route->position_weights->count;
    if (part->count > 0 && part->count != count)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "feature '%s' has %" PRId64 " position weights, but the gradient holds %" PRId64,
                         route->output.feature, count, part->count);
    if ((part->count == 0 && !reuse_zeroed(&part->kept, count, sizeof(float), err)) ||
        (part->count == 0 && !reuse_zeroed(&part->totals, count, sizeof(double), err)) ||
        !reuse_zeroed(&part->by_id, bags->values.count, sizeof(double), err) ||
        !reuse_zeroed(&part->by_position, count, sizeof(double), err))
        return KJT_ERR_NO_MEMORY;
    part->bags = bags;
    part->num_weights = count;
    return KJT_OK;
}

static kjt_status add_output(kjt_gradient *gradient, kjti_position_gradient *part, kjti_lookup *lookup,
                             kjt_workspace *workspace, kjt_error *err)
{
    const int64_t num_ids = lookup->input.values.count;
    float *dots = reuse_zeroed(&gradient->dots, num_ids, sizeof *dots, err);
    if (!dots)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(kjti_add_weights_gradient(lookup, kjti_gradient_limit(gradient), workspace, dots, err));
    for (int64_t i = 0; i < num_ids; i++)
        ((double *)part->by_id.data)[i] += dots[i];
    return KJT_OK;
}

/* Only a bag that no sample uses can be longer than the weights. */
static void sum_by_position(const kjti_position_gradient *part)
{
    const int64_t *offsets = part->bags->offsets;
    const double *by_id = (const double *)part->by_id.data;
    for (int64_t bag = 0; bag < part->bags->num_bags; bag++)
        for (int64_t i = 0; i < kjti_min(offsets[bag + 1] - offsets[bag], part->num_weights); i++)
            ((double *)part->by_position.data)[i] += by_id[offsets[bag] + i];
}

static kjt_status check_fits(const kjti_position_gradient *part, const char *feature, kjt_error *err)
{
    const float *kept = (const float *)part->kept.data;
    const double *added = (const double *)part->by_position.data;
    for (int64_t i = 0; i < part->num_weights; i++)
        if (!(fabs(kept[i] + added[i]) <= KJTI_LARGEST_GRADIENT))
            return kjti_fail(err, KJT_ERR_INVALID,
                             "feature '%s': the summed gradient of position %" PRId64
                             " is not finite, or is above %g",
                             feature, i, KJTI_LARGEST_GRADIENT);
    return KJT_OK;
}

kjt_status kjti_sum_positions(kjt_gradient *gradient, const kjt_ebc *ebc, kjti_lookup *lookups,
                              kjt_workspace *workspace, bool *reached, kjt_error *err)
{
    const int64_t num_features = gradient->desc.num_position_features;
    for (int64_t f = 0; f < num_features; f++)
        gradient->positions[f].bags = NULL;
    for (int64_t i = 0; i < ebc->collection.num_outputs && num_features > 0; i++) {
        const kjti_route *route = &ebc->collection.routes[i];
        const int64_t f = kjti_name_index_find(&gradient->position_index, route->output.feature);
        if (f < 0 || !route->position_weights)
            continue;
        kjti_position_gradient *part = &gradient->positions[f];
        if (!part->bags)
            KJTI_TRY(begin_feature(part, route, &lookups[i].input, err));
        KJTI_TRY(add_output(gradient, part, &lookups[i], workspace, err));
        *reached = true;
    }
    for (int64_t f = 0; f < num_features; f++) {
        if (!gradient->positions[f].bags)
            continue;
        sum_by_position(&gradient->positions[f]);
        KJTI_TRY(check_fits(&gradient->positions[f], gradient->desc.position_features[f], err));
    }
    return KJT_OK;
}

void kjti_keep_positions(kjt_gradient *gradient)
{
    for (int64_t f = 0; f < gradient->desc.num_position_features; f++) {
        kjti_position_gradient *part = &gradient->positions[f];
        if (!part->bags)
            continue;
        float *kept = (float *)part->kept.data;
        double *totals = (double *)part->totals.data;
        const bool is_long = ++part->num_calls > KJTI_SUM_BLOCK;
        part->count = part->num_weights;
        for (int64_t i = 0; i < part->count; i++) {
            totals[i] = (is_long ? totals[i] : kept[i]) + ((const double *)part->by_position.data)[i];
            kept[i] = (float)totals[i];
        }
    }
}
