#ifndef KJTI_COMPARE_H
#define KJTI_COMPARE_H

#include "shard/load.h"

/* Collective. Fails unless every rank has the origin and the plan that rank 0 has. */
kjt_status kjti_compare_ranks(kjt_sharded *sharded, const kjti_origin *origin, kjt_error *err);

#endif
