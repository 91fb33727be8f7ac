/* The options that steer the planner. */
#ifndef CLI_SHARD_PLANNING_H
#define CLI_SHARD_PLANNING_H

#include <kjt/plan.h>

#include "cli/command.h"
#include "core/arena.h"

extern const cli_option cli_plan_options[];

/* A value that cannot be read is a usage error, so call this first. */
void cli_check_plan_options(void);

/* What they say about this spec's tables, with the hints in the arena. */
kjt_status cli_describe_plan(const kjt_spec *spec, kjti_arena *arena, kjt_plan_options *options,
                             kjt_error *err);

#endif
