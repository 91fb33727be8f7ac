#include "rows/delimited/grid.h"

#include "core/error.h"

/* ---- Quotes that swallow rows ---- */

/* The lines of a record, as they would be if the quotes that span lines were plain text. */
typedef struct plain_lines {
    const kjti_grid *grid;
    int64_t column;
    uint64_t id_columns; /* of the first 64, those with something like an id or a number in every line */
    uint64_t ids_in_line;
    bool fit;
} plain_lines;

static bool occurs_in_prose(const kjti_separator *separator)
{
    return separator->size <= 2 && strspn(separator->text, ",; ") == (size_t)separator->size;
}

static void take_field(plain_lines *lines, kjti_span field)
{
    field = kjti_trim(field);
    bool has_digit = false;
    for (int64_t i = 0; i < field.size; i++)
        has_digit |= kjti_is_digit(field.data[i]);
    if (has_digit && lines->column < 64 && !memchr(field.data, ' ', (size_t)field.size))
        lines->ids_in_line |= UINT64_C(1) << lines->column;
    lines->column++;
}

static void end_line(plain_lines *lines)
{
    const int64_t width = lines->grid->width;
    lines->fit &= lines->column == width || (lines->grid->is_ragged && lines->column > width) ||
                  (lines->grid->pad && !occurs_in_prose(&lines->grid->separator) && lines->column > 1 &&
                   lines->column < width);
    lines->id_columns &= lines->ids_in_line;
    lines->ids_in_line = 0;
    lines->column = 0;
}

static void take_spanning_cell(plain_lines *lines, kjti_span cell, const kjti_separator *separator)
{
    int64_t start = 0;
    for (int64_t at = 0; at < cell.size; at++) {
        const bool ends_line = cell.data[at] == '\n' || cell.data[at] == '\r';
        if (!ends_line && !kjti_is_separator_at(separator, cell.data + at, cell.data + cell.size))
            continue;
        const bool blank_line = ends_line && at == start && lines->column == 0 && at > 0;
        if (!blank_line && (at > start || !separator->merges_runs))
            take_field(lines, (kjti_span){cell.data + start, at - start});
        if (!blank_line && ends_line)
            end_line(lines);
        at += ends_line ? 0 : separator->size - 1;
        start = at + 1;
    }
    take_field(lines, kjti_span_from(cell, start));
}

bool kjti_swallows_rows(const kjti_grid *grid, const kjti_record *record)
{
    plain_lines lines = {grid, .id_columns = UINT64_MAX, .fit = true};
    for (const kjti_span *cell = record->cells; cell < record->cells + record->count; cell++) {
        if (kjti_count_lines(cell->data, cell->data + cell->size) > 0)
            take_spanning_cell(&lines, *cell, &grid->separator);
        else
            take_field(&lines, *cell);
    }
    end_line(&lines);
    /* Prose of several lines can have the right number of commas by chance, so that alone proves nothing. */
    return lines.fit && (lines.id_columns || !occurs_in_prose(&grid->separator));
}

kjt_status kjti_refuse_swallowing(const kjti_record *record, kjt_error *err)
{
    return kjti_fail(
        err, KJT_ERR_FORMAT,
        "line %" PRId64 ": a quote opens here and closes on line %" PRId64
        ", but each of those lines is a whole row; if quotes are plain text, use --quote none, and "
        "if the field does span lines, state how its quotes are escaped with --escape",
        record->line, record->line + record->extra_lines);
}

/* ---- Other faults ---- */

bool kjti_only_spaces_follow(const kjti_grid *grid, const kjti_record *record)
{
    const int64_t extra = record->count - grid->width;
    const char *end = record->text.data + record->text.size;
    bool only_spaces = kjti_separator_is(&grid->separator, ' ') && !grid->separator.merges_runs;
    for (int64_t i = 1; only_spaces && i <= extra; i++)
        only_spaces = end[-i] == ' ';
    return only_spaces;
}

static const char *advise_on_quotes(const kjti_grid *grid, const kjti_record *row)
{
    const char escaped[] = {'\\', grid->quote};
    if (grid->quote && !grid->states_escape && memmem(row->text.data, (size_t)row->text.size, escaped, 2))
        return "; if a backslash escapes quotes, as Spark writes them, use --escape '\\'";
    return grid->quote && memchr(row->text.data, grid->quote, (size_t)row->text.size)
               ? "; if quotes are plain text, use --quote none"
               : "";
}

static kjt_status refuse_quotes(const kjti_grid *grid, const kjti_record *row, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_FORMAT, "line %" PRId64 ", column %" PRId64 " (from 0): %s%s", row->line,
                     row->count - 1, row->fault, advise_on_quotes(grid, row));
}

static kjt_status refuse_width(const kjti_grid *grid, const kjti_record *row, kjt_error *err)
{
    const char *advice = "a field that contains the separator must be in quotes";
    if (kjti_separator_is(&grid->separator, ' ') && !grid->separator.merges_runs)
        advice = "each space separates two fields, since the first rows read that way";
    if (row->count < grid->width)
        advice = "if empty fields were cut from its end, use --pad-short-rows";
    const bool lacks_labels = !grid->header_line && row->count + grid->num_labels == grid->width;
    return kjti_fail(err, KJT_ERR_FORMAT,
                     "line %" PRId64 ", column %" PRId64 " (from 0): the row has %" PRId64
                     " field%s, but %s %" PRId64 "; %s%s%s",
                     row->line, kjti_min(row->count, grid->width), row->count, row->count == 1 ? "" : "s",
                     grid->is_ragged     ? "rows must have at least"
                     : grid->header_line ? "the header has"
                                         : "rows must have",
                     grid->width, advice, lacks_labels ? ", and if the file has no labels, --unlabeled" : "",
                     advise_on_quotes(grid, row));
}

kjt_status kjti_refuse_record(const kjti_grid *grid, const kjti_record *record, kjt_error *err)
{
    return record->fault ? refuse_quotes(grid, record, err) : refuse_width(grid, record, err);
}
