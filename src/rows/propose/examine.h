/* Reading some of a file's rows, and finding what its columns hold. */
#ifndef KJTI_PROPOSE_EXAMINE_H
#define KJTI_PROPOSE_EXAMINE_H

#include "rows/propose/survey.h"

/* flags are KJT_PROPOSE_*. Messages do not name the file. Free the survey even if this fails. */
kjt_status kjti_examine_file(const kjt_file_desc *file, uint64_t flags, kjti_survey *survey, kjt_error *err);

#endif
