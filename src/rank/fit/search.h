/* What is tried on a log, and which trial wins. */
#ifndef KJTI_FIT_SEARCH_H
#define KJTI_FIT_SEARCH_H

#include "rank/fit/trainer.h"

/* Zero it to start, and read the log. It must not move. */
typedef struct kjti_search {
    kjti_reporter reporter;
    kjti_log log;
    kjti_trainer trainers[2];
    kjti_trainer *best; /* NULL until a row has been trained on */
    kjti_couples couples;
    double work;
} kjti_search;

void kjti_search_free(kjti_search *search);

kjt_status kjti_try_recipes(kjti_search *search, kjt_error *err);

/* One trial, from the resumed model that the first trainer has taken. */
kjt_status kjti_train_on(kjti_search *search, kjt_error *err);

#endif
