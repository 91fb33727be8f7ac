#ifndef KJTI_LOAD_H
#define KJTI_LOAD_H

#include "shard/sharded.h"

/* What a sharded model is made from. */
typedef struct kjti_origin {
    const kjt_spec *spec;
    const kjt_model *model; /* NULL if rows are drawn from the seed */
    uint64_t seed;
    kjti_mapped_checkpoint *checkpoint; /* that has the model, if training resumes */
} kjti_origin;

/* Gives the model its shards, outline and optimizer. */
kjt_status kjti_load_shards(kjt_sharded *sharded, const kjti_origin *origin, kjt_error *err);

#endif
