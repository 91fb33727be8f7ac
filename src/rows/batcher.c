#include "rows/batcher.h"

#include "core/parallel.h"
#include "rows/runs.h"

static kjt_status blame(const kjti_batcher *batcher, kjt_status status, kjt_error *err)
{
    if (status != KJT_OK && batcher->next_part > 0)
        kjti_prefix_error(err, "%s", kjti_file_name(batcher->file.path));
    return status;
}

/* ---- Parts ---- */

static kjt_status open_part(kjti_batcher *batcher, const kjt_spec *spec, kjt_error *err)
{
    int64_t position = 0;
    int64_t total = 0;
    kjti_input_progress(&batcher->input, &position, &total);
    batcher->bytes_before += kjti_max(total, 0);
    kjti_pieces_free(&batcher->pieces);
    kjti_input_close(&batcher->input);
    batcher->pieces = (kjti_pieces){&batcher->input};
    batcher->resume_line = 0;
    batcher->file.path = kjti_part_path(&batcher->parts, batcher->next_part++);
    batcher->input.layout.is_part = batcher->parts.count > 1;
    KJTI_TRY(kjti_input_open(&batcher->input, spec, &batcher->file, err));
    KJTI_TRY(kjti_admit_part(&batcher->agreement, &batcher->input.layout, err));
    /* Threads are dealt lines, which say little about the samples of exploded rows. */
    if (batcher->input.rows_stand_alone && !kjti_has_column(spec->explode.column))
        batcher->pieces.num_threads = batcher->file.num_threads;
    return KJT_OK;
}

/* Later parts are opened when the caller's strings may be gone. */
static kjt_status keep_strings(kjt_file_desc *file, kjti_arena *arena, kjt_error *err)
{
    const char **const strings[] = {&file->separator, &file->quote,  &file->encoding,
                                    &file->decimal,   &file->escape, &file->format};
    for (size_t i = 0; i < sizeof strings / sizeof *strings; i++)
        if (*strings[i] && !(*strings[i] = kjti_arena_join(arena, *strings[i], "", "", err)))
            return KJT_ERR_NO_MEMORY;
    return KJT_OK;
}

/* The samples come first, since an Arrow stream stays the caller's until nothing else can fail. */
static kjt_status start_samples(kjti_batcher *batcher, const kjt_spec *spec, uint64_t flags, kjt_error *err)
{
    batcher->input.layout = (kjti_layout){spec, flags};
    return kjti_samples_init(&batcher->samples, &batcher->input.layout, err);
}

kjt_status kjti_batcher_open(kjti_batcher *batcher, const kjt_spec *spec, const kjt_file_desc *file,
                             kjt_error *err)
{
    batcher->file = *file;
    batcher->file.num_threads = file->num_threads ? file->num_threads : kjti_default_threads();
    KJTI_TRY(keep_strings(&batcher->file, &batcher->parts.arena, err));
    KJTI_TRY(kjti_list_parts(file->path, &batcher->parts, err));
    KJTI_TRY(start_samples(batcher, spec, file->flags, err));
    return blame(batcher, open_part(batcher, spec, err), err);
}

kjt_status kjti_batcher_open_arrow(kjti_batcher *batcher, const kjt_spec *spec,
                                   struct ArrowArrayStream *stream, uint64_t flags, kjt_error *err)
{
    KJTI_TRY(start_samples(batcher, spec, flags, err));
    return kjti_input_open_arrow(&batcher->input, spec, stream, flags, err);
}

void kjti_batcher_free(kjti_batcher *batcher)
{
    kjti_pieces_free(&batcher->pieces);
    kjti_input_close(&batcher->input);
    kjti_samples_free(&batcher->samples);
    kjti_agreement_free(&batcher->agreement);
    kjti_part_list_free(&batcher->parts);
}

/* ---- Rows ---- */

