/* Which rows become samples, and gathering those into batches. */
#include <kjt/reader.h>

#include "core/parallel.h"
#include "rows/pieces.h"

#define FORMAT(name) &kjti_##name##_format,
static const kjti_format *const formats[] = {KJTI_INPUT_FORMATS};
#undef FORMAT

struct kjt_reader {
    kjti_window window; /* without a source, if the rows are not a file's */
    kjti_layout layout;
    kjti_samples samples;
    kjti_pieces pieces;
    int64_t resume_line; /* where threads may take over again */

    int64_t num_samples;
    int64_t num_bad_rows;
    int64_t num_bad_lines;
    kjt_error first_bad_row;
    kjt_error failure;
};

static kjt_status try_row(const kjti_opening *opening, const kjti_row *row)
{
    kjti_samples *samples = opening->context;
    const kjt_status status = kjti_encode_sample(&samples->encoder, opening->layout, row, NULL);
    kjti_samples_reset(samples);
    return status;
}

static kjt_status open_format(kjt_reader *reader, const kjti_format *format, const kjt_spec *spec,
                              uint64_t flags, kjti_opening *opening, kjt_error *err)
{
    KJTI_TRY(kjti_layout_init(&reader->layout, spec, flags, err));
    KJTI_TRY(kjti_samples_init(&reader->samples, format, &reader->layout, err));
    opening->layout = &reader->layout;
    opening->try_row = try_row;
    opening->context = &reader->samples;
    const char decimal = (opening->window ? &opening->window->dialect : &spec->dialect)->decimal;
    if (decimal)
        reader->layout.decimal = decimal;
    return format->open(reader->samples.state, opening, err);
}

/* If a pipe pauses, the rows so far must do. If they do not, more are awaited. */
static kjt_status open_on_first_rows(kjt_reader *reader, const kjt_spec *spec, uint64_t flags,
                                     kjti_opening *opening, kjt_error *err)
{
    for (;;) {
        KJTI_TRY(kjti_window_read_first_rows(&reader->window, true, err));
        const kjt_status status = open_format(reader, formats[spec->format], spec, flags, opening, err);
        if (status != KJT_ERR_FORMAT || !reader->window.paused)
            return status;
        kjti_samples_free(&reader->samples);
        kjti_layout_free(&reader->layout);
        reader->samples = (kjti_samples){0};
        reader->layout = (kjti_layout){0};
    }
}

static kjt_status open_file(kjt_reader *reader, const kjt_spec *spec, const kjt_file_desc *given,
                            kjt_error *err)
{
    kjt_file_desc file;
    KJTI_TRY(kjti_read_file_desc(given, &file, err));
    KJTI_TRY(kjti_window_open(&reader->window, &file, spec->dialect, err));
    kjti_opening opening = {.window = &reader->window};
    KJTI_TRY(open_on_first_rows(reader, spec, file.flags, &opening, err));
    if (opening.rows_stand_alone)
        reader->pieces =
            (kjti_pieces){&reader->window, file.num_threads ? file.num_threads : kjti_default_threads()};
    return KJT_OK;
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
    KJTI_REQUIRE(spec, err);
    KJTI_REQUIRE(reader, err);
    kjt_reader *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    return hand_over(made, kjti_window_blame(&made->window, open_file(made, spec, file, err), err), reader);
}

kjt_status kjt_reader_open_arrow(const kjt_spec *spec, struct ArrowArrayStream *stream, uint64_t flags,
                                 kjt_reader **reader, kjt_error *err)
{
    KJTI_REQUIRE(spec, err);
    KJTI_REQUIRE(reader, err);
    KJTI_TRY(kjti_check_flags(flags, KJTI_READ_FLAGS, err));
    kjt_reader *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    kjti_opening opening = {.stream = stream};
    return hand_over(made, open_format(made, &kjti_arrow_format, spec, flags, &opening, err), reader);
}

