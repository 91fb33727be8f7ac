/* Columns that are known only once the label is, and so must not be learned from. */
#ifndef KJTI_PROPOSE_LEAKS_H
#define KJTI_PROPOSE_LEAKS_H

#include "rows/propose/survey.h"

/* Leaves out undecided columns that are named like outcomes, or that copy the label. */
void kjti_leave_out_outcomes(kjti_survey *survey);

/* Marks the chosen columns whose values alone tell a 0/1 label. They stay, since that may be the truth. */
void kjti_doubt_predictors(kjti_survey *survey);

#endif
