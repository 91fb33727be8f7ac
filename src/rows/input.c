#include "rows/input.h"

#include <kjt/workspace.h>

#include "core/array.h"
#include "core/names.h"

enum {
    READ_SIZE = 1 << 17,
    FIRST_BYTES = 1 << 18,
    FIRST_LINES = 20, /* at least, even if they are long */
    MEASURED_ROWS = 200,
    BYTES_CHECKED_FOR_TEXT = 256,
};

static kjt_status read_more(kjti_input *input, kjt_error *err)
{
    kjti_buffer *window = &input->window;
    KJTI_TRY(kjti_buffer_reserve(window, READ_SIZE, err));
    int64_t read = 0;
    const kjt_status status =
        kjti_source_read(input->source, window->data + window->size, READ_SIZE, &read, err);
    if (status == KJT_ERR_FORMAT)
        kjti_prefix_error(err, "line %" PRId64,
                          input->cursor.line + kjti_count_lines(window->data, window->data + window->size));
    KJTI_TRY(status);
    window->size += read;
    input->cursor.final = read == 0;
    return KJT_OK;
}

/* Drops what the cursor has passed, and reads until the window has size bytes or the file ends. A failure
 * counts only once it keeps the window from growing, so that the rows before it are always read. */
static kjt_status fill(kjti_input *input, int64_t size, kjt_error *err)
{
    kjti_buffer *window = &input->window;
    kjti_cursor *cursor = &input->cursor;
    kjt_error *failure = &input->failure;
    const int64_t kept = window->size = cursor->next ? cursor->end - cursor->next : 0;
    if (kept > 0 && cursor->next != window->data)
        memmove(window->data, cursor->next, (size_t)kept);
    while (window->size < size && !cursor->final && failure->status == KJT_OK)
        failure->status = read_more(input, failure);
    cursor->next = window->data;
    cursor->end = kjti_advance(window->data, window->size);
    if (failure->status != KJT_OK && window->size == kept)
        return kjti_fail(err, failure->status, "%s", failure->message);
    return KJT_OK;
}

bool kjti_input_read_ahead(kjti_input *input)
{
    const kjti_cursor *cursor = &input->cursor;
    return !cursor->final && fill(input, cursor->end - cursor->next + 1, NULL) == KJT_OK;
}

/* In UTF-16, the first line or its end has a zero byte. */
static bool starts_as_binary(const kjti_cursor *cursor)
{
    const size_t size = (size_t)kjti_min(cursor->end - cursor->next, BYTES_CHECKED_FOR_TEXT);
    const char *zero = memchr(cursor->next, 0, size);
    return zero && kjti_count_lines(cursor->next, zero > cursor->next ? zero - 1 : zero) == 0;
}

static kjt_status read_first_rows(kjti_input *input, kjt_error *err)
{
    kjti_cursor *cursor = &input->cursor;
    cursor->line = 1;
    KJTI_TRY(fill(input, FIRST_BYTES, err));
    while (!cursor->final && input->window.size < KJT_MAX_ROW_BYTES &&
           kjti_count_lines(cursor->next, cursor->end) < FIRST_LINES)
        KJTI_TRY(fill(input, 2 * input->window.size, err));

    /* The layout is guessed from these rows, so they must not stop short. */
    if (input->failure.status != KJT_OK)
        return kjti_fail(err, input->failure.status, "%s", input->failure.message);
    cursor->next = kjti_without_bom((kjti_span){cursor->next, input->window.size}).data;
    if (starts_as_binary(cursor))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "line 1: zero bytes show that this is not delimited text in UTF-8; if it is UTF-16, "
                         "say so with --encoding UTF-16");
    return KJT_OK;
}

