/* Transforms that rewrite the bags of chosen keys, one bag at a time. */
#include "jagged/transform.h"

#include <math.h>

#include "core/names.h"
#include "jagged/gather.h"
#include "jagged/positions.h"
#include "text/ids.h"

enum {
    UNCHOSEN = -1
};

typedef struct transform transform;

/* Returns the length of a bag's result and, unless values is NULL, writes it. */
typedef int64_t rewrite_fn(const transform *t, int64_t choice, kjti_bag bag, void *values, float *weights);

struct transform {
    const kjt_tensor *tensor;
    int64_t *choices; /* for each key, its place among the chosen ones, or UNCHOSEN */
    int64_t num_chosen;

    rewrite_fn *rewrite;
    bool keeps_lengths; /* so that a key's bags can be rewritten as one */
    bool any_values;    /* not only ids */
    bool floats_to_ids;

    kjt_array for_each_key; /* buckets or maximum lengths, if it takes any */
    kjti_id_rule rule;
    kjti_selection selection;
};

/* ---- Choosing keys ---- */

static kjt_status mark_chosen(transform *t, const char *const *keys, int64_t *positions, kjt_error *err)
{
    KJTI_TRY(
        kjti_find_names(t->tensor->keys, t->tensor->num_keys, keys, t->num_chosen, "key", positions, err));
    for (int64_t i = 0; i < t->num_chosen; i++) {
        if (t->choices[positions[i]] != UNCHOSEN)
            return kjti_fail(err, KJT_ERR_INVALID, "key '%s' is chosen twice", keys[i]);
        t->choices[positions[i]] = i;
    }
    return KJT_OK;
}

/* Free t->choices even if this fails. */
static kjt_status choose(transform *t, const char *const *keys, int64_t num_keys, kjt_error *err)
{
    const kjt_tensor *tensor = t->tensor;
    KJTI_REQUIRE(tensor, err);
    const bool all = num_keys == KJT_ALL_KEYS;
    if (!all)
        KJTI_TRY(kjti_check_names(keys, num_keys, "keys", err));
    t->num_chosen = all ? tensor->num_keys : num_keys;
    t->choices = kjti_alloc(tensor->num_keys + t->num_chosen, sizeof *t->choices, err);
    if (!t->choices)
        return KJT_ERR_NO_MEMORY;
    for (int64_t k = 0; k < tensor->num_keys; k++)
        t->choices[k] = all ? k : UNCHOSEN;
    return all ? KJT_OK : mark_chosen(t, keys, t->choices + tensor->num_keys, err);
}

/* ---- Rewriting ---- */

static kjt_status check_values(const transform *t, int64_t key, kjt_error *err)
{
    const kjti_feature *feature = &t->tensor->features[key];
    if (t->floats_to_ids && t->choices[key] == UNCHOSEN)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "key '%s' would stay floats, but a tensor has one type: choose every key",
                         feature->key);
    if (t->choices[key] == UNCHOSEN || t->any_values || (t->floats_to_ids && feature->width == 1))
        return KJT_OK;
    return kjti_require_ids(t->tensor, feature, err);
}

static int64_t count_rewritten(const transform *t, int64_t key)
{
    const kjti_feature *from = &t->tensor->features[key];
    if (t->choices[key] == UNCHOSEN || t->keeps_lengths)
        return from->num_entries;
    int64_t entries = 0;
    for (int64_t bag = 0; bag < from->num_bags; bag++)
        entries += t->rewrite(t, t->choices[key], kjti_bags_at(t->tensor, from, bag, 1), NULL, NULL);
    return entries;
}

static void rewrite_feature(const transform *t, int64_t key, kjt_tensor *draft)
{
    const kjti_feature *from = &t->tensor->features[key];
    kjti_feature *to = &draft->features[key];
    if (t->choices[key] == UNCHOSEN) {
        kjti_copy_feature(t->tensor, from, to);
        return;
    }
    kjti_copy_structure(t->tensor, from, to);
    if (t->keeps_lengths) {
        t->rewrite(t, t->choices[key], kjti_bags_at(t->tensor, from, 0, from->num_bags), to->values,
                   to->weights);
        return;
    }
    for (int64_t bag = 0, at = 0; bag < from->num_bags; bag++) {
        at += t->rewrite(t, t->choices[key], kjti_bags_at(t->tensor, from, bag, 1),
                         to->values + at * kjti_entry_size(draft, to), to->weights ? to->weights + at : NULL);
        to->offsets[bag + 1] = at;
    }
}

