#include "rows/arrow_rows.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "arrow/column.h"
#include "rows/header.h"
#include "rows/layout.h"

struct kjti_arrow_rows {
    kjti_encoder *encoder;
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;
    struct ArrowArray batch;
    bool ended;
    int64_t row;   /* the current one, in the batch */
    int64_t index; /* and in the stream */

    int64_t *positions;      /* of the encoder's columns, numbered as in a kjti_layout */
    kjti_arrow_key *sources; /* for each feature, then for each number */
};

static kjt_status stream_failure(struct ArrowArrayStream *stream, int code, kjt_error *err)
{
    const char *cause = stream->get_last_error ? stream->get_last_error(stream) : NULL;
    return kjti_fail(err, code == ENOMEM ? KJT_ERR_NO_MEMORY : KJT_ERR_IO, "the Arrow stream failed: %s",
                     cause ? cause : strerror(code));
}

/* ---- Finding the columns ---- */

static kjt_status place_column(kjti_header *header, kjti_column column, int64_t *position, kjt_error *err)
{
    if (!column.name && *position >= header->row->count)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the spec reads column %" PRId64 " (from 0), but the Arrow schema has %" PRId64
                         " columns",
                         *position, header->row->count);
    if (!column.name)
        return KJT_OK;
    KJTI_TRY(kjti_header_find(header, column.name, position, err));
    return *position < 0 ? kjti_header_refuse(header, column.name, *position, err) : KJT_OK;
}

/* The schema's names are matched as a file's header is. */
static kjt_status place_columns(kjti_arrow_rows *rows, bool unlabeled, kjt_error *err)
{
    const char **names = NULL;
    kjti_row row = {0};
    KJTI_TRY(kjti_arrow_names(&rows->schema, &names, &row.count, err));
    kjti_span *cells = kjti_alloc(row.count, sizeof *cells, err);
    for (int64_t i = 0; cells && i < row.count; i++)
        cells[i] = kjti_span_of(names[i]);
    row.cells = cells;
    kjti_header header = {0};
    kjt_status status = cells ? kjti_header_fill(&header, &row, err) : KJT_ERR_NO_MEMORY;
    if (status == KJT_OK)
        status = kjti_place_positions(rows->encoder, unlabeled, &rows->positions, err);
    for (int64_t i = 0; status == KJT_OK && i < kjti_num_columns(rows->encoder); i++)
        status = place_column(&header, kjti_column_at(rows->encoder, i), &rows->positions[i], err);
    kjti_header_free(&header);
    kjt_free(cells);
    kjt_free(names);
    return status;
}

static bool is_text_cell(const kjti_arrow_column *column)
{
    return kjti_arrow_is_text(&column->values) && !column->lists.kind && !column->pairs.kind;
}

static kjt_status check_feature(const kjti_feature_spec *feature, const kjti_arrow_key *source,
                                kjt_error *err)
{
    const kjti_arrow_column *weights = &source->weight_column;
    if (source->column.vectors.kind)
        return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' holds lists of lists, not ids",
                         source->column.name);
    if (is_text_cell(&source->column) && feature->split.size > 0 && weights->name && !is_text_cell(weights))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "column '%s' is text to split, so its weights in '%s' must be such text too",
                         source->column.name, weights->name);
    if (source->column.pairs.kind && feature->weight_separator.size > 0)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "column '%s' has weights, but the spec looks for them in its text",
                         source->column.name);
    return KJT_OK;
}

/* With no array, this checks the types alone. */
static kjt_status open_sources(kjti_arrow_rows *rows, const struct ArrowArray *array, kjt_error *err)
{
    const kjt_spec *spec = rows->encoder->spec;
    const int64_t num_features = spec->num_features;
    const int64_t *positions = rows->positions;
    for (int64_t k = 0; k < num_features; k++) {
        if (positions[k] < 0)
            continue;
        KJTI_TRY(kjti_arrow_open(&rows->schema, array, positions[k], positions[num_features + k],
                                 &rows->sources[k], err));
        KJTI_TRY(check_feature(&spec->features[k], &rows->sources[k], err));
        if (rows->sources[k].column.pairs.kind && !spec->has_weights)
            return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' has weights, but the spec is not \"weighted\"",
                             rows->sources[k].column.name);
    }
    for (int64_t i = 2 * num_features; i < kjti_num_columns(rows->encoder); i++) {
        kjti_arrow_key *source = &rows->sources[i - num_features];
        KJTI_TRY(kjti_arrow_open(&rows->schema, array, positions[i], -1, source, err));
        if (source->column.lists.kind || source->column.pairs.kind)
            return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' is nested, but must hold one number a row",
                             source->column.name);
    }
    return KJT_OK;
}

