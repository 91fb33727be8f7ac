/* Inside a builder, for the row encoder, which writes and edits each bag in place. */
#ifndef KJTI_BUILDER_H
#define KJTI_BUILDER_H

#include <kjt/builder.h>

#include "core/array.h"
#include "core/error.h"
#include "core/trim.h"

/* Bags that are not one for each sample. The arrays are borrowed until the batch is finished. */
typedef struct kjti_stored_bags {
    int64_t count;
    const int64_t *offsets;
    const int64_t *inverse; /* numbered in order of first use. NULL: each sample has its own bag */
} kjti_stored_bags;

/* What one key has gathered for the batch. */
typedef struct kjti_key_column {
    kjti_buffer values;
    kjti_buffer weights;
    int64_t num_entries;
    int64_t num_ended; /* entries of the samples that have ended */
    bool shared;
    bool only_counted; /* it stores no entries. Whoever sets this writes them into the finished tensor */
    kjti_stored_bags stored;
} kjti_key_column;

struct kjt_builder {
    const char **keys;
    kjt_type type;
    bool weighted;
    int64_t num_samples;
    kjti_buffer ends;  /* for each sample, each key's number of entries so far */
    kjt_tensor *spare; /* the last tensor made; its memory is reused once the caller has freed it */
    kjti_trimmer trimmer;
    kjti_trimmer spare_trimmer;
    int64_t num_keys;
    kjti_key_column columns[];
};

/* Adds the ended samples of another builder with the same description. Neither has a shared key or an open
 * sample. After a failure, the builder must be reset. */
kjt_status kjti_builder_append(kjt_builder *builder, const kjt_builder *other, kjt_error *err);

/* Keeps num_samples samples, whose ends have been written, and drops all after them. No key is shared. */
void kjti_builder_truncate(kjt_builder *builder, int64_t num_samples);

/* Drops a key's entries, for the caller to add those of these bags. */
void kjti_builder_store_apart(kjt_builder *builder, int64_t key, kjti_stored_bags bags);

/* The rest is for builders of int64 ids. A key's open bag is the current sample's, or the shared one. */

/* Gives each sample so far its own copy of a key's shared bag, and leaves one more in ids and weights. */
kjt_status kjti_builder_unshare(kjt_builder *builder, int64_t key, kjti_buffer *ids, kjti_buffer *weights,
                                kjt_error *err);

static inline int64_t kjti_open_start(const kjti_key_column *column)
{
    return column->shared ? 0 : column->num_ended;
}

static inline int64_t kjti_open_length(const kjti_key_column *column)
{
    return column->num_entries - kjti_open_start(column);
}

static inline int64_t *kjti_open_ids(const kjti_key_column *column)
{
    return kjti_advance(column->values.data, kjti_open_start(column) * (int64_t)sizeof(int64_t));
}

/* NULL unless the builder is weighted. */
static inline float *kjti_open_weights(const kjti_key_column *column)
{
    return kjti_advance(column->weights.data, kjti_open_start(column) * (int64_t)sizeof(float));
}

/* Adds count entries, for the caller to fill in, or drops -count from the end. */
static inline kjt_status kjti_open_resize(kjt_builder *builder, int64_t key, int64_t count, kjt_error *err)
{
    kjti_key_column *column = &builder->columns[key];
    KJTI_TRY(kjti_buffer_reserve(&column->values, count * (int64_t)sizeof(int64_t), err));
    if (builder->weighted) {
        KJTI_TRY(kjti_buffer_reserve(&column->weights, count * (int64_t)sizeof(float), err));
        column->weights.size += count * (int64_t)sizeof(float);
    }
    column->values.size += count * (int64_t)sizeof(int64_t);
    column->num_entries += count;
    return KJT_OK;
}

static inline kjt_status kjti_open_push(kjt_builder *builder, int64_t key, int64_t id, float weight,
                                        kjt_error *err)
{
    const kjti_key_column *column = &builder->columns[key];
    KJTI_TRY(kjti_open_resize(builder, key, 1, err));
    ((int64_t *)column->values.data)[column->num_entries - 1] = id;
    if (builder->weighted)
        ((float *)column->weights.data)[column->num_entries - 1] = weight;
    return KJT_OK;
}

#endif
