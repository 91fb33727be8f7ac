/* An Arrow stream as a format. It holds one of the stream's batches at a time. */
#include "rows/arrow.h"

#include <errno.h>

enum {
    TILE_CELLS = 512, /* which fit in the first cache */
    MAX_TILE_ROWS = 64,
};

/* ---- Checking the columns against the spec ---- */

static bool is_single(const kjti_arrow_column *column)
{
    return !column->lists.kind && !column->pairs.kind;
}

static bool is_text_cell(const kjti_arrow_column *column)
{
    return kjti_arrow_is_text(&column->values) && is_single(column);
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

static kjt_status check_types(const kjti_arrow_field *fields, const kjti_layout *layout, kjt_error *err)
{
    const int64_t *positions = layout->positions;
    for (int64_t k = 0; k < layout->spec->num_features; k++) {
        if (positions[k] < 0)
            continue;
        kjti_arrow_key key = {fields[positions[k]].column};
        if (positions[kjti_weights_of(layout, k)] >= 0)
            key.weight_column = fields[positions[kjti_weights_of(layout, k)]].column;
        KJTI_TRY(kjti_arrow_check_weights(&key, err));
        KJTI_TRY(check_feature(&layout->spec->features[k], &key, err));
        if (key.column.pairs.kind && !layout->spec->has_weights)
            return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' has weights, but the spec is not \"weighted\"",
                             key.column.name);
    }
    for (int64_t i = kjti_first_number(layout); i < kjti_key_of(layout, 0); i++) {
        if (positions[i] < 0 || positions[i] == positions[kjti_exploded_column(layout)])
            continue;
        const kjti_arrow_column *column = &fields[positions[i]].column;
        if (!is_single(column))
            return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' is nested, but must hold one number a row",
                             column->name);
    }
    return KJT_OK;
}

/* ---- Opening ---- */

static kjt_status get_schema(const kjti_arrow_rows *rows, struct ArrowArrayStream *stream,
                             struct ArrowSchema *kept, kjt_error *err)
{
    struct ArrowSchema schema = {0};
    const int code = stream->get_schema(stream, &schema);
    if (code != 0)
        return rows->producer.fail(stream, code, err);
    *kept = schema;
    return KJT_OK;
}

static kjt_status narrow(kjti_arrow_rows *rows, struct ArrowArrayStream *stream, kjt_error *err)
{
    kjti_arrow_fields *fields = &rows->fields;
    const int code = rows->producer.narrow(stream, fields->paths, fields->is_read, fields->count);
    if (code != 0)
        return rows->producer.fail(stream, code, err);
    kjti_arrow_fields_narrow(fields);
    return get_schema(rows, stream, &rows->narrow_schema, err);
}

kjt_status kjti_arrow_rows_open(kjti_arrow_rows *rows, struct ArrowArrayStream *stream,
                                kjti_arrow_producer producer, kjti_layout *layout, kjt_error *err)
{
    rows->producer = producer;
    KJTI_TRY(get_schema(rows, stream, &rows->whole_schema, err));
    KJTI_TRY(kjti_arrow_fields_find(&rows->fields, &rows->whole_schema, layout, producer.place, err));
    KJTI_TRY(check_types(rows->fields.list, layout, err));
    if (producer.narrow)
        KJTI_TRY(narrow(rows, stream, err));
    rows->tile_capacity = kjti_min(1 + TILE_CELLS / (rows->fields.count + 1), MAX_TILE_ROWS);
    rows->tile = kjti_alloc_zeroed(rows->tile_capacity * rows->fields.count, sizeof *rows->tile, err);
    if (!rows->tile)
        return KJT_ERR_NO_MEMORY;
    layout->row_noun = "row";
    rows->stream = *stream;
    stream->release = NULL;
    return KJT_OK;
}

static void release_batch(kjti_arrow_rows *rows)
{
    if (rows->batch.release)
        rows->batch.release(&rows->batch);
    rows->batch = (struct ArrowArray){0};
}