static kjt_status read_schema(kjti_arrow_rows *rows, struct ArrowArrayStream *stream, uint64_t flags,
                              kjt_error *err)
{
    struct ArrowSchema schema = {0};
    const int code = stream->get_schema(stream, &schema);
    if (code != 0)
        return stream_failure(stream, code, err);
    rows->schema = schema;
    KJTI_TRY(place_columns(rows, flags & KJT_READ_UNLABELED, err));
    const int64_t num_sources = kjti_num_columns(rows->encoder) - rows->encoder->spec->num_features;
    rows->sources = kjti_alloc_zeroed(num_sources, sizeof *rows->sources, err);
    return rows->sources ? open_sources(rows, NULL, err) : KJT_ERR_NO_MEMORY;
}

kjt_status kjti_arrow_rows_open(struct ArrowArrayStream *stream, kjti_encoder *encoder, uint64_t flags,
                                kjti_arrow_rows **rows, kjt_error *err)
{
    if (!stream || !stream->release || !stream->get_schema || !stream->get_next)
        return kjti_fail(err, KJT_ERR_INVALID, "the Arrow stream is missing, or was released");
    kjti_arrow_rows *made = kjti_alloc(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    *made = (kjti_arrow_rows){.encoder = encoder, .index = -1};
    const kjt_status status = read_schema(made, stream, flags, err);
    if (status != KJT_OK) {
        kjti_arrow_rows_free(made);
        return status;
    }
    if (encoder->spec->dialect.decimal)
        encoder->lexer.decimal = encoder->spec->dialect.decimal;
    made->stream = *stream;
    stream->release = NULL;
    *rows = made;
    return KJT_OK;
}

static void release_batch(kjti_arrow_rows *rows)
{
    if (rows->batch.release)
        rows->batch.release(&rows->batch);
    rows->batch = (struct ArrowArray){0};
}

void kjti_arrow_rows_free(kjti_arrow_rows *rows)
{
    if (!rows)
        return;
    release_batch(rows);
    if (rows->schema.release)
        rows->schema.release(&rows->schema);
    if (rows->stream.release)
        rows->stream.release(&rows->stream);
    kjt_free(rows->sources);
    kjt_free(rows->positions);
    kjt_free(rows);
}

/* ---- Moving through the stream ---- */

static kjt_status next_batch(kjti_arrow_rows *rows, kjt_error *err)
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
    return open_sources(rows, &rows->batch, err);
}

kjt_status kjti_arrow_rows_next(kjti_arrow_rows *rows, int64_t *index, kjt_error *err)
{
    rows->row++;
    while (!rows->ended && rows->row >= rows->batch.length)
        KJTI_TRY(next_batch(rows, err));
    *index = rows->ended ? -1 : ++rows->index;
    return KJT_OK;
}

/* ---- From a row to a sample ---- */

/* The value of a column that has no lists. */
static kjt_status read_cell(const kjti_arrow_scalars *scalars, kjti_arrow_range range,
                            kjti_arrow_value *value, kjt_error *err)
{
    *value = (kjti_arrow_value){KJTI_ARROW_NULL};
    if (range.count > 0)
        KJTI_TRY(kjti_arrow_read(scalars, range.first, value, err));
    if (value->kind == KJTI_ARROW_NULL)
        value->text = kjti_span_of("");
    return KJT_OK;
}

static kjt_status encode_value(kjti_encoder *encoder, int64_t feature, const kjti_arrow_value *value,
                               kjt_error *err)
{
    const kjti_feature_spec *spec = &encoder->spec->features[feature];
    const float narrow = value->fp32 ? (float)value->number : 0;
    char text[KJTI_INTEGER_TEXT + 1];
    switch (value->kind) {
    case KJTI_ARROW_SIGNED:
        return kjti_encode_values(encoder, feature, kjt_i64(&value->integer, 1), NULL, err);
    case KJTI_ARROW_UNSIGNED:
        (void)snprintf(text, sizeof text, spec->ids.kind == KJTI_IDS_HEX ? "%" PRIx64 : "%" PRIu64,
                       (uint64_t)value->integer);
        return kjti_encode_token(encoder, feature, kjti_span_of(text), 1, err);
    case KJTI_ARROW_FLOAT:
        return value->fp32 ? kjti_encode_values(encoder, feature, kjt_f32(&narrow, 1), NULL, err)
                           : kjti_encode_double(encoder, feature, value->number, err);
    case KJTI_ARROW_TEXT:
        return spec->weight_separator.size > 0 ? kjti_encode_cell(encoder, feature, value->text, NULL, err)
                                               : kjti_encode_token(encoder, feature, value->text, 1, err);
    default: return KJT_OK;
    }
}

