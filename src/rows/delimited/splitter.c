#include "rows/delimited/splitter.h"

#include "core/error.h"

typedef char bytes16 __attribute__((vector_size(16)));
typedef uint64_t words2 __attribute__((vector_size(16)));

void kjti_splitter_free(kjti_splitter *splitter)
{
    kjti_buffer_free(&splitter->cells);
    kjti_buffer_free(&splitter->unescaped);
}

static inline bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

/* The first such character or line end, or end. Most cells take one step of 16 bytes. */
static inline const char *find_stop(const char *next, const char *end, char separator)
{
    for (; end - next >= (int64_t)sizeof(bytes16); next += sizeof(bytes16)) {
        bytes16 bytes;
        memcpy(&bytes, next, sizeof bytes);
        const words2 hits = (words2)((bytes == separator) | (bytes == '\n') | (bytes == '\r'));
        if (hits[0])
            return next + __builtin_ctzll(hits[0]) / 8;
        if (hits[1])
            return next + 8 + __builtin_ctzll(hits[1]) / 8;
    }
    while (next < end && *next != separator && !is_line_end(*next))
        next++;
    return next;
}

static inline const char *find_cell_end(const char *next, const char *end, const kjti_separator *separator)
{
    for (;; next++) {
        next = find_stop(next, end, separator->text[0]);
        if (separator->size == 1 || next == end || is_line_end(*next) ||
            kjti_is_separator_at(separator, next, end))
            return next;
    }
}

static inline const char *skip_blanks(const char *next, const char *end, const kjti_separator *separator)
{
    while (next < end && kjti_is_blank(*next) && !kjti_is_separator_at(separator, next, end))
        next++;
    return next;
}

static bool is_escape(const kjti_splitter *splitter, const char *at, const char *end)
{
    const char escape = (char)(splitter->escape ? splitter->escape : splitter->quote);
    return *at == escape && at + 1 < end && (at[1] == splitter->quote || at[1] == escape);
}

/* The quote that closes a cell whose text begins at next, or NULL. Notes whether there are escapes. */
static const char *find_closing_quote(const kjti_splitter *splitter, const char *next, const char *end,
                                      bool *escapes)
{
    const bool doubled = !splitter->escape || splitter->escape == splitter->quote;
    for (; next < end; next++) {
        if (doubled && !(next = memchr(next, splitter->quote, (size_t)(end - next))))
            break;
        if (is_escape(splitter, next, end)) {
            *escapes = true;
            next++;
        } else if (*next == splitter->quote) {
            return next;
        }
    }
    return NULL;
}

static kjt_status unescape(kjti_splitter *splitter, const char *end_of_text, kjti_span *cell, kjt_error *err)
{
    /* Room for the whole row at once, so that earlier cells never move. */
    kjti_buffer *unescaped = &splitter->unescaped;
    if (unescaped->size == 0)
        KJTI_TRY(kjti_buffer_reserve(unescaped, end_of_text - cell->data, err));
    const int64_t before = unescaped->size;
    for (int64_t i = 0; i < cell->size; i++) {
        i += is_escape(splitter, cell->data + i, cell->data + cell->size);
        unescaped->data[unescaped->size++] = cell->data[i];
    }
    *cell = (kjti_span){unescaped->data + before, unescaped->size - before};
    return KJT_OK;
}

/* Reads the cell whose quote opens at open, or sets the row's fault. Where more text could change the result,
 * the cell stops at the cursor's end. */
