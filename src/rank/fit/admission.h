/* How the log's ids get their rows. */
#ifndef KJTI_FIT_ADMISSION_H
#define KJTI_FIT_ADMISSION_H

#include "rank/fit/trainer.h"

/* Gives the tables that evict all of the log's ids, in its order, and sets the trainer's keeping tables. */
kjt_status kjti_admit_arrivals(kjti_trainer *trainer, kjti_log *log, kjt_error *err);

/* These two admit to the keeping tables: the hand that the log has dealt, or all of its rows to train on. */
kjt_status kjti_admit_hand(const kjti_trainer *trainer, const kjti_log *log, kjt_error *err);
kjt_status kjti_admit_all(const kjti_trainer *trainer, kjti_log *log, kjt_error *err);

/* Warns of each feature with ids that are unknown to a table which is full, or has a max_age. */
kjt_status kjti_warn_of_lost_ids(kjti_trainer *trainer, kjti_log *log, kjti_reporter *reporter,
                                 kjt_error *err);

#endif
