/* Finding the Parquet module. It is loaded on first use, since its libraries are large. */
#ifndef KJTI_PARQUET_LOADER_H
#define KJTI_PARQUET_LOADER_H

#include "rows/parquet/module.h"

/* The module stays loaded. If there is none, the message says how to get it. */
kjt_status kjti_parquet_load(const kjti_parquet_module **module, kjt_error *err);

#endif
