/* EmbeddingBagCollection. */
#include "embedding/collection.h"
#include "jagged/keyed.h"
#include "jagged/positions.h"
#include "jagged/tensor.h"

static kjt_status check_weights_have_a_use(const kjti_collection *collection, bool selected, kjt_error *err)
{
    const kjt_collection_desc *desc = &collection->desc;
    for (int64_t i = 0; i < collection->num_outputs; i++) {
        const kjti_route *route = &collection->routes[i];
        const kjt_table_desc *table = &route->output.table->desc;
        if (table->pooling == KJT_POOL_MAX &&
            (route->position_weights || (desc->flags & KJT_COLLECTION_WEIGHTED)))
            return kjti_fail(err, KJT_ERR_INVALID, "table '%s' has max pooling, which takes no weights",
                             table->name);
    }
    for (int64_t f = 0; f < desc->num_position_features && !selected; f++)
        if (kjti_name_index_find(&collection->feature_index, desc->position_features[f]) < 0)
            return kjti_fail(err, KJT_ERR_NOT_FOUND,
                             "feature '%s' has position weights, but no table reads it",
                             desc->position_features[f]);
    return KJT_OK;
}

static kjt_status create(const kjt_collection_desc *desc, const kjt_output *chosen, int64_t num_chosen,
                         kjt_ebc **ebc, kjt_error *err)
{
    KJTI_REQUIRE(ebc, err);
    kjt_ebc *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    kjt_status status = kjti_collection_init(&made->collection, desc, chosen, num_chosen, err);
    if (status == KJT_OK)
        status = check_weights_have_a_use(&made->collection, chosen != NULL, err);
    if (status == KJT_OK)
        *ebc = made;
    else
        kjt_ebc_free(made);
    return status;
}

kjt_status kjt_ebc_create(const kjt_collection_desc *desc, kjt_ebc **ebc, kjt_error *err)
{
    kjt_collection_desc given;
    KJTI_TRY(kjti_read_desc(desc, &given, sizeof given, err));
    return create(&given, NULL, 0, ebc, err);
}

kjt_status kjt_ebc_select(const kjt_ebc *ebc, const char *const *names, int64_t num_names, kjt_ebc **selected,
                          kjt_error *err)
{
    KJTI_REQUIRE(ebc, err);
    KJTI_TRY(kjti_check_names(names, num_names, "names", err));
    const kjti_collection *all = &ebc->collection;
    int64_t *positions = kjti_alloc(num_names, sizeof *positions, err);
    kjt_output *chosen = kjti_alloc(num_names, sizeof *chosen, err);
    kjt_status status = KJT_ERR_NO_MEMORY;
    if (positions && chosen)
        status =
            kjti_find_names(all->output_names, all->num_outputs, names, num_names, "output", positions, err);
    for (int64_t i = 0; i < num_names && status == KJT_OK; i++)
        chosen[i] = all->routes[positions[i]].output;
    if (status == KJT_OK)
        status = create(&all->desc, chosen, num_names, selected, err);
    kjt_free(positions);
    kjt_free(chosen);
    return status;
}

void kjt_ebc_free(kjt_ebc *ebc)
{
    if (ebc)
        kjti_collection_destroy(&ebc->collection);
    kjt_free(ebc);
}

const kjt_collection_desc *kjt_ebc_describe(const kjt_ebc *ebc)
{
    return &ebc->collection.desc;
}

int64_t kjt_ebc_num_outputs(const kjt_ebc *ebc)
{
    return ebc->collection.num_outputs;
}

const kjt_output *kjt_ebc_output(const kjt_ebc *ebc, int64_t index)
{
    return kjti_collection_output(&ebc->collection, index);
}

int64_t kjt_ebc_dim(const kjt_ebc *ebc)
{
    return ebc->collection.dim;
}

/* Leaves each lookup with the weights that it should use, or none. */
static kjt_status choose_weights(const kjti_collection *collection, kjti_lookup *lookups,
                                 kjt_workspace *workspace, kjt_error *err)
{
    const bool weighted = collection->desc.flags & KJT_COLLECTION_WEIGHTED;
    int64_t num_positional = 0;
    for (int64_t i = 0; i < collection->num_outputs; i++)
        num_positional += collection->routes[i].position_weights ? lookups[i].input.values.count : 0;
    float *scratch = kjti_scratch(workspace, KJTI_SCRATCH_WEIGHTS, num_positional, sizeof *scratch, err);
    if (!scratch)
        return KJT_ERR_NO_MEMORY;

    for (int64_t i = 0; i < collection->num_outputs; i++) {
        kjt_jagged *input = &lookups[i].input;
        if (collection->routes[i].position_weights) {
            KJTI_TRY(kjti_weigh_by_position(input, *collection->routes[i].position_weights, scratch, err));
            input->weights = scratch;
            scratch += input->values.count;
        } else if (!weighted) {
            input->weights = NULL;
        } else if (!input->weights) {
            return kjti_fail(err, KJT_ERR_INVALID,
                             "the collection is weighted, but the batch has no weights");
        }
    }
    return KJT_OK;
}

kjt_status kjti_ebc_bind(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                         kjt_matrix out, kjti_role role, kjti_lookup **lookups, kjt_error *err)
{
    KJTI_REQUIRE(ebc, err);
    const kjti_collection *collection = &ebc->collection;
    KJTI_TRY(kjti_bind(collection, batch, workspace, lookups, err));
    KJTI_TRY(kjti_require_samples(batch, err));
    KJTI_TRY(choose_weights(collection, *lookups, workspace, err));
    KJTI_TRY(kjti_check_typed_shape(out, role.types, batch->batch_size, collection->dim, role.name, err));
    for (int64_t i = 0; i < collection->num_outputs; i++) {
        const kjt_output *output = &collection->routes[i].output;
        (*lookups)[i].out = kjti_rows_of(kjti_columns(out, output->column, output->dim));
    }
    return kjti_translate_outputs(collection, *lookups, workspace, err);
}

kjt_status kjt_ebc_forward(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                           kjt_matrix out, kjt_error *err)
{
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    kjti_lookup *lookups = NULL;
    kjt_status status =
        kjti_ebc_bind(ebc, batch, workspace, out, kjti_output_role("the output"), &lookups, err);
    if (status == KJT_OK)
        status = kjti_check_apart(&out, 1, lookups, ebc->collection.num_outputs, workspace, err);
    if (status == KJT_OK)
        status = kjti_pool_lookups(lookups, ebc->collection.num_outputs, workspace, err);
    return kjti_workspace_end(workspace, &temporary, status);
}

kjt_status kjt_ebc_lookup(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                          kjt_keyed **pooled, kjt_error *err)
{
    KJTI_REQUIRE(ebc, err);
    KJTI_REQUIRE(batch, err);
    KJTI_REQUIRE(pooled, err);
    const kjti_collection *collection = &ebc->collection;
    kjt_keyed *made = NULL;
    KJTI_TRY(kjti_keyed_allocate(collection->output_names, kjt_i64(collection->dims, collection->num_outputs),
                                 batch->batch_size, &made, err));
    const kjt_status status = kjt_ebc_forward(ebc, batch, workspace, kjt_keyed_values(made), err);
    if (status == KJT_OK)
        *pooled = made;
    else
        kjt_keyed_free(made);
    return status;
}
