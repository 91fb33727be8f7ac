/* A network: its shape, and where each parameter lies in one array of floats. docs/ranking.md has the
 * formulas.
 *
 * A sample's inputs are its front, which is its dense values or what the bottom layers make of them, and then
 * its pooled fields. Its logit is the sum of a bias and of the terms that the network has:
 *
 *   wide     the first column of each field, and a weight for each dense value
 *   pairs    a factorisation machine over the other columns, and over a vector for each dense value
 *   top      layers over a mix of the inputs: themselves, their dot products, or their crosses
 *   couples  a weight for each pair of ids of some features
 */
#ifndef KJTI_NETWORK_H
#define KJTI_NETWORK_H

#include <kjt/fit.h>

#include "rank/couples.h"

typedef struct kjti_widths {
    int64_t count;
    int64_t of[KJT_MAX_LAYERS];
} kjti_widths;

/* What a file states. */
typedef struct kjti_shape {
    kjt_network kind;
    bool is_torchrecs; /* it has no wide term; and its deepfm is TorchRec's own, which does not train here */
    bool is_binary;
    int64_t label; /* among the spec's */
    double label_mean;
    double label_scale;
    kjti_widths bottom; /* the last is a field's dim */
    kjti_widths hidden;
    int64_t cross_layers;
    int64_t cross_rank;
    double l2; /* that it was trained with */
} kjti_shape;

/* A matrix or a vector, whose rows are then 0. */
typedef struct kjti_parameter {
    char name[32];
    int64_t at;
    int64_t rows;
    int64_t cols;
} kjti_parameter;

/* Its weight has a row for each input. */
typedef struct kjti_layer {
    int64_t in;
    int64_t out;
    int64_t weight;
    int64_t bias; /* -1: none */
    bool relu;
} kjti_layer;

typedef struct kjti_layers {
    int64_t count;
    kjti_layer of[KJT_MAX_LAYERS + 1];
} kjti_layers;

typedef struct kjti_network {
    kjti_shape shape;
    uint64_t sizes; /* a hash of all that a pass's memory depends on */
    int64_t num_dense;
    int64_t num_fields;
    int64_t dim; /* of every field */
    int64_t front;
    int64_t width; /* of the inputs */
    int64_t mixed; /* and of their mix */
    bool has_wide;
    bool has_pairs;

    /* Places among the values. Those before first_trained come from the rows, not from gradients. */
    int64_t dense_mean;
    int64_t dense_scale;
    int64_t field_scale;
    int64_t own_pairs; /* 1 for a field whose bag also pairs with itself */
    int64_t first_trained;
    int64_t bias;
    int64_t wide_dense;
    int64_t pair_dense;
    int64_t first_layer;
    kjti_layers bottom;
    kjti_layers down; /* a cross layer is one of each */
    kjti_layers up;
    kjti_layer deep; /* of TorchRec's deepfm */
    kjti_layers top; /* the last has one output */

    kjti_couples couples;

    int64_t num_values;
    float *values;
    int64_t num_parameters;
    kjti_parameter parameters[8 * KJT_MAX_LAYERS + 16];
} kjti_network;

/* Standardised dense values are cut off here, unless the network is TorchRec's. */
#define KJTI_DENSE_LIMIT 8.0F

/* The standard deviation of a numeric label, as a logit. It is about that of log odds, so the same rates suit
 * both. */
#define KJTI_LABEL_SPREAD 2.0F

kjt_status kjti_check_network(const kjti_shape *shape, int64_t dim, int64_t num_dense, kjt_error *err);

/* Checks the shape against the collection, whose outputs are the fields, and places the parameters. */
kjt_status kjti_network_plan(kjti_network *network, const kjti_shape *shape, const kjt_ebc *ebc,
                             int64_t num_dense, kjt_error *err);

/* Also makes the values. Scales start as 1, and all else as 0. Free the network even if this fails. */
kjt_status kjti_network_init(kjti_network *network, const kjti_shape *shape, const kjt_ebc *ebc,
                             int64_t num_dense, kjt_error *err);
void kjti_network_free(kjti_network *network);

/* A logit as the user sees it. */
float kjti_score_of(const kjti_shape *shape, float logit);

#endif
