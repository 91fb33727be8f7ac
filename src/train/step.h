#ifndef KJTI_STEP_H
#define KJTI_STEP_H

#include "train/accumulate.h"
#include "train/optimizer.h"

/* Once this has succeeded, a step on the same workspace cannot fail. */
kjt_status kjti_reserve_step(const kjt_optimizer *optimizer, kjt_workspace *workspace, kjt_error *err);

/* Adds to the pending gradient and steps, or fails and changes nothing. */
kjt_status kjti_update(kjt_optimizer *optimizer, kjti_backward call, kjt_workspace *workspace,
                       kjt_error *err);

/* Fills the squares of each trainee that has them with its own columns' sums, for the caller to complete. The
 * step must be reserved. */
void kjti_sum_squares(kjt_optimizer *optimizer, kjt_workspace *workspace);

#endif
