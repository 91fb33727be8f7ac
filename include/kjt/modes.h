/* How rows are stored, pooled and trained: the choices of <kjt/table.h> and <kjt/train.h> that pick an inner
 * loop. */
#ifndef KJT_MODES_H
#define KJT_MODES_H

/* An empty bag pools to zeros in every mode. */
typedef enum kjt_pooling {
    KJT_POOL_SUM = 0,
    KJT_POOL_MEAN = 1, /* the sum, weighted or not, over the number of rows summed */
    KJT_POOL_MAX = 2,  /* per column; takes no weights */
} kjt_pooling;

/* What an id outside [0, num_embeddings) does. The workspace counts all but the first kind. */
typedef enum kjt_bad_id_policy {
    KJT_BAD_ID_ERROR = 0,
    KJT_BAD_ID_SKIP = 1,     /* left out of a bag like padding; a row of zeros in a sequence */
    KJT_BAD_ID_ROW_ZERO = 2, /* reads row 0 */
    KJT_BAD_ID_MODULO = 3,   /* reads the row at its non-negative remainder */
} kjt_bad_id_policy;

/* Arithmetic is fp32 for every format. An integer code q stands for scale * q + bias, with a
 * scale and bias for each row. Codes fill a byte from its low bits, and must fill whole bytes. */
typedef enum kjt_row_format {
    KJT_ROW_FP32 = 0,
    KJT_ROW_FP16 = 1,
    KJT_ROW_BF16 = 2,
    KJT_ROW_INT8 = 3,
    KJT_ROW_INT4 = 4,
    KJT_ROW_INT2 = 5,
} kjt_row_format;

typedef enum kjt_algorithm {
    KJT_SGD = 0,
    KJT_ADAGRAD = 1,
    KJT_ROWWISE_ADAGRAD = 2, /* one accumulator a row */
    KJT_ADAM = 3,
} kjt_algorithm;

#endif
