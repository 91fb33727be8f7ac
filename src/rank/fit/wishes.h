/* What a spec asks of its tables, and training cannot give. */
#ifndef KJTI_FIT_WISHES_H
#define KJTI_FIT_WISHES_H

#include "rank/fit/log.h"

/* Refuses what would make another model than the spec's, or could not be trained. */
kjt_status kjti_check_wishes(const kjt_spec *spec, kjt_error *err);

/* Warns once of each kind of setting that training replaces. */
void kjti_warn_of_wishes(kjti_reporter *reporter);

#endif
