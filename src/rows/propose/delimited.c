#include "rows/propose/delimited.h"

#include "rows/propose/first_row.h"
#include "text/numbers.h"

enum {
    CHECKED_LINES = 200
};

typedef struct loading {
    kjti_excerpt *excerpt;
    kjti_table_shape shape;
    kjti_span header;
    bool rows_span_lines;
} loading;

static bool is_title(const loading *from, const kjti_record *row)
{
    const kjti_grid *grid = &from->shape.grid;
    if (grid->is_ragged)
        return false;
    return kjti_is_title(row, grid->width) ||
           (row->count < grid->width && !(from->excerpt->file.flags & KJT_READ_PAD_SHORT_ROWS));
}

/* What was passed over as a title may be a header, above rows that have too many fields. */
static kjt_status try_narrow_header(kjti_table_shape *shape, kjti_cursor *first, kjti_header_verdict *verdict,
                                    kjt_error *err)
{
    kjti_cursor cursor = shape->preview.start;
    kjti_record row;
    kjti_header_verdict narrow;
    KJTI_TRY(kjti_peek_row(&shape->preview, &cursor, &row, err));
    if (row.count == 0 || kjti_is_title(&row, shape->grid.width))
        return KJT_OK;
    KJTI_TRY(kjti_judge_first_row(shape, shape->preview.start, &narrow, err));
    if (narrow.is_header && narrow.is_sure) {
        *verdict = narrow;
        *first = shape->preview.start;
        shape->grid.width = row.count;
    }
    return KJT_OK;
}

/* Names the columns, and leaves the cursor at the first row of data. */
static kjt_status read_header(loading *from, uint64_t flags, kjti_cursor *cursor, kjt_error *err)
{
    kjti_excerpt *excerpt = from->excerpt;
    kjti_table_shape *shape = &from->shape;
    kjti_cursor first;
    kjti_record row;
    do {
        first = *cursor;
        KJTI_TRY(kjti_peek_row(&shape->preview, cursor, &row, err));
    } while (row.count > 0 && is_title(from, &row));
    if (row.count == 0)
        first = shape->preview.start;
    kjti_header_verdict verdict = {flags & KJT_PROPOSE_HEADER, true};
    if (!(flags & (KJT_PROPOSE_HEADER | KJT_PROPOSE_NO_HEADER)))
        KJTI_TRY(kjti_judge_first_row(shape, first, &verdict, err));
    if (!verdict.is_header && !(flags & KJT_PROPOSE_NO_HEADER) && first.next != shape->preview.start.next)
        KJTI_TRY(try_narrow_header(shape, &first, &verdict, err));
    excerpt->has_header = verdict.is_header;
    excerpt->unsure_of_header = !verdict.is_sure;
    /* Without names to find, a reader could not tell which separator is meant. */
    if (shape->has_rival && !verdict.is_header)
        excerpt->file.separator = excerpt->separator;

    *cursor = verdict.is_header ? first : shape->preview.start;
    row = (kjti_record){0};
    if (verdict.is_header)
        KJTI_TRY(kjti_peek_row(&shape->preview, cursor, &row, err));
    from->header = row.text;
    shape->grid.header_line = row.line;
    /* A short header names the history last. */
    if (shape->grid.is_ragged && row.count > shape->rest && row.count <= shape->rest + 4)
        shape->grid.width = shape->rest = row.count - 1;
    else if (!shape->grid.is_ragged && row.count > shape->grid.width &&
             !kjti_only_spaces_follow(&shape->grid, &row))
        shape->grid.width = row.count;
    KJTI_TRY(
        kjti_excerpt_name(excerpt, shape->grid.width + shape->grid.is_ragged, row.cells, row.count, err));
    for (int64_t i = 0; i < excerpt->num_columns; i++) {
        kjti_heading *heading = &excerpt->headings[i];
        heading->holds_text = true;
        heading->is_rest = heading->holds_lists = i == shape->grid.width;
    }
    return KJT_OK;
}

static kjt_status refuse_grouping(const loading *from, const kjti_record *row, kjt_error *err)
{
    static const kjti_lexer unsure = {.decimal = '.', .unsure_of_decimal = true};
    for (int64_t i = 0; i < kjti_min(row->count, from->shape.grid.width); i++) {
        const kjti_span cell = kjti_trim(row->cells[i]);
        if (kjti_may_be_grouped(cell, '.') && kjti_parse_number(&unsure, cell, &(double){0}, err) != KJT_OK) {
            kjti_prefix_error(err, "line %" PRId64 ", column '%s'", row->line,
                              from->excerpt->headings[i].name);
            return KJT_ERR_FORMAT;
        }
    }
    return KJT_OK;
}