void kjt_reader_free(kjt_reader *reader)
{
    if (!reader)
        return;
    kjti_pieces_free(&reader->pieces);
    kjti_samples_free(&reader->samples);
    kjti_layout_free(&reader->layout);
    kjti_window_free(&reader->window);
    kjt_free(reader);
}

static kjt_status take_row(kjt_reader *reader, bool *ended, kjt_error *err)
{
    kjti_window *window = &reader->window;
    kjti_row row;
    const kjt_status status = kjti_take_row(&reader->samples, &window->cursor, &row, err);
    if (row.kind == KJTI_BAD_ROW && row.extra_lines > 0)
        kjti_prefix_error(err, "a quote makes one row of %" PRId64 " lines", row.extra_lines + 1);
    if (row.kind == KJTI_BAD_ROW && reader->layout.flags & KJT_READ_SKIP_BAD_ROWS) {
        reader->num_bad_lines += row.extra_lines + 1;
        if (reader->num_bad_rows++ == 0) {
            reader->first_bad_row = *err;
            (void)kjti_window_blame(window, status, &reader->first_bad_row);
        }
        return KJT_OK;
    }
    if (status != KJT_OK || row.kind != KJTI_NO_ROW)
        return status;
    *ended = !window->source || window->cursor.final;
    return *ended ? KJT_OK : kjti_window_widen(window, err);
}

static kjt_status read_batch(kjt_reader *reader, int64_t batch_size, kjt_tensor **tensor, kjt_error *err)
{
    kjti_samples *samples = &reader->samples;
    samples->lines.size = samples->encoder.num_finished = 0;
    for (bool ended = false; !ended && kjti_num_samples(samples) < batch_size;) {
        if (reader->pieces.num_threads > 1 && reader->window.cursor.line >= reader->resume_line)
            KJTI_TRY(kjti_read_pieces(&reader->pieces, batch_size - kjti_num_samples(samples), samples,
                                      &reader->resume_line, err));
        else
            KJTI_TRY(take_row(reader, &ended, err));
    }
    *tensor = NULL;
    if (kjti_num_samples(samples) > 0)
        KJTI_TRY(kjti_encoder_finish(&samples->encoder, reader->pieces.num_threads, tensor, err));
    reader->num_samples += samples->encoder.num_finished;
    return KJT_OK;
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
        failure->status =
            kjti_window_blame(&reader->window, read_batch(reader, batch_size, tensor, failure), failure);
    if (failure->status != KJT_OK && err)
        *err = *failure;
    return failure->status;
}

kjt_matrix kjt_reader_dense(const kjt_reader *reader)
{
    return kjti_encoder_dense(&reader->samples.encoder);
}

kjt_matrix kjt_reader_labels(const kjt_reader *reader)
{
    return kjti_encoder_labels(&reader->samples.encoder);
}

kjt_array kjt_reader_lines(const kjt_reader *reader)
{
    return kjt_i64((const int64_t *)reader->samples.lines.data, reader->samples.encoder.num_finished);
}

int64_t kjt_reader_count(const kjt_reader *reader, kjt_reader_counter counter)
{
    const kjti_source *source = reader->window.source;
    switch (counter) {
    case KJT_SAMPLES_READ: return reader->num_samples;
    case KJT_BAD_ROWS: return reader->num_bad_rows;
    case KJT_BAD_LINES: return reader->num_bad_lines;
    case KJT_BLANK_ROWS: return reader->samples.counts.blank;
    case KJT_PADDED_ROWS: return reader->samples.counts.padded;
    case KJT_EMPTY_SAMPLES: return reader->samples.counts.empty;
    case KJT_BYTES_READ: return source ? kjti_source_position(source) : 0;
    case KJT_BYTES_TOTAL: return source ? kjti_source_total(source) : -1;
    }
    return 0;
}

const char *kjt_reader_first_bad_row(const kjt_reader *reader)
{
    return reader->num_bad_rows > 0 ? reader->first_bad_row.message : NULL;
}
