/* The keyed jagged tensor: for each key, a list of bags of values.
 *
 * Storage is key-major: every bag of the first key, then every bag of the second. A key's stride is the
 * number of bags that it stores. Its inverse indices say which stored bag each sample uses, so that a bag
 * shared by many samples is stored, and looked up, once. Such a tensor means the batch that
 * kjt_tensor_expand gives, and every operation treats it so.
 *
 * A tensor never changes and caches nothing, so threads may share it freely.
 *
 * A stored bag that no sample uses is never an error, and a tensor may have no keys, samples or values.
 */
#ifndef KJT_TENSOR_H
#define KJT_TENSOR_H

#include <kjt/core.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kjt_tensor kjt_tensor;

enum {
    KJT_TENSOR_COPY = 1, /* copy values and weights instead of borrowing them */
};

/* Keys, lengths, offsets, strides and inverse indices are checked and copied; the integer arrays may have
 * either width. Values and weights are borrowed: they must outlive the tensor and its splits, and may be
 * changed between calls. */
typedef struct kjt_tensor_desc {
    size_t struct_size;
    const char *const *keys;
    int64_t num_keys;
    kjt_array values;  /* ids or floats */
    kjt_array weights; /* optional: a float for each entry */
    kjt_array lengths; /* entries in each bag. Give lengths, offsets, or both if they agree */
    kjt_array offsets; /* where each bag begins, from 0, and then the total */
    int64_t width;     /* scalars in one entry, when the values are rows. Default: 1 */

    int64_t batch_size;       /* TorchRec's stride. Default: derived; otherwise it is checked */
    kjt_array stride_per_key; /* optional: bags that each key stores. Default: an equal share */
    int64_t num_ranks;        /* stride_per_key has this many entries a key, which are summed. Default: 1 */

    kjt_array inverse_indices; /* optional: a row for each key, giving each sample's bag within the key */
    /* Names the rows of inverse_indices, when they do not follow keys. A row that names no key is ignored.
     * A key without a row must store one bag a sample. */
    const char *const *inverse_keys;
    int64_t num_inverse_keys;

    uint64_t flags;
    /* Optional: hands values and weights back once nothing uses them. Not called if creation fails. */
    kjt_release_fn *release;
    void *release_context;
} kjt_tensor_desc;

/* One key of a tensor: TorchRec's JaggedTensor, with its inverse indices. Stored bag i holds the entries
 * from offsets[i] to offsets[i + 1]. */
typedef struct kjt_jagged {
    const char *key;
    kjt_array values;       /* offsets[num_bags] * width scalars */
    const float *weights;   /* one for each entry, or NULL */
    const int64_t *offsets; /* num_bags + 1 of them, from 0 */
    const int64_t *inverse; /* each sample's stored bag, or NULL when sample i uses bag i */
    int64_t num_bags;
    int64_t num_samples;
    int64_t width;
} kjt_jagged;

/* The stored bag that a sample uses. */
static inline int64_t kjt_jagged_bag(const kjt_jagged *jagged, int64_t sample)
{
    return jagged->inverse ? jagged->inverse[sample] : sample;
}

/* The number of entries that a sample has. */
static inline int64_t kjt_jagged_length(const kjt_jagged *jagged, int64_t sample)
{
    const int64_t bag = kjt_jagged_bag(jagged, sample);
    return jagged->offsets[bag + 1] - jagged->offsets[bag];
}

/* The values that a sample has. */
static inline kjt_array kjt_jagged_values(const kjt_jagged *jagged, int64_t sample)
{
    const int64_t skipped = jagged->offsets[kjt_jagged_bag(jagged, sample)] * jagged->width;
    kjt_array values = jagged->values;
    values.data = (const char *)values.data + skipped * (values.type == KJT_I64 ? 8 : 4);
    values.count = kjt_jagged_length(jagged, sample) * jagged->width;
    return values;
}

