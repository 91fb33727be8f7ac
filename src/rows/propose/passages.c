#include "rows/propose/passages.h"

enum {
    START_BYTES = 16 << 20,
    START_LINES = 200000,
    START_PERCENT = 80,
    STRETCHES = 32,
    STRETCH_BYTES = 96 << 10,
    STRETCH_LINES = 1500,
};

void kjti_passages_free(kjti_passages *passages)
{
    kjti_buffer_free(&passages->start);
    kjti_buffer_free(&passages->later);
}

/* The whole lines at the start of text, of which there may be *lines more. */
static kjti_span first_lines(kjti_span text, bool final, int64_t *lines)
{
    int64_t size = 0;
    for (int64_t at = 0; at<text.size && * lines> 0; at++) {
        if (text.data[at] == '\n' ||
            (text.data[at] == '\r' && (at + 1 == text.size || text.data[at + 1] != '\n'))) {
            size = at + 1;
            --*lines;
        }
    }
    return (kjti_span){text.data, final && *lines > 0 ? text.size : size};
}

static kjt_status append_lines(kjti_buffer *to, kjti_span lines, kjt_error *err)
{
    KJTI_TRY(kjti_buffer_append(to, lines.data, lines.size, err));
    const bool is_open =
        lines.size > 0 && lines.data[lines.size - 1] != '\n' && lines.data[lines.size - 1] != '\r';
    return is_open ? kjti_buffer_append(to, "\n", 1, err) : KJT_OK;
}

typedef struct budget {
    int64_t bytes;
    int64_t lines;
    bool is_spent; /* before the end of the part */
    int64_t used;  /* of the latest part's text */
} budget;

static kjt_status fill_window(kjti_window *window, const budget *left, kjt_error *err)
{
    KJTI_TRY(kjti_window_read_first_rows(window, false, err));
    const kjti_cursor *text = &window->cursor;
    int64_t counted = 0;
    int64_t lines = 0;
    do {
        lines += kjti_count_lines(text->next + counted, text->end);
        counted = text->end - text->next;
    } while (counted < left->bytes && lines < left->lines && kjti_window_read_ahead(window));
    if (window->failure.status != KJT_OK)
        return kjti_fail(err, window->failure.status, "%s", window->failure.message);
    if (lines == 0 && !text->final && counted >= KJT_MAX_ROW_BYTES)
        return kjti_fail(err, KJT_ERR_LIMIT, "line 1: the row is longer than the limit of %d bytes",
                         KJT_MAX_ROW_BYTES);
    return KJT_OK;
}

static kjt_status read_part(kjt_file_desc file, const char *path, budget *left, kjti_buffer *to,
                            kjti_dialect *dialect, kjt_error *err)
{
    kjti_window window = {0};
    const bool is_named = path != file.path && path && strcmp(path, file.path) != 0;
    file.path = path;
    kjt_status status =
        kjti_window_open(&window, &file, (kjti_dialect){.quote = '"', .encoding = "UTF-8"}, err);
    if (status == KJT_OK)
        status = fill_window(&window, left, err);
    if (status == KJT_OK) {
        const kjti_span text = {window.cursor.next, window.cursor.end - window.cursor.next};
        const kjti_span lines = first_lines(text, window.cursor.final, &left->lines);
        left->used = lines.size;
        left->bytes -= lines.size;
        left->is_spent = !window.cursor.final || lines.size < text.size;
        *dialect = window.dialect;
        status = append_lines(to, lines, err);
    }
    if (is_named)
        (void)kjti_window_blame(&window, status, err);
    kjti_window_free(&window);
    return status;
}

/* ---- Stretches of one file ---- */

/* Whether it is no pipe, and its bytes begin as the text does, and so are not compressed. */
static bool is_plain(const kjti_origin *file, const kjti_buffer *text)
{
    char bytes[256];
    if (text->size < STRETCH_BYTES || !kjti_peek(file, bytes, sizeof bytes))
        return false;
    const kjti_span start = kjti_without_bom((kjti_span){bytes, sizeof bytes});
    return kjti_same_bytes(start.data, text->data, start.size);
}

