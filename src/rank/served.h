/* What a ranker serves: a model and its network, which for a live model change with its deltas. */
#ifndef KJTI_SERVED_H
#define KJTI_SERVED_H

#include "rank/network.h"

/* A pair that belongs together, until its snapshot is left. */
typedef struct kjti_served {
    const kjt_model *model;
    const kjti_network *network;
    const kjt_snapshot *snapshot; /* or NULL */
} kjti_served;

kjti_served kjti_enter_ranker(const kjt_ranker *ranker);

/* Of the network as it is now. */
kjti_shape kjti_shape_of(const kjt_ranker *ranker);

#endif
