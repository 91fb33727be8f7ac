/* What the label shows of columns of numbers: which integers are amounts, and which amounts need bins. */
#ifndef KJTI_PROPOSE_AMOUNTS_H
#define KJTI_PROPOSE_AMOUNTS_H

#include "rows/propose/survey.h"

/* For a log whose columns have their roles. */
kjt_status kjti_study_amounts(kjti_survey *survey, kjt_error *err);

#endif
