/* One thread's way through a network for a block of rows, and back. */
#ifndef KJTI_PASS_H
#define KJTI_PASS_H

#include "rank/terms.h"

/* A matrix that the forward pass leaves, and its gradient. */
typedef struct kjti_activation {
    kjti_rows_of value;
    kjti_rows_of slope;
    int64_t width;
} kjti_activation;

typedef struct kjti_pass {
    const kjti_network *network;
    int64_t rows;

    kjti_activation dense;  /* standardised */
    kjti_activation inputs; /* the caller's */
    kjti_activation sums;   /* of the vectors that pair */
    kjti_activation bottom[KJT_MAX_LAYERS];
    kjti_activation down[KJT_MAX_LAYERS];
    kjti_activation up[KJT_MAX_LAYERS];
    kjti_activation crossed[KJT_MAX_LAYERS];
    kjti_activation mixed;
    kjti_activation top[KJT_MAX_LAYERS + 1];
    kjti_rows_of dots; /* of one sample's vectors */
    float *memory;
    int64_t num_floats;
} kjti_pass;

/* The network must outlive the pass. Free it even if this fails. */
kjt_status kjti_pass_init(kjti_pass *pass, const kjti_network *network, int64_t most_rows, bool trains,
                          kjt_error *err);
void kjti_pass_free(kjti_pass *pass);

typedef struct kjti_block {
    int64_t rows;
    kjti_rows_of dense;
    kjti_rows_of inputs; /* with the pooled fields in place after the front. The pass changes them */
    /* The inputs' runs, or NULL. If the first is shared, so are the dense values. */
    const kjti_column_run *runs;
    kjti_field_order order;
} kjti_block;

void kjti_forward(kjti_pass *pass, kjti_block block, float *logits);

/* After a forward pass, from the slope of the loss at each logit: overwrites the gradient of the inputs, of
 * which the fields' is that of the pooled rows, and adds to the gradients of the values. */
void kjti_backward(kjti_pass *pass, const float *slopes, kjti_rows_of input_slopes, float *gradients);

#endif