/* A weight is judged only once its value has proved to be an id, as in a file. */
static kjt_status weigh_last_id(kjti_encoder *encoder, int64_t feature, const kjti_arrow_value *weight,
                                kjt_error *err)
{
    const kjti_key_column *column = &encoder->builder->columns[feature];
    float *slot = kjti_open_weights(column) + kjti_open_length(column) - 1;
    if (weight->kind == KJTI_ARROW_TEXT)
        return kjti_encoder_parse_weight(encoder, weight->text, slot, err);
    if (weight->kind == KJTI_ARROW_NULL || isnan(weight->number))
        return kjti_fail(err, KJT_ERR_FORMAT, "an id has no weight");
    return kjti_narrow(weight->number, slot, err);
}

static kjt_status encode_entries(kjti_encoder *encoder, int64_t feature, const kjti_arrow_key *source,
                                 const kjti_arrow_bag *bag, kjt_error *err)
{
    const kjti_arrow_column *column = &source->column;
    const kjti_key_column *ids = &encoder->builder->columns[feature];
    for (int64_t i = 0; i < bag->entries.count; i++) {
        const int64_t entry = bag->entries.first + i;
        const int64_t ids_before = ids->num_entries;
        kjti_arrow_value value;
        if (kjti_arrow_entry_is_null(column, entry))
            continue;
        KJTI_TRY(kjti_arrow_read(&column->values, kjti_arrow_first_scalar(column, entry), &value, err));
        KJTI_TRY(encode_value(encoder, feature, &value, err));
        if (kjti_arrow_weights(source) && ids->num_entries > ids_before) {
            KJTI_TRY(kjti_arrow_read_weight(source, bag, i, &value, err));
            KJTI_TRY(weigh_last_id(encoder, feature, &value, err));
        }
    }
    return KJT_OK;
}

static kjt_status encode_feature(kjti_arrow_rows *rows, int64_t feature, kjt_error *err)
{
    const kjti_arrow_key *source = &rows->sources[feature];
    const kjti_arrow_column *column = &source->column;
    const bool weighted = kjti_arrow_weights(source) != NULL;
    kjti_arrow_bag bag;
    KJTI_TRY(kjti_arrow_row_bag(source, rows->row, &bag, err));

    if (is_text_cell(column) && (!weighted || is_text_cell(&source->weight_column))) {
        kjti_arrow_value cell;
        kjti_arrow_value weights;
        KJTI_TRY(read_cell(&column->values, bag.entries, &cell, err));
        if (weighted)
            KJTI_TRY(read_cell(kjti_arrow_weights(source), bag.weights, &weights, err));
        return kjti_encode_cell(rows->encoder, feature, cell.text, weighted ? &weights.text : NULL, err);
    }
    const kjt_type type = column->values.data.size == 8 ? KJT_I64 : KJT_I32;
    const void *integers = kjti_arrow_in_place(&column->values, bag.entries.first, type);
    if (integers && !weighted && !kjti_arrow_has_null_entries(column))
        return kjti_encode_values(rows->encoder, feature, (kjt_array){integers, bag.entries.count, type, 0},
                                  NULL, err);
    return encode_entries(rows->encoder, feature, source, &bag, err);
}

static kjt_status encode_number(kjti_arrow_rows *rows, int64_t number, kjt_error *err)
{
    const kjti_arrow_key *source = &rows->sources[rows->encoder->spec->num_features + number];
    kjti_arrow_bag bag;
    kjti_arrow_value value;
    KJTI_TRY(kjti_arrow_row_bag(source, rows->row, &bag, err));
    KJTI_TRY(read_cell(&source->column.values, bag.entries, &value, err));
    if (value.kind == KJTI_ARROW_TEXT || value.kind == KJTI_ARROW_NULL)
        return kjti_encode_number_text(rows->encoder, number, value.text, err);
    return kjti_encode_number(rows->encoder, number, value.number, err);
}

static kjt_status encode_sample(kjti_arrow_rows *rows, kjt_error *err)
{
    const int64_t num_features = rows->encoder->spec->num_features;
    for (int64_t i = 0; i < num_features + rows->encoder->num_dense + rows->encoder->num_labels; i++) {
        const char *name = rows->sources[i].column.name;
        if (!name) /* a cross */
            continue;
        const kjt_status status =
            i < num_features ? encode_feature(rows, i, err) : encode_number(rows, i - num_features, err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "row %" PRId64 ", column '%s'", rows->index, name);
            return status;
        }
    }
    const kjt_status status = kjti_encoder_end_sample(rows->encoder, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "row %" PRId64, rows->index);
    return status;
}

kjt_status kjti_arrow_rows_encode(kjti_arrow_rows *rows, kjt_error *err)
{
    KJTI_TRY(kjti_encoder_begin_sample(rows->encoder, err));
    const kjt_status status = encode_sample(rows, err);
    if (status != KJT_OK)
        kjti_encoder_cancel_sample(rows->encoder);
    return status;
}
