/* Kernels only say that a feature had a bad id. Finding and counting them happens here, off the fast path and
 * on one thread, so that the message does not depend on the thread count. */
#include "core/error.h"
#include "embedding/lookup.h"

void kjti_locate_error(const kjt_jagged *input, int64_t sample, kjt_error *err)
{
    if (input->key)
        kjti_prefix_error(err, "key '%s', sample %" PRId64, input->key, sample);
    else if (input->num_samples > 1)
        kjti_prefix_error(err, "bag %" PRId64, sample);
}

/* Translation has left an unknown id with a shared row, or with -1. */
static bool is_counted(const kjti_lookup *lookup, int64_t position)
{
    const int64_t id = kjt_int_at(lookup->input.values, position);
    const kjti_vocabulary *vocabulary = lookup->table->vocabulary;
    return vocabulary ? id < vocabulary->desc.unknown_rows : kjti_is_bad_id(lookup->rows, id);
}

static bool is_error(const kjti_lookup *lookup)
{
    const kjti_vocabulary *vocabulary = lookup->table->vocabulary;
    return vocabulary ? vocabulary->desc.unknown == KJT_UNKNOWN_ERROR
                      : lookup->rows->bad_ids == KJT_BAD_ID_ERROR;
}

static kjt_status report(const kjti_lookup *lookup, int64_t sample, kjt_error *err)
{
    const kjt_jagged *input = &lookup->input;
    const int64_t bag = kjt_jagged_bag(input, sample);
    int64_t at = input->offsets[bag];
    while (at + 1 < input->offsets[bag + 1] && !is_counted(lookup, at))
        at++;
    if (lookup->table->vocabulary)
        kjti_set_error(err, KJT_ERR_RANGE, "id %" PRId64 " is not in the vocabulary of table '%s'",
                       kjt_int_at(lookup->raw_ids, at), lookup->table->desc.name);
    else
        kjti_set_error(err, KJT_ERR_RANGE,
                       "id %" PRId64 " is outside [0, %" PRId64 "), the rows of table '%s'",
                       kjt_int_at(input->values, at), lookup->rows->num_rows, lookup->table->desc.name);
    if (!input->key && input->num_samples == 1)
        kjti_prefix_error(err, "ids[%" PRId64 "]", at);
    kjti_locate_error(input, sample, err);
    return KJT_ERR_RANGE;
}

static int64_t count_in_bag(const kjti_lookup *lookup, int64_t bag)
{
    int64_t count = 0;
    for (int64_t i = lookup->input.offsets[bag]; i < lookup->input.offsets[bag + 1]; i++)
        count += is_counted(lookup, i);
    return count;
}

/* per_bag spares a bag that many samples use from being scanned for each. */
static kjt_status count_over_samples(const kjti_lookup *lookup, int64_t *per_bag, int64_t *total,
                                     kjt_error *err)
{
    const kjt_jagged *input = &lookup->input;
    for (int64_t bag = 0; bag < input->num_bags && input->inverse; bag++)
        per_bag[bag] = count_in_bag(lookup, bag);
    for (int64_t sample = 0; sample < input->num_samples; sample++) {
        *total =
            kjti_add(*total, input->inverse ? per_bag[input->inverse[sample]] : count_in_bag(lookup, sample));
        if (*total > 0 && is_error(lookup))
            return report(lookup, sample, err);
    }
    return KJT_OK;
}

kjt_status kjti_settle_bad_ids(const kjti_lookup *lookups, int64_t count, kjt_workspace *workspace,
                               kjt_error *err)
{
    /* Reserved whether needed or not, so that the first bad id does not make a warm workspace allocate. */
    int64_t most_bags = 0;
    for (int64_t i = 0; i < count; i++)
        most_bags = kjti_max(most_bags, lookups[i].input.inverse ? lookups[i].input.num_bags : 0);
    int64_t *totals =
        kjti_scratch(workspace, KJTI_SCRATCH_BAD_IDS, 2 * count + most_bags, sizeof *totals, err);
    if (!totals)
        return KJT_ERR_NO_MEMORY;
    int64_t *unknown = totals + count;
    for (int64_t i = 0; i < count; i++) {
        const kjti_lookup *lookup = &lookups[i];
        totals[i] = unknown[i] = 0;
        if (lookup->num_unknown > 0 && !lookup->input.inverse && !is_error(lookup))
            unknown[i] = lookup->num_unknown;
        else if (lookup->num_unknown > 0)
            KJTI_TRY(count_over_samples(lookup, unknown + count, &unknown[i], err));
        else if (lookup->saw_bad_id)
            KJTI_TRY(count_over_samples(lookup, unknown + count, &totals[i], err));
    }
    workspace->bad_ids = kjt_i64(totals, count);
    return KJT_OK;
}
