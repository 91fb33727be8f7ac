#include <kjt/reader.h>

#include "rows/batcher.h"
#include "rows/side_files.h"

struct kjt_reader {
    kjti_batcher batcher;
    kjt_error failure;
};

static kjt_status create(const kjt_spec *spec, int64_t num_threads, kjt_reader **reader, kjt_reader **made,
                         kjt_error *err)
{
    KJTI_REQUIRE(spec, err);
    KJTI_REQUIRE(reader, err);
    KJTI_TRY(kjti_prepare_sides(spec, num_threads, err));
    return (*made = kjti_alloc_zeroed(1, sizeof **made, err)) ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status hand_over(kjt_reader *made, kjt_status status, kjt_reader **reader)
{
    if (status == KJT_OK)
        *reader = made;
    else
        kjt_reader_free(made);
    return status;
}

kjt_status kjt_reader_open(const kjt_spec *spec, const kjt_file_desc *file, kjt_reader **reader,
                           kjt_error *err)
{
    kjt_file_desc given;
    kjt_reader *made = NULL;
    KJTI_TRY(kjti_read_file_desc(file, &given, err));
    KJTI_TRY(create(spec, given.num_threads, reader, &made, err));
    return hand_over(made, kjti_batcher_open(&made->batcher, spec, &given, err), reader);
}

kjt_status kjt_reader_open_arrow(const kjt_spec *spec, struct ArrowArrayStream *stream, uint64_t flags,
                                 kjt_reader **reader, kjt_error *err)
{
    kjt_reader *made = NULL;
    KJTI_TRY(kjti_check_flags(flags, KJTI_READ_FLAGS, err));
    KJTI_TRY(create(spec, 0, reader, &made, err));
    return hand_over(made, kjti_batcher_open_arrow(&made->batcher, spec, stream, flags, err), reader);
}

void kjt_reader_free(kjt_reader *reader)
{
    if (reader)
        kjti_batcher_free(&reader->batcher);
    kjt_free(reader);
}

kjt_status kjt_reader_next(kjt_reader *reader, int64_t batch_size, kjt_tensor **tensor, kjt_error *err)
{
    KJTI_REQUIRE(reader, err);
    KJTI_REQUIRE(tensor, err);
    if (batch_size < 1)
        return kjti_fail(err, KJT_ERR_INVALID, "batch_size is %" PRId64 ", but must be at least 1",
                         batch_size);
    kjt_error *failure = &reader->failure;
    if (failure->status == KJT_OK) /* a skipped row leaves its status there too */
        failure->status = kjti_batcher_next(&reader->batcher, batch_size, tensor, failure);
    if (failure->status != KJT_OK && err)
        *err = *failure;
    return failure->status;
}

kjt_matrix kjt_reader_dense(const kjt_reader *reader)
{
    return kjti_encoder_dense(&reader->batcher.samples.encoder);
}

kjt_matrix kjt_reader_labels(const kjt_reader *reader)
{
    return kjti_encoder_labels(&reader->batcher.samples.encoder);
}

kjt_array kjt_reader_lines(const kjt_reader *reader)
{
    const kjti_samples *samples = &reader->batcher.samples;
    return kjt_i64((const int64_t *)samples->lines.data, samples->encoder.num_finished);
}

int64_t kjt_reader_count(const kjt_reader *reader, kjt_reader_counter counter)
{
    const kjti_batcher *batcher = &reader->batcher;
    int64_t position = 0;
    int64_t total = 0;
    kjti_input_progress(&batcher->input, &position, &total);
    switch (counter) {
    case KJT_SAMPLES_READ: return batcher->num_samples;
    case KJT_BAD_ROWS: return batcher->num_bad_rows;
    case KJT_BAD_LINES: return batcher->num_bad_lines;
    case KJT_BLANK_ROWS: return batcher->samples.counts.blank;
    case KJT_PADDED_ROWS: return batcher->samples.counts.padded;
    case KJT_EMPTY_SAMPLES: return batcher->samples.counts.empty;
    case KJT_BYTES_READ: return batcher->bytes_before + position;
    case KJT_BYTES_TOTAL: return batcher->parts.bytes > 0 ? batcher->parts.bytes : total;
    }
    return 0;
}

int64_t kjt_reader_missing_keys(const kjt_reader *reader, int64_t join)
{
    return kjti_missing_keys(&reader->batcher.samples.encoder, join);
}

const char *kjt_reader_first_bad_row(const kjt_reader *reader)
{
    return reader->batcher.num_bad_rows > 0 ? reader->batcher.first_bad_row.message : NULL;
}