kjt_status kjt_tensor_create(const kjt_tensor_desc *desc, kjt_tensor **tensor, kjt_error *err);
void kjt_tensor_free(kjt_tensor *tensor);

int64_t kjt_tensor_num_keys(const kjt_tensor *tensor);

/* The number of samples. With unequal strides and no inverse indices, samples do not line up across keys:
 * this is then the largest stride, as in TorchRec, and operations by sample fail. */
int64_t kjt_tensor_batch_size(const kjt_tensor *tensor);

/* Stored bags over all keys. */
int64_t kjt_tensor_num_bags(const kjt_tensor *tensor);

/* Whether strides are per key, even if they happen to be equal. Inverse indices imply it. */
bool kjt_tensor_has_variable_stride(const kjt_tensor *tensor);
bool kjt_tensor_has_inverse(const kjt_tensor *tensor);

/* The stored values and weights of all keys. Without weights, the array's type is KJT_NONE. */
kjt_array kjt_tensor_values(const kjt_tensor *tensor);
kjt_array kjt_tensor_weights(const kjt_tensor *tensor);

/* A view of the key at index, valid while the tensor lives. All zero if there is no such index. */
kjt_jagged kjt_tensor_at(const kjt_tensor *tensor, int64_t index);

/* The index of a key. Fails if no key, or more than one, has that name. */
kjt_status kjt_tensor_find(const kjt_tensor *tensor, const char *key, int64_t *index, kjt_error *err);

/* The flat arrays that TorchRec keeps or derives. All describe what is stored. */
typedef enum kjt_structure {
    KJT_LENGTHS = 0,                /* num_bags */
    KJT_OFFSETS = 1,                /* num_bags + 1 */
    KJT_STRIDE_PER_KEY = 2,         /* num_keys: bags of each key */
    KJT_LENGTHS_OFFSET_PER_KEY = 3, /* num_keys + 1: where each key's bags begin */
    KJT_LENGTH_PER_KEY = 4,         /* num_keys: entries of each key */
    KJT_OFFSET_PER_KEY = 5,         /* num_keys + 1: where each key's entries begin */
    KJT_INVERSE_INDICES = 6,        /* num_keys * batch_size, or 0 if the tensor has none */
} kjt_structure;

/* Returns the number of elements in one of those arrays, and writes them to out unless it is NULL. */
int64_t kjt_tensor_structure(const kjt_tensor *tensor, kjt_structure which, int64_t *out);

/* Bytes of values, weights, offsets and inverse indices, whether owned or borrowed. */
int64_t kjt_tensor_size_in_bytes(const kjt_tensor *tensor);

/* Renders the tensor for people, a key a line, with at most max_items bags a key and entries a bag (0: all).
 * Free the text with kjt_free. Its form may change between releases. */
kjt_status kjt_tensor_to_string(const kjt_tensor *tensor, int64_t max_items, char **text, kjt_error *err);

/* Whether both mean the same batch: equal keys in order, and equal bags and weights for every sample.
 * Id width and deduplication do not matter. Floats are compared by their bits. */
bool kjt_tensor_equal(const kjt_tensor *a, const kjt_tensor *b);

/* Stores each key's distinct bags once, in order of first use, with inverse indices. Bags are equal when
 * their values and weights are, in the same order. */
kjt_status kjt_tensor_dedup(const kjt_tensor *tensor, kjt_tensor **deduped, kjt_error *err);

/* Deduplicates chosen keys. groups has a number in [0, num_keys) for each key, or -1 to leave the key as it
 * is. Keys with the same number share their inverse indices: two samples share bags only if they agree on
 * all of those keys. */
kjt_status kjt_tensor_dedup_groups(const kjt_tensor *tensor, kjt_array groups, kjt_tensor **deduped,
                                   kjt_error *err);

/* A copy with one stored bag for each sample, and no inverse indices. */
kjt_status kjt_tensor_expand(const kjt_tensor *tensor, kjt_tensor **expanded, kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
