/* The owner's half of an exchange: packed bags become lookups in its shards. */
#ifndef KJTI_SERVE_H
#define KJTI_SERVE_H

#include "shard/exchange.h"

/* Collective. Agrees on status, and delivers the bags. */
kjt_status kjti_send_bags(kjti_exchange *exchange, kjt_status status);

/* Lists the served lookups, and reserves the owner's rows, which they point at. */
kjt_status kjti_unpack(kjti_exchange *exchange);

/* Collective. Agrees on status, looks up what was unpacked, and fills the sender's rows. */
kjt_status kjti_answer(kjti_exchange *exchange, kjt_status status);

#endif
