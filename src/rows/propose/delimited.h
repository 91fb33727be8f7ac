/* An excerpt from delimited text. */
#ifndef KJTI_PROPOSE_DELIMITED_H
#define KJTI_PROPOSE_DELIMITED_H

#include "rows/propose/passages.h"

/* flags are KJT_PROPOSE_*, of which those about the header count. */
kjt_status kjti_load_delimited(kjti_passages *passages, uint64_t flags, kjti_excerpt *excerpt,
                               kjt_error *err);

#endif
