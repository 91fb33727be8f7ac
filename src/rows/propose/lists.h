/* Whether a column's cells are lists, and how they are written. */
#ifndef KJTI_PROPOSE_LISTS_H
#define KJTI_PROPOSE_LISTS_H

#include "rows/propose/survey.h"

/* Sets the column's cutting. Its tokens come in as the profile of whole cells, and leave as that of items. */
kjt_status kjti_find_list(kjti_survey *survey, kjti_choice *column, kjt_error *err);

#endif
