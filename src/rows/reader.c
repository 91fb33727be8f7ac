/* Which rows become samples, and gathering those into batches. */
#include <kjt/reader.h>

#include "core/parallel.h"
#include "rows/arrow_rows.h"
#include "rows/pieces.h"

struct kjt_reader {
    kjti_arrow_rows *arrow; /* if set, it gives the rows, and the input has only its flags */
    kjti_input input;
    kjti_samples samples;
    kjti_layout layout;
    kjti_buffer header; /* its text */
    kjti_pieces pieces;
    int64_t resume_line; /* where threads may take over again */

    /* In a file of one column, blank lines are samples unless they end it. They wait here, ahead of the row
     * that showed that they do not. */
    kjti_row row;
    int64_t blanks_ahead;

    int64_t counts[KJT_BAD_ROWS + 1];
    kjt_error first_bad_row;
    kjt_error failure;
};

static kjt_status open_reader(kjt_reader *reader, const kjt_spec *spec, const kjt_file_desc *file,
                              kjt_error *err)
{
    KJTI_TRY(kjti_input_open(&reader->input, file, spec->dialect, err));
    KJTI_TRY(kjti_encoder_init(&reader->samples.encoder, spec, reader->input.flags, err));
    kjti_span header = {0};
    KJTI_TRY(kjti_find_layout(&reader->input, &reader->samples.encoder, &reader->layout, &header, err));
    reader->pieces = (kjti_pieces){
        .input = &reader->input,
        .layout = &reader->layout,
        .header = &reader->header,
        .num_threads = reader->input.num_threads ? reader->input.num_threads : kjti_default_threads(),
    };
    return kjti_buffer_append(&reader->header, header.data, header.size, err);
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
    return hand_over(made, kjti_input_blame(&made->input, open_reader(made, spec, file, err), err), reader);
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
    made->input.flags = flags;
    kjt_status status = kjti_encoder_init(&made->samples.encoder, spec, flags, err);
    if (status == KJT_OK)
        status = kjti_arrow_rows_open(stream, &made->samples.encoder, flags, &made->arrow, err);
    return hand_over(made, status, reader);
}

void kjt_reader_free(kjt_reader *reader)
{
    if (!reader)
        return;
    kjti_arrow_rows_free(reader->arrow);
    kjti_pieces_free(&reader->pieces);
    kjti_buffer_free(&reader->header);
    kjt_free(reader->layout.positions);
    kjti_samples_free(&reader->samples);
    kjti_input_free(&reader->input);
    kjt_free(reader);
}

static kjt_status next_table_row(kjt_reader *reader, kjti_row *row, kjt_error *err)
{
    for (;; reader->counts[KJT_BLANK_ROWS]++) {
        KJTI_TRY(kjti_input_next(&reader->input, row, err));
        if (row->count == 0 || !kjti_is_filler(row, &reader->header))
            return KJT_OK;
    }
}

static kjt_status next_column_row(kjt_reader *reader, kjti_row *row, kjt_error *err)
{
    while (reader->row.count == 0) {
        KJTI_TRY(kjti_input_next(&reader->input, &reader->row, err));
        if (reader->row.count == 0) {
            reader->counts[KJT_BLANK_ROWS] += reader->blanks_ahead;
            reader->blanks_ahead = 0;
            break;
        }
        if (kjti_trim(reader->row.text).size == 0) {
            reader->blanks_ahead++;
            reader->row.count = 0;
        }
    }
    if (reader->blanks_ahead > 0) {
        static const kjti_span empty = {"", 0};
        *row = (kjti_row){.cells = &empty, .count = 1, .line = reader->row.line - reader->blanks_ahead--};
    } else {
        *row = reader->row;
        reader->row.count = 0;
    }
    return KJT_OK;
}

static kjt_status next_row(kjt_reader *reader, kjti_row *row, kjt_error *err)
{
    if (!reader->arrow)
        return reader->layout.width == 1 ? next_column_row(reader, row, err)
                                         : next_table_row(reader, row, err);
    KJTI_TRY(kjti_arrow_rows_next(reader->arrow, &row->line, err));
    row->count = row->line >= 0;
    return KJT_OK;
}

static kjt_status take_row(kjt_reader *reader, const kjti_row *row, kjt_error *err)
{
    const kjt_status status = reader->arrow
                                  ? kjti_arrow_rows_encode(reader->arrow, err)
                                  : kjti_row_encode(&reader->samples.encoder, &reader->layout, row, err);
    if (status == KJT_OK)
        return kjti_samples_note(&reader->samples, &reader->layout, row, err);
    if ((status != KJT_ERR_FORMAT && status != KJT_ERR_LIMIT) ||
        !(reader->input.flags & KJT_READ_SKIP_BAD_ROWS))
        return status;
    if (reader->counts[KJT_BAD_ROWS]++ == 0) {
        reader->first_bad_row = *err;
        (void)kjti_input_blame(&reader->input, status, &reader->first_bad_row);
    }
    return KJT_OK;
}

static bool threads_can_read(const kjt_reader *reader)
{
    return reader->pieces.num_threads > 1 && reader->layout.width > 1 &&
           reader->input.cursor.line >= reader->resume_line;
}

static kjt_status read_batch(kjt_reader *reader, int64_t batch_size, kjt_tensor **tensor, kjt_error *err)
{
    const kjt_builder *builder = reader->samples.encoder.builder;
    reader->samples.lines.size = reader->samples.encoder.num_finished = 0;
    while (builder->num_samples < batch_size) {
        if (threads_can_read(reader)) {
            KJTI_TRY(kjti_read_pieces(&reader->pieces, batch_size - builder->num_samples, &reader->samples,
                                      &reader->resume_line, err));
            continue;
        }
        kjti_row row;
        KJTI_TRY(next_row(reader, &row, err));
        if (row.count == 0)
            break;
        KJTI_TRY(take_row(reader, &row, err));
    }
    *tensor = NULL;
    if (builder->num_samples > 0)
        KJTI_TRY(kjti_encoder_finish(&reader->samples.encoder, tensor, err));
    reader->counts[KJT_SAMPLES_READ] += reader->samples.encoder.num_finished;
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
            kjti_input_blame(&reader->input, read_batch(reader, batch_size, tensor, failure), failure);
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
    switch (counter) {
    case KJT_SAMPLES_READ:
    case KJT_BAD_ROWS: return reader->counts[counter];
    case KJT_BLANK_ROWS: return reader->counts[counter] + reader->pieces.blank_rows;
    case KJT_PADDED_ROWS: return reader->samples.num_padded;
    case KJT_EMPTY_SAMPLES: return reader->samples.num_empty;
    case KJT_BYTES_READ: return reader->arrow ? 0 : kjti_source_position(reader->input.source);
    case KJT_BYTES_TOTAL: return reader->arrow ? -1 : kjti_source_total(reader->input.source);
    }
    return 0;
}

const char *kjt_reader_first_bad_row(const kjt_reader *reader)
{
    return reader->counts[KJT_BAD_ROWS] > 0 ? reader->first_bad_row.message : NULL;
}