static kjt_status rewrite_tensor(const transform *t, kjt_tensor **draft, kjt_error *err)
{
    const kjt_tensor *tensor = t->tensor;
    KJTI_TRY(kjti_tensor_draft(tensor, tensor->num_keys, draft, err));
    if (t->floats_to_ids)
        (*draft)->type = KJT_I64;
    for (int64_t k = 0; k < tensor->num_keys; k++) {
        KJTI_TRY(check_values(t, k, err));
        (*draft)->features[k] = tensor->features[k];
        (*draft)->features[k].num_entries = count_rewritten(t, k);
    }
    KJTI_TRY(kjti_tensor_allocate(*draft, err));
    for (int64_t k = 0; k < tensor->num_keys; k++)
        rewrite_feature(t, k, *draft);
    return KJT_OK;
}

/* what names t.for_each_key, or is NULL if the transform has none. */
static kjt_status run(transform t, const char *const *keys, int64_t num_keys, const char *what,
                      kjt_tensor **result, kjt_error *err)
{
    KJTI_REQUIRE(result, err);
    kjt_tensor *draft = NULL;
    kjt_status status = choose(&t, keys, num_keys, err);
    if (status == KJT_OK && what)
        status = kjti_check_for_each_key(t.for_each_key, t.num_chosen, 1, what, err);
    if (status == KJT_OK)
        status = rewrite_tensor(&t, &draft, err);
    kjt_free(t.choices);
    return kjti_tensor_publish(draft, status, result);
}

/* ---- New ids ---- */

static int64_t map_integers(const transform *t, int64_t choice, kjti_bag bag, void *values, float *weights)
{
    kjti_id_rule rule = t->rule;
    if (rule.kind != KJTI_IDS_NUMBER)
        rule.buckets = kjti_for_key(t->for_each_key, choice);
    for (int64_t i = 0; i < bag.ids.count; i++)
        kjti_set_int(values, bag.ids.type, i, kjti_id_of_integer(&rule, kjt_int_at(bag.ids, i)));
    if (weights)
        kjti_copy(weights, bag.weights, bag.ids.count * (int64_t)sizeof *weights);
    return bag.ids.count;
}

static int64_t bucketize_floats(const transform *t, int64_t choice, kjti_bag bag, void *values,
                                float *weights)
{
    (void)choice;
    int64_t kept = 0;
    for (int64_t i = 0; i < bag.ids.count; i++) {
        const kjti_value value = kjti_value_at(bag.ids, i);
        if (!kjti_has_value(&value))
            continue;
        if (values)
            (void)kjti_id_of_value(&t->rule, NULL, &value, (int64_t *)values + kept, NULL);
        if (weights)
            weights[kept] = bag.weights[i];
        kept++;
    }
    return kept;
}

static kjt_status map_to_buckets(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                                 kjt_array buckets, kjti_id_rule rule, kjt_tensor **result, kjt_error *err)
{
    KJTI_REQUIRE(tensor, err);
    KJTI_TRY(kjti_check_array(buckets, KJTI_INTEGERS, "buckets", err));
    for (int64_t i = 0; i < buckets.count; i++)
        KJTI_TRY(kjti_check_buckets(tensor->type, kjt_int_at(buckets, i), err));
    const transform t = {.tensor = tensor,
                         .rewrite = map_integers,
                         .keeps_lengths = true,
                         .for_each_key = buckets,
                         .rule = rule};
    return run(t, keys, num_keys, "buckets", result, err);
}

kjt_status kjt_tensor_hash(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                           kjt_array buckets, uint64_t seed, kjt_tensor **result, kjt_error *err)
{
    return map_to_buckets(tensor, keys, num_keys, buckets,
                          (kjti_id_rule){.kind = KJTI_IDS_HASH, .seed = seed}, result, err);
}

kjt_status kjt_tensor_modulo(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                             kjt_array buckets, kjt_tensor **result, kjt_error *err)
{
    return map_to_buckets(tensor, keys, num_keys, buckets, (kjti_id_rule){.kind = KJTI_IDS_INT}, result, err);
}

kjt_status kjt_tensor_bucketize(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                                const double *boundaries, int64_t num_boundaries, kjt_tensor **result,
                                kjt_error *err)
{
    KJTI_REQUIRE(tensor, err);
    KJTI_TRY(kjti_check_count(num_boundaries, INT32_MAX, "num_boundaries", err));
    if (num_boundaries > 0)
        KJTI_REQUIRE(boundaries, err);
    KJTI_TRY(kjti_check_boundaries(boundaries, num_boundaries, err));
    const bool floats = tensor->type == KJT_F32;
    const transform t = {
        .tensor = tensor,
        .rewrite = floats ? bucketize_floats : map_integers,
        .keeps_lengths = !floats,
        .floats_to_ids = floats,
        .rule = {.kind = KJTI_IDS_NUMBER, .boundaries = boundaries, .num_boundaries = num_boundaries},
    };
    return run(t, keys, num_keys, NULL, result, err);
}

