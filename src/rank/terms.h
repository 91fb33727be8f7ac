/* What is worked out sample by sample: the wide and pair terms, and dlrm's dot products. */
#ifndef KJTI_TERMS_H
#define KJTI_TERMS_H

#include "rank/layers.h"

typedef struct kjti_sample {
    const float *dense;
    const float *fields;
    float *sums; /* of the vectors that pair. Forward writes them, and backward reads them */
} kjti_sample;

float kjti_terms_forward(const kjti_network *network, kjti_sample sample);

/* Adds to both. */
void kjti_terms_backward(const kjti_network *network, kjti_sample sample, float slope, float *field_slopes,
                         float *gradients);

/* The mix is the front, and then the dot product of each vector with each later one. square is scratch. */
void kjti_dots_forward(const kjti_network *network, const float *inputs, kjti_rows_of square, float *mixed);
void kjti_dots_backward(const kjti_network *network, const float *inputs, kjti_rows_of square,
                        const float *mixed_slopes, float *input_slopes);

#endif
