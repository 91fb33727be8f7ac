/* From a row of cells to a sample. */
#include <math.h>

#include "rows/layout.h"
#include "text/numbers.h"

kjti_column kjti_column_at(const kjti_encoder *encoder, int64_t index)
{
    const kjt_spec *spec = encoder->spec;
    if (index < spec->num_features)
        return spec->features[index].column;
    if (index < 2 * spec->num_features)
        return spec->features[index - spec->num_features].weight_column;
    return kjti_encoder_number(encoder, index - 2 * spec->num_features)->column;
}

static kjt_status refuse_quotes(const kjti_row *row, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_FORMAT,
                     "line %" PRId64 ", column %" PRId64
                     " (from 0): %s; if quotes are plain text, use --quote none",
                     row->line, row->count - 1, row->fault);
}

static kjt_status refuse_width(const kjti_encoder *encoder, const kjti_layout *layout, const kjti_row *row,
                               kjt_error *err)
{
    const char *advice = "a field that contains the separator must be in quotes";
    if (row->count < layout->width)
        advice = "if empty fields were cut from its end, use --pad-short-rows";
    const bool lacks_labels = !layout->header_line && row->count + encoder->spec->num_labels == layout->width;
    return kjti_fail(err, KJT_ERR_FORMAT,
                     "line %" PRId64 ", column %" PRId64 " (from 0): the row has %" PRId64
                     " field%s, but %s %" PRId64 "; %s%s",
                     row->line, kjti_min(row->count, layout->width), row->count, row->count == 1 ? "" : "s",
                     layout->header_line ? "the header has" : "rows must have", layout->width, advice,
                     lacks_labels ? ", and if the file has no labels, --unlabeled" : "");
}

static kjt_status locate(kjt_status status, const kjti_row *row, kjti_column column, int64_t position,
                         const char *name, kjt_error *err)
{
    if (column.name)
        kjti_prefix_error(err, "line %" PRId64 ", column '%s'", row->line, column.name);
    else
        kjti_prefix_error(err, "line %" PRId64 ", column %" PRId64 " ('%s')", row->line, position, name);
    return status;
}

static inline kjti_span cell_at(const kjti_row *row, int64_t position)
{
    return position < row->count ? row->cells[position] : (kjti_span){"", 0};
}

bool kjti_row_has_values(const kjti_encoder *encoder, const kjti_layout *layout, const kjti_row *row)
{
    for (int64_t i = 0; i < kjti_num_columns(encoder); i++)
        if (layout->positions[i] >= 0 && kjti_trim(cell_at(row, layout->positions[i])).size > 0)
            return true;
    return false;
}

/* ---- Short cuts for the usual cells. What they decline goes to the encoder, which would give the same. ----
 */

static inline bool read_plain_id(const kjti_feature_spec *feature, kjti_span cell, int64_t *id)
{
    if (feature->missing.count | feature->split.size | feature->weight_separator.size)
        return false;
    if (cell.size == 0) {
        *id = feature->default_id;
        return feature->has_default && !feature->selects;
    }
    uint64_t value = 0;
    if (feature->ids.kind == KJTI_IDS_HEX
            ? cell.size != 8 || !kjti_read_eight_hex(cell.data, &value)
            : feature->ids.kind != KJTI_IDS_INT || !kjti_read_few_digits(cell, &value))
        return false;
    *id = kjti_reduce(&feature->ids, (int64_t)value);
    return true;
}

static inline bool read_plain_number(const kjti_encoder *encoder, const kjti_number_spec *spec,
                                     kjti_span cell, float *number)
{
    uint64_t digits = 0;
    if (spec->missing.count > 0 || !kjti_read_few_digits(cell, &digits))
        return false;
    /* An empty cell has read as 0, which is the usual default. */
    if ((!spec->has_default || spec->default_value != 0 || signbit(spec->default_value)) && cell.size == 0)
        return false;
    const double value = (double)(int64_t)digits;
    if (!spec->log) {
        *number = (float)value;
        return true;
    }
    const double shifted = value + spec->shift;
    if (!(shifted >= 0 && shifted < KJTI_KNOWN_LOGS) || shifted != (int)shifted)
        return false;
    *number = encoder->logs[(int)shifted];
    return true;
}

static kjt_status encode_cells(kjti_encoder *encoder, const kjti_layout *layout, const kjti_row *row,
                               kjt_error *err)
{
    const int64_t num_features = encoder->spec->num_features;
    const int64_t *positions = layout->positions;
    for (int64_t k = 0; k < num_features; k++) {
        if (positions[k] < 0)
            continue;
        const int64_t weights_at = positions[num_features + k];
        const kjti_feature_spec *feature = &encoder->spec->features[k];
        const kjti_span cell = cell_at(row, positions[k]);
        int64_t id = 0;
        if (weights_at < 0 && read_plain_id(feature, cell, &id)) {
            KJTI_TRY(kjti_open_push(encoder->builder, k, id, 1, err));
            continue;
        }
        const kjti_span weights = weights_at >= 0 ? cell_at(row, weights_at) : (kjti_span){0};
        const kjt_status status = kjti_encode_cell(encoder, k, cell, weights_at >= 0 ? &weights : NULL, err);
        if (status != KJT_OK)
            return locate(status, row, feature->column, positions[k], feature->name, err);
    }
    positions += 2 * num_features;
    for (int64_t n = 0; n < encoder->num_dense + encoder->num_labels; n++) {
        const kjti_number_spec *number = kjti_encoder_number(encoder, n);
        const kjti_span cell = cell_at(row, positions[n]);
        if (read_plain_number(encoder, number, cell, kjti_encoder_slot(encoder, n)))
            continue;
        const kjt_status status = kjti_encode_number_text(encoder, n, cell, err);
        if (status != KJT_OK)
            return locate(status, row, number->column, positions[n], number->name, err);
    }
    const kjt_status status = kjti_encoder_end_sample(encoder, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "line %" PRId64, row->line);
    return status;
}

kjt_status kjti_row_encode(kjti_encoder *encoder, const kjti_layout *layout, const kjti_row *row,
                           kjt_error *err)
{
    if (row->fault)
        return refuse_quotes(row, err);
    if (row->count > layout->width || (row->count < layout->width && !layout->pad))
        return refuse_width(encoder, layout, row, err);
    KJTI_TRY(kjti_encoder_begin_sample(encoder, err));
    const kjt_status status = encode_cells(encoder, layout, row, err);
    if (status != KJT_OK)
        kjti_encoder_cancel_sample(encoder);
    return status;
}
