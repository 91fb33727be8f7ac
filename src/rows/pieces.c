#include "rows/pieces.h"

#include "core/parallel.h"

enum {
    LEAST_BYTES = 1 << 13, /* worth handing to a thread */
    MOST_BYTES = 1 << 23,  /* in all pieces together, however large the batch is */
    PIECES_A_THREAD = 4,   /* so that the thread which reads ahead can take fewer */
};

typedef struct piece {
    kjti_cursor cursor; /* its lines count from 0 */
    void *state;        /* a copy of the format's */
    kjti_samples samples;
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
        kjti_format_close(pieces->input->format, list_of(pieces)[i]->state);
        kjti_samples_free(&list_of(pieces)[i]->samples);
        kjt_free(list_of(pieces)[i]);
    }
    kjti_buffer_free(&pieces->pieces);
}

static kjt_status make_piece(kjti_pieces *pieces, kjt_error *err)
{
    KJTI_TRY(kjti_buffer_reserve(&pieces->pieces, sizeof(piece *), err));
    piece *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    kjti_buffer_put(&pieces->pieces, &made, sizeof(piece *));
    const kjti_input *input = pieces->input;
    KJTI_TRY(kjti_samples_init(&made->samples, &input->layout, err));
    if (!(made->state = kjti_alloc_zeroed(1, input->format->state_size, err)))
        return KJT_ERR_NO_MEMORY;
    input->format->copy(input->state, made->state);
    return KJT_OK;
}

/* In text that has no line feed. The last byte may be half of a line end. */
static int64_t lines_ended_by_cr(const kjti_cursor *cursor)
{
    return cursor->next < cursor->end ? kjti_count_lines(cursor->next, cursor->end - 1) : 0;
}

/* Returns the bytes of the next whole lines, at most max_lines of them, and their number. */
static int64_t find_lines(kjti_window *window, int64_t max_lines, int64_t *num_lines)
{
    const kjti_cursor *cursor = &window->cursor;
    int64_t size = 0;
    *num_lines = 0;
    for (int64_t searched = 0; *num_lines < max_lines && searched < MOST_BYTES;) {
        const int64_t ahead = cursor->end - cursor->next;
        const char *line_end = memchr(cursor->next + searched, '\n', (size_t)(ahead - searched));
        searched = line_end ? line_end + 1 - cursor->next : ahead;
        if (line_end) {
            size = searched;
            ++*num_lines;
        } else if ((size == 0 && lines_ended_by_cr(cursor) > 0) || !kjti_window_read_ahead(window)) {
            break;
        }
    }
    return size;
}

static void cut(const kjti_pieces *pieces, int64_t size, int64_t count)
{
    const char *const text = pieces->input->window.cursor.next;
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
    int64_t size;
} reading;

static kjt_status read_rows(const reading *job, piece *own)
{
    kjti_row row = {KJTI_BLANK_ROW};
    for (kjti_cursor ahead = own->cursor;
         row.kind != KJTI_NO_ROW && kjti_samples_count(&own->samples) < job->max_samples; own->cursor = ahead)
        KJTI_TRY(kjti_take_row(&own->samples, job->pieces->input->format, own->state, &ahead,
                               job->max_samples, &row, &own->err));
    return KJT_OK;
}

/* The first task gets the next batch's text ready, since decompression is work for one thread. */
static void run_task(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    const reading *job = context;
    if (task == 0) {
        kjti_source_read_ahead(job->pieces->input->window.source, job->size);
        return;
    }
    piece *own = list_of(job->pieces)[task - 1];
    kjti_samples_reset(&own->samples);
    own->status = read_rows(job, own);
}

static kjt_status accept(kjti_pieces *pieces, const piece *done, kjti_samples *samples, kjt_error *err)
{
    kjti_cursor *cursor = &pieces->input->window.cursor;
    KJTI_TRY(kjti_samples_append(samples, &done->samples, cursor->line, err));
    cursor->next = done->cursor.next;
    cursor->line += done->cursor.line;
    return KJT_OK;
}

kjt_status kjti_read_pieces(kjti_pieces *pieces, int64_t max_lines, kjti_samples *samples,
                            int64_t *resume_line, kjt_error *err)
{
    const kjti_cursor *cursor = &pieces->input->window.cursor;
    int64_t num_lines = 0;
    const int64_t size = find_lines(&pieces->input->window, max_lines, &num_lines);
    /* No line feed in all that text: the file is at its end, or its lines end with CR alone. */
    *resume_line = cursor->line + (num_lines > 0 ? num_lines : lines_ended_by_cr(cursor) + 1);
    const int64_t count = kjti_min(PIECES_A_THREAD * pieces->num_threads, size / LEAST_BYTES);
    if (count < 2)
        return KJT_OK;
    while (num_made(pieces) < count)
        KJTI_TRY(make_piece(pieces, err));
    cut(pieces, size, count);
    for (int64_t i = 0; i < count; i++)
        list_of(pieces)[i]->samples.encoder.most_pairs = kjti_room_for_pairs(&samples->encoder) / count;
    kjti_parallel_for(pieces->num_threads, count + 1, run_task, &(reading){pieces, max_lines, size});

    for (int64_t i = 0, room = max_lines; i < count; i++) {
        const piece *done = list_of(pieces)[i];
        if (done->status == KJT_ERR_NO_MEMORY)
            return kjti_fail(err, done->status, "%s", done->err.message);
        /* A stray CR ends a row too, so there may be more rows than lines. */
        room -= kjti_samples_count(&done->samples);
        if (room < 0)
            break;
        KJTI_TRY(accept(pieces, done, samples, err));
        if (done->cursor.next != done->cursor.end)
            break;
    }
    return KJT_OK;
}