void kjti_arrow_rows_close(void *state)
{
    kjti_arrow_rows *rows = state;
    release_batch(rows);
    if (rows->narrow_schema.release)
        rows->narrow_schema.release(&rows->narrow_schema);
    if (rows->whole_schema.release)
        rows->whole_schema.release(&rows->whole_schema);
    if (rows->stream.release)
        rows->stream.release(&rows->stream);
    kjt_free(rows->tile);
    kjti_arrow_fields_free(&rows->fields);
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

/* A null among text is as an empty cell of a file. */
static kjti_value null_of(const kjti_arrow_column *column)
{
    return is_text_cell(column) ? kjti_text_value(kjti_span_of("")) : (kjti_value){KJTI_NO_VALUE};
}

static kjt_status read_cell(const kjti_arrow_fields *fields, int64_t field, int64_t row, kjti_cell *cell,
                            kjt_error *err)
{
    const kjti_arrow_column *column = &fields->list[field].column;
    kjti_arrow_range entries = {0};
    KJTI_TRY(kjti_arrow_field_row(fields, field, &row, err));
    if (row >= 0)
        KJTI_TRY(kjti_arrow_row_entries(column, row, &entries, err));
    if (is_single(column)) {
        cell->value = null_of(column);
        return kjti_arrow_read_run(&column->values, entries, cell->value, &cell->value, sizeof *cell, err);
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

static kjt_status read_cells(const kjti_arrow_rows *rows, int64_t field, int64_t count, kjti_cell *cells,
                             int64_t step, kjt_error *err)
{
    const kjti_arrow_fields *fields = &rows->fields;
    const kjti_arrow_column *column = &fields->list[field].column;
    if (is_single(column) && !column->batch.validity && fields->paths[field].parent < 0)
        return kjti_arrow_read_run(&column->values,
                                   (kjti_arrow_range){column->batch.offset + rows->row, count},
                                   null_of(column), &cells->value, step * (int64_t)sizeof *cells, err);
    for (int64_t i = 0; i < count; i++)
        KJTI_TRY(read_cell(fields, field, rows->row + i, cells + i * step, err));
    return KJT_OK;
}

static kjt_status fill_tile(kjti_arrow_rows *rows, int64_t count, kjt_error *err)
{
    for (int64_t i = 0; i < rows->fields.count; i++) {
        const kjt_status status = rows->fields.is_read[i]
                                      ? read_cells(rows, i, count, rows->tile + i, rows->fields.count, err)
                                      : KJT_OK;
        if (status != KJT_OK) {
            kjti_prefix_error(err, "row %" PRId64 ", column '%s'", rows->index, rows->fields.names[i]);
            return status;
        }
    }
    rows->tile_first = rows->row;
    rows->tile_end = rows->row + count;
    return KJT_OK;
}

/* ---- Moving through the stream ---- */

static kjt_status next_batch(kjti_arrow_rows *rows, kjt_error *err)
{
    release_batch(rows);
    rows->row = rows->tile_end = 0;
    struct ArrowArray batch = {0};
    const int code = rows->stream.get_next(&rows->stream, &batch);
    if (code != 0)
        return rows->producer.fail(&rows->stream, code, err);
    rows->ended = !batch.release;
    if (rows->ended)
        return KJT_OK;
    rows->batch = batch;
    const struct ArrowSchema *schema = rows->producer.narrow ? &rows->narrow_schema : &rows->whole_schema;
    KJTI_TRY(kjti_arrow_check_batch(schema, &rows->batch, err));
    return kjti_arrow_fields_open(&rows->fields, schema, &rows->batch, err);
}

kjt_status kjti_arrow_rows_next(void *state, kjti_cursor *text, kjti_row *row, kjt_error *err)
{
    (void)text;
    kjti_arrow_rows *rows = state;
    while (!rows->ended && rows->row >= rows->batch.length)
        KJTI_TRY(next_batch(rows, err));
    if (rows->ended)
        return KJT_OK;
    /* Near a broken row, rows are read one by one, so that those before it are given and it is named. */
    if (rows->row >= rows->tile_end &&
        fill_tile(rows, kjti_min(rows->tile_capacity, rows->batch.length - rows->row), NULL) != KJT_OK)
        KJTI_TRY(fill_tile(rows, 1, err));
    const int64_t width = rows->fields.count;
    const kjti_cell *cells = rows->tile + (rows->row++ - rows->tile_first) * width;
    *row = (kjti_row){KJTI_SAMPLE_ROW, NULL, cells, width, rows->index++};
    return KJT_OK;
}

static kjt_status read_run(const kjti_run *run, int64_t position, kjti_cell *cells, kjt_error *err)
{
    for (int64_t i = 0; i < run->count; i++) {
        cells[i].kind = KJTI_CELL_VALUE;
        cells[i].scales = NULL;
    }
    return read_cells(run->context, position, run->count, cells, 1, err);
}

void kjti_arrow_rows_peek(void *state, int64_t limit, kjti_run *run)
{
    const kjti_arrow_rows *rows = state;
    *run = (kjti_run){kjti_min(limit, rows->batch.length - rows->row), rows->index, rows, read_run};
}

void kjti_arrow_rows_pass(void *state, int64_t count)
{
    kjti_arrow_rows *rows = state;
    rows->row += count;
    rows->index += count;
}

/* ---- A caller's stream ---- */

static kjt_status stream_failure(struct ArrowArrayStream *stream, int code, kjt_error *err)
{
    const char *cause = stream->get_last_error ? stream->get_last_error(stream) : NULL;
    return kjti_fail(err, code == ENOMEM ? KJT_ERR_NO_MEMORY : KJT_ERR_IO, "the Arrow stream failed: %s",
                     cause ? cause : strerror(code));
}

static kjt_status open_stream(void *state, kjti_opening *opening, kjt_error *err)
{
    struct ArrowArrayStream *stream = opening->stream;
    if (!stream || !stream->release || !stream->get_schema || !stream->get_next)
        return kjti_fail(err, KJT_ERR_INVALID, "the Arrow stream is missing, or was released");
    return kjti_arrow_rows_open(state, stream, (kjti_arrow_producer){"the Arrow schema", stream_failure},
                                opening->layout, err);
}

const kjti_format kjti_arrow_format = {sizeof(kjti_arrow_rows),
                                       open_stream,
                                       kjti_arrow_rows_next,
                                       .close = kjti_arrow_rows_close,
                                       .peek_run = kjti_arrow_rows_peek,
                                       .pass_run = kjti_arrow_rows_pass};
