/* From one edition to the next. */
#ifndef KJTI_DELTA_ADVANCE_H
#define KJTI_DELTA_ADVANCE_H

#include "model/delta/edition.h"
#include "model/delta/file.h"

/* Checks all that the delta holds against the edition before it. Dense tensors and side tables are patched,
 * into memory of their own. Tables and vocabularies only get their new sizes and their patches. */
kjt_status kjti_advance_edition(const kjti_edition *before, const kjti_delta *delta, kjti_edition *after,
                                kjt_error *err);

#endif
