/* Matching a batch's keys to a collection's features. */
#include "embedding/collection.h"
#include "jagged/tensor.h"

/* Of names that lie end to end. */
static int64_t size_of_names(const char *const *names, int64_t count)
{
    return count ? names[count - 1] + strlen(names[count - 1]) - names[0] : 0;
}

/* The usual case in a server, settled without hashing. */
static bool has_same_keys(const kjti_collection *collection, const kjt_tensor *batch)
{
    const int64_t count = collection->num_features;
    const int64_t size = size_of_names(collection->features, count);
    return count > 0 && batch->num_keys == count && size_of_names(batch->keys, count) == size &&
           kjti_same_bytes(batch->keys[0], collection->features[0], size);
}

kjt_status kjti_find_features(const kjti_collection *collection, const kjt_tensor *batch,
                              kjt_workspace *workspace, const int64_t **found, kjt_error *err)
{
    KJTI_REQUIRE(batch, err);
    int64_t *keys =
        kjti_scratch(workspace, KJTI_SCRATCH_BINDING, collection->num_features, sizeof *keys, err);
    if (!keys)
        return KJT_ERR_NO_MEMORY;
    *found = keys;
    const bool same_keys = has_same_keys(collection, batch);
    for (int64_t f = 0; f < collection->num_features; f++)
        keys[f] = same_keys ? f : KJTI_MISSING;
    if (same_keys)
        return KJT_OK;

    for (int64_t k = 0; k < batch->num_keys; k++) {
        const int64_t f = kjti_name_index_find(&collection->feature_index, batch->keys[k]);
        if (f >= 0)
            keys[f] = keys[f] == KJTI_MISSING ? k : KJTI_AMBIGUOUS;
    }
    for (int64_t f = 0; f < collection->num_features; f++)
        KJTI_TRY(kjti_require_found(keys[f], "key of the batch", collection->features[f], err));
    return KJT_OK;
}

kjt_status kjti_bind(const kjti_collection *collection, const kjt_tensor *batch, kjt_workspace *workspace,
                     kjti_lookup **lookups, kjt_error *err)
{
    const int64_t *keys = NULL;
    KJTI_TRY(kjti_find_features(collection, batch, workspace, &keys, err));
    kjti_lookup *bound =
        kjti_scratch(workspace, KJTI_SCRATCH_LOOKUPS, collection->num_outputs, sizeof *bound, err);
    if (!bound)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < collection->num_outputs; i++) {
        const kjti_route *route = &collection->routes[i];
        const kjti_feature *feature = &batch->features[keys[route->feature]];
        KJTI_TRY(kjti_require_ids(batch, feature, err));
        bound[i].rows = &route->output.table->rows;
        bound[i].table = route->output.table;
        bound[i].pooling = route->output.table->desc.pooling;
        bound[i].input = kjti_feature_view(batch, feature);
        atomic_init(&bound[i].saw_bad_id, false);
        atomic_init(&bound[i].num_unknown, 0);
    }
    *lookups = bound;
    return KJT_OK;
}
