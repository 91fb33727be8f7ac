/* Parquet as a format: the module decodes a file into an Arrow stream. */
#include <errno.h>

#include "files/signatures.h"
#include "rows/arrow.h"
#include "rows/parquet/loader.h"

typedef struct parquet_rows {
    kjti_arrow_rows rows; /* first, so that this is an Arrow format's state too */
    int64_t num_rows;
    int64_t size;
} parquet_rows;

static kjt_status explain(struct ArrowArrayStream *stream, int code, kjt_error *err)
{
    const char *cause = stream->release ? stream->get_last_error(stream) : "";
    if (code == ENOMEM)
        return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while reading Parquet: %s", cause);
    if (code == EFBIG)
        return kjti_fail(err, KJT_ERR_LIMIT, "%s", cause);
    return kjti_fail(err, KJT_ERR_FORMAT,
                     "the Parquet file is damaged, cut short or of a kind that cannot be read: %s", cause);
}

static kjt_status open_stored(parquet_rows *parquet, const kjti_stored *stored, const kjti_opening *opening,
                              kjt_error *err)
{
    parquet->size = kjti_stored_total(stored);
    if (parquet->size < 0)
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "Parquet has its index at its end, so it must be a file, and cannot come through a pipe");
    if (!kjti_is_parquet(opening->file))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the format is parquet, but this does not begin as Parquet does; for text, give "
                         "--input-format, such as delimited. Or it may be compressed or encrypted");
    const kjti_parquet_module *module = NULL;
    KJTI_TRY(kjti_parquet_load(&module, err));

    const kjti_parquet_file file = {kjti_stored_descriptor(stored), opening->file->data, parquet->size,
                                    opening->num_threads};
    const kjti_arrow_producer producer = {"the Parquet schema", explain, module->narrow};
    struct ArrowArrayStream stream = {0};
    const int code = module->open(&file, &stream);
    if (code == 0)
        parquet->num_rows = module->num_rows(&stream);
    const kjt_status status =
        code == 0 ? kjti_arrow_rows_open(&parquet->rows, &stream, producer, opening->layout, err)
                  : explain(&stream, code, err);
    if (stream.release)
        stream.release(&stream);
    return status;
}

static kjt_status open_file(void *state, kjti_opening *opening, kjt_error *err)
{
    kjti_stored *stored = NULL;
    KJTI_TRY(kjti_stored_open(opening->file, &stored, err));
    const kjt_status status = open_stored(state, stored, opening, err);
    kjti_stored_free(stored);
    return status;
}

/* Columns are read side by side and some not at all, so the rows' share stands for the bytes'. */
static void progress(const void *state, int64_t *position, int64_t *total)
{
    const parquet_rows *parquet = state;
    *position = *total = parquet->size;
    if (parquet->rows.index < parquet->num_rows)
        *position =
            (int64_t)((double)parquet->size * (double)parquet->rows.index / (double)parquet->num_rows);
}

const kjti_format kjti_parquet_format = {sizeof(parquet_rows),
                                         open_file,
                                         kjti_arrow_rows_next,
                                         .close = kjti_arrow_rows_close,
                                         .progress = progress,
                                         .peek_run = kjti_arrow_rows_peek,
                                         .pass_run = kjti_arrow_rows_pass};
