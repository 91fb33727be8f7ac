#ifndef KJTI_PLAN_CREATE_H
#define KJTI_PLAN_CREATE_H

#include "shard/plan.h"

/* What is being placed. */
typedef struct kjti_plan_subject {
    const kjt_spec *spec;
    const kjt_model *model;       /* of that spec, or NULL */
    const kjti_settings *resumed; /* a checkpoint's optimizer, which decides what trains; or NULL */
} kjti_plan_subject;

kjt_status kjti_plan_create(kjti_plan_subject subject, int64_t num_ranks, const kjt_plan_options *options,
                            kjt_plan **plan, kjt_error *err);

#endif
