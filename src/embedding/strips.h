/* Dividing a lookup among threads. The unit of work is a byte moved. */
#ifndef KJTI_STRIPS_H
#define KJTI_STRIPS_H

#include "embedding/tiles.h"
#include "embedding/workspace.h"

/* Writes every row of the strips. It decides their flags. */
kjt_status kjti_run_strips(kjti_strip *strips, int64_t count, kjt_workspace *workspace, kjt_error *err);

#endif
