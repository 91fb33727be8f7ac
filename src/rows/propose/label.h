/* Which column is the label. */
#ifndef KJTI_PROPOSE_LABEL_H
#define KJTI_PROPOSE_LABEL_H

#include "rows/propose/survey.h"

/* wanted is a name or a position, or NULL for the likeliest column, if any is likely. */
kjt_status kjti_choose_label(kjti_survey *survey, const char *wanted, kjt_error *err);

#endif
