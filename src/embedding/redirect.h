/* Lookups in rows that have an overlay. The spare rows lie a whole number of strides from the base, so to the
 * kernels both are one huge table, and only the ids change. */
#ifndef KJTI_REDIRECT_H
#define KJTI_REDIRECT_H

#include "embedding/tiles.h"
#include "embedding/workspace.h"

/* Gives each such strip that table, and ids into it. */
kjt_status kjti_redirect(kjti_strip *strips, int64_t count, kjt_workspace *workspace, kjt_error *err);

#endif
