#include "rows/propose/excerpt.h"

#include <stdio.h>

#include "rows/header.h"

enum {
    MOST_ROWS = 250000,
    MOST_CELLS = 3000000,
    MOST_BYTES = 24 << 20,
};

void kjti_excerpt_free(kjti_excerpt *excerpt)
{
    kjt_free(excerpt->headings);
    kjti_buffer_free(&excerpt->lexer.scratch);
    kjti_buffer_free(&excerpt->text);
    kjti_buffer_free(&excerpt->cell_ends);
    kjti_buffer_free(&excerpt->rows);
}

/* ---- Names ---- */

static kjt_status name_column(kjti_header *header, int64_t index, kjti_heading *heading, kjt_error *err)
{
    const kjti_span name = index < header->count ? kjti_trim(header->given[index]) : kjti_span_of("");
    if (!kjti_is_utf8(name))
        return kjti_refuse_encoding(name, err);
    int64_t position = KJTI_MISSING;
    if (name.size > 0 && name.size <= KJTI_MAX_HEADING && !memchr(name.data, 0, (size_t)name.size)) {
        kjti_copy(heading->name, name.data, name.size);
        KJTI_TRY(kjti_header_find(header, heading->name, &position, err));
    }
    heading->by_name = position == index;
    if (heading->by_name)
        return KJT_OK;
    size_t used = strlen(heading->name);
    used += (size_t)snprintf(heading->name + used, sizeof heading->name - used, "%s%" PRId64,
                             used ? "#" : "c", index);
    /* The made-up name must not be another column's. */
    for (; header->count > 0 && used <= KJTI_MAX_HEADING; heading->name[used++] = '_') {
        KJTI_TRY(kjti_header_find(header, heading->name, &position, err));
        if (position == KJTI_MISSING)
            break;
    }
    return KJT_OK;
}

kjt_status kjti_excerpt_name(kjti_excerpt *excerpt, int64_t num_columns, const kjti_span *names,
                             int64_t count, kjt_error *err)
{
    KJTI_TRY(kjti_check_proposed_columns(num_columns, err));
    if (!(excerpt->headings = kjti_alloc_zeroed(num_columns, sizeof *excerpt->headings, err)))
        return KJT_ERR_NO_MEMORY;
    excerpt->num_columns = num_columns;
    kjti_header header = {0};
    kjt_status status = count > 0 ? kjti_header_fill(&header, names, count, err) : KJT_OK;
    for (int64_t i = 0; status == KJT_OK && i < num_columns; i++)
        status = name_column(&header, i, &excerpt->headings[i], err);
    kjti_header_free(&header);
    return status;
}

/* ---- Rows ---- */

static int64_t count_cells(const kjti_excerpt *excerpt)
{
    return excerpt->cell_ends.size / (int64_t)sizeof(uint32_t);
}

kjt_status kjti_excerpt_add_row(kjti_excerpt *excerpt, int64_t line, kjt_error *err)
{
    const kjti_excerpt_row row = {(int32_t)count_cells(excerpt), 0, line};
    KJTI_TRY(kjti_buffer_append(&excerpt->rows, &row, sizeof row, err));
    excerpt->num_rows++;
    return KJT_OK;
}

static kjt_status add_text(kjti_excerpt *excerpt, kjti_span text, kjt_error *err)
{
    KJTI_TRY(kjti_check_count(excerpt->text.size + text.size, 8 * (int64_t)MOST_BYTES,
                              "the size in bytes of the rows to propose a spec from", err));
    KJTI_TRY(kjti_buffer_append(&excerpt->text, text.data, text.size, err));
    ((uint32_t *)excerpt->cell_ends.data)[count_cells(excerpt) - 1] = (uint32_t)excerpt->text.size;
    return KJT_OK;
}

kjt_status kjti_excerpt_add_cell(kjti_excerpt *excerpt, kjti_span text, kjt_error *err)
{
    KJTI_TRY(kjti_buffer_append(&excerpt->cell_ends, &(uint32_t){0}, sizeof(uint32_t), err));
    ((kjti_excerpt_row *)excerpt->rows.data)[excerpt->num_rows - 1].num_cells++;
    return add_text(excerpt, kjti_trim(text), err);
}

kjt_status kjti_excerpt_add_item(kjti_excerpt *excerpt, kjti_span text, kjt_error *err)
{
    const int64_t row = excerpt->num_rows - 1;
    if (kjti_excerpt_cell(excerpt, row, kjti_excerpt_row_at(excerpt, row)->num_cells - 1).size > 0)
        KJTI_TRY(add_text(excerpt, kjti_span_of(KJTI_BETWEEN_ITEMS), err));
    return add_text(excerpt, kjti_trim(text), err);
}

void kjti_excerpt_count_bad_row(kjti_excerpt *excerpt, const kjt_error *fault)
{
    if (excerpt->num_bad_rows++ == 0)
        excerpt->first_bad_row = *fault;
}

bool kjti_excerpt_has_reached(const kjti_excerpt *excerpt, int64_t percent)
{
    return 100 * (excerpt->num_rows + excerpt->num_bad_rows) >= percent * MOST_ROWS ||
           100 * count_cells(excerpt) >= percent * MOST_CELLS ||
           100 * excerpt->text.size >= percent * MOST_BYTES;
}