static kjt_status take_quoted(kjti_splitter *splitter, const kjti_cursor *cursor, const char *open,
                              kjti_span *cell, const char **stop, kjti_record *row, kjt_error *err)
{
    const char *const end = cursor->end;
    bool escapes = false;
    const char *close = find_closing_quote(splitter, open + 1, end, &escapes);
    *stop = close ? skip_blanks(close + 1, end, &splitter->separator) : end;
    /* The text may stop in the middle of a separator. */
    if (!cursor->final && end - *stop < splitter->separator.size && find_stop(*stop, end, '\n') == end)
        *stop = end;
    if (close &&
        (*stop == end || kjti_is_separator_at(&splitter->separator, *stop, end) || is_line_end(**stop))) {
        *cell = (kjti_span){open + 1, close - open - 1};
        return escapes ? unescape(splitter, end, cell, err) : KJT_OK;
    }

    *cell = (kjti_span){open, 0};
    const char *line_end = find_stop(open, end, '\n');
    if (close && close > line_end)
        row->fault = "a quote opens here, and the next one, on a later line, does not end the field";
    else if (close)
        row->fault = "text follows the closing quote";
    else if (cursor->final || end - open > KJT_MAX_ROW_BYTES)
        row->fault = "a quote opens here and is not closed";
    if (row->fault)
        *stop = line_end;
    return KJT_OK;
}

enum {
    BLOCK = 64
};

/* A bit for each byte of a block that is a or b. */
static inline uint64_t find_all(const char *block, char a, char b)
{
    uint64_t found = 0;
    for (int i = 0; i < BLOCK; i += sizeof(bytes16)) {
        bytes16 bytes;
        memcpy(&bytes, block + i, sizeof bytes);
        const bytes16 hits = (bytes == a) | (bytes == b);
#ifdef __SSE2__
        found |= (uint64_t)__builtin_ia32_pmovmskb128(hits) << i;
#else
        const words2 packed = ((words2)hits & 0x8080808080808080) * 0x0002040810204081 >> 56;
        found |= (packed[0] | packed[1] << 8) << i;
#endif
    }
    return found;
}

/* The usual row, a block at a time: it has no quote, fits the cells' buffer and is not near the end of the
 * text. Returns its line end, or NULL if it is no such row. It is inlined so that a separator of one byte
 * pays nothing for longer ones. */
__attribute__((always_inline)) static inline const char *
take_plain_cells(kjti_splitter *splitter, const kjti_cursor *cursor, int separator_size, kjti_record *row)
{
    const char separator = splitter->separator.text[0];
    kjti_span *cells = (kjti_span *)splitter->cells.data;
    const int64_t capacity = kjti_min(splitter->cells.capacity / (int64_t)sizeof *cells, KJT_MAX_KEYS);
    const char *start = cursor->next;
    int64_t count = 0;
    for (const char *block = start; cursor->end - block >= BLOCK && capacity - count >= BLOCK;
         block += BLOCK) {
        const uint64_t line_ends = find_all(block, '\n', '\r');
        const uint64_t in_row = line_ends ^ (line_ends - 1);
        if (splitter->quote && find_all(block, splitter->quote, splitter->quote) & in_row)
            return NULL;
        for (uint64_t stops = (find_all(block, separator, separator) | line_ends) & in_row; stops;
             stops &= stops - 1) {
            const char *stop = block + __builtin_ctzll(stops);
            if (separator_size > 1 && !is_line_end(*stop) &&
                (stop < start || !kjti_is_separator_at(&splitter->separator, stop, cursor->end)))
                continue;
            cells[count++] = (kjti_span){start, stop - start};
            start = stop + separator_size;
        }
        if (line_ends) {
            row->cells = cells;
            row->count = count;
            return block + __builtin_ctzll(line_ends);
        }
    }
    return NULL;
}