static kjt_status read_on(kjti_batcher *batcher, bool *ended, kjt_error *err)
{
    KJTI_TRY(kjti_input_refill(&batcher->input, ended, err));
    if (!*ended || !batcher->input.layout.is_part)
        return KJT_OK;
    KJTI_TRY(kjti_end_part(&batcher->agreement, &batcher->input, err));
    /* Parts without a row that could be read have nothing to hold against the spec. */
    if (batcher->next_part == batcher->parts.count)
        return batcher->agreement.order
                   ? kjti_require_columns(&batcher->agreement, &batcher->input.layout, err)
                   : KJT_OK;
    *ended = false;
    return open_part(batcher, batcher->samples.encoder.spec, err);
}

static kjt_status take_row(kjti_batcher *batcher, int64_t batch_size, bool *ended, kjt_error *err)
{
    kjti_input *input = &batcher->input;
    kjti_row *row = &batcher->row;
    batcher->rows_alone -= batcher->rows_alone > 0;
    const kjt_status status = kjti_take_row(&batcher->samples, input->format, input->state,
                                            &input->window.cursor, batch_size, row, err);
    if (row->kind == KJTI_BAD_ROW && row->extra_lines > 0)
        kjti_prefix_error(err, "a quote makes one row of %" PRId64 " lines", row->extra_lines + 1);
    if (row->kind == KJTI_BAD_ROW && input->layout.flags & KJT_READ_SKIP_BAD_ROWS) {
        batcher->num_bad_lines += row->extra_lines + 1;
        if (batcher->num_bad_rows++ == 0 && err) {
            batcher->first_bad_row = *err;
            (void)blame(batcher, status, &batcher->first_bad_row);
        }
        return KJT_OK;
    }
    return status != KJT_OK || row->kind != KJTI_NO_ROW ? status : read_on(batcher, ended, err);
}

/* A run that fails is read again row by row, which finds the bad ones. */
static kjt_status take_run(kjti_batcher *batcher, int64_t batch_size, kjt_error *err)
{
    const kjti_input *input = &batcher->input;
    kjti_run run;
    input->format->peek_run(
        input->state, kjti_min(batch_size - kjti_samples_count(&batcher->samples), KJTI_RUN_ROWS), &run);
    const kjt_status status = run.count > 1 ? kjti_add_run(&batcher->samples, &run, err) : KJT_ERR_FORMAT;
    if (status == KJT_OK)
        input->format->pass_run(input->state, run.count);
    else
        batcher->rows_alone = kjti_max(run.count, 1);
    return status == KJT_ERR_NO_MEMORY ? status : KJT_OK;
}

static kjt_status read_batch(kjti_batcher *batcher, int64_t batch_size, kjt_tensor **tensor, kjt_error *err)
{
    kjti_samples *samples = &batcher->samples;
    samples->lines.size = samples->encoder.num_finished = 0;
    const bool takes_runs = kjti_takes_runs(samples->encoder.spec);
    for (bool ended = false; !ended && kjti_samples_count(samples) < batch_size;) {
        if (samples->has_items_left)
            KJTI_TRY(kjti_add_items_left(samples, batch_size, err));
        else if (batcher->pieces.num_threads > 1 && batcher->input.window.cursor.line >= batcher->resume_line)
            KJTI_TRY(kjti_read_pieces(&batcher->pieces, batch_size - kjti_samples_count(samples), samples,
                                      &batcher->resume_line, err));
        else if (takes_runs && batcher->input.format->peek_run && batcher->rows_alone == 0)
            KJTI_TRY(take_run(batcher, batch_size, err));
        else
            KJTI_TRY(take_row(batcher, batch_size, &ended, err));
    }
    *tensor = NULL;
    if (kjti_samples_count(samples) == 0)
        return KJT_OK;
    KJTI_TRY(kjti_encoder_share(&samples->encoder, err));
    KJTI_TRY(kjti_encoder_finish(&samples->encoder, batcher->file.num_threads, tensor, err));
    batcher->num_samples += samples->encoder.num_finished;
    return KJT_OK;
}

kjt_status kjti_batcher_next(kjti_batcher *batcher, int64_t batch_size, kjt_tensor **tensor, kjt_error *err)
{
    return blame(batcher, read_batch(batcher, batch_size, tensor, err), err);
}
