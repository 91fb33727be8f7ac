/* JSON lines: an object on each line. A column is a key or a dotted path, and an array is a list. */
#include "rows/jsonl/parser.h"

typedef struct jsonl {
    kjti_json_columns columns; /* a copy of the state uses the original's */
    kjti_json_parser parser;
    kjti_line line;
} jsonl;

static kjt_status open_file(void *state, kjti_opening *opening, kjt_error *err)
{
    jsonl *file = state;
    file->parser.columns = &file->columns;
    opening->layout->decimal = '.';
    opening->rows_stand_alone = true;
    return kjti_json_columns_init(&file->columns, opening, err);
}

static kjt_status next_row(void *state, kjti_cursor *text, kjti_row *row, kjt_error *err)
{
    jsonl *file = state;
    KJTI_TRY(kjti_take_line(text, &file->line, err));
    if (!file->line.text)
        return text->final ? kjti_json_require_columns(file->parser.columns, err) : KJT_OK;
    row->line = file->line.number;
    if (*kjti_json_skip_space(file->line.text) == '\n') {
        row->kind = KJTI_BLANK_ROW;
        return KJT_OK;
    }
    const kjt_status status = kjti_json_parse_row(&file->parser, &file->line, row, err);
    row->kind = status == KJT_OK ? KJTI_SAMPLE_ROW : status == KJT_ERR_FORMAT ? KJTI_BAD_ROW : KJTI_NO_ROW;
    return status;
}

static void copy_state(const void *state, void *copy)
{
    *(jsonl *)copy = (jsonl){.parser.columns = ((const jsonl *)state)->parser.columns};
}

static void close_file(void *state)
{
    jsonl *file = state;
    kjti_buffer_free(&file->line.room);
    kjti_json_parser_free(&file->parser);
    kjti_json_columns_free(&file->columns);
}

static bool lacks(const void *state, int64_t position)
{
    return kjti_json_lacks(&((const jsonl *)state)->columns, position);
}

const kjti_format kjti_jsonl_format = {sizeof(jsonl), open_file,  next_row,
                                       copy_state,    close_file, .lacks = lacks};