/* Fills in the row's cells, and finds the line end, or the end of the text, where it stops. */
static kjt_status take_cells(kjti_splitter *splitter, const kjti_cursor *cursor, kjti_record *row,
                             const char **row_end, kjt_error *err)
{
    const char *const end = cursor->end;
    const kjti_separator *separator = &splitter->separator;
    int64_t count = 0;
    for (const char *next = cursor->next;;) {
        if (count == KJT_MAX_KEYS)
            return kjti_fail(err, KJT_ERR_LIMIT, "line %" PRId64 ": the row has more than %d fields",
                             cursor->line, KJT_MAX_KEYS);
        /* With a block's room to spare, the next row like this one can be taken as a plain one. */
        splitter->cells.size = count * (int64_t)sizeof(kjti_span);
        KJTI_TRY(kjti_buffer_reserve(&splitter->cells, BLOCK * sizeof(kjti_span), err));
        kjti_span *cells = (kjti_span *)splitter->cells.data;
        const char *stop = NULL;
        /* A quote counts only at the start of a cell: 5" is a length. */
        const char *first = skip_blanks(next, end, separator);
        if (first < end && *first == splitter->quote && splitter->quote) {
            splitter->saw_quote = true;
            KJTI_TRY(take_quoted(splitter, cursor, first, &cells[count++], &stop, row, err));
        } else {
            stop = find_cell_end(next, end, separator);
            cells[count++] = (kjti_span){next, stop - next};
        }
        if (stop == end || is_line_end(*stop)) {
            row->cells = cells;
            row->count = count;
            *row_end = stop;
            return KJT_OK;
        }
        next = stop + separator->size;
    }
}

/* Drops the cells that are empty and not in quotes, but leaves a blank line its one. */
static void merge_runs(kjti_splitter *splitter, const char *row_end, kjti_record *row)
{
    kjti_span *cells = (kjti_span *)splitter->cells.data;
    int64_t kept = 0;
    for (int64_t i = 0; i < row->count; i++)
        if (cells[i].size > 0 || (cells[i].data < row_end && *cells[i].data != ' '))
            cells[kept++] = cells[i];
    row->count = kjti_max(kept, 1);
}

static void pass_line_end(kjti_cursor *cursor, const char *stop)
{
    const int64_t left = cursor->end - stop;
    cursor->next = stop + (left >= 2 && stop[0] == '\r' && stop[1] == '\n' ? 2 : left > 0);
}

kjt_status kjti_split_record(kjti_splitter *splitter, kjti_cursor *cursor, kjti_record *row, kjt_error *err)
{
    *row = (kjti_record){.line = cursor->line};
    if (cursor->next == cursor->end)
        return KJT_OK;
    splitter->unescaped.size = 0;
    splitter->saw_quote = false;
    kjti_cursor from = *cursor;
    from.next = kjti_without_bom((kjti_span){from.next, from.end - from.next}).data;
    const int size = splitter->separator.size;
    const char *stop =
        size == 1 ? take_plain_cells(splitter, &from, 1, row) : take_plain_cells(splitter, &from, size, row);
    if (!stop)
        KJTI_TRY(take_cells(splitter, &from, row, &stop, err));
    if (splitter->separator.merges_runs)
        merge_runs(splitter, stop, row);
    row->after_bom = from.next != cursor->next;
    row->text = (kjti_span){from.next, stop - from.next};
    if (row->text.size > KJT_MAX_ROW_BYTES)
        return kjti_fail(err, KJT_ERR_LIMIT,
                         "line %" PRId64 ": the row is longer than the limit of %d bytes%s", row->line,
                         KJT_MAX_ROW_BYTES, splitter->saw_quote ? ", or leaves a quote open" : "");

    const int64_t left = cursor->end - stop;
    if (!cursor->final && (left == 0 || (left == 1 && *stop == '\r'))) {
        *row = (kjti_record){.line = cursor->line};
        return KJT_OK;
    }
    row->extra_lines = splitter->saw_quote ? kjti_count_lines(from.next, stop) : 0;
    cursor->line += 1 + row->extra_lines;
    pass_line_end(cursor, stop);
    return KJT_OK;
}

void kjti_rewind_to_second_line(const kjti_record *row, kjti_cursor *cursor)
{
    cursor->line = row->line + 1;
    pass_line_end(cursor, find_stop(row->text.data, cursor->end, '\n'));
}
