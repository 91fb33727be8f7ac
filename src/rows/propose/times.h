/* Which columns hold times, and which parts of those are worth a feature. */
#ifndef KJTI_PROPOSE_TIMES_H
#define KJTI_PROPOSE_TIMES_H

#include "rows/propose/survey.h"

/* Sets the column's time, if it holds times. Its tokens are the profile of whole cells. */
void kjti_find_time(const kjti_survey *survey, kjti_choice *column);

void kjti_choose_times(kjti_survey *survey);

#endif
