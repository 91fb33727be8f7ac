/* A layer is a table's weights, or one slot of its optimizer state. Loading cuts whole rows of a layer down
 * to a shard's columns, and saving puts them together again.
 */
#ifndef KJTI_LAYER_H
#define KJTI_LAYER_H

#include "shard/sharded.h"

/* A layer as one shard has it. The two forms of its rows have no data, and their counts mean nothing. */
typedef struct kjti_layer {
    kjti_rows whole; /* as in the spec */
    kjti_rows part;
    int64_t first_column;
} kjti_layer;

/* The slot must be in use. */
kjti_layer kjti_layer_of(const kjt_plan *plan, int64_t table, int64_t slot, const kjt_shard *shard);

/* This rank's rows of the layer, which it must have. */
const uint8_t *kjti_layer_data(const kjt_sharded *sharded, int64_t table, int64_t slot);

#endif
