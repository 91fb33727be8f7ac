#ifndef KJTI_PLANNER_H
#define KJTI_PLANNER_H

#include "shard/plan.h"

/* Gives every table its placement and shards, and every rank its load. */
kjt_status kjti_place_tables(kjt_plan *plan, kjt_error *err);

/* The bytes that are expected to cross between ranks when one sample looks the table up. */
double kjti_expected_traffic(const kjt_plan *plan, const kjti_placed *table);

#endif
