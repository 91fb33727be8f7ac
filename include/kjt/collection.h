/* TorchRec's EmbeddingBagCollection (ebc: a pooled row for each sample) and EmbeddingCollection (ec: a row
 * for each id). Both apply inverse indices.
 *
 * A collection has one output for each feature of each table: tables as given, then their features. It
 * finds features in a batch by name and ignores other keys. Lookups only read it, so any number of threads
 * may share one, each with its own workspace.
 *
 * An output that overlaps the rows, ids or weights that it is made from is refused. A 16-bit output is
 * rounded once, to the nearest, and fp16 overflows to infinity. The biases of integer rows are summed apart
 * and added last, so those results match PyTorch's within about 4e-8 of the largest for each id.
 */
#ifndef KJT_COLLECTION_H
#define KJT_COLLECTION_H

#include <kjt/keyed.h>
#include <kjt/table.h>
#include <kjt/tensor.h>
#include <kjt/workspace.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kjt_ebc kjt_ebc;
typedef struct kjt_ec kjt_ec;

enum {
    KJT_COLLECTION_WEIGHTED = 1, /* pool with the batch's weights, which it must then have */
};

typedef struct kjt_collection_desc {
    size_t struct_size;
    kjt_table *const *tables; /* with distinct names. They are shared and kept alive */
    int64_t num_tables;

    /* The rest is for pooled collections only. */
    uint64_t flags;
    /* The i-th id in a bag of position_features[f] gets the weight position_weights[f][i], in place of any
     * weight in the batch. A longer bag is an error. */
    const char *const *position_features;
    const kjt_array *position_weights;
    int64_t num_position_features;
} kjt_collection_desc;

/* Belongs to the collection, and may gain fields at its end. */
typedef struct kjt_output {
    const char *name; /* the feature, or feature@table if several tables read it */
    const char *feature;
    kjt_table *table;
    int64_t column; /* where the output starts in a pooled row */
    int64_t dim;
} kjt_output;

/* ---- Pooled lookup ---- */

kjt_status kjt_ebc_create(const kjt_collection_desc *desc, kjt_ebc **ebc, kjt_error *err);
void kjt_ebc_free(kjt_ebc *ebc);

/* A collection on the same tables with just the named outputs, in that order; names may repeat. One of these
 * for each group of a regroup writes the groups directly, with no copy. It may outlive ebc. */
kjt_status kjt_ebc_select(const kjt_ebc *ebc, const char *const *names, int64_t num_names, kjt_ebc **selected,
                          kjt_error *err);

const kjt_collection_desc *kjt_ebc_describe(const kjt_ebc *ebc);
int64_t kjt_ebc_num_outputs(const kjt_ebc *ebc);
/* NULL if there is no such index. */
const kjt_output *kjt_ebc_output(const kjt_ebc *ebc, int64_t index);
/* Columns over all outputs. */
int64_t kjt_ebc_dim(const kjt_ebc *ebc);

/* Pools each stored bag once, and fills out: batch size rows of kjt_ebc_dim floats, which may also be
 * KJT_F16 or KJT_BF16, here and in kjt_ec_forward. */
kjt_status kjt_ebc_forward(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                           kjt_matrix out, kjt_error *err);

/* The same into a new matrix, which the result owns, with its columns named. */
kjt_status kjt_ebc_lookup(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                          kjt_keyed **pooled, kjt_error *err);

/* ---- Sequence lookup ---- */

typedef enum kjt_sequence_form {
    KJT_EXPANDED = 0, /* a sequence for each sample */
    KJT_COMPACT = 1,  /* a sequence for each stored bag, to be read through the batch's inverse indices */
} kjt_sequence_form;

/* The tables' dims may differ. Their pooling is ignored, and a padding id reads its row like any other. */
kjt_status kjt_ec_create(const kjt_collection_desc *desc, kjt_ec **ec, kjt_error *err);
void kjt_ec_free(kjt_ec *ec);

const kjt_collection_desc *kjt_ec_describe(const kjt_ec *ec);
int64_t kjt_ec_num_outputs(const kjt_ec *ec);
/* NULL if there is no such index. */
const kjt_output *kjt_ec_output(const kjt_ec *ec, int64_t index);

/* Writes to rows, for each output, how many rows kjt_ec_forward gives for this batch. */
kjt_status kjt_ec_count_rows(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                             kjt_workspace *workspace, int64_t *rows, kjt_error *err);

/* Fills outs, which has a matrix for each output, with a row for each id. */
kjt_status kjt_ec_forward(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                          kjt_workspace *workspace, const kjt_matrix *outs, kjt_error *err);

/* The same into a new tensor, with a key for each output and embedding rows as its entries. The compact form
 * carries the batch's inverse indices. */
kjt_status kjt_ec_lookup(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                         kjt_workspace *workspace, kjt_tensor **sequences, kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
