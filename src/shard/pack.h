/* The sender's half of an exchange: dealing ids out to shards. */
#ifndef KJTI_PACK_H
#define KJTI_PACK_H

#include "shard/exchange.h"

kjt_status kjti_count_uses(kjti_exchange *exchange);

/* Adds the slices from a lookup to its output's table. */
kjt_status kjti_add_slices(kjti_exchange *exchange, int64_t output, const kjti_lookup *whole,
                           const int64_t *uses);

/* Fills the sent bags, and reserves the sender's rows. */
kjt_status kjti_pack(kjti_exchange *exchange);

/* The slice's lookup in its answers. */
kjti_lookup kjti_merge_of(const kjti_slice_lookup *slice);

#endif
