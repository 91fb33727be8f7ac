/* An Arrow stream as a format. It holds one of the stream's batches at a time. */
#include <errno.h>

#include "arrow/column.h"
#include "rows/format.h"

typedef struct arrow_rows {
    const kjti_layout *layout;
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;
    struct ArrowArray batch;
    bool ended;
    int64_t row;   /* the next one, in the batch */
    int64_t index; /* and in the stream */

    /* For each column of the schema. */
    int64_t width;
    bool *is_read;
    const char **names;
    kjti_arrow_column *columns;
    kjti_cell *cells;
} arrow_rows;

static kjt_status stream_failure(struct ArrowArrayStream *stream, int code, kjt_error *err)
{
    const char *cause = stream->get_last_error ? stream->get_last_error(stream) : NULL;
    return kjti_fail(err, code == ENOMEM ? KJT_ERR_NO_MEMORY : KJT_ERR_IO, "the Arrow stream failed: %s",
                     cause ? cause : strerror(code));
}

/* ---- Finding the columns ---- */

static kjt_status find_fields(arrow_rows *rows, kjti_layout *layout, kjt_error *err)
{
    KJTI_TRY(kjti_arrow_names(&rows->schema, &rows->names, &rows->width, err));
    rows->is_read = kjti_alloc(rows->width, sizeof *rows->is_read, err);
    rows->columns = kjti_alloc(rows->width, sizeof *rows->columns, err);
    rows->cells = kjti_alloc_zeroed(rows->width, sizeof *rows->cells, err);
    if (!rows->is_read || !rows->columns || !rows->cells)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(kjti_layout_place(layout, rows->names, rows->width, "the Arrow schema", err));
    kjti_layout_mark_read(layout, rows->is_read, rows->width);
    return KJT_OK;
}

static bool is_text_cell(const kjti_arrow_column *column)
{
    return kjti_arrow_is_text(&column->values) && !column->lists.kind && !column->pairs.kind;
}

static kjt_status check_feature(const kjti_feature_spec *feature, const kjti_arrow_key *key, kjt_error *err)
{
    const kjti_arrow_column *weights = &key->weight_column;
    if (is_text_cell(&key->column) && feature->list.split.size > 0 && weights->name && !is_text_cell(weights))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "column '%s' is text to split, so its weights in '%s' must be such text too",
                         key->column.name, weights->name);
    if (key->column.pairs.kind && feature->weight_separator.size > 0)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "column '%s' has weights, but the spec looks for them in its text",
                         key->column.name);
    return KJT_OK;
}

static kjt_status check_types(const arrow_rows *rows, kjt_error *err)
{
    const kjti_layout *layout = rows->layout;
    const int64_t *positions = layout->positions;
    kjti_arrow_key key;
    for (int64_t k = 0; k < layout->spec->num_features; k++) {
        if (positions[k] < 0)
            continue;
        KJTI_TRY(kjti_arrow_open(&rows->schema, NULL, positions[k], positions[kjti_weights_of(layout, k)],
                                 &key, err));
        KJTI_TRY(check_feature(&layout->spec->features[k], &key, err));
        if (key.column.pairs.kind && !layout->spec->has_weights)
            return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' has weights, but the spec is not \"weighted\"",
                             key.column.name);
    }
    for (int64_t i = kjti_first_number(layout); i < kjti_key_of(layout, 0); i++) {
        if (positions[i] < 0 || positions[i] == positions[kjti_exploded_column(layout)])
            continue;
        KJTI_TRY(kjti_arrow_open(&rows->schema, NULL, positions[i], -1, &key, err));
        if (key.column.lists.kind || key.column.pairs.kind)
            return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' is nested, but must hold one number a row",
                             key.column.name);
    }
    return KJT_OK;
}

/* With no array, this checks the types alone. */
static kjt_status open_columns(arrow_rows *rows, const struct ArrowArray *array, kjt_error *err)
{
    for (int64_t i = 0; i < rows->width; i++) {
        kjti_arrow_key key;
        if (!rows->is_read[i])
            continue;
        KJTI_TRY(kjti_arrow_open(&rows->schema, array, i, -1, &key, err));
        if (key.column.vectors.kind)
            return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' holds lists of lists, not ids",
                             key.column.name);
        rows->columns[i] = key.column;
    }
    return KJT_OK;
}

static kjt_status open_stream(void *state, kjti_opening *opening, kjt_error *err)
{
    arrow_rows *rows = state;
    kjti_layout *layout = opening->layout;
    struct ArrowArrayStream *stream = opening->stream;
    if (!stream || !stream->release || !stream->get_schema || !stream->get_next)
        return kjti_fail(err, KJT_ERR_INVALID, "the Arrow stream is missing, or was released");
    struct ArrowSchema schema = {0};
    const int code = stream->get_schema(stream, &schema);
    if (code != 0)
        return stream_failure(stream, code, err);
    rows->schema = schema;
    rows->layout = layout;
    KJTI_TRY(find_fields(rows, layout, err));
    KJTI_TRY(check_types(rows, err));
    KJTI_TRY(open_columns(rows, NULL, err));
    layout->row_noun = "row";
    rows->stream = *stream;
    stream->release = NULL;
    return KJT_OK;
}

