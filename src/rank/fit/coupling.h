/* Which features to couple, and how their weights learn.
 *
 * Features are coupled if samples that share a pair of their ids make a linear model err on the same side.
 */
#ifndef KJTI_FIT_COUPLING_H
#define KJTI_FIT_COUPLING_H

#include "rank/couples.h"
#include "rank/fit/log.h"

/* How many of the log's rows to choose couples from. 0 if its rows have too many pairs. */
int64_t kjti_rows_for_couples(const kjti_log *log);

/* slopes are those of the loss on a batch of the log, under a model that knows no pairs. Gives no weights. */
kjt_status kjti_choose_couples(const kjti_log *log, const kjt_tensor *batch, const float *slopes,
                               kjti_couples *couples, kjt_error *err);

/* Adds to each cell's curvature: how sharply the loss over the rows to train on depends on its weight. */
kjt_status kjti_measure_cells(const kjti_couples *couples, kjti_log *log, float *curvatures, kjt_error *err);

/* At a rate of 1, the steps of an epoch add up to one of Newton's. */
kjt_status kjti_step_couples(kjti_couples *couples, const kjti_log *log, const float *curvatures,
                             const kjt_tensor *batch, const float *slopes, double rate, kjt_error *err);

#endif
