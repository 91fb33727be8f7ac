/* The delimited format: CSV, TSV and their kin. */
#include "rows/delimited/search.h"

typedef struct delimited {
    kjti_splitter splitter;
    kjti_grid grid;
    bool trusts_quotes;      /* the user has said how they are written */
    kjti_span header;        /* its text */
    kjti_buffer header_copy; /* holds that, unless this state is itself a copy */

    /* In a file of one column, blank lines are samples unless they end it. They wait until that is known. */
    int64_t blanks_ahead;
    bool blanks_are_samples;
} delimited;

static bool has_one_column(const delimited *file)
{
    return file->grid.width == 1 && !file->grid.is_ragged;
}

static kjt_status open_file(void *state, kjti_opening *opening, kjt_error *err)
{
    delimited *file = state;
    kjti_span header = {0};
    KJTI_TRY(kjti_search_first_rows(opening, &file->grid, &header, err));
    const kjti_window *window = opening->window;
    file->splitter = (kjti_splitter){file->grid.separator, file->grid.quote, window->dialect.escape};
    file->trusts_quotes = window->dialect.escape || window->quote_was_given;
    KJTI_TRY(kjti_buffer_append(&file->header_copy, header.data, header.size, err));
    file->header = (kjti_span){file->header_copy.data, header.size};
    opening->rows_stand_alone = !has_one_column(file);
    return KJT_OK;
}

static kjt_status next_of_table(delimited *file, kjti_cursor *text, kjti_row *row, kjt_error *err)
{
    kjti_record record;
    KJTI_TRY(kjti_split_record(&file->splitter, text, &record, err));
    if (record.count == 0)
        return KJT_OK;
    /* Files that were joined with cat have the header again. */
    if (kjti_record_is_empty(&record) || kjti_span_equal(record.text, file->header)) {
        row->kind = KJTI_BLANK_ROW;
        return KJT_OK;
    }
    if (record.extra_lines > 0 && !file->trusts_quotes && !record.fault &&
        kjti_swallows_rows(&file->grid, &record)) {
        kjti_rewind_to_second_line(&record, text);
        row->kind = KJTI_BAD_ROW;
        return kjti_refuse_swallowing(&record, err);
    }
    return kjti_row_of_record(&file->grid, &record, row, err);
}

static kjt_status next_of_column(delimited *file, kjti_cursor *text, kjti_row *row, kjt_error *err)
{
    while (!file->blanks_are_samples) {
        kjti_cursor ahead = *text;
        kjti_record record;
        KJTI_TRY(kjti_split_record(&file->splitter, &ahead, &record, err));
        if (record.count == 0) {
            if (text->final && file->blanks_ahead > 0) {
                file->blanks_ahead--;
                row->kind = KJTI_BLANK_ROW;
            }
            return KJT_OK;
        }
        /* Here a value may equal the header, so only a byte order mark shows that another file begins. */
        if (record.after_bom && file->header.size > 0 && kjti_span_equal(record.text, file->header)) {
            if (file->blanks_ahead > 0)
                file->blanks_ahead--;
            else
                *text = ahead;
            row->kind = KJTI_BLANK_ROW;
            return KJT_OK;
        }
        const bool blank = kjti_trim(record.text).size == 0;
        file->blanks_are_samples = !blank && file->blanks_ahead > 0;
        file->blanks_ahead += blank;
        if (!file->blanks_are_samples)
            *text = ahead;
        if (file->blanks_ahead == 0)
            return kjti_row_of_record(&file->grid, &record, row, err);
    }
    static const kjti_span empty = {"", 0};
    *row = (kjti_row){KJTI_SAMPLE_ROW, &empty, .count = 1, .line = text->line - file->blanks_ahead};
    file->blanks_are_samples = --file->blanks_ahead > 0;
    return KJT_OK;
}

static kjt_status next_row(void *state, kjti_cursor *text, kjti_row *row, kjt_error *err)
{
    delimited *file = state;
    return has_one_column(file) ? next_of_column(file, text, row, err) : next_of_table(file, text, row, err);
}

static void copy_state(const void *state, void *copy)
{
    const delimited *file = state;
    *(delimited *)copy = (delimited){{file->splitter.separator, file->splitter.quote, file->splitter.escape},
                                     file->grid,
                                     file->trusts_quotes,
                                     file->header};
}

static void close_file(void *state)
{
    delimited *file = state;
    kjti_splitter_free(&file->splitter);
    kjti_buffer_free(&file->header_copy);
}

const kjti_format kjti_delimited_format = {sizeof(delimited), open_file, next_row, copy_state, close_file};
