/* Transforms of ids: a tensor in, a new tensor out. docs/formats.md defines the hashes.
 *
 * Each works once for each stored bag, and keeps strides, inverse indices, weights and the other keys. Where
 * a spec can ask for the same thing, it gives the same ids. Ids keep their width, so int32 ids take at
 * most 2^31 buckets.
 *
 * keys chooses what to change; each must be in the tensor exactly once. To choose every key, pass NULL and
 * KJT_ALL_KEYS. A parameter "for each key" has one element for each chosen key, or a single one for all.
 */
#ifndef KJT_TRANSFORM_H
#define KJT_TRANSFORM_H

#include <kjt/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KJT_ALL_KEYS (-1)

/* Each id becomes XXH3-64 of its decimal text, modulo the buckets, which are given for each key. */
kjt_status kjt_tensor_hash(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                           kjt_array buckets, uint64_t seed, kjt_tensor **result, kjt_error *err);

/* Each id becomes its remainder in [0, buckets), which are given for each key. */
kjt_status kjt_tensor_modulo(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                             kjt_array buckets, kjt_tensor **result, kjt_error *err);

/* Each value becomes the number of boundaries at or below it. Boundaries are finite and rising. Floats become
 * int64 ids, so a tensor of floats needs every key chosen; they are compared in fp32, and NaN is dropped. */
kjt_status kjt_tensor_bucketize(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                                const double *boundaries, int64_t num_boundaries, kjt_tensor **result,
                                kjt_error *err);

/* Each bag keeps at most max_length entries, which is given for each key. Values may be of any type. */
kjt_status kjt_tensor_keep_first(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                                 kjt_array max_length, kjt_tensor **result, kjt_error *err);
kjt_status kjt_tensor_keep_last(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                                kjt_array max_length, kjt_tensor **result, kjt_error *err);

/* Each bag keeps only the listed ids, or all but those. The list may be in any order. */
kjt_status kjt_tensor_keep_ids(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                               kjt_array ids, kjt_tensor **result, kjt_error *err);
kjt_status kjt_tensor_drop_ids(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                               kjt_array ids, kjt_tensor **result, kjt_error *err);

/* The i-th entry in a bag of the k-th chosen key gets the weight weights[k][i]; weights has an array for
 * every chosen key. A longer bag is an error. Other keys keep their weights, or get ones. */
kjt_status kjt_tensor_weigh_by_position(const kjt_tensor *tensor, const char *const *keys, int64_t num_keys,
                                        const kjt_array *weights, kjt_tensor **result, kjt_error *err);

/* Adds a last key, name, with an id for each pair of a sample's ids under a and b, a's outermost: XXH3-64 of
 * the two as little-endian int64, modulo buckets. Weights multiply. Samples that use the same two stored bags
 * share the result's too. One bag may have up to KJT_MAX_CROSS pairs, and all KJT_MAX_CROSS_IDS. */
kjt_status kjt_tensor_cross(const kjt_tensor *tensor, const char *a, const char *b, const char *name,
                            int64_t buckets, uint64_t seed, kjt_tensor **result, kjt_error *err);

enum {
    KJT_BLOCKS_KEEP_IDS = 1, /* ids go to their buckets unchanged */
};

/* How ids divide among buckets, such as the shards of a table. Give block_sizes or block_starts. An id in a
 * block becomes its offset there. Any other, taken as unsigned, goes to id % num_buckets as id / num_buckets.
 */
typedef struct kjt_blocks_desc {
    size_t struct_size;
    int64_t num_buckets;
    kjt_array block_sizes;  /* for each key: bucket b has the ids in [b * size, (b + 1) * size) */
    kjt_array block_starts; /* for each key, num_buckets + 1 ids from 0 that never fall: uneven blocks */
    uint64_t flags;
} kjt_blocks_desc;

/* FBGEMM's block_bucketize_sparse_features. The result has all keys once for each bucket, with their inverse
 * indices, and ids keep their order. Both outputs are optional, with an element for each stored id:
 * unbucketize[i] is where the tensor's i-th id went, and positions[j] is the place that the result's j-th id
 * had in its bag. */
kjt_status kjt_tensor_block_bucketize(const kjt_tensor *tensor, const kjt_blocks_desc *blocks,
                                      kjt_tensor **result, int64_t *unbucketize, int64_t *positions,
                                      kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
