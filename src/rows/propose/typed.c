#include "rows/propose/typed.h"

#include <stdio.h>

#include "rows/input.h"
#include "text/spelling.h"

enum {
    MOST_PARTS = 16,
};

typedef struct loading {
    kjti_excerpt *excerpt;
    kjt_spec *spec; /* without columns */
    kjti_input input;
} loading;

static kjti_span text_of(const kjti_value *value, kjti_heading *heading, char room[KJTI_VALUE_TEXT])
{
    int64_t id = 0;
    heading->holds_text |= value->kind == KJTI_TEXT;
    heading->holds_times |= value->kind == KJTI_TIME;
    if ((value->kind == KJTI_FLOAT || value->kind == KJTI_DOUBLE) && kjti_has_value(value))
        heading->is_rounded =
            heading->is_rounded || kjti_id_of_value(&(kjti_id_rule){0}, NULL, value, &id, NULL) != KJT_OK;
    return kjti_value_text(value, room);
}

static kjt_status add_cell(kjti_excerpt *excerpt, const kjti_cell *cell, kjti_heading *heading,
                           kjt_error *err)
{
    char room[KJTI_VALUE_TEXT];
    if (cell->kind == KJTI_CELL_VALUE)
        return kjti_excerpt_add_cell(excerpt, text_of(&cell->value, heading, room), err);
    heading->holds_lists = true;
    heading->has_weights |= cell->kind == KJTI_CELL_LIST && cell->list.weight;
    KJTI_TRY(kjti_excerpt_add_cell(excerpt, kjti_span_of(""), err));
    for (int64_t i = 0; i < kjti_count_items(cell); i++) {
        kjti_value item;
        if (cell->kind == KJTI_CELL_LIST && cell->list.weight && !excerpt->is_sparse) {
            KJTI_TRY(cell->list.weight(cell->list.context, cell->list.first + i, &item, err));
            heading->lacks_weights |= !kjti_has_value(&item) || item.kind == KJTI_TEXT;
        }
        KJTI_TRY(kjti_read_item(cell, i, &item, err));
        KJTI_TRY(kjti_excerpt_add_item(excerpt, text_of(&item, heading, room), err));
    }
    return KJT_OK;
}

static kjt_status add_row(kjti_excerpt *excerpt, const kjti_row *row, int64_t line, kjt_error *err)
{
    KJTI_TRY(kjti_excerpt_add_row(excerpt, line, err));
    for (int64_t i = 0; i < kjti_min(row->count, excerpt->num_columns); i++) {
        const kjti_cell cell = kjti_cell_at(row, i);
        const kjt_status status = add_cell(excerpt, &cell, &excerpt->headings[i], err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "column '%s'", excerpt->headings[i].name);
            return status;
        }
    }
    return KJT_OK;
}

/* *ended is false if the excerpt filled up first. */
static kjt_status take_rows(loading *from, kjti_cursor *text, bool is_start, int64_t percent, bool *ended,
                            kjt_error *err)
{
    kjti_excerpt *excerpt = from->excerpt;
    for (*ended = false; !*ended && !kjti_excerpt_has_reached(excerpt, percent);) {
        kjti_row row = {0};
        kjt_error fault;
        const kjt_status status = from->input.format->next(from->input.state, text, &row, &fault);
        if (status != KJT_OK && row.kind != KJTI_BAD_ROW)
            return kjti_fail(err, status, "%s", fault.message);
        if (row.kind == KJTI_BAD_ROW && is_start)
            kjti_excerpt_count_bad_row(excerpt, &fault);
        if (row.kind == KJTI_SAMPLE_ROW)
            KJTI_TRY(add_row(excerpt, &row, is_start ? row.line : 0, err));
        *ended = row.kind == KJTI_NO_ROW;
    }
    return KJT_OK;
}

/* Sparse rows have no names, and are as wide as their highest field. */
static kjt_status measure_sparse(const kjti_input *input, int64_t *width, kjt_error *err)
{
    kjti_cursor text = input->window.cursor;
    for (kjti_row row = {KJTI_BLANK_ROW}; row.kind != KJTI_NO_ROW;) {
        kjt_error fault;
        row = (kjti_row){0};
        const kjt_status status = input->format->next(input->state, &text, &row, &fault);
        if (status != KJT_OK && row.kind != KJTI_BAD_ROW)
            return kjti_fail(err, status, "%s", fault.message);
        *width = kjti_max(*width, row.count);
    }
    return KJT_OK;
}

