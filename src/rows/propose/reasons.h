/* A proposal's choices and their reasons, as a table for people. */
#ifndef KJTI_PROPOSE_REASONS_H
#define KJTI_PROPOSE_REASONS_H

#include "rows/propose/survey.h"

/* surveys has the log's, and then one for each side file. Free the text with kjt_free. */
kjt_status kjti_write_reasons(const kjti_survey *surveys, int64_t count, char **text, kjt_error *err);

#endif
