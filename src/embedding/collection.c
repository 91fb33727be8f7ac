/* Building a collection. */
#include "embedding/collection.h"

#include "core/array.h"
#include "core/error.h"

static kjt_status require_distinct(const char *const *names, int64_t count, const char *noun, kjt_error *err)
{
    kjti_name_index index;
    KJTI_TRY(kjti_name_index_init(&index, names, count, err));
    const int64_t repeat = index.first_repeat;
    kjti_name_index_free(&index);
    return repeat == KJTI_MISSING ? KJT_OK : kjti_require_found(KJTI_AMBIGUOUS, noun, names[repeat], err);
}

static kjt_status retain_tables(kjti_collection *collection, const kjt_collection_desc *desc, kjt_error *err)
{
    KJTI_TRY(kjti_check_count(desc->num_tables, KJT_MAX_KEYS, "num_tables", err));
    for (int64_t t = 0; t < desc->num_tables; t++)
        if (!desc->tables || !desc->tables[t])
            return kjti_fail(err, KJT_ERR_INVALID, "tables[%" PRId64 "] is NULL", t);
    kjt_table **tables = kjti_alloc(desc->num_tables, sizeof(kjt_table *), err);
    collection->desc.tables = tables;
    const char **names = kjti_alloc(desc->num_tables, sizeof *names, err);
    kjt_status status = tables && names ? KJT_OK : KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; t < desc->num_tables && status == KJT_OK; t++) {
        tables[collection->desc.num_tables++] = desc->tables[t];
        kjti_retain(&tables[t]->references);
        names[t] = tables[t]->desc.name;
    }
    if (status == KJT_OK)
        status = require_distinct(names, desc->num_tables, "table", err);
    kjt_free(names);
    return status;
}

/* Sets each route's feature and table, and its name if it was chosen. */
static kjt_status list_routes(kjti_collection *collection, const kjt_output *chosen, int64_t num_chosen,
                              kjt_error *err)
{
    const kjt_collection_desc *desc = &collection->desc;
    int64_t count = num_chosen;
    for (int64_t t = 0; t < desc->num_tables && !chosen; t++)
        count += desc->tables[t]->desc.num_features;
    KJTI_TRY(kjti_check_count(count, KJT_MAX_KEYS, "the number of outputs", err));
    collection->routes = kjti_alloc_zeroed(count, sizeof *collection->routes, err);
    collection->dims = kjti_alloc(count, sizeof *collection->dims, err);
    if (!collection->routes || !collection->dims)
        return KJT_ERR_NO_MEMORY;
    collection->num_outputs = count;

    kjti_route *route = collection->routes;
    for (int64_t i = 0; i < num_chosen; i++)
        route++->output = chosen[i];
    for (int64_t t = 0; t < desc->num_tables && !chosen; t++)
        for (int64_t f = 0; f < desc->tables[t]->desc.num_features; f++)
            route++->output = (kjt_output){.feature = desc->tables[t]->features[f], .table = desc->tables[t]};
    for (int64_t i = 0; i < count; i++) {
        kjt_output *output = &collection->routes[i].output;
        output->column = collection->dim;
        output->dim = collection->dims[i] = output->table->rows.dim;
        collection->dim += output->dim;
        collection->has_vocabularies |= output->table->vocabulary != NULL;
        collection->has_mapped_tables |= output->table->paging.is_mapped;
    }
    return KJT_OK;
}

/* uses indexes each output's feature. */
static kjt_status name_outputs(kjti_collection *collection, const kjti_name_index *uses, kjt_error *err)
{
    int64_t size = collection->num_outputs * (int64_t)sizeof(char *);
    for (int64_t i = 0; i < collection->num_outputs; i++) {
        const kjt_output *output = &collection->routes[i].output;
        size += (int64_t)(strlen(output->feature) + strlen("@") + strlen(output->table->desc.name) + 1);
    }
    collection->output_names = kjti_alloc(size, 1, err);
    if (!collection->output_names)
        return KJT_ERR_NO_MEMORY;
    char *next = (char *)(collection->output_names + collection->num_outputs);
    for (int64_t i = 0; i < collection->num_outputs; i++) {
        kjt_output *output = &collection->routes[i].output;
        char *end = stpcpy(next, output->name ? output->name : output->feature);
        if (!output->name && kjti_name_index_find(uses, output->feature) == KJTI_AMBIGUOUS)
            end = stpcpy(stpcpy(end, "@"), output->table->desc.name);
        output->name = collection->output_names[i] = next;
        next = end + 1;
    }
    return kjti_check_names(collection->output_names, collection->num_outputs, "outputs", err);
}