static kjt_status add_row(loading *from, const kjti_record *row, int64_t line, kjt_error *err)
{
    kjti_excerpt *excerpt = from->excerpt;
    const kjti_grid *grid = &from->shape.grid;
    if (from->shape.points_may_group && line > 0)
        KJTI_TRY(refuse_grouping(from, row, err));
    excerpt->num_short_rows += row->count < grid->width;
    KJTI_TRY(kjti_excerpt_add_row(excerpt, line, err));
    for (int64_t i = 0; i < kjti_min(row->count, excerpt->num_columns); i++)
        KJTI_TRY(kjti_excerpt_add_cell(excerpt, row->cells[i], err));
    for (int64_t i = excerpt->num_columns; grid->is_ragged && i < row->count; i++)
        KJTI_TRY(kjti_excerpt_add_item(excerpt, row->cells[i], err));
    return KJT_OK;
}

static kjt_status take_rows(void *context, kjti_cursor *text, bool is_start, int64_t percent, kjt_error *err)
{
    loading *from = context;
    kjti_grid grid = from->shape.grid;
    /* A later passage may begin inside a quoted field. */
    while ((is_start || !from->rows_span_lines) && !kjti_excerpt_has_reached(from->excerpt, percent)) {
        kjti_record row;
        kjt_error fault;
        KJTI_TRY(kjti_split_record(&from->shape.preview.splitter, text, &row, err));
        if (row.count == 0)
            break;
        if (kjti_record_is_empty(&row) || (grid.width > 1 && kjti_span_equal(row.text, from->header)))
            continue;
        from->rows_span_lines |= row.extra_lines > 0;
        /* A line with no separator at all is a remark, and not a row that lacks its last fields. */
        grid.pad = row.count > 1 || from->excerpt->file.flags & KJT_READ_PAD_SHORT_ROWS;
        if (kjti_row_of_record(&grid, &row, &(kjti_row){0}, &fault) == KJT_OK)
            KJTI_TRY(add_row(from, &row, is_start ? row.line : 0, err));
        else if (is_start)
            kjti_excerpt_count_bad_row(from->excerpt, &fault);
    }
    return KJT_OK;
}

static int64_t count_of(kjti_span text, char mark)
{
    int64_t count = 0;
    for (int64_t i = 0; i < text.size; i++)
        count += text.data[i] == mark;
    return count;
}

/* One column whose cells all have some mark equally often is a table with a separator of its own. */
static kjt_status refuse_unknown_separator(const loading *from, kjt_error *err)
{
    const kjti_excerpt *excerpt = from->excerpt;
    for (const char *mark = "#~^:!$%&*+=@\\\x02\x03\x1e\x1f"; *mark && excerpt->num_rows > 1; mark++) {
        const int64_t count = count_of(kjti_excerpt_cell(excerpt, 0, 0), *mark);
        bool is_even = count > 0 && (!excerpt->has_header || count_of(from->header, *mark) == count);
        for (int64_t row = 1; is_even && row < kjti_min(excerpt->num_rows, CHECKED_LINES); row++)
            is_even = count_of(kjti_excerpt_cell(excerpt, row, 0), *mark) == count;
        if (is_even)
            return kjti_fail(err, KJT_ERR_FORMAT,
                             "no usual separator makes columns of the rows, but each has %" PRId64
                             " of '%c' (byte %d); give --separator",
                             count, *mark, *mark);
    }
    return KJT_OK;
}

static kjt_status load(loading *from, kjti_passages *passages, uint64_t flags, kjt_error *err)
{
    kjti_excerpt *excerpt = from->excerpt;
    excerpt->is_delimited = true;
    KJTI_TRY(kjti_find_dialect(passages, &from->shape, excerpt, err));
    KJTI_TRY(kjti_check_proposed_columns(from->shape.grid.width, err));
    kjti_cursor body = from->shape.preview.start;
    KJTI_TRY(read_header(from, flags, &body, err));
    KJTI_TRY(kjti_find_decimal(passages, &from->shape, body, excerpt, err));
    KJTI_TRY(kjti_take_passages(passages, body, take_rows, from, excerpt, err));
    return excerpt->separator ? KJT_OK : refuse_unknown_separator(from, err);
}

kjt_status kjti_load_delimited(kjti_passages *passages, uint64_t flags, kjti_excerpt *excerpt, kjt_error *err)
{
    loading from = {excerpt};
    const kjt_status status = load(&from, passages, flags, err);
    kjti_splitter_free(&from.shape.preview.splitter);
    return status;
}