static kjt_status name_columns(kjti_excerpt *excerpt, const kjti_input *input, kjt_error *err)
{
    if (excerpt->is_sparse) {
        int64_t width = 2;
        KJTI_TRY(measure_sparse(input, &width, err));
        return kjti_excerpt_name(excerpt, width, NULL, 0, err);
    }
    const int64_t count = input->layout.num_names;
    kjti_span *names = kjti_alloc(count, sizeof *names, err);
    for (int64_t i = 0; names && i < count; i++)
        names[i] = kjti_span_of(input->layout.names[i]);
    const kjt_status status =
        names ? kjti_excerpt_name(excerpt, count, names, count, err) : KJT_ERR_NO_MEMORY;
    kjt_free(names);
    return status;
}

static kjt_status open_input(loading *from, const kjt_file_desc *file, kjt_error *err)
{
    kjti_excerpt *excerpt = from->excerpt;
    if (!from->spec)
        KJTI_TRY(kjt_spec_parse("{}", 2, &from->spec, err));
    kjti_input_close(&from->input);
    from->input.layout.reads_all = true;
    KJTI_TRY(kjti_input_open(&from->input, from->spec, file, err));
    excerpt->lexer.decimal = from->input.layout.decimal;
    excerpt->is_sparse = strncmp(file->format, "lib", 3) == 0;
    excerpt->has_header = !excerpt->is_sparse;
    return excerpt->headings ? KJT_OK : name_columns(excerpt, &from->input, err);
}

static kjt_status finish(loading *from, kjt_status status)
{
    kjti_input_close(&from->input);
    kjt_spec_free(from->spec);
    return status;
}

static kjt_status take_passage(void *context, kjti_cursor *text, bool is_start, int64_t percent,
                               kjt_error *err)
{
    return take_rows(context, text, is_start, percent, &(bool){false}, err);
}

kjt_status kjti_load_typed_text(kjti_passages *passages, kjti_excerpt *excerpt, kjt_error *err)
{
    loading from = {excerpt};
    const kjt_file_desc text = {sizeof text, .data = passages->start.data, .size = passages->start.size,
                                .format = excerpt->file.format};
    kjt_status status = open_input(&from, &text, err);
    if (status == KJT_OK)
        status = kjti_take_passages(passages, kjti_cursor_over(&passages->start), take_passage, &from,
                                    excerpt, err);
    return finish(&from, status);
}

static bool has_same_columns(const kjti_excerpt *excerpt, const kjti_layout *layout)
{
    bool same = layout->num_names == excerpt->num_columns;
    for (int64_t i = 0; same && i < layout->num_names; i++)
        same = !excerpt->headings[i].by_name || strcmp(excerpt->headings[i].name, layout->names[i]) == 0;
    return same;
}

kjt_status kjti_load_stored_parts(const kjti_part_list *parts, kjti_excerpt *excerpt, kjt_error *err)
{
    loading from = {excerpt};
    kjt_file_desc file = excerpt->file;
    const int64_t count = kjti_min(parts->count, MOST_PARTS);
    bool is_whole = count == parts->count;
    kjt_status status = KJT_OK;
    for (int64_t i = 0; status == KJT_OK && i < count; i++) {
        bool ended = false;
        file.path = kjti_part_path(parts, i * parts->count / count);
        status = open_input(&from, &file, err);
        if (status == KJT_OK && has_same_columns(excerpt, &from.input.layout))
            status = take_rows(&from, &from.input.window.cursor, true, 100 * (i + 1) / count, &ended, err);
        if (status != KJT_OK && parts->bytes > 0)
            kjti_prefix_error(err, "%s", file.path);
        is_whole &= ended;
    }
    excerpt->reach = is_whole ? KJTI_WHOLE_FILE : count > 1 ? KJTI_ACROSS_FILE : KJTI_START_OF_FILE;
    return finish(&from, status);
}
