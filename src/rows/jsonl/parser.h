/* Making a row of cells of one line of JSON. */
#ifndef KJTI_JSONL_PARSER_H
#define KJTI_JSONL_PARSER_H

#include "rows/header.h"
#include "rows/jsonl/columns.h"
#include "rows/jsonl/keys.h"
#include "rows/jsonl/scanner.h"

/* Zero it to start, and set its columns. It belongs to one thread. */
typedef struct kjti_json_parser {
    const kjti_json_columns *columns;
    kjti_header header;      /* of the columns' names */
    const char **read_names; /* those that are read, as the header folds them, sorted */
    kjti_json_keys tree;
    kjti_json_scanner scanner;

    /* By position. */
    kjti_span *texts;
    kjti_cell *cells;
    struct kjti_json_marks *marks;
    kjti_arena arena;

    /* Rows, and the objects in their arrays, are numbered as they come. */
    int64_t num_objects;
    int64_t row_object;

    bool has_cells;        /* the row has something that is not text */
    kjti_buffer items;     /* the values of all its lists */
    kjti_buffer scattered; /* those that were found in an array of objects, until it ends */

    int64_t line;
    kjt_status status; /* of a failure that is not the scanner's */
    kjt_error *err;
} kjti_json_parser;

void kjti_json_parser_free(kjti_json_parser *parser);

/* The line must not be blank. A bad row is KJT_ERR_FORMAT. */
kjt_status kjti_json_parse_row(kjti_json_parser *parser, const kjti_line *line, kjti_row *row,
                               kjt_error *err);

#endif
