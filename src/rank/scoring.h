/* From a batch to logits, on a workspace's threads. */
#ifndef KJTI_SCORING_H
#define KJTI_SCORING_H

#include "rank/pass.h"

enum {
    KJTI_BLOCK_ROWS = 128 /* in a thread's task */
};

/* Zero it to start. */
typedef struct kjti_scoring {
    const kjti_network *network;
    uint64_t sizes; /* of the network that the passes were made for */
    kjt_workspace *workspace;
    kjti_pass *passes; /* one for each thread */
    kjti_column_run *runs;
    int64_t *field_order;
    kjti_buffer inputs;
} kjti_scoring;

/* Free it even if this fails. */
kjt_status kjti_scoring_init(kjti_scoring *scoring, const kjti_network *network, int64_t num_threads,
                             bool trains, kjt_error *err);
void kjti_scoring_free(kjti_scoring *scoring);

/* Moves on to a later network of a live model. The earlier one may be gone. It allocates only for other
 * sizes. */
kjt_status kjti_scoring_follow(kjti_scoring *scoring, const kjti_network *network, kjt_error *err);

/* Looks the batch up, and gives all of its rows as one block, which lasts until the next call. */
kjt_status kjti_look_up(kjti_scoring *scoring, const kjt_ebc *ebc, const kjt_tensor *batch, kjt_matrix dense,
                        kjti_block *block, kjt_error *err);

/* At most count of a block's rows. */
static inline kjti_block kjti_part_of(kjti_block block, int64_t first, int64_t count)
{
    block.rows = kjti_min(count, block.rows - first);
    if (block.dense.data)
        block.dense.data += first * block.dense.stride;
    block.inputs.data += first * block.inputs.stride;
    return block;
}

kjt_status kjti_find_logits(kjti_scoring *scoring, const kjt_ebc *ebc, const kjt_tensor *batch,
                            kjt_matrix dense, float *logits, kjt_error *err);

#endif