/* distinct has room for every output's feature. */
static kjt_status number_features(kjti_collection *collection, const kjti_name_index *uses,
                                  const char **distinct, kjt_error *err)
{
    for (int64_t i = 0; i < collection->num_outputs; i++) {
        kjti_route *route = &collection->routes[i];
        const int64_t first = kjti_name_index_first(uses, route->output.feature);
        route->feature = first == i ? collection->num_features++ : collection->routes[first].feature;
        distinct[route->feature] = route->output.feature;
    }
    collection->features = kjti_copy_names(distinct, collection->num_features, err);
    if (!collection->features)
        return KJT_ERR_NO_MEMORY;
    return kjti_name_index_init(&collection->feature_index, collection->features, collection->num_features,
                                err);
}

static kjt_status index_features(kjti_collection *collection, kjt_error *err)
{
    const int64_t count = collection->num_outputs;
    const char **names = kjti_alloc(2 * count, sizeof *names, err);
    if (!names)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++)
        names[i] = collection->routes[i].output.feature;
    kjti_name_index uses;
    kjt_status status = kjti_name_index_init(&uses, names, count, err);
    if (status == KJT_OK)
        status = name_outputs(collection, &uses, err);
    if (status == KJT_OK)
        status = number_features(collection, &uses, names + count, err);
    kjti_name_index_free(&uses);
    kjt_free(names);
    return status;
}

static kjt_status copy_position_weights(kjti_collection *collection, const kjt_collection_desc *desc,
                                        kjt_error *err)
{
    const int64_t count = desc->num_position_features;
    KJTI_TRY(kjti_check_names(desc->position_features, count, "position_features", err));
    if (count == 0)
        return KJT_OK;
    KJTI_REQUIRE(desc->position_weights, err);
    int64_t size = count * (int64_t)sizeof(kjt_array);
    for (int64_t f = 0; f < count; f++) {
        KJTI_TRY(kjti_check_array(desc->position_weights[f], KJTI_FLOATS, "position_weights", err));
        size = kjti_add(size, desc->position_weights[f].count * (int64_t)sizeof(float));
    }
    kjt_array *arrays = kjti_alloc(size, 1, err);
    collection->desc.position_weights = arrays;
    collection->desc.position_features = kjti_copy_names(desc->position_features, count, err);
    if (!arrays || !collection->desc.position_features)
        return KJT_ERR_NO_MEMORY;
    collection->desc.num_position_features = count;
    float *next = (float *)(arrays + count);
    for (int64_t f = 0; f < count; f++) {
        arrays[f] = kjt_f32(next, desc->position_weights[f].count);
        kjti_copy(next, desc->position_weights[f].data, arrays[f].count * (int64_t)sizeof *next);
        next += arrays[f].count;
    }
    return require_distinct(desc->position_features, count, "position-weighted feature", err);
}

static kjt_status route_position_weights(kjti_collection *collection, kjt_error *err)
{
    const kjt_collection_desc *desc = &collection->desc;
    kjti_name_index index;
    KJTI_TRY(kjti_name_index_init(&index, desc->position_features, desc->num_position_features, err));
    for (int64_t i = 0; i < collection->num_outputs; i++) {
        const int64_t f = kjti_name_index_find(&index, collection->routes[i].output.feature);
        collection->routes[i].position_weights = f >= 0 ? &desc->position_weights[f] : NULL;
    }
    kjti_name_index_free(&index);
    return KJT_OK;
}

kjt_status kjti_collection_init(kjti_collection *collection, const kjt_collection_desc *desc,
                                const kjt_output *chosen, int64_t num_chosen, kjt_error *err)
{
    KJTI_TRY(kjti_check_flags(desc->flags, KJT_COLLECTION_WEIGHTED, err));
    collection->desc = (kjt_collection_desc){.struct_size = sizeof *desc, .flags = desc->flags};
    KJTI_TRY(retain_tables(collection, desc, err));
    KJTI_TRY(list_routes(collection, chosen, num_chosen, err));
    KJTI_TRY(index_features(collection, err));
    KJTI_TRY(copy_position_weights(collection, desc, err));
    return route_position_weights(collection, err);
}

void kjti_collection_destroy(kjti_collection *collection)
{
    for (int64_t t = 0; t < collection->desc.num_tables; t++)
        kjt_table_free(collection->desc.tables[t]);
    kjt_free((void *)collection->desc.tables);
    kjt_free((void *)collection->desc.position_features);
    kjt_free((void *)collection->desc.position_weights);
    kjt_free(collection->routes);
    kjt_free(collection->output_names);
    kjt_free(collection->dims);
    kjt_free(collection->features);
    kjti_name_index_free(&collection->feature_index);
}
