/* The cross of two keys, stored once for each distinct pair of their stored bags. */
#include "core/names.h"
#include "jagged/gather.h"
#include "jagged/numbering.h"
#include "jagged/transform.h"

typedef struct crossing {
    const kjt_tensor *tensor;
    const kjti_feature *a;
    const kjti_feature *b;
    kjti_feature result;
    int64_t *pairs;   /* each sample's pair; NULL if every sample has its own */
    int64_t *samples; /* each pair's first sample */
} crossing;

static kjt_status find_ids(const kjt_tensor *tensor, const char *key, const kjti_feature **feature,
                           kjt_error *err)
{
    int64_t index = 0;
    KJTI_TRY(kjt_tensor_find(tensor, key, &index, err));
    *feature = &tensor->features[index];
    return kjti_require_ids(tensor, *feature, err);
}

static kjt_status number_pairs(crossing *c, kjt_error *err)
{
    const int64_t batch_size = c->tensor->batch_size;
    c->result.num_bags = batch_size;
    c->result.indirect = c->a->indirect && c->b->indirect;
    if (!c->result.indirect)
        return KJT_OK;
    c->pairs = kjti_alloc(2 * batch_size + kjti_num_slots(batch_size), sizeof *c->pairs, err);
    if (!c->pairs)
        return KJT_ERR_NO_MEMORY;
    c->samples = c->pairs + batch_size;
    uint64_t *slots = (uint64_t *)(c->samples + batch_size);
    c->result.num_bags = kjti_number_pairs(c->a->inverse, c->b->inverse, batch_size, slots, c->pairs);
    kjti_first_appearances(c->pairs, batch_size, c->samples);
    return KJT_OK;
}

static int64_t sample_of(const crossing *c, int64_t pair)
{
    return c->samples ? c->samples[pair] : pair;
}

static kjti_bag bag_of(const crossing *c, const kjti_feature *feature, int64_t pair)
{
    return kjti_bags_at(c->tensor, feature, kjti_bag_of(feature, sample_of(c, pair)), 1);
}

static kjt_status count_entries(crossing *c, kjt_error *err)
{
    for (int64_t pair = 0; pair < c->result.num_bags; pair++) {
        int64_t size = 0;
        if (kjti_cross_size(bag_of(c, c->a, pair).ids.count, bag_of(c, c->b, pair).ids.count, &size, err)) {
            kjti_prefix_error(err, "keys '%s' and '%s', sample %" PRId64, c->a->key, c->b->key,
                              sample_of(c, pair));
            return KJT_ERR_LIMIT;
        }
        c->result.num_entries = kjti_add(c->result.num_entries, size);
    }
    if (c->result.num_entries > KJT_MAX_CROSS_IDS)
        return kjti_fail(err, KJT_ERR_LIMIT,
                         "keys '%s' and '%s' make %" PRId64
                         " pairs, and the limit for a batch is %d; use fewer samples or shorter bags",
                         c->a->key, c->b->key, c->result.num_entries, KJT_MAX_CROSS_IDS);
    return KJT_OK;
}

static kjt_status append_cross(crossing *c, int64_t buckets, uint64_t seed, kjt_tensor **draft,
                               kjt_error *err)
{
    const kjt_tensor *tensor = c->tensor;
    KJTI_TRY(number_pairs(c, err));
    KJTI_TRY(count_entries(c, err));
    KJTI_TRY(kjti_tensor_draft(tensor, tensor->num_keys + 1, draft, err));
    kjti_feature *features = (*draft)->features;
    kjti_feature *to = &features[tensor->num_keys];
    kjti_copy(features, tensor->features, tensor->num_keys * (int64_t)sizeof *features);
    *to = c->result;
    KJTI_TRY(kjti_tensor_allocate(*draft, err));

    for (int64_t k = 0; k < tensor->num_keys; k++)
        kjti_copy_feature(tensor, &tensor->features[k], &features[k]);
    for (int64_t pair = 0, at = 0; pair < to->num_bags; pair++) {
        const kjti_bag a = bag_of(c, c->a, pair);
        const kjti_bag b = bag_of(c, c->b, pair);
        kjti_cross_bags(a, b, buckets, seed, to->values + at * a.entry_size,
                        to->weights ? to->weights + at : NULL);
        to->offsets[pair + 1] = at += a.ids.count * b.ids.count;
    }
    if (c->pairs)
        kjti_copy(to->inverse, c->pairs, tensor->batch_size * (int64_t)sizeof *c->pairs);
    return KJT_OK;
}

kjt_status kjt_tensor_cross(const kjt_tensor *tensor, const char *a, const char *b, const char *name,
                            int64_t buckets, uint64_t seed, kjt_tensor **result, kjt_error *err)
{
    KJTI_REQUIRE(result, err);
    KJTI_REQUIRE(name, err);
    crossing c = {.tensor = tensor, .result = {.key = name, .width = 1}};
    KJTI_TRY(find_ids(tensor, a, &c.a, err));
    KJTI_TRY(find_ids(tensor, b, &c.b, err));
    KJTI_TRY(kjti_require_samples(tensor, err));
    KJTI_TRY(kjti_check_names(&name, 1, "name", err));
    KJTI_TRY(kjti_check_buckets(tensor->type, buckets, err));
    int64_t index = 0;
    if (kjt_tensor_find(tensor, name, &index, NULL) != KJT_ERR_NOT_FOUND)
        return kjti_fail(err, KJT_ERR_INVALID, "the tensor has a key named '%s' already", name);

    kjt_tensor *draft = NULL;
    const kjt_status status = append_cross(&c, buckets, seed, &draft, err);
    kjt_free(c.pairs);
    return kjti_tensor_publish(draft, status, result);
}
