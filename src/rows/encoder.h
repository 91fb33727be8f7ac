/* Turns a sample's values into bags and dense numbers as a spec says, whether they come from a file's row, a
 * request or Arrow columns. An encoder belongs to one thread at a time, and allocates nothing once warm.
 *
 * For each sample: begin it, give values to features and numbers in any order, then end or cancel it.
 * Failures that are the values' fault are KJT_ERR_FORMAT or KJT_ERR_LIMIT; the caller says where they were.
 */
#ifndef KJTI_ENCODER_H
#define KJTI_ENCODER_H

#include <kjt/reader.h>

#include "jagged/builder.h"
#include "spec/spec.h"

enum {
    KJTI_KNOWN_LOGS = 1024
};

typedef struct kjti_encoder {
    kjt_spec *spec;
    kjt_builder *builder;
    kjti_lexer lexer;

    /* The numbers that are read: the dense columns, then the labels. */
    int64_t num_dense;
    int64_t num_labels;
    kjti_buffer dense;
    kjti_buffer labels;
    int64_t num_finished;        /* samples in the latest finished batch */
    float logs[KJTI_KNOWN_LOGS]; /* of max(index, 1), if a number needs them: most counts are small */
} kjti_encoder;

/* flags may have KJT_READ_DENSE and KJT_READ_LABELS. Free the encoder even if this fails. */
kjt_status kjti_encoder_init(kjti_encoder *encoder, const kjt_spec *spec, uint64_t flags, kjt_error *err);
void kjti_encoder_free(kjti_encoder *encoder);

static inline const kjti_number_spec *kjti_encoder_number(const kjti_encoder *encoder, int64_t number)
{
    return number < encoder->num_dense ? &encoder->spec->dense[number]
                                       : &encoder->spec->labels[number - encoder->num_dense];
}

/* Where the sample that has begun keeps a number. */
static inline float *kjti_encoder_slot(const kjti_encoder *encoder, int64_t number)
{
    const bool dense = number < encoder->num_dense;
    const kjti_buffer *rows = dense ? &encoder->dense : &encoder->labels;
    return (float *)(rows->data + rows->size) + (dense ? number : number - encoder->num_dense);
}

kjt_status kjti_encoder_begin_sample(kjti_encoder *encoder, kjt_error *err);

/* Each appends to the bag of the feature at that index. weights is the cell of its weight column, or NULL. */
kjt_status kjti_encode_cell(kjti_encoder *encoder, int64_t feature, kjti_span cell, const kjti_span *weights,
                            kjt_error *err);
/* One item of a list, which is not split further. */
kjt_status kjti_encode_token(kjti_encoder *encoder, int64_t feature, kjti_span token, float weight,
                             kjt_error *err);
/* Integers or floats, with a weight for each or NULL. NaN is no id. */
kjt_status kjti_encode_values(kjti_encoder *encoder, int64_t feature, kjt_array values, const float *weights,
                              kjt_error *err);
kjt_status kjti_encode_double(kjti_encoder *encoder, int64_t feature, double value, kjt_error *err);

/* A weight from text, or from a number that must be finite in fp32. */
kjt_status kjti_encoder_parse_weight(const kjti_encoder *encoder, kjti_span text, float *weight,
                                     kjt_error *err);
kjt_status kjti_narrow(double value, float *narrowed, kjt_error *err);

/* Each sets a number of the sample, and every number must be set. NaN, like an empty cell, is no value. */
kjt_status kjti_encode_number_text(kjti_encoder *encoder, int64_t number, kjti_span cell, kjt_error *err);
kjt_status kjti_encode_number(kjti_encoder *encoder, int64_t number, double value, kjt_error *err);

/* Crosses, filters and truncates a feature's bag, and fills in its default. Ending a sample does this for
 * every feature but the shared ones. */
kjt_status kjti_encoder_close_bag(kjti_encoder *encoder, int64_t feature, kjt_error *err);

kjt_status kjti_encoder_end_sample(kjti_encoder *encoder, kjt_error *err);

static inline void kjti_encoder_cancel_sample(kjti_encoder *encoder)
{
    kjt_builder_cancel_sample(encoder->builder);
}

/* Adds the ended samples of another encoder of the same spec and flags. */
kjt_status kjti_encoder_append(kjti_encoder *encoder, const kjti_encoder *other, kjt_error *err);

/* Ends the batch. Its numbers stay readable until the next sample begins. */
kjt_status kjti_encoder_finish(kjti_encoder *encoder, kjt_tensor **tensor, kjt_error *err);
kjt_matrix kjti_encoder_dense(const kjti_encoder *encoder);
kjt_matrix kjti_encoder_labels(const kjti_encoder *encoder);

#endif
