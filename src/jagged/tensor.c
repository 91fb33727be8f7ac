/* A tensor's storage and its getters. */
#include "jagged/tensor.h"

#include "core/names.h"
#include "core/spares.h"

kjt_status kjti_tensor_draft(const kjt_tensor *like, int64_t num_keys, kjt_tensor **draft, kjt_error *err)
{
    KJTI_TRY(kjti_check_count(num_keys, KJT_MAX_KEYS, "the number of keys", err));
    kjt_tensor *tensor = kjti_alloc_zeroed(1, sizeof *tensor + (size_t)num_keys * sizeof(kjti_feature), err);
    if (!tensor)
        return KJT_ERR_NO_MEMORY;
    atomic_init(&tensor->references, 1);
    tensor->num_keys = num_keys;
    if (like) {
        tensor->type = like->type;
        tensor->batch_size = like->batch_size;
        tensor->weighted = like->weighted;
        tensor->variable_stride = like->variable_stride;
        tensor->has_inverse = like->has_inverse;
    }
    *draft = tensor;
    return KJT_OK;
}

/* Storage holds values, weights, structure and names, in that order. These are their sizes in bytes. */
typedef struct storage_plan {
    int64_t values;
    int64_t weights;
    int64_t structure;
    int64_t names;
} storage_plan;

static int64_t padded(int64_t bytes)
{
    return kjti_add(bytes, 7) & ~INT64_C(7);
}

static storage_plan plan_storage(const kjt_tensor *draft, bool with_values)
{
    int64_t scalars = 0;
    int64_t entries = 0;
    int64_t positions = 0;
    storage_plan plan = {.names = draft->num_keys * (int64_t)sizeof(char *)};
    for (int64_t k = 0; k < draft->num_keys; k++) {
        const kjti_feature *feature = &draft->features[k];
        scalars = kjti_add(scalars, kjti_mul(feature->num_entries, feature->width));
        entries = kjti_add(entries, feature->num_entries);
        positions = kjti_add(positions, kjti_add(feature->num_bags, 1));
        positions = kjti_add(positions, feature->indirect ? draft->batch_size : 0);
        plan.names += (int64_t)strlen(feature->key) + 1;
    }
    plan.structure = kjti_mul(positions, sizeof(int64_t));
    if (with_values) {
        plan.values = padded(kjti_mul(scalars, kjti_type_size(draft->type)));
        plan.weights = draft->weighted ? padded(kjti_mul(entries, sizeof(float))) : 0;
    }
    return plan;
}

static kjt_status allocate(kjt_tensor *draft, storage_plan plan, kjt_error *err)
{
    const int64_t data_size = kjti_add(plan.values, plan.weights);
    if (draft->shares_offsets)
        plan.structure = (draft->features[0].num_bags + 1) * (int64_t)sizeof(int64_t);
    const int64_t size = kjti_add(data_size, kjti_add(plan.structure, plan.names));
    if (!draft->storage.data)
        draft->storage = kjti_take_spare(size);
    char *storage = kjti_buffer_reuse(&draft->storage, size, 1, err);
    if (!storage)
        return KJT_ERR_NO_MEMORY;

    int64_t *positions = (int64_t *)(storage + data_size);
    draft->keys = (const char **)(storage + data_size + plan.structure);
    char *name = (char *)(draft->keys + draft->num_keys);
    for (int64_t k = 0; k < draft->num_keys; k++) {
        kjti_feature *feature = &draft->features[k];
        char *end_of_name = stpcpy(name, feature->key);
        draft->keys[k] = feature->key = name;
        name = end_of_name + 1;

        feature->outgrows_cache = size >= 16 << 20;
        feature->offsets = positions;
        feature->offsets[0] = 0;
        positions += draft->shares_offsets ? 0 : feature->num_bags + 1;
        feature->inverse = feature->indirect ? positions : NULL;
        positions += feature->indirect ? draft->batch_size : 0;
    }
    return KJT_OK;
}

kjt_status kjti_tensor_allocate(kjt_tensor *draft, kjt_error *err)
{
    const storage_plan plan = plan_storage(draft, true);
    KJTI_TRY(allocate(draft, plan, err));
    kjti_tensor_point_at(draft, draft->storage.data, (const float *)(draft->storage.data + plan.values));
    return KJT_OK;
}

kjt_status kjti_tensor_allocate_structure(kjt_tensor *draft, kjt_error *err)
{
    return allocate(draft, plan_storage(draft, false), err);
}

