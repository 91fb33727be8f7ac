#ifndef KJTI_WEIGHTS_GRADIENT_H
#define KJTI_WEIGHTS_GRADIENT_H

#include "embedding/lookup.h"

/* Adds to out, which has a float for each of a pooled lookup's ids, the gradient of that id's weight. limit
 * clamps the output's gradient. Bad ids are left unsettled. */
kjt_status kjti_add_weights_gradient(kjti_lookup *lookup, float limit, kjt_workspace *workspace, float *out,
                                     kjt_error *err);

#endif
