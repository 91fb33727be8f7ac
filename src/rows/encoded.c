#include "rows/encoded.h"

#include <math.h>

#include "rows/crosses.h"

enum {
    NUM_ARRAYS = 3
};

kjt_status kjti_encoder_init(kjti_encoder *encoder, const kjt_spec *spec, uint64_t flags, kjt_error *err)
{
    *encoder = (kjti_encoder){
        .spec = kjti_spec_retain(spec),
        .lexer = {.decimal = '.'},
        .most_pairs = KJT_MAX_CROSS_IDS,
        .num_dense = flags & KJT_READ_DENSE ? spec->num_dense : 0,
        .num_labels = flags & KJT_READ_LABELS ? spec->num_labels : 0,
        .num_marks = kjti_num_marks(spec),
        .row_sample = -1,
    };
    if (spec->num_features + encoder->num_dense + encoder->num_labels == 0)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the spec has no \"features\", so it does not say how to read rows");
    for (int64_t n = 0; n < encoder->num_dense + encoder->num_labels && encoder->logs[2] == 0; n++)
        for (int i = 2; i < KJTI_KNOWN_LOGS && kjti_spec_of_number(encoder, n)->transform == KJTI_LOG; i++)
            encoder->logs[i] = (float)log(i);
    const kjt_builder_desc desc = {
        .struct_size = sizeof desc,
        .keys = spec->feature_names,
        .num_keys = spec->num_features,
        .flags = spec->has_weights ? KJT_BUILDER_WEIGHTED : 0,
    };
    KJTI_TRY(kjt_builder_create(&desc, &encoder->builder, err));
    kjti_defer_crosses(spec, encoder->builder);
    return KJT_OK;
}

void kjti_encoder_free(kjti_encoder *encoder)
{
    kjti_sharing_free(&encoder->sharing);
    kjti_buffer_free(&encoder->marks);
    kjti_buffer_free(&encoder->labels);
    kjti_buffer_free(&encoder->dense);
    kjti_buffer_free(&encoder->lexer.scratch);
    kjt_builder_free(encoder->builder);
    kjt_spec_free(encoder->spec);
}

/* What has a row for each sample. A buffer's size covers the samples that have ended, and the current one's
 * row lies just past it. */
static kjti_buffer *array_at(void *owner, int64_t index)
{
    kjti_encoder *encoder = owner;
    return index == 0 ? &encoder->dense : index == 1 ? &encoder->labels : &encoder->marks;
}

static int64_t row_size(const kjti_encoder *encoder, int64_t index)
{
    return index == 2 ? encoder->num_marks * (int64_t)sizeof(uint64_t)
                      : (index == 0 ? encoder->num_dense : encoder->num_labels) * (int64_t)sizeof(float);
}

kjt_status kjti_encoder_begin_sample(kjti_encoder *encoder, kjt_error *err)
{
    encoder->num_finished = encoder->open_pairs = 0;
    encoder->batch_is_full = false;
    if (encoder->builder->num_samples == 0) {
        encoder->ended_pairs = 0;
        kjti_trim_scratch(&encoder->trimmer, encoder, NUM_ARRAYS, array_at);
    }
#pragma GCC unroll NUM_ARRAYS
    for (int64_t i = 0; i < NUM_ARRAYS; i++) {
        array_at(encoder, i)->size = encoder->builder->num_samples * row_size(encoder, i);
        KJTI_TRY(kjti_buffer_reserve(array_at(encoder, i), row_size(encoder, i), err));
    }
    return KJT_OK;
}

kjt_status kjti_encoder_reserve(kjti_encoder *encoder, int64_t count, kjt_error *err)
{
    for (int64_t i = 0; i < NUM_ARRAYS; i++)
        KJTI_TRY(kjti_buffer_reserve(array_at(encoder, i), count * row_size(encoder, i), err));
    return kjti_buffer_reserve(&encoder->builder->ends,
                               count * encoder->builder->num_keys * (int64_t)sizeof(int64_t), err);
}

kjt_status kjti_encoder_append(kjti_encoder *encoder, const kjti_encoder *other, kjt_error *err)
{
    KJTI_TRY(kjti_encoder_begin_sample(encoder, err));
    const char *const added[NUM_ARRAYS] = {other->dense.data, other->labels.data, other->marks.data};
    for (int64_t i = 0; i < NUM_ARRAYS; i++)
        KJTI_TRY(kjti_buffer_append(array_at(encoder, i), added[i],
                                    other->builder->num_samples * row_size(other, i), err));
    encoder->ended_pairs += other->builder->num_samples > 0 ? other->ended_pairs : 0;
    return kjti_builder_append(encoder->builder, other->builder, err);
}

kjt_status kjti_encoder_share(kjti_encoder *encoder, kjt_error *err)
{
    if (encoder->num_marks == 0)
        return KJT_OK;
    return kjti_share_bags(&encoder->sharing, encoder->spec, (const uint64_t *)encoder->marks.data,
                           encoder->builder, encoder->num_dense > 0 ? (float *)encoder->dense.data : NULL,
                           encoder->missing_keys, err);
}

kjt_status kjti_encoder_finish(kjti_encoder *encoder, int64_t num_threads, kjt_tensor **tensor,
                               kjt_error *err)
{
    const int64_t num_samples = encoder->builder->num_samples;
    KJTI_TRY(kjt_builder_finish(encoder->builder, tensor, err));
    kjti_fill_crosses(encoder->spec, encoder->builder, num_threads, *tensor);
    encoder->num_finished = num_samples;
    return KJT_OK;
}

kjt_matrix kjti_encoder_dense(const kjti_encoder *encoder)
{
    return kjt_matrix_f32((float *)encoder->dense.data, encoder->num_finished, encoder->num_dense);
}

kjt_matrix kjti_encoder_labels(const kjti_encoder *encoder)
{
    return kjt_matrix_f32((float *)encoder->labels.data, encoder->num_finished, encoder->num_labels);
}
