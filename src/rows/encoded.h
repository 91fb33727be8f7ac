/* What an encoder holds: its samples, from where one begins to the finished batch. encoder.h fills them. */
#ifndef KJTI_ENCODED_H
#define KJTI_ENCODED_H

#include <kjt/reader.h>

#include "rows/sharing.h"

enum {
    KJTI_KNOWN_LOGS = 1024
};

typedef struct kjti_encoder {
    kjt_spec *spec;
    kjt_builder *builder;
    kjti_lexer lexer;

    /* Ids of crosses. */
    int64_t most_pairs;
    int64_t ended_pairs;
    int64_t open_pairs;
    bool batch_is_full; /* the latest sample was refused for the batch's sake, and not for its own */

    /* The numbers that are read: the dense columns, then the labels. */
    int64_t num_dense;
    int64_t num_labels;
    kjti_buffer dense;
    kjti_buffer labels;
    kjti_trimmer trimmer;
    int64_t num_finished;        /* samples in the latest finished batch */
    float logs[KJTI_KNOWN_LOGS]; /* of max(index, 1), if a number needs them: most counts are small */

    /* Joins and exploded rows. */
    int64_t num_marks;
    kjti_buffer marks;
    kjti_sharing sharing;
    int64_t row_sample; /* the first of the row that the open sample repeats, or -1 */
    int64_t missing_keys[KJT_MAX_JOINS];
} kjti_encoder;

/* flags may have KJT_READ_DENSE and KJT_READ_LABELS. Free the encoder even if this fails. */
kjt_status kjti_encoder_init(kjti_encoder *encoder, const kjt_spec *spec, uint64_t flags, kjt_error *err);
void kjti_encoder_free(kjti_encoder *encoder);

static inline const kjti_number_spec *kjti_spec_of_number(const kjti_encoder *encoder, int64_t number)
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

/* Makes room for count samples, from the one that has begun. */
kjt_status kjti_encoder_reserve(kjti_encoder *encoder, int64_t count, kjt_error *err);

static inline kjt_status kjti_encoder_end_sample(kjti_encoder *encoder, kjt_error *err)
{
    KJTI_TRY(kjt_builder_end_sample(encoder->builder, err));
    encoder->ended_pairs += encoder->open_pairs;
    return KJT_OK;
}

static inline void kjti_encoder_cancel_sample(kjti_encoder *encoder)
{
    kjt_builder_cancel_sample(encoder->builder);
}

/* ---- Batches ---- */

static inline int64_t kjti_room_for_pairs(const kjti_encoder *encoder)
{
    return encoder->most_pairs - (encoder->builder->num_samples > 0 ? encoder->ended_pairs : 0);
}

/* Adds the ended samples of another encoder of the same spec and flags. */
kjt_status kjti_encoder_append(kjti_encoder *encoder, const kjti_encoder *other, kjt_error *err);

/* For a batch of rows, just before it ends: reads the side tables, and stores shared bags once. */
kjt_status kjti_encoder_share(kjti_encoder *encoder, kjt_error *err);

/* Ends the batch. Its numbers stay readable until the next sample begins. */
kjt_status kjti_encoder_finish(kjti_encoder *encoder, int64_t num_threads, kjt_tensor **tensor,
                               kjt_error *err);
kjt_matrix kjti_encoder_dense(const kjti_encoder *encoder);
kjt_matrix kjti_encoder_labels(const kjti_encoder *encoder);

static inline int64_t kjti_missing_keys(const kjti_encoder *encoder, int64_t join)
{
    return join >= 0 && join < encoder->spec->num_joins ? encoder->missing_keys[join] : 0;
}

#endif
