/* NumPy's .npy format, for an fp32 matrix whose rows are written between these two calls. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include "files/sink.h"

kjt_status cli_begin_npy(kjti_sink *sink, kjt_error *err);
kjt_status cli_finish_npy(kjti_sink *sink, int64_t rows, int64_t cols, kjt_error *err);

#endif