kjt_status kjti_input_open(kjti_input *input, const kjt_file_desc *file, kjti_dialect dialect, kjt_error *err)
{
    *input = (kjti_input){0};
    kjt_file_desc given;
    KJTI_TRY(kjti_read_desc(file, &given, sizeof given, err));
    KJTI_TRY(kjti_check_flags(given.flags, KJTI_READ_FLAGS, err));
    KJTI_TRY(
        kjti_dialect_override(&dialect, given.separator, given.quote, given.decimal, given.encoding, err));
    input->dialect = (kjti_dialect){dialect.separator, dialect.quote, dialect.decimal, NULL};
    input->splitter.quote = dialect.quote;
    input->flags = given.flags;
    KJTI_TRY(kjti_check_count(given.num_threads, KJT_MAX_THREADS, "num_threads", err));
    input->num_threads = given.num_threads;

    const char *name = !given.path                    ? "the data"
                       : strcmp(given.path, "-") == 0 ? "standard input"
                                                      : given.path;
    input->name = kjti_copy_names(&name, 1, err);
    if (!input->name)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(kjti_source_open(&given, dialect.encoding, &input->source, err));
    return read_first_rows(input, err);
}

void kjti_input_free(kjti_input *input)
{
    kjti_splitter_free(&input->splitter);
    kjti_buffer_free(&input->window);
    kjti_source_free(input->source);
    kjt_free(input->name);
}

kjt_status kjti_input_next(kjti_input *input, kjti_row *row, kjt_error *err)
{
    for (;;) {
        KJTI_TRY(kjti_split_row(&input->splitter, &input->cursor, row, err));
        if (row->count > 0 || input->cursor.final)
            return KJT_OK;
        /* Doubling keeps the cost of splitting a long row again and again linear. */
        KJTI_TRY(fill(input, 2 * (input->cursor.end - input->cursor.next) + 1, err));
    }
}

kjt_status kjti_input_blame(const kjti_input *input, kjt_status status, kjt_error *err)
{
    if (status != KJT_OK && input->name)
        kjti_prefix_error(err, "%s", *input->name);
    return status;
}

kjt_status kjti_peek_row(kjti_input *input, kjti_cursor *cursor, kjti_row *row, kjt_error *err)
{
    kjt_error failure;
    do {
        const kjt_status status = kjti_split_row(&input->splitter, cursor, row, &failure);
        /* A later row may pass a limit only under the wrong separator. If not, reading will report it. */
        if (status == KJT_ERR_LIMIT && cursor->next != input->cursor.next)
            row->count = 0;
        else if (status != KJT_OK)
            return kjti_fail(err, status, "%s", failure.message);
    } while (row->count > 0 && (row->fault || kjti_row_is_empty(row)));
    return KJT_OK;
}

kjt_status kjti_measure(kjti_input *input, int64_t min_width, kjti_shape *shape, kjt_error *err)
{
    int64_t widths[MEASURED_ROWS] = {0};
    *shape = (kjti_shape){0};
    kjti_cursor cursor = input->cursor;
    for (int64_t seen = 0; seen < MEASURED_ROWS; seen++) {
        kjti_row row;
        KJTI_TRY(kjti_peek_row(input, &cursor, &row, err));
        if (row.count == 0)
            break;
        if (row.count < min_width)
            continue;
        widths[shape->num_rows++] = row.count;
        int64_t alike = 0;
        for (int64_t i = 0; i < shape->num_rows; i++)
            alike += widths[i] == row.count;
        /* On a tie, the earlier width wins, unless it is that of a title. */
        if (alike > shape->at_width || (alike == shape->at_width && shape->width == 1)) {
            shape->width = row.count;
            shape->at_width = alike;
        }
        shape->widest = kjti_max(shape->widest, row.count);
    }
    return KJT_OK;
}

bool kjti_is_title(const kjti_row *row, int64_t width)
{
    int64_t filled = 0;
    for (int64_t i = 0; i < row->count; i++)
        filled += kjti_trim(row->cells[i]).size > 0;
    /* pandas leaves the first name of a header empty, but not the last. */
    return 2 * filled <= width && (row->count < width || kjti_trim(row->cells[row->count - 1]).size == 0);
}
