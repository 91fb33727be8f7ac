/* Which column is the label. */
#ifndef KJTI_PROPOSE_LABEL_H
#define KJTI_PROPOSE_LABEL_H

#include "rows/propose/survey.h"

/* wanted is a name or a position, perhaps with =WORD, or NULL for the likeliest column, if any is likely. */
kjt_status kjti_choose_label(kjti_survey *survey, const char *wanted, kjt_error *err);

/* Before any threshold. False if the row has none. */
bool kjti_read_label(const kjti_survey *survey, int64_t row, double *label);

#endif
