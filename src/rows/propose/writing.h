/* A proposal as JSON. */
#ifndef KJTI_PROPOSE_WRITING_H
#define KJTI_PROPOSE_WRITING_H

#include "rows/propose/survey.h"

/* surveys has the log's, and then one for each side file. spec_path is as in kjt_propose_options. */
kjt_status kjti_write_proposal(const kjti_survey *surveys, int64_t count, const char *spec_path, char **json,
                               kjt_error *err);

/* A spec for the file alone, whose one feature hashes that column as a join would. */
kjt_status kjti_spec_of_key(const kjti_survey *side, const kjti_choice *key, kjt_spec **spec, kjt_error *err);

#endif