static void release_batch(arrow_rows *rows)
{
    if (rows->batch.release)
        rows->batch.release(&rows->batch);
    rows->batch = (struct ArrowArray){0};
}

static void close_stream(void *state)
{
    arrow_rows *rows = state;
    release_batch(rows);
    if (rows->schema.release)
        rows->schema.release(&rows->schema);
    if (rows->stream.release)
        rows->stream.release(&rows->stream);
    kjt_free(rows->cells);
    kjt_free(rows->columns);
    kjt_free(rows->names);
    kjt_free(rows->is_read);
}

/* ---- Cells ---- */

static kjt_status read_item(const void *context, int64_t entry, kjti_value *item, kjt_error *err)
{
    const kjti_arrow_column *column = context;
    *item = (kjti_value){KJTI_NO_VALUE};
    if (kjti_arrow_entry_is_null(column, entry))
        return KJT_OK;
    return kjti_arrow_read(&column->values, kjti_arrow_first_scalar(column, entry), item, err);
}

static kjt_status read_weight(const void *context, int64_t entry, kjti_value *weight, kjt_error *err)
{
    const kjti_arrow_column *column = context;
    *weight = (kjti_value){KJTI_NO_VALUE};
    if (kjti_arrow_entry_is_null(column, entry))
        return KJT_OK;
    return kjti_arrow_read(&column->weights, entry + column->pairs.offset, weight, err);
}

static kjt_status read_cell(const kjti_arrow_column *column, int64_t row, kjti_cell *cell, kjt_error *err)
{
    kjti_arrow_range entries;
    KJTI_TRY(kjti_arrow_row_entries(column, row, &entries, err));
    if (!column->lists.kind && !column->pairs.kind) {
        *cell = (kjti_cell){KJTI_CELL_VALUE};
        if (entries.count > 0)
            KJTI_TRY(kjti_arrow_read(&column->values, entries.first, &cell->value, err));
        if (cell->value.kind == KJTI_NO_VALUE && is_text_cell(column))
            cell->value = kjti_text_value(kjti_span_of(""));
        return KJT_OK;
    }
    const kjt_type type = column->values.data.size == 8 ? KJT_I64 : KJT_I32;
    const void *integers = kjti_arrow_in_place(&column->values, entries.first, type);
    if (integers && !column->pairs.kind && !kjti_arrow_has_null_entries(column))
        *cell = (kjti_cell){KJTI_CELL_NUMBERS, .numbers = {integers, entries.count, type, 0}};
    else
        *cell = (kjti_cell){KJTI_CELL_LIST, .list = {column, entries.first, entries.count, read_item,
                                                     column->pairs.kind ? read_weight : NULL}};
    return KJT_OK;
}

/* ---- Moving through the stream ---- */

static kjt_status next_batch(arrow_rows *rows, kjt_error *err)
{
    release_batch(rows);
    rows->row = 0;
    struct ArrowArray batch = {0};
    const int code = rows->stream.get_next(&rows->stream, &batch);
    if (code != 0)
        return stream_failure(&rows->stream, code, err);
    rows->ended = !batch.release;
    if (rows->ended)
        return KJT_OK;
    rows->batch = batch;
    KJTI_TRY(kjti_arrow_check_batch(&rows->schema, &rows->batch, err));
    return open_columns(rows, &rows->batch, err);
}

static kjt_status next_row(void *state, kjti_cursor *text, kjti_row *row, kjt_error *err)
{
    (void)text;
    arrow_rows *rows = state;
    while (!rows->ended && rows->row >= rows->batch.length)
        KJTI_TRY(next_batch(rows, err));
    if (rows->ended)
        return KJT_OK;
    for (int64_t i = 0; i < rows->width; i++) {
        const kjt_status status =
            rows->is_read[i] ? read_cell(&rows->columns[i], rows->row, &rows->cells[i], err) : KJT_OK;
        if (status != KJT_OK) {
            kjti_prefix_error(err, "row %" PRId64 ", column '%s'", rows->index, rows->names[i]);
            return status;
        }
    }
    rows->row++;
    *row = (kjti_row){KJTI_SAMPLE_ROW, NULL, rows->cells, rows->width, rows->index++};
    return KJT_OK;
}

const kjti_format kjti_arrow_format = {sizeof(arrow_rows), open_stream, next_row, .close = close_stream};
