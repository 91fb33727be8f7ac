/* An excerpt from a format that finds its own columns. */
#ifndef KJTI_PROPOSE_TYPED_H
#define KJTI_PROPOSE_TYPED_H

#include "rows/propose/passages.h"

/* Both read the format that the excerpt's file names. */
kjt_status kjti_load_typed_text(kjti_passages *passages, kjti_excerpt *excerpt, kjt_error *err);
kjt_status kjti_load_stored_parts(const kjti_part_list *parts, kjti_excerpt *excerpt, kjt_error *err);

#endif
