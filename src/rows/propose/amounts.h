/* What the label shows of columns of numbers: which integers are amounts, and which amounts need bins.
 *
 * Integers are amounts if the label rises, falls or arches along them. An amount gets up to 24 bins of about
 * equal rows if they fit the label clearly better than a line does.
 */
#ifndef KJTI_PROPOSE_AMOUNTS_H
#define KJTI_PROPOSE_AMOUNTS_H

#include "rows/propose/survey.h"

/* For a log whose columns have their roles. */
kjt_status kjti_study_amounts(kjti_survey *survey, kjt_error *err);

#endif
