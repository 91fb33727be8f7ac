#include "rows/input.h"

#include "core/parallel.h"
#include "files/signatures.h"
#include "rows/samples.h"

#define FORMAT(name) &kjti_##name##_format,
static const kjti_format *const formats[] = {KJTI_INPUT_FORMATS};
#undef FORMAT

/* The samples are made for the first trial, since most formats need none. */
static kjt_status try_row(const kjti_opening *opening, const kjti_row *row)
{
    kjti_samples *trial = opening->context;
    if (!trial->encoder.builder)
        KJTI_TRY(kjti_samples_init(trial, opening->layout, NULL));
    const kjt_status status = kjti_add_samples(trial, row, 1, NULL);
    kjti_samples_reset(trial);
    return status;
}

static void close_format(kjti_input *input)
{
    kjti_format_close(input->format, input->state);
    kjti_layout_free(&input->layout);
    input->state = NULL;
    input->layout = (kjti_layout){.reads_all = input->layout.reads_all, .is_part = input->layout.is_part};
}

static kjt_status open_format(kjti_input *input, const kjt_spec *spec, uint64_t flags, kjti_opening opening,
                              kjt_error *err)
{
    const kjti_layout given = input->layout;
    KJTI_TRY(kjti_layout_init(&input->layout, spec, flags, err));
    input->layout.reads_all = given.reads_all;
    input->layout.is_part = given.is_part;
    const char decimal = (opening.window ? &opening.window->dialect : &spec->dialect)->decimal;
    if (decimal)
        input->layout.decimal = decimal;
    if (!(input->state = kjti_alloc_zeroed(1, input->format->state_size, err)))
        return KJT_ERR_NO_MEMORY;

    kjti_samples trial = {0};
    opening.layout = &input->layout;
    opening.try_row = try_row;
    opening.context = &trial;
    const kjt_status status = input->format->open(input->state, &opening, err);
    kjti_samples_free(&trial);
    input->rows_stand_alone = opening.rows_stand_alone;
    return status == KJT_OK ? kjti_layout_check(&input->layout, err) : status;
}

/* If a pipe pauses, the rows so far must do. If they do not, more are awaited. */
static kjt_status open_text(kjti_input *input, const kjt_spec *spec, const kjt_file_desc *file,
                            kjt_error *err)
{
    KJTI_TRY(kjti_window_open(&input->window, file, spec->dialect, err));
    for (;;) {
        KJTI_TRY(kjti_window_read_first_rows(&input->window, !input->layout.reads_all, err));
        const kjt_status status = open_format(input, spec, file->flags, (kjti_opening){&input->window}, err);
        if (status != KJT_ERR_FORMAT || !input->window.paused)
            return status;
        close_format(input);
    }
}

kjt_status kjti_input_open(kjti_input *input, const kjt_spec *spec, const kjt_file_desc *file, kjt_error *err)
{
    const kjti_origin origin = {file->path, file->data, file->size};
    const char *name = kjti_is_parquet(&origin) ? "parquet" : file->format;
    int format = spec->format;
    if (name)
        KJTI_TRY(kjti_find_format(name, &format, err));
    input->format = formats[format];
    if (!input->format->progress)
        return open_text(input, spec, file, err);
    const int64_t num_threads = file->num_threads ? file->num_threads : kjti_default_threads();
    return open_format(input, spec, file->flags, (kjti_opening){.file = &origin, .num_threads = num_threads},
                       err);
}

kjt_status kjti_input_open_arrow(kjti_input *input, const kjt_spec *spec, struct ArrowArrayStream *stream,
                                 uint64_t flags, kjt_error *err)
{
    input->format = &kjti_arrow_format;
    return open_format(input, spec, flags, (kjti_opening){.stream = stream}, err);
}

void kjti_input_close(kjti_input *input)
{
    close_format(input);
    kjti_window_free(&input->window);
    *input = (kjti_input){0};
}

kjt_status kjti_input_refill(kjti_input *input, bool *ended, kjt_error *err)
{
    *ended = !input->window.source || input->window.cursor.final;
    return *ended ? KJT_OK : kjti_window_widen(&input->window, err);
}

void kjti_input_progress(const kjti_input *input, int64_t *position, int64_t *total)
{
    const kjti_source *source = input->window.source;
    *position = source ? kjti_source_position(source) : 0;
    *total = source ? kjti_source_total(source) : -1;
    if (input->state && input->format->progress)
        input->format->progress(input->state, position, total);
}
