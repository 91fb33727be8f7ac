#include "rows/window.h"

#include <kjt/workspace.h>

#include "core/array.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/names.h"

enum {
    FIRST_BYTES = 1 << 18,
    FIRST_LINES = 20,         /* at least, even if they are long */
    FIRST_MILLISECONDS = 250, /* that a pipe's writer gets, after its first line, to send the first rows */
    BYTES_CHECKED_FOR_TEXT = 256,
};

int64_t kjti_count_lines(const char *text, const char *end)
{
    int64_t lines = 0;
    for (; text < end; text++)
        lines += *text == '\n' || (*text == '\r' && (text + 1 == end || text[1] != '\n'));
    return lines;
}

static kjt_status read_more(kjti_window *window, kjt_error *err)
{
    kjti_buffer *text = &window->text;
    KJTI_TRY(kjti_buffer_reserve(text, KJTI_STEP_BYTES, err));
    int64_t read = 0;
    const kjt_status status =
        kjti_source_step(window->source, text->data + text->size, KJTI_STEP_BYTES, &read, err);
    if (status == KJT_ERR_FORMAT)
        kjti_prefix_error(err, "line %" PRId64,
                          window->cursor.line + kjti_count_lines(text->data, text->data + text->size));
    KJTI_TRY(status);
    text->size += read;
    window->cursor.final = kjti_source_has_ended(window->source);
    return KJT_OK;
}

static const int64_t FOREVER = -1;

/* Drops what the cursor has passed, and reads until the window has size bytes or the file ends. Once a line
 * has come, it waits for the rest only so many milliseconds. A failure counts only once it keeps the window
 * from growing, so that the rows before it are always read. */
static kjt_status fill(kjti_window *window, int64_t size, int64_t patience, kjt_error *err)
{
    kjti_buffer *text = &window->text;
    kjti_cursor *cursor = &window->cursor;
    kjt_error *failure = &window->failure;
    const int64_t kept = text->size = cursor->next ? cursor->end - cursor->next : 0;
    if (kept > 0 && cursor->next != text->data)
        memmove(text->data, cursor->next, (size_t)kept);
    window->paused = false;
    for (int64_t deadline = FOREVER; text->size < size && !cursor->final && failure->status == KJT_OK;) {
        window->paused =
            deadline != FOREVER &&
            !kjti_source_is_ready(window->source, (int)kjti_max(deadline - kjti_milliseconds(), 0));
        if (window->paused)
            break;
        const int64_t before = text->size;
        failure->status = read_more(window, failure);
        const size_t added = (size_t)(text->size - before);
        if (deadline == FOREVER && patience != FOREVER && added > 0 &&
            (memchr(text->data + before, '\n', added) || memchr(text->data + before, '\r', added)))
            deadline = kjti_milliseconds() + patience;
    }
    cursor->next = text->data;
    cursor->end = kjti_advance(text->data, text->size);
    if (failure->status != KJT_OK && text->size == kept)
        return kjti_fail(err, failure->status, "%s", failure->message);
    return KJT_OK;
}

bool kjti_window_read_ahead(kjti_window *window)
{
    const kjti_cursor *cursor = &window->cursor;
    return !cursor->final && fill(window, cursor->end - cursor->next + 1, FOREVER, NULL) == KJT_OK;
}

/* In UTF-16, the first line or its end has a zero byte. */
static bool starts_as_binary(const kjti_cursor *cursor)
{
    const size_t size = (size_t)kjti_min(cursor->end - cursor->next, BYTES_CHECKED_FOR_TEXT);
    const char *zero = memchr(cursor->next, 0, size);
    return zero && kjti_count_lines(cursor->next, zero > cursor->next ? zero - 1 : zero) == 0;
}

kjt_status kjti_window_read_first_rows(kjti_window *window, bool may_pause, kjt_error *err)
{
    kjti_cursor *cursor = &window->cursor;
    const int64_t patience = may_pause ? FIRST_MILLISECONDS : FOREVER;
    KJTI_TRY(fill(window, FIRST_BYTES, patience, err));
    while (!cursor->final && !window->paused && window->text.size < KJT_MAX_ROW_BYTES &&
           kjti_count_lines(cursor->next, cursor->end) < FIRST_LINES)
        KJTI_TRY(fill(window, 2 * window->text.size, patience, err));

    /* The layout is guessed from these rows, so they must not stop short. */
    if (window->failure.status != KJT_OK)
        return kjti_fail(err, window->failure.status, "%s", window->failure.message);
    cursor->next = kjti_without_bom((kjti_span){cursor->next, window->text.size}).data;
    if (starts_as_binary(cursor))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "line 1: zero bytes show that this is not delimited text in UTF-8; if it is UTF-16, "
                         "say so with --encoding UTF-16");
    return KJT_OK;
}

kjt_status kjti_read_file_desc(const kjt_file_desc *given, kjt_file_desc *file, kjt_error *err)
{
    KJTI_TRY(kjti_read_desc(given, file, sizeof *file, err));
    KJTI_TRY(kjti_check_flags(file->flags, KJTI_READ_FLAGS, err));
    return kjti_check_count(file->num_threads, KJT_MAX_THREADS, "num_threads", err);
}

kjt_status kjti_window_open(kjti_window *window, const kjt_file_desc *file, kjti_dialect dialect,
                            kjt_error *err)
{
    const kjti_dialect_text stated = {file->separator, file->quote, file->escape, file->decimal,
                                      file->encoding};
    KJTI_TRY(kjti_dialect_override(&dialect, stated, err));
    *window = (kjti_window){.dialect = dialect, .quote_was_given = file->quote, .cursor.line = 1};
    window->dialect.encoding = NULL;

    const char *name = kjti_file_name(file->path);
    window->name = kjti_copy_names(&name, 1, err);
    if (!window->name)
        return KJT_ERR_NO_MEMORY;
    return kjti_source_open(&(kjti_origin){file->path, file->data, file->size}, dialect.encoding,
                            &window->source, err);
}

void kjti_window_free(kjti_window *window)
{
    kjti_buffer_free(&window->text);
    kjti_source_free(window->source);
    kjt_free(window->name);
}

kjt_status kjti_window_widen(kjti_window *window, kjt_error *err)
{
    /* Doubling keeps the cost of splitting a long row again and again linear. */
    const int64_t size = window->cursor.end - window->cursor.next;
    if (size > KJT_MAX_ROW_BYTES + 1)
        return kjti_fail(err, KJT_ERR_LIMIT, "line %" PRId64 ": the row is longer than the limit of %d bytes",
                         window->cursor.line, KJT_MAX_ROW_BYTES);
    return fill(window, 2 * size + 1, 0, err);
}

kjt_status kjti_window_blame(const kjti_window *window, kjt_status status, kjt_error *err)
{
    if (status != KJT_OK && window->name)
        kjti_prefix_error(err, "%s", *window->name);
    return status;
}
