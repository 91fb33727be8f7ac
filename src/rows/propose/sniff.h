/* The format of a text, from its first lines. */
#ifndef KJTI_PROPOSE_SNIFF_H
#define KJTI_PROPOSE_SNIFF_H

#include "rows/propose/excerpt.h"

/* Gives a spec's name for it, or NULL for delimited text. Fails for what is known to be no table. */
kjt_status kjti_sniff_format(kjti_span text, const char **format, kjt_error *err);

#endif
