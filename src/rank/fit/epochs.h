/* One trial: epochs until the held-out loss stops falling. */
#ifndef KJTI_FIT_EPOCHS_H
#define KJTI_FIT_EPOCHS_H

#include "rank/fit/trainer.h"

/* Leaves the trainer at its best epoch, which for one that is resumed may be where it began. rival is the
 * least loss of earlier trials. */
kjt_status kjti_run_epochs(kjti_trainer *trainer, kjti_log *log, double rival, kjti_reporter *reporter,
                           kjt_error *err);

/* The held-out loss of its best epoch; infinite if it has had none. */
static inline double kjti_best_loss(const kjti_trainer *trainer)
{
    return trainer->best_metrics.rows > 0 ? kjti_loss_of(&trainer->best_metrics) : __builtin_inf();
}

#endif
