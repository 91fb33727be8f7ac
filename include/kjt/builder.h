/* Builds tensors sample by sample. A builder belongs to one thread at a time.
 *
 * It keeps its memory between batches. Free each tensor before you finish the next one, and a builder that
 * has lately seen a batch as large allocates nothing. What one huge batch took is given back.
 */
#ifndef KJT_BUILDER_H
#define KJT_BUILDER_H

#include <kjt/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kjt_builder kjt_builder;

enum {
    KJT_BUILDER_WEIGHTED = 1, /* the tensors have weights */
};

typedef struct kjt_builder_desc {
    size_t struct_size;
    const char *const *keys;
    int64_t num_keys;
    kjt_type type; /* of the values. Default: KJT_I64 */
    uint32_t flags;
} kjt_builder_desc;

kjt_status kjt_builder_create(const kjt_builder_desc *desc, kjt_builder **builder, kjt_error *err);
void kjt_builder_free(kjt_builder *builder);

/* Appends a copy of values to the current sample's bag for the key at index key. weights has one for each
 * value; NULL means ones in a weighted builder, and is required in any other. */
kjt_status kjt_builder_add(kjt_builder *builder, int64_t key, kjt_array values, const float *weights,
                           kjt_error *err);

/* Like kjt_builder_add, but appends to one bag that every sample of the batch shares, such as the user's
 * history in a ranking request. Within a batch, a key is either shared or per sample. */
kjt_status kjt_builder_share(kjt_builder *builder, int64_t key, kjt_array values, const float *weights,
                             kjt_error *err);

/* Ends the current sample. Keys that got nothing have an empty bag. */
kjt_status kjt_builder_end_sample(kjt_builder *builder, kjt_error *err);

/* Drops what kjt_builder_add gave since the last sample ended. */
void kjt_builder_cancel_sample(kjt_builder *builder);

/* Makes a tensor of the ended samples and starts a new batch. The tensor owns its values, may outlive the
 * builder, and has inverse indices if a key was shared. Fails if a sample has values but was not ended. */
kjt_status kjt_builder_finish(kjt_builder *builder, kjt_tensor **tensor, kjt_error *err);

/* Drops the batch so far. */
void kjt_builder_reset(kjt_builder *builder);

#ifdef __cplusplus
}
#endif

#endif
