/* Parquet as a format. */
#include "rows/format.h"

static kjt_status open_file(void *state, kjti_opening *opening, kjt_error *err)
{
    (void)state;
    (void)opening;
    return kjti_fail(err, KJT_ERR_UNSUPPORTED, "this kjt was built without Parquet");
}

static void progress(const void *state, int64_t *position, int64_t *total)
{
    (void)state;
    *position = 0;
    *total = -1;
}

const kjti_format kjti_parquet_format = {1, open_file, .progress = progress};
