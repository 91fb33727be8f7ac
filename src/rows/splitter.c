/* libcsv reads quoted cells. Plain ones need no copy, and are sliced where they lie. */
#include "rows/splitter.h"

#include <kjt/reader.h>

typedef char bytes16 __attribute__((vector_size(16)));
typedef uint64_t words2 __attribute__((vector_size(16)));

typedef enum outcome {
    CELL_ENDED,
    CELL_OPEN, /* the text ran out inside quotes */
    CELL_MALFORMED,
} outcome;

void kjti_splitter_free(kjti_splitter *splitter)
{
    kjti_buffer_free(&splitter->cells);
    kjti_buffer_free(&splitter->unquoted);
    if (splitter->has_parser)
        csv_free(&splitter->parser);
}

int64_t kjti_count_lines(const char *text, const char *end)
{
    int64_t lines = 0;
    for (; text < end; text++)
        lines += *text == '\n' || (*text == '\r' && (text + 1 == end || text[1] != '\n'));
    return lines;
}

static inline bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

/* The first separator or line end, or end. Most cells take one step of 16 bytes. */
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

/* A quote counts only at the start of a cell: 5" is a length. */
static inline bool opens_quote(const kjti_splitter *splitter, const char *next, const char *end)
{
    while (next < end && kjti_is_blank(*next) && *next != splitter->separator)
        next++;
    return next < end && *next == splitter->quote && splitter->quote;
}

static void keep_cell(void *cell, size_t size, void *context)
{
    kjti_splitter *splitter = context;
    kjti_buffer_put(&splitter->unquoted, cell, (int64_t)size);
    splitter->cell_ended = true;
}

/* Reads the quoted cell at start onto the end of splitter->unquoted, and finds its stop. */
static kjt_status read_quoted(kjti_splitter *splitter, const char *start, const char *end, const char **stop,
                              outcome *result, kjt_error *err)
{
    struct csv_parser *parser = &splitter->parser;
    if (!splitter->has_parser)
        splitter->has_parser = csv_init(parser, CSV_STRICT) == 0;
    (void)csv_fini(parser, NULL, NULL, NULL);
    csv_set_delim(parser, (unsigned char)splitter->separator);
    csv_set_quote(parser, (unsigned char)splitter->quote);
    splitter->cell_ended = false;
    *result = CELL_OPEN;

    /* libcsv reads all that it is given, so it gets one possible end of the cell at a time. */
    for (const char *next = start; *result == CELL_OPEN; next = *stop + 1) {
        *stop = find_stop(next, end, splitter->separator);
        const size_t size = (size_t)(*stop - next);
        csv_set_blk_size(parser, (size_t)(*stop - start) + 256); /* so that its buffer doubles */
        if (csv_parse(parser, next, size, keep_cell, NULL, splitter) != size ||
            csv_parse(parser, *stop < end ? *stop : "\n", 1, keep_cell, NULL, splitter) != 1)
            *result = CELL_MALFORMED;
        else if (splitter->cell_ended)
            *result = CELL_ENDED;
        else if (*stop == end)
            break;
    }
    if (*result == CELL_MALFORMED && csv_error(parser) != CSV_EPARSE)
        return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while reading a quoted field");
    return KJT_OK;
}

/* Reads the quoted cell at start, or sets the row's fault. Where more text could change the result, the cell
 * stops at the cursor's end. */
static kjt_status take_quoted(kjti_splitter *splitter, const kjti_cursor *cursor, const char *start,
                              kjti_span *cell, const char **stop, kjti_row *row, kjt_error *err)
{
    /* Room for the whole row at once, so that earlier cells never move. */
    if (splitter->unquoted.size == 0)
        KJTI_TRY(kjti_buffer_reserve(&splitter->unquoted, cursor->end - start, err));
    const int64_t before = splitter->unquoted.size;
    outcome result = CELL_OPEN;
    KJTI_TRY(read_quoted(splitter, start, cursor->end, stop, &result, err));
    *cell = (kjti_span){splitter->unquoted.data + before, splitter->unquoted.size - before};

    if (result == CELL_MALFORMED && *stop > find_stop(start, cursor->end, KJTI_NO_SEPARATOR))
        row->fault = "a quote opens here, and the next one, on a later line, does not end the field";
    else if (result == CELL_MALFORMED)
        row->fault = "text follows the closing quote";
    else if (result == CELL_OPEN && (cursor->final || cursor->end - start > KJT_MAX_ROW_BYTES))
        row->fault = "a quote opens here and is not closed";
    if (row->fault)
        *stop = find_stop(start, cursor->end, KJTI_NO_SEPARATOR);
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
 * text. Returns its line end, or NULL if it is no such row. */
static const char *take_plain_cells(kjti_splitter *splitter, const kjti_cursor *cursor, kjti_row *row)
{
    const char separator = splitter->separator;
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
            cells[count++] = (kjti_span){start, stop - start};
            start = stop + 1;
        }
        if (line_ends) {
            row->cells = cells;
            row->count = count;
            return start - 1;
        }
    }
    return NULL;
}

/* Fills in the row's cells, and finds the line end, or the end of the text, where it stops. */
static kjt_status take_cells(kjti_splitter *splitter, const kjti_cursor *cursor, kjti_row *row,
                             const char **row_end, kjt_error *err)
{
    const char *const end = cursor->end;
    const char separator = splitter->separator;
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
        if (opens_quote(splitter, next, end)) {
            KJTI_TRY(take_quoted(splitter, cursor, next, &cells[count++], row_end, row, err));
            stop = *row_end;
        } else {
            stop = find_stop(next, end, separator);
            cells[count++] = (kjti_span){next, stop - next};
        }
        if (stop == end || is_line_end(*stop)) {
            row->cells = cells;
            row->count = count;
            *row_end = stop;
            return KJT_OK;
        }
        next = stop + 1;
    }
}

kjt_status kjti_split_row(kjti_splitter *splitter, kjti_cursor *cursor, kjti_row *row, kjt_error *err)
{
    *row = (kjti_row){.line = cursor->line};
    if (cursor->next == cursor->end)
        return KJT_OK;
    splitter->unquoted.size = 0;
    const char *stop = take_plain_cells(splitter, cursor, row);
    if (!stop)
        KJTI_TRY(take_cells(splitter, cursor, row, &stop, err));
    row->text = (kjti_span){cursor->next, stop - cursor->next};
    if (row->text.size > KJT_MAX_ROW_BYTES)
        return kjti_fail(err, KJT_ERR_LIMIT,
                         "line %" PRId64 ": the row is longer than the limit of %d bytes%s", row->line,
                         KJT_MAX_ROW_BYTES, splitter->unquoted.data ? ", or leaves a quote open" : "");

    const int64_t left = cursor->end - stop;
    if (!cursor->final && (left == 0 || (left == 1 && *stop == '\r'))) {
        *row = (kjti_row){.line = cursor->line};
        return KJT_OK;
    }
    cursor->line += 1 + (splitter->unquoted.size > 0 ? kjti_count_lines(cursor->next, stop) : 0);
    cursor->next = stop + (left >= 2 && stop[0] == '\r' && stop[1] == '\n' ? 2 : left > 0);
    return KJT_OK;
}
