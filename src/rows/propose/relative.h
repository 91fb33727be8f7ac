/* The path by which a spec names a side file. */
#ifndef KJTI_PROPOSE_RELATIVE_H
#define KJTI_PROPOSE_RELATIVE_H

#include <kjt/core.h>

/* The way to path from the folder of spec_path, or path as it is if spec_path is NULL. Free it with kjt_free.
 */
kjt_status kjti_path_from_spec(const char *path, const char *spec_path, char **relative, kjt_error *err);

#endif
