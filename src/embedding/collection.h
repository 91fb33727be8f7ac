/* What both collections are: tables, the outputs that read them, and the features that those need. */
#ifndef KJTI_COLLECTION_H
#define KJTI_COLLECTION_H

#include <kjt/collection.h>

#include "core/names.h"
#include "embedding/cold.h"
#include "embedding/table.h"

typedef struct kjti_route {
    kjt_output output;
    int64_t feature;                   /* index into the collection's distinct features */
    const kjt_array *position_weights; /* or NULL */
} kjti_route;

typedef struct kjti_collection {
    kjt_collection_desc desc; /* owns its arrays, and a reference to each table */
    kjti_route *routes;
    const char **output_names;
    int64_t *dims;
    int64_t num_outputs;
    int64_t dim;
    bool has_vocabularies;
    bool has_mapped_tables;

    const char **features; /* distinct, in order of first use; the strings lie end to end */
    int64_t num_features;
    kjti_name_index feature_index;
} kjti_collection;

struct kjt_ebc {
    kjti_collection collection;
};

struct kjt_ec {
    kjti_collection collection;
};

/* Fills a zeroed collection from a description in our layout. Its outputs are those chosen, or if that is
 * NULL, every feature of every table. After a failure, too, the caller destroys it. */
kjt_status kjti_collection_init(kjti_collection *collection, const kjt_collection_desc *desc,
                                const kjt_output *chosen, int64_t num_chosen, kjt_error *err);
void kjti_collection_destroy(kjti_collection *collection);

static inline const kjt_output *kjti_collection_output(const kjti_collection *collection, int64_t index)
{
    return index >= 0 && index < collection->num_outputs ? &collection->routes[index].output : NULL;
}

/* *found is in the workspace, and has the batch's key for each of the collection's features. */
kjt_status kjti_find_features(const kjti_collection *collection, const kjt_tensor *batch,
                              kjt_workspace *workspace, const int64_t **found, kjt_error *err);

/* Finds each output's feature in the batch. *lookups is in the workspace, and lacks only where to write. */
kjt_status kjti_bind(const kjti_collection *collection, const kjt_tensor *batch, kjt_workspace *workspace,
                     kjti_lookup **lookups, kjt_error *err);

static inline kjt_status kjti_translate_outputs(const kjti_collection *collection, kjti_lookup *lookups,
                                                kjt_workspace *workspace, kjt_error *err)
{
    if (collection->has_mapped_tables)
        return kjti_translate_mapped(lookups, collection->num_outputs, workspace, err);
    return collection->has_vocabularies ? kjti_translate(lookups, collection->num_outputs, workspace, err)
                                        : KJT_OK;
}

/* Whole lookups for each kind of collection, on outputs or on their gradients. */
kjt_status kjti_ebc_bind(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                         kjt_matrix out, kjti_role role, kjti_lookup **lookups, kjt_error *err);
kjt_status kjti_ec_bind(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                        kjt_workspace *workspace, const kjt_matrix *outs, kjti_role role,
                        kjti_lookup **lookups, kjt_error *err);

#endif
