/* Adding a pooled lookup's gradient to a gradient's position weights, in the two phases of accumulate.h. */
#ifndef KJTI_POSITION_GRADIENT_H
#define KJTI_POSITION_GRADIENT_H

#include "train/gradient.h"

/* lookups are the collection's. Sets *reached if it has any position weights that the gradient is for. */
kjt_status kjti_sum_positions(kjt_gradient *gradient, const kjt_ebc *ebc, kjti_lookup *lookups,
                              kjt_workspace *workspace, bool *reached, kjt_error *err);

void kjti_keep_positions(kjt_gradient *gradient);

#endif
