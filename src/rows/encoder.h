/* The one way from cells to bags of ids and to dense numbers, whether the cells are a format's or a
 * request's. An encoder belongs to one thread at a time, and allocates nothing once warm. Failures that are
 * the cells' fault are KJT_ERR_FORMAT or KJT_ERR_LIMIT.
 */
#ifndef KJTI_ENCODER_H
#define KJTI_ENCODER_H

#include <float.h>

#include "rows/encoded.h"
#include "rows/layout.h"
#include "rows/row.h"

static inline void kjti_encoder_follow(kjti_encoder *encoder, const kjti_layout *layout)
{
    encoder->lexer.decimal = layout->decimal;
    encoder->lexer.unsure_of_decimal = layout->unsure_of_decimal;
}

/* Makes a sample of a row, or none if it fails. The message gives line and column. */
kjt_status kjti_encode_sample(kjti_encoder *encoder, const kjti_layout *layout, const kjti_row *row,
                              kjt_error *err);

/* ---- The same in steps: begin a sample, give cells in any order, close each bag, and end or cancel it ----
 */

/* Appends to the bag of the feature at that index. weights is the cell of its weight column, or NULL. */
kjt_status kjti_encode_ids(kjti_encoder *encoder, int64_t feature, const kjti_cell *cell,
                           const kjti_cell *weights, kjt_error *err);

kjt_status kjti_read_number(kjti_encoder *encoder, const kjti_number_spec *spec, const kjti_cell *cell,
                            float *slot, kjt_error *err);

/* Sets a number of the sample, and every number must be set. */
static inline kjt_status kjti_encode_number(kjti_encoder *encoder, int64_t number, const kjti_cell *cell,
                                            kjt_error *err)
{
    return kjti_read_number(encoder, kjti_spec_of_number(encoder, number), cell,
                            kjti_encoder_slot(encoder, number), err);
}

/* The transform of a dense column or a label. */
kjt_status kjti_transform_number(const kjti_number_spec *spec, double value, float *result, kjt_error *err);

/* The same, without a call for most values. */
static inline kjt_status kjti_store_number(const kjti_encoder *encoder, const kjti_number_spec *spec,
                                           float *slot, double value, kjt_error *err)
{
    const double shifted = value + spec->shift;
    if (spec->transform == KJTI_AS_IT_IS && __builtin_fabs(value) <= FLT_MAX)
        *slot = (float)value;
    else if (spec->transform == KJTI_LOG && shifted >= 0 && shifted < KJTI_KNOWN_LOGS &&
             shifted == (int)shifted)
        *slot = encoder->logs[(int)shifted];
    else
        return kjti_transform_number(spec, value, slot, err);
    return KJT_OK;
}

/* A join's key, or KJTI_NO_KEY for an empty cell. */
kjt_status kjti_encode_key(kjti_encoder *encoder, const kjti_cell *cell, uint64_t *key, kjt_error *err);

/* Crosses, filters and truncates a feature's bag, and fills in its default. Close bags in the spec's order.
 */
kjt_status kjti_encoder_close_bag(kjti_encoder *encoder, int64_t feature, kjt_error *err);

#endif
