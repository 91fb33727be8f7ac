/* A trainer as a model, and a model as a trainer again. */
#ifndef KJTI_FIT_RESUMING_H
#define KJTI_FIT_RESUMING_H

#include "rank/fit/trainer.h"

/* The model shares the trainer's tables, and records a few of the log's held-out rows. */
kjt_status kjti_model_of_trainer(const kjti_trainer *trainer, kjti_log *log, kjt_model **model,
                                 kjt_error *err);

/* Gives a new trainer the model's tables and network. */
kjt_status kjti_take_model(kjti_trainer *trainer, const kjt_model *model, kjt_error *err);

/* And once it is set up, how far each of their rows had settled. */
void kjti_take_state(kjti_trainer *trainer, const kjt_model *model);

#endif
