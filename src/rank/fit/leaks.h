/* Columns that give the label away. */
#ifndef KJTI_FIT_LEAKS_H
#define KJTI_FIT_LEAKS_H

#include "rank/fit/log.h"

/* Warns of each feature and dense column that by itself explains nearly all of the label in a sample of the
 * rows. */
kjt_status kjti_warn_of_leaks(kjti_log *log, kjti_reporter *reporter, kjt_error *err);

#endif