static void derive_batch_size(kjt_tensor *draft)
{
    draft->unequal_strides = false;
    if (!draft->has_inverse && draft->num_keys > 0) {
        draft->batch_size = 0;
        for (int64_t k = 0; k < draft->num_keys; k++) {
            draft->batch_size = kjti_max(draft->batch_size, draft->features[k].num_bags);
            draft->unequal_strides |= draft->features[k].num_bags != draft->features[0].num_bags;
        }
    }
    draft->variable_stride |= draft->has_inverse || draft->unequal_strides;
}

void kjti_tensor_point_at(kjt_tensor *draft, const void *values, const float *weights)
{
    /* Stands in for an empty array given as NULL, so that no operation has to think about it. */
    static const int64_t nothing;
    draft->values = (kjt_array){values ? values : &nothing, 0, draft->type, 0};
    draft->weights =
        draft->weighted ? kjt_f32(weights ? weights : (const void *)&nothing, 0) : (kjt_array){0};
    for (int64_t k = 0; k < draft->num_keys; k++) {
        kjti_feature *feature = &draft->features[k];
        feature->values = (char *)draft->values.data + draft->values.count * kjti_type_size(draft->type);
        draft->values.count += feature->num_entries * feature->width;
        feature->weights = draft->weighted ? (float *)draft->weights.data + draft->weights.count : NULL;
        draft->weights.count += draft->weighted ? feature->num_entries : 0;
    }
    derive_batch_size(draft);
}

void kjt_tensor_free(kjt_tensor *tensor)
{
    while (tensor && kjti_release(&tensor->references)) {
        kjt_tensor *parent = tensor->parent;
        if (tensor->release)
            tensor->release(tensor->release_context);
        kjti_give_spare(tensor->storage);
        kjt_free(tensor);
        tensor = parent;
    }
}

kjt_status kjti_require_samples(const kjt_tensor *tensor, kjt_error *err)
{
    if (!tensor->unequal_strides)
        return KJT_OK;
    const kjti_feature *first = tensor->features;
    const kjti_feature *other = first;
    while (other->num_bags == first->num_bags)
        other++;
    return kjti_fail(err, KJT_ERR_INVALID,
                     "key '%s' has %" PRId64 " bags and key '%s' has %" PRId64
                     ", with no inverse indices to say which sample uses which",
                     first->key, first->num_bags, other->key, other->num_bags);
}

kjt_status kjti_require_ids(const kjt_tensor *tensor, const kjti_feature *feature, kjt_error *err)
{
    /* A tensor without values may have any type: PyTorch makes an empty list float. */
    if ((tensor->type == KJT_F32 && tensor->values.count > 0) || feature->width != 1)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "key '%s' holds %s values of width %" PRId64 ", not integer ids", feature->key,
                         kjti_type_name(tensor->type), feature->width);
    return KJT_OK;
}

int64_t kjt_tensor_num_keys(const kjt_tensor *tensor)
{
    return tensor->num_keys;
}

int64_t kjt_tensor_batch_size(const kjt_tensor *tensor)
{
    return tensor->batch_size;
}

int64_t kjt_tensor_num_bags(const kjt_tensor *tensor)
{
    int64_t bags = 0;
    for (int64_t k = 0; k < tensor->num_keys; k++)
        bags += tensor->features[k].num_bags;
    return bags;
}

bool kjt_tensor_has_variable_stride(const kjt_tensor *tensor)
{
    return tensor->variable_stride;
}

bool kjt_tensor_has_inverse(const kjt_tensor *tensor)
{
    return tensor->has_inverse;
}

kjt_array kjt_tensor_values(const kjt_tensor *tensor)
{
    return tensor->values;
}

kjt_array kjt_tensor_weights(const kjt_tensor *tensor)
{
    return tensor->weights;
}

kjt_jagged kjt_tensor_at(const kjt_tensor *tensor, int64_t index)
{
    if (index < 0 || index >= tensor->num_keys)
        return (kjt_jagged){0};
    return kjti_feature_view(tensor, &tensor->features[index]);
}

kjt_status kjt_tensor_find(const kjt_tensor *tensor, const char *key, int64_t *index, kjt_error *err)
{
    KJTI_REQUIRE(tensor, err);
    return kjti_find_key(tensor->keys, tensor->num_keys, key, index, err);
}

int64_t kjt_tensor_size_in_bytes(const kjt_tensor *tensor)
{
    return tensor->values.count * kjti_type_size(tensor->type) +
           tensor->weights.count * (int64_t)sizeof(float) + plan_storage(tensor, false).structure;
}