/* ---- Fewer entries ---- */

static int64_t select_entries(const transform *t, int64_t choice, kjti_bag bag, void *values, float *weights)
{
    kjti_selection selection = t->selection;
    selection.max_length = selection.listed ? INT64_MAX : kjti_for_key(t->for_each_key, choice);
    return kjti_select(&selection, bag, values, weights);
}

static kjt_status truncate_bags(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                                kjt_array max_length, bool keep_last, kjt_tensor **result, kjt_error *err)
{
    KJTI_TRY(kjti_check_array(max_length, KJTI_INTEGERS, "max_length", err));
    for (int64_t i = 0; i < max_length.count; i++)
        KJTI_TRY(kjti_check_count(kjt_int_at(max_length, i), INT64_MAX, "max_length", err));
    const transform t = {.tensor = tensor,
                         .rewrite = select_entries,
                         .any_values = true,
                         .for_each_key = max_length,
                         .selection = {.keep_last = keep_last}};
    return run(t, keys, num_keys, "max_length", result, err);
}

kjt_status kjt_tensor_keep_first(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                                 kjt_array max_length, kjt_tensor **result, kjt_error *err)
{
    return truncate_bags(tensor, keys, num_keys, max_length, false, result, err);
}

kjt_status kjt_tensor_keep_last(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                                kjt_array max_length, kjt_tensor **result, kjt_error *err)
{
    return truncate_bags(tensor, keys, num_keys, max_length, true, result, err);
}

static kjt_status filter(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys, kjt_array ids,
                         bool keep_listed, kjt_tensor **result, kjt_error *err)
{
    KJTI_TRY(kjti_check_array(ids, KJTI_INTEGERS | KJTI_ABSENT, "ids", err));
    int64_t *sorted = kjti_alloc(ids.count, sizeof *sorted, err);
    if (!sorted)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < ids.count; i++)
        sorted[i] = kjt_int_at(ids, i);
    kjti_sort_ids(sorted, ids.count);
    const transform t = {
        .tensor = tensor,
        .rewrite = select_entries,
        .selection = {.listed = sorted, .num_listed = ids.count, .keep_listed = keep_listed}};
    const kjt_status status = run(t, keys, num_keys, NULL, result, err);
    kjt_free(sorted);
    return status;
}

kjt_status kjt_tensor_keep_ids(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                               kjt_array ids, kjt_tensor **result, kjt_error *err)
{
    return filter(tensor, keys, num_keys, ids, true, result, err);
}

kjt_status kjt_tensor_drop_ids(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                               kjt_array ids, kjt_tensor **result, kjt_error *err)
{
    return filter(tensor, keys, num_keys, ids, false, result, err);
}

/* ---- New weights ---- */

static kjt_status weigh(const transform *t, const kjt_array *weights, kjt_tensor **draft, kjt_error *err)
{
    const kjt_tensor *tensor = t->tensor;
    if (t->num_chosen > 0)
        KJTI_REQUIRE(weights, err);
    KJTI_TRY(kjti_tensor_draft(tensor, tensor->num_keys, draft, err));
    (*draft)->weighted = true;
    kjti_copy((*draft)->features, tensor->features, tensor->num_keys * (int64_t)sizeof(kjti_feature));
    KJTI_TRY(kjti_tensor_allocate(*draft, err));
    for (int64_t k = 0; k < tensor->num_keys; k++) {
        kjti_feature *to = &(*draft)->features[k];
        kjti_copy_feature(tensor, &tensor->features[k], to);
        if (t->choices[k] != UNCHOSEN) {
            const kjt_jagged feature = kjt_tensor_at(tensor, k);
            KJTI_TRY(kjti_check_array(weights[t->choices[k]], KJTI_FLOATS, "weights", err));
            KJTI_TRY(kjti_weigh_by_position(&feature, weights[t->choices[k]], to->weights, err));
        } else if (!tensor->weighted) {
            for (int64_t i = 0; i < to->num_entries; i++)
                to->weights[i] = 1;
        }
    }
    return KJT_OK;
}

kjt_status kjt_tensor_weigh_by_position(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                                        const kjt_array *weights, kjt_tensor **result, kjt_error *err)
{
    KJTI_REQUIRE(result, err);
    transform t = {.tensor = tensor};
    kjt_tensor *draft = NULL;
    kjt_status status = choose(&t, keys, num_keys, err);
    if (status == KJT_OK)
        status = weigh(&t, weights, &draft, err);
    kjt_free(t.choices);
    return kjti_tensor_publish(draft, status, result);
}
