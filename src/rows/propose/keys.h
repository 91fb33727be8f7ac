/* On which columns a side file joins the log. */
#ifndef KJTI_PROPOSE_KEYS_H
#define KJTI_PROPOSE_KEYS_H

#include "rows/propose/survey.h"

/* surveys has the log's, and then those of the side files up to this one, which is the last. */
kjt_status kjti_choose_key(kjti_survey *surveys, int64_t count, kjt_error *err);

#endif
