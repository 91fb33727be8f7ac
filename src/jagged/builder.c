#include "jagged/builder.h"

#include "core/names.h"
#include "jagged/tensor.h"

kjt_status kjt_builder_create(const kjt_builder_desc *desc, kjt_builder **builder, kjt_error *err)
{
    KJTI_REQUIRE(builder, err);
    kjt_builder_desc given;
    KJTI_TRY(kjti_read_desc(desc, &given, sizeof given, err));
    KJTI_TRY(kjti_check_flags(given.flags, KJT_BUILDER_WEIGHTED, err));
    KJTI_TRY(kjti_check_names(given.keys, given.num_keys, "keys", err));
    KJTI_TRY(kjti_check_type(given.type, KJTI_NUMBERS | KJTI_ABSENT, "type", err));

    kjt_builder *made =
        kjti_alloc_zeroed(1, sizeof *made + (size_t)given.num_keys * sizeof(kjti_key_column), err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    made->type = given.type != KJT_NONE ? given.type : KJT_I64;
    made->weighted = given.flags & KJT_BUILDER_WEIGHTED;
    made->num_keys = given.num_keys;
    made->keys = kjti_copy_names(given.keys, given.num_keys, err);
    if (!made->keys) {
        kjt_builder_free(made);
        return KJT_ERR_NO_MEMORY;
    }
    *builder = made;
    return KJT_OK;
}

void kjt_builder_free(kjt_builder *builder)
{
    if (!builder)
        return;
    for (int64_t k = 0; k < builder->num_keys; k++) {
        kjti_buffer_free(&builder->columns[k].values);
        kjti_buffer_free(&builder->columns[k].weights);
    }
    kjti_buffer_free(&builder->ends);
    kjt_tensor_free(builder->spare);
    kjt_free(builder->keys);
    kjt_free(builder);
}

static kjt_status check_addition(const kjt_builder *builder, int64_t key, kjt_array values,
                                 const float *weights, bool shared, kjt_error *err)
{
    KJTI_REQUIRE(builder, err);
    if (key < 0 || key >= builder->num_keys)
        return kjti_fail(err, KJT_ERR_RANGE, "key index %" PRId64 " is outside [0, %" PRId64 ")", key,
                         builder->num_keys);
    KJTI_TRY(kjti_check_array(values, KJTI_NUMBERS | KJTI_ABSENT, "values", err));
    const char *name = builder->keys[key];
    if (values.count > 0 && values.type != builder->type)
        return kjti_fail(err, KJT_ERR_INVALID, "key '%s': the values are %s, but the builder holds %s", name,
                         kjti_type_name(values.type), kjti_type_name(builder->type));
    if (weights && !builder->weighted)
        return kjti_fail(err, KJT_ERR_INVALID, "key '%s': weights need KJT_BUILDER_WEIGHTED", name);
    const kjti_key_column *column = &builder->columns[key];
    if (shared != column->shared && (column->shared || column->num_entries > 0))
        return kjti_fail(err, KJT_ERR_INVALID, "key '%s' is given both for the whole batch and for a sample",
                         name);
    return KJT_OK;
}

static kjt_status append(kjt_builder *builder, int64_t key, kjt_array values, const float *weights,
                         bool shared, kjt_error *err)
{
    KJTI_TRY(check_addition(builder, key, values, weights, shared, err));
    kjti_key_column *column = &builder->columns[key];
    const int64_t size = values.count * kjti_type_size(builder->type);
    KJTI_TRY(kjti_buffer_reserve(&column->values, size, err));
    if (builder->weighted) {
        static const float one = 1;
        KJTI_TRY(kjti_buffer_reserve(&column->weights, values.count * (int64_t)sizeof one, err));
        for (int64_t i = 0; i < values.count; i++)
            kjti_buffer_put(&column->weights, weights ? &weights[i] : &one, sizeof one);
    }
    kjti_buffer_put(&column->values, values.data, size);
    column->num_entries += values.count;
    column->shared = shared;
    return KJT_OK;
}

kjt_status kjt_builder_add(kjt_builder *builder, int64_t key, kjt_array values, const float *weights,
                           kjt_error *err)
{
    return append(builder, key, values, weights, false, err);
}

kjt_status kjt_builder_share(kjt_builder *builder, int64_t key, kjt_array values, const float *weights,
                             kjt_error *err)
{
    return append(builder, key, values, weights, true, err);
}

kjt_status kjt_builder_end_sample(kjt_builder *builder, kjt_error *err)
{
    KJTI_REQUIRE(builder, err);
    KJTI_TRY(kjti_buffer_reserve(&builder->ends, builder->num_keys * (int64_t)sizeof(int64_t), err));
    for (int64_t k = 0; k < builder->num_keys; k++) {
        kjti_key_column *column = &builder->columns[k];
        column->num_ended = column->num_entries;
        kjti_buffer_put(&builder->ends, &column->num_ended, sizeof column->num_ended);
    }
    builder->num_samples++;
    return KJT_OK;
}

kjt_status kjti_builder_append(kjt_builder *builder, const kjt_builder *other, kjt_error *err)
{
    const int64_t num_keys = builder->num_keys;
    KJTI_TRY(kjti_buffer_reserve(&builder->ends, other->ends.size, err));
    int64_t *ends = (int64_t *)(builder->ends.data + builder->ends.size);
    const int64_t *other_ends = (const int64_t *)other->ends.data;
    for (int64_t i = 0; i < other->num_samples * num_keys; i += num_keys)
        for (int64_t k = 0; k < num_keys; k++)
            ends[i + k] = builder->columns[k].num_ended + other_ends[i + k];
    builder->ends.size += other->ends.size;
    builder->num_samples += other->num_samples;

    for (int64_t k = 0; k < num_keys; k++) {
        kjti_key_column *column = &builder->columns[k];
        const kjti_key_column *added = &other->columns[k];
        KJTI_TRY(kjti_buffer_append(&column->values, added->values.data, added->values.size, err));
        if (builder->weighted)
            KJTI_TRY(kjti_buffer_append(&column->weights, added->weights.data, added->weights.size, err));
        column->num_ended = column->num_entries += added->num_entries;
    }
    return KJT_OK;
}

static void truncate_column(const kjt_builder *builder, kjti_key_column *column, int64_t num_entries)
{
    column->num_entries = column->num_ended = num_entries;
    const int64_t stored = column->only_counted ? 0 : num_entries;
    column->values.size = stored * kjti_type_size(builder->type);
    column->weights.size = builder->weighted ? stored * (int64_t)sizeof(float) : 0;
}

kjt_status kjti_builder_unshare(kjt_builder *builder, int64_t key, kjti_buffer *ids, kjti_buffer *weights,
                                kjt_error *err)
{
    kjti_key_column *column = &builder->columns[key];
    const int64_t length = column->num_entries;
    ids->size = weights->size = 0;
    KJTI_TRY(kjti_buffer_append(ids, column->values.data, column->values.size, err));
    KJTI_TRY(kjti_buffer_append(weights, column->weights.data, column->weights.size, err));
    KJTI_TRY(kjti_buffer_reserve(&column->values, kjti_mul(ids->size, builder->num_samples), err));
    KJTI_TRY(kjti_buffer_reserve(&column->weights, kjti_mul(weights->size, builder->num_samples), err));
    truncate_column(builder, column, 0);
    for (int64_t sample = 0; sample < builder->num_samples; sample++) {
        kjti_buffer_put(&column->values, ids->data, ids->size);
        kjti_buffer_put(&column->weights, weights->data, weights->size);
        ((int64_t *)builder->ends.data)[sample * builder->num_keys + key] = (sample + 1) * length;
    }
    column->num_entries = column->num_ended = builder->num_samples * length;
    column->shared = false;
    return KJT_OK;
}

void kjt_builder_cancel_sample(kjt_builder *builder)
{
    for (int64_t k = 0; k < builder->num_keys; k++)
        if (!builder->columns[k].shared)
            truncate_column(builder, &builder->columns[k], builder->columns[k].num_ended);
}

void kjti_builder_truncate(kjt_builder *builder, int64_t num_samples)
{
    const int64_t *ends = (const int64_t *)builder->ends.data;
    for (int64_t k = 0; k < builder->num_keys; k++)
        truncate_column(builder, &builder->columns[k],
                        num_samples ? ends[(num_samples - 1) * builder->num_keys + k] : 0);
    builder->ends.size = num_samples * builder->num_keys * (int64_t)sizeof *ends;
    builder->num_samples = num_samples;
}

void kjti_builder_store_apart(kjt_builder *builder, int64_t key, kjti_stored_bags bags)
{
    truncate_column(builder, &builder->columns[key], 0);
    builder->columns[key].stored = bags;
}

static kjti_buffer *buffer_at(void *owner, int64_t index)
{
    kjt_builder *builder = owner;
    if (index == 2 * builder->num_keys)
        return &builder->ends;
    return index % 2 ? &builder->columns[index / 2].weights : &builder->columns[index / 2].values;
}

void kjt_builder_reset(kjt_builder *builder)
{
    for (int64_t k = 0; k < builder->num_keys; k++) {
        kjti_key_column *column = &builder->columns[k];
        kjti_buffer_empty(&column->values);
        kjti_buffer_empty(&column->weights);
        column->num_entries = column->num_ended = 0;
        column->shared = false;
        column->stored = (kjti_stored_bags){0};
    }
    kjti_buffer_empty(&builder->ends);
    builder->num_samples = 0;
    kjti_trim_scratch(&builder->trimmer, builder, 2 * builder->num_keys + 1, buffer_at);
}

static kjti_buffer *storage_of(void *tensor, int64_t index)
{
    (void)index;
    return &((kjt_tensor *)tensor)->storage;
}

/* Leaves in spare a tensor that nobody else holds. */
static kjt_status claim_spare(kjt_builder *builder, kjt_error *err)
{
    if (builder->spare && atomic_load_explicit(&builder->spare->references, memory_order_acquire) == 1) {
        kjti_trim_scratch(&builder->spare_trimmer, builder->spare, 1, storage_of);
        return KJT_OK;
    }
    kjt_tensor_free(builder->spare);
    builder->spare = NULL;
    return kjti_tensor_draft(NULL, builder->num_keys, &builder->spare, err);
}

static kjt_status draft_batch(const kjt_builder *builder, kjt_tensor *draft, kjt_error *err)
{
    draft->type = builder->type;
    draft->weighted = builder->weighted;
    draft->batch_size = builder->num_samples;
    draft->variable_stride = draft->has_inverse = false;
    for (int64_t k = 0; k < builder->num_keys; k++) {
        const kjti_key_column *column = &builder->columns[k];
        if (!column->shared && column->num_entries != column->num_ended)
            return kjti_fail(err, KJT_ERR_INVALID,
                             "key '%s' has values in a sample that kjt_builder_end_sample has not ended",
                             builder->keys[k]);
        const int64_t num_bags = column->shared           ? 1
                                 : column->stored.inverse ? column->stored.count
                                                          : builder->num_samples;
        draft->features[k] = (kjti_feature){
            .key = builder->keys[k],
            .num_bags = num_bags,
            .num_entries = column->num_entries,
            .width = 1,
            .indirect = num_bags != builder->num_samples,
        };
        draft->has_inverse |= column->shared || column->stored.inverse;
    }
    return KJT_OK;
}

static void fill_feature(const kjt_builder *builder, int64_t key, kjti_feature *feature)
{
    const kjti_key_column *column = &builder->columns[key];
    kjti_copy(feature->values, column->values.data, column->values.size);
    kjti_copy(feature->weights, column->weights.data, column->weights.size);
    if (column->stored.inverse) {
        kjti_copy(feature->offsets, column->stored.offsets,
                  (feature->num_bags + 1) * (int64_t)sizeof(int64_t));
        kjti_copy(feature->inverse, column->stored.inverse,
                  feature->indirect * builder->num_samples * (int64_t)sizeof(int64_t));
        return;
    }
    if (feature->indirect)
        memset(feature->inverse, 0, (size_t)builder->num_samples * sizeof *feature->inverse);
    if (column->shared) {
        feature->offsets[1] = column->num_entries;
        return;
    }
    const int64_t *ends = (const int64_t *)builder->ends.data;
    for (int64_t sample = 0; sample < builder->num_samples; sample++)
        feature->offsets[sample + 1] = ends[sample * builder->num_keys + key];
}

kjt_status kjt_builder_finish(kjt_builder *builder, kjt_tensor **tensor, kjt_error *err)
{
    KJTI_REQUIRE(builder, err);
    KJTI_REQUIRE(tensor, err);
    KJTI_TRY(claim_spare(builder, err));
    kjt_tensor *draft = builder->spare;
    KJTI_TRY(draft_batch(builder, draft, err));
    KJTI_TRY(kjti_tensor_allocate(draft, err));
    for (int64_t k = 0; k < builder->num_keys; k++)
        fill_feature(builder, k, &draft->features[k]);
    kjt_builder_reset(builder);
    kjti_retain(&draft->references);
    *tensor = draft;
    return KJT_OK;
}
