/* What is worked out sample by sample: the wide and pair terms, and dlrm's dot products. */
#ifndef KJTI_TERMS_H
#define KJTI_TERMS_H

#include "rank/layers.h"

/* The fields that all samples share, and then the others. All zeros stands for none being shared. */
typedef struct kjti_field_order {
    const int64_t *fields;
    int64_t num_shared;
} kjti_field_order;

static inline int64_t kjti_field_at(kjti_field_order order, int64_t place)
{
    return order.fields ? order.fields[place] : place;
}

typedef struct kjti_sample {
    const float *dense;
    const float *fields;
    float *sums; /* of the vectors that pair. Forward writes them, and backward reads them */
} kjti_sample;

/* Samples in rows. */
typedef struct kjti_sample_rows {
    int64_t rows;
    kjti_rows_of dense;
    kjti_rows_of fields;
    kjti_rows_of sums;
    kjti_field_order order;
} kjti_sample_rows;

/* Adds to each sample's logit. It reads a shared field in the first row alone. */
void kjti_terms_forward(const kjti_network *network, const kjti_sample_rows *samples, float *logits);

/* Adds to both. */
void kjti_terms_backward(const kjti_network *network, kjti_sample sample, float slope, float *field_slopes,
                         float *gradients);

/* The mix is the front, and then the dot product of each vector with each later one. square is scratch. */
void kjti_dots_forward(const kjti_network *network, kjti_rows_of inputs, int64_t rows, kjti_rows_of square,
                       kjti_rows_of mixed);
void kjti_dots_backward(const kjti_network *network, const float *inputs, kjti_rows_of square,
                        const float *mixed_slopes, float *input_slopes);

#endif
