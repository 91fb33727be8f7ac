/* Inside a tensor, and how operations make one.
 *
 * An operation drafts its result, states each feature's key and sizes, allocates, and fills the arrays in.
 * Each feature has offsets of its own, from 0, so that keys move between tensors without rebasing.
 */
#ifndef KJTI_TENSOR_H
#define KJTI_TENSOR_H

#include <kjt/tensor.h>

#include "core/array.h"
#include "core/error.h"
#include "core/memory.h"

typedef struct kjti_feature {
    /* Stated in the draft. */
    const char *key;
    int64_t num_bags;
    int64_t num_entries;
    int64_t width;
    bool indirect; /* false when sample i uses bag i, which spares lookups their expansion */
    /* Set by allocation. */
    bool outgrows_cache; /* the whole tensor does, so long runs are better written past it */
    char *values;
    float *weights;   /* NULL unless the tensor is weighted */
    int64_t *offsets; /* num_bags + 1 */
    int64_t *inverse; /* batch_size; NULL unless indirect */
} kjti_feature;

struct kjt_tensor {
    /* Stated in the draft. */
    kjt_type type;
    int64_t batch_size; /* derived from the strides if there are keys and no inverse indices */
    bool weighted;
    bool variable_stride;
    bool has_inverse;
    bool shares_offsets; /* all features have the same bags, and so one array of offsets */
    /* Set by allocation. */
    bool unequal_strides; /* and no inverse indices, so that samples do not line up across keys */
    const char **keys;    /* the strings lie end to end, so one memcmp compares the whole list */
    kjt_array values;     /* the features' values lie end to end too */
    kjt_array weights;

    kjti_refcount references;
    kjti_buffer storage;
    kjt_tensor *parent; /* of a split, which uses the parent's storage */
    kjt_release_fn *release;
    void *release_context;

    int64_t num_keys;
    kjti_feature features[];
};

/* A draft with zeroed features, whose other stated fields are like's, or zero if that is NULL. */
kjt_status kjti_tensor_draft(const kjt_tensor *like, int64_t num_keys, kjt_tensor **draft, kjt_error *err);

/* Copies the keys, and points each feature at arrays of its stated sizes, with offsets[0] set. */
kjt_status kjti_tensor_allocate(kjt_tensor *draft, kjt_error *err);

/* The same without values and weights. The caller gives those to kjti_tensor_point_at. */
kjt_status kjti_tensor_allocate_structure(kjt_tensor *draft, kjt_error *err);

/* Deals values and weights out to the features, by their sizes, and derives the batch size. */
void kjti_tensor_point_at(kjt_tensor *draft, const void *values, const float *weights);

/* Checks a row of inverse indices from outside, and copies it into an allocated feature. */
kjt_status kjti_read_inverse(kjt_array row, kjti_feature *feature, kjt_error *err);

/* Ends an operation: hands the draft over if status is KJT_OK, frees it if not, and returns status. */
static inline kjt_status kjti_tensor_publish(kjt_tensor *draft, kjt_status status, kjt_tensor **tensor)
{
    if (status == KJT_OK)
        *tensor = draft;
    else
        kjt_tensor_free(draft);
    return status;
}

/* Fails, naming two keys that disagree, unless every key has the same samples. */
kjt_status kjti_require_samples(const kjt_tensor *tensor, kjt_error *err);

/* Fails unless the feature's entries are single integers. */
kjt_status kjti_require_ids(const kjt_tensor *tensor, const kjti_feature *feature, kjt_error *err);

static inline int64_t kjti_num_samples(const kjt_tensor *tensor, const kjti_feature *feature)
{
    return feature->indirect ? tensor->batch_size : feature->num_bags;
}

static inline int64_t kjti_bag_of(const kjti_feature *feature, int64_t sample)
{
    return feature->indirect ? feature->inverse[sample] : sample;
}

static inline int64_t kjti_bag_length(const kjti_feature *feature, int64_t bag)
{
    return feature->offsets[bag + 1] - feature->offsets[bag];
}

static inline int64_t kjti_entry_size(const kjt_tensor *tensor, const kjti_feature *feature)
{
    return feature->width * kjti_type_size(tensor->type);
}

static inline kjt_array kjti_feature_values(const kjt_tensor *tensor, const kjti_feature *feature)
{
    return (kjt_array){feature->values, feature->num_entries * feature->width, tensor->type, 0};
}

static inline kjt_jagged kjti_feature_view(const kjt_tensor *tensor, const kjti_feature *feature)
{
    return (kjt_jagged){
        .key = feature->key,
        .values = kjti_feature_values(tensor, feature),
        .weights = feature->weights,
        .offsets = feature->offsets,
        .inverse = feature->inverse,
        .num_bags = feature->num_bags,
        .num_samples = kjti_num_samples(tensor, feature),
        .width = feature->width,
    };
}

#endif
