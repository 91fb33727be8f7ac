/* One trial: epochs until the held-out loss stops falling. */
#ifndef KJTI_FIT_EPOCHS_H
#define KJTI_FIT_EPOCHS_H

#include "rank/fit/trainer.h"

/* Leaves the trainer at its best epoch, which for one that is resumed may be where it began. epochs is the
 * most, or 0. rival is the least loss of earlier trials. */
kjt_status kjti_run_epochs(kjti_trainer *trainer, kjti_log *log, int64_t epochs, double rival,
                           kjti_reporter *reporter, kjt_error *err);

/* Warns if its best epoch does no better than one score for all rows would. */
void kjti_warn_if_useless(const kjti_trainer *trainer, const kjti_log *log, kjti_reporter *reporter);

/* The held-out loss of its best epoch; infinite if it has had none. */
static inline double kjti_best_loss(const kjti_trainer *trainer)
{
    return trainer->best_metrics.rows > 0 ? kjti_loss_of(&trainer->best_metrics) : __builtin_inf();
}

#endif
