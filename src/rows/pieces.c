#include "rows/pieces.h"

#include "core/parallel.h"

enum {
    LEAST_BYTES = 1 << 13, /* worth handing to a thread */
    MOST_BYTES = 1 << 23,  /* in all pieces together, however large the batch is */
};

typedef struct piece {
    kjti_cursor cursor; /* its lines count from 0 */
    kjti_splitter splitter;
    kjti_samples samples;
    int64_t blank_rows;
    kjt_status status;
    kjt_error err;
} piece;

static piece **list_of(const kjti_pieces *pieces)
{
    return (piece **)pieces->pieces.data;
}

static int64_t num_made(const kjti_pieces *pieces)
{
    return pieces->pieces.size / (int64_t)sizeof(piece *);
}

void kjti_pieces_free(kjti_pieces *pieces)
{
    for (int64_t i = 0; i < num_made(pieces); i++) {
        kjti_splitter_free(&list_of(pieces)[i]->splitter);
        kjti_samples_free(&list_of(pieces)[i]->samples);
        kjt_free(list_of(pieces)[i]);
    }
    kjti_buffer_free(&pieces->pieces);
}

static kjt_status make_piece(kjti_pieces *pieces, const kjti_encoder *model, kjt_error *err)
{
    KJTI_TRY(kjti_buffer_reserve(&pieces->pieces, sizeof(piece *), err));
    piece *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    kjti_buffer_put(&pieces->pieces, &made, sizeof(piece *));
    made->splitter.separator = pieces->input->splitter.separator;
    made->splitter.quote = pieces->input->splitter.quote;
    KJTI_TRY(kjti_encoder_init(&made->samples.encoder, model->spec, pieces->input->flags, err));
    made->samples.encoder.lexer.decimal = model->lexer.decimal;
    return KJT_OK;
}

/* Returns the bytes of the next whole lines, at most max_lines of them, and their number. */
static int64_t find_lines(kjti_input *input, int64_t max_lines, int64_t *num_lines)
{
    const kjti_cursor *cursor = &input->cursor;
    int64_t size = 0;
    *num_lines = 0;
    for (int64_t searched = 0; *num_lines < max_lines && searched < MOST_BYTES;) {
        const int64_t ahead = cursor->end - cursor->next;
        const char *line_end = memchr(cursor->next + searched, '\n', (size_t)(ahead - searched));
        searched = line_end ? line_end + 1 - cursor->next : ahead;
        if (line_end) {
            size = searched;
            ++*num_lines;
        } else if (!kjti_input_read_ahead(input)) {
            break;
        }
    }
    return size;
}

static void cut(const kjti_pieces *pieces, int64_t size, int64_t count)
{
    const char *const text = pieces->input->cursor.next;
    const char *next = text;
    for (int64_t i = 0; i < count; i++) {
        const int64_t least = size * (i + 1) / count - 1;
        const char *end = (const char *)memchr(text + least, '\n', (size_t)(size - least)) + 1;
        list_of(pieces)[i]->cursor = (kjti_cursor){.next = next, .end = end};
        next = end;
    }
}

typedef struct reading {
    const kjti_pieces *pieces;
    int64_t max_samples;
} reading;

static kjt_status read_rows(const reading *job, piece *own)
{
    const kjti_layout *layout = job->pieces->layout;
    kjti_encoder *encoder = &own->samples.encoder;
    for (kjti_cursor ahead = own->cursor; encoder->builder->num_samples < job->max_samples;
         own->cursor = ahead) {
        kjti_row row;
        KJTI_TRY(kjti_split_row(&own->splitter, &ahead, &row, &own->err));
        if (row.count == 0)
            break;
        if (kjti_is_filler(&row, job->pieces->header)) {
            own->blank_rows++;
            continue;
        }
        KJTI_TRY(kjti_row_encode(encoder, layout, &row, &own->err));
        KJTI_TRY(kjti_samples_note(&own->samples, layout, &row, &own->err));
    }
    return KJT_OK;
}

static void read_piece(void *context, int64_t index, int64_t worker)
{
    (void)worker;
    const reading *job = context;
    piece *own = list_of(job->pieces)[index];
    kjt_builder_reset(own->samples.encoder.builder);
    own->samples.lines.size = own->samples.num_padded = own->samples.num_empty = own->blank_rows = 0;
    own->status = read_rows(job, own);
}

static kjt_status accept(kjti_pieces *pieces, const piece *done, kjti_samples *samples, kjt_error *err)
{
    kjti_cursor *cursor = &pieces->input->cursor;
    KJTI_TRY(kjti_encoder_append(&samples->encoder, &done->samples.encoder, err));
    KJTI_TRY(kjti_buffer_reserve(&samples->lines, done->samples.lines.size, err));
    for (int64_t i = 0; i < done->samples.encoder.builder->num_samples; i++) {
        const int64_t line = cursor->line + ((const int64_t *)done->samples.lines.data)[i];
        kjti_buffer_put(&samples->lines, &line, sizeof line);
    }
    samples->num_padded += done->samples.num_padded;
    samples->num_empty += done->samples.num_empty;
    pieces->blank_rows += done->blank_rows;
    cursor->next = done->cursor.next;
    cursor->line += done->cursor.line;
    return KJT_OK;
}

kjt_status kjti_read_pieces(kjti_pieces *pieces, int64_t max_lines, kjti_samples *samples,
                            int64_t *resume_line, kjt_error *err)
{
    const kjti_cursor *cursor = &pieces->input->cursor;
    int64_t num_lines = 0;
    const int64_t size = find_lines(pieces->input, max_lines, &num_lines);
    /* No line feed in all that text: the file is at its end, or its lines end with CR alone. */
    *resume_line = num_lines > 0 ? cursor->line + num_lines : INT64_MAX;
    const int64_t count = kjti_min(pieces->num_threads, size / LEAST_BYTES);
    if (count < 2)
        return KJT_OK;
    while (num_made(pieces) < count)
        KJTI_TRY(make_piece(pieces, &samples->encoder, err));
    cut(pieces, size, count);
    kjti_parallel_for(pieces->num_threads, count, read_piece, &(reading){pieces, max_lines});

    for (int64_t i = 0, room = max_lines; i < count; i++) {
        const piece *done = list_of(pieces)[i];
        if (done->status == KJT_ERR_NO_MEMORY)
            return kjti_fail(err, done->status, "%s", done->err.message);
        /* A stray CR ends a row too, so there may be more rows than lines. */
        room -= done->samples.encoder.builder->num_samples;
        if (room < 0)
            break;
        KJTI_TRY(accept(pieces, done, samples, err));
        if (done->cursor.next != done->cursor.end)
            break;
    }
    return KJT_OK;
}
