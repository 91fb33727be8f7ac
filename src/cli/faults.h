/* When a lookup fails, the library names a sample of the batch, but the user needs a line of the file. */
#ifndef CLI_FAULTS_H
#define CLI_FAULTS_H

#include <kjt/model.h>

/* Rewrites the error that a pooled lookup gave for this batch, whose samples begin on these lines. */
void cli_locate_failure(const char *path, const kjt_model *model, const kjt_tensor *batch, kjt_array lines,
                        kjt_error *err);

#endif
