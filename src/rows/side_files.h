/* Side tables from their files. */
#ifndef KJTI_SIDE_FILES_H
#define KJTI_SIDE_FILES_H

#include "spec/spec.h"

/* Makes the spec's side tables fit for use, if it has any. The first call reads those that no model has
 * given, and other threads wait for it. After a failure the next call tries again. */
kjt_status kjti_prepare_sides(const kjt_spec *spec, int64_t num_threads, kjt_error *err);

#endif
