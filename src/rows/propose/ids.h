/* How each feature's tokens become ids, and how many buckets those need. */
#ifndef KJTI_PROPOSE_IDS_H
#define KJTI_PROPOSE_IDS_H

#include "rows/propose/survey.h"

/* With vocabularies, only flags and booleans get buckets. */
kjt_status kjti_choose_ids(kjti_survey *survey, bool vocabularies, kjt_error *err);

#endif
