#ifndef KJTI_PLAN_CREATE_H
#define KJTI_PLAN_CREATE_H

#include "shard/plan.h"

/* kjt_plan_create, where resumed may stand in for the options' optimizer and say which tables train. */
kjt_status kjti_plan_create(const kjt_spec *spec, int64_t num_ranks, const kjt_plan_options *options,
                            const kjti_settings *resumed, kjt_plan **plan, kjt_error *err);

#endif