static kjt_status read_stretches(kjti_stored *stored, int64_t from, char *room, kjti_buffer *to,
                                 kjt_error *err)
{
    const int64_t total = kjti_stored_total(stored);
    const int64_t stride = (total - from) / STRETCHES;
    const int64_t size = kjti_min(STRETCH_BYTES, stride);
    for (int64_t i = STRETCHES - 1; i >= 0 && size > 0; i--) {
        KJTI_TRY(kjti_stored_read_at(stored, total - i * stride - size, room, size, err));
        kjti_span text = {room, size};
        text = kjti_span_from(text, first_lines(text, false, &(int64_t){1}).size);
        KJTI_TRY(append_lines(to, first_lines(text, false, &(int64_t){STRETCH_LINES}), err));
    }
    return KJT_OK;
}

static kjt_status read_rest_of_file(const kjti_origin *file, int64_t from, kjti_passages *passages,
                                    kjt_error *err)
{
    kjti_stored *stored = NULL;
    KJTI_TRY(kjti_stored_open(file, &stored, err));
    char *room = kjti_alloc(STRETCH_BYTES, 1, err);
    const kjt_status status =
        room ? read_stretches(stored, from, room, &passages->later, err) : KJT_ERR_NO_MEMORY;
    kjt_free(room);
    kjti_stored_free(stored);
    return status;
}

kjt_status kjti_read_passages(const kjt_file_desc *file, const kjti_part_list *parts, kjti_passages *passages,
                              kjt_error *err)
{
    budget left = {START_BYTES, START_LINES};
    int64_t next = 0;
    while (next < parts->count && !left.is_spent && left.bytes > 0 && left.lines > 0)
        KJTI_TRY(read_part(*file, kjti_part_path(parts, next++), &left, &passages->start, &passages->dialect,
                           err));

    const int64_t others = parts->count - next;
    const int64_t stretches = kjti_min(others, STRETCHES);
    for (int64_t i = 1; i <= stretches; i++)
        KJTI_TRY(read_part(*file, kjti_part_path(parts, next - 1 + i * others / stretches),
                           &(budget){STRETCH_BYTES, STRETCH_LINES}, &passages->later, &passages->dialect,
                           err));
    const kjti_origin only = {kjti_part_path(parts, 0), file->data, file->size};
    if (parts->count == 1 && left.is_spent && !file->encoding && is_plain(&only, &passages->start))
        KJTI_TRY(read_rest_of_file(&only, left.used, passages, err));
    passages->reach = !left.is_spent && others == 0 ? KJTI_WHOLE_FILE
                      : passages->later.size > 0    ? KJTI_ACROSS_FILE
                                                    : KJTI_START_OF_FILE;
    return KJT_OK;
}

kjt_status kjti_take_passages(kjti_passages *passages, kjti_cursor body, kjti_take_rows_fn *take,
                              void *context, kjti_excerpt *excerpt, kjt_error *err)
{
    const bool has_later = passages->reach == KJTI_ACROSS_FILE;
    /* Where the start was cut, a quoted field may go on. */
    body.final = passages->reach == KJTI_WHOLE_FILE;
    KJTI_TRY(take(context, &body, true, has_later ? START_PERCENT : 100, err));
    const bool is_cut = passages->reach == KJTI_WHOLE_FILE && body.next < body.end;
    excerpt->reach = is_cut ? KJTI_START_OF_FILE : passages->reach;
    kjti_cursor later = kjti_cursor_over(&passages->later);
    const int64_t first_rows = excerpt->num_rows;
    if (has_later)
        KJTI_TRY(take(context, &later, false, 100, err));
    if (has_later && excerpt->num_rows == first_rows)
        excerpt->reach = KJTI_START_OF_FILE;
    return KJT_OK;
}
