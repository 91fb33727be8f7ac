/* What the Parquet module offers. It is C++ on Apache's libparquet, and uses nothing else of kjt. */
#ifndef KJTI_PARQUET_MODULE_H
#define KJTI_PARQUET_MODULE_H

#include <stdbool.h>

#include <kjt/arrow.h>

#include "rows/arrow/path.h"

typedef struct kjti_parquet_file {
    int descriptor; /* it is duplicated. -1 reads data, which is borrowed */
    const void *data;
    int64_t size;
    bool reads_ahead; /* another thread decodes the next batch */
} kjti_parquet_file;

/* A failure is ENOMEM, EFBIG for the limit on memory, or EINVAL; the stream's last error then says why. */
typedef struct kjti_parquet_module {
    const char *version;

    /* Even a stream that failed to open must be released, if it has a release. Release its batches first. */
    int (*open)(const kjti_parquet_file *file, struct ArrowArrayStream *stream);

    /* Comes before the first batch. */
    int (*narrow)(struct ArrowArrayStream *stream, const kjti_arrow_path *paths, const bool *is_read,
                  int64_t count);

    int64_t (*num_rows)(const struct ArrowArrayStream *stream);
} kjti_parquet_module;

#define KJTI_PARQUET_SYMBOL "kjti_parquet_module_1"

#endif
