/* A gradient as a value: for each table, the rows that were used and a sum for each. It needs no optimizer.
 * Read it, or hand it to kjt_optimizer_step_from. docs/training.md has the formulas.
 *
 * Sums have the same bits for any thread count and instruction set. A call that fails, for a bad id, a wrong
 * shape, a gradient that is not finite or a lack of memory, leaves the gradient as it was.
 *
 * One thread at a time may change a gradient, and any number may read it while none does. Adding to it only
 * reads tables, so lookups may run alongside.
 */
#ifndef KJT_GRADIENT_H
#define KJT_GRADIENT_H

#include <kjt/collection.h>
#include <kjt/functional.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kjt_gradient kjt_gradient;

enum {
    /* Divides a row's gradient by how often its id occurs in the call that adds it, counted over samples. */
    KJT_GRADIENT_SCALE_GRAD_BY_FREQ = 1,
};

typedef struct kjt_gradient_desc {
    size_t struct_size;
    /* With distinct names, in any format, writable or not. A collection's other tables get no gradient. */
    kjt_table *const *tables;
    int64_t num_tables;
    /* The distinct features whose position weights get a gradient. */
    const char *const *position_features;
    int64_t num_position_features;
    double max_gradient; /* clamps each element of an output's gradient to -+ this. Default: no clipping */
    uint64_t flags;
} kjt_gradient_desc;

/* Keeps the tables alive, and copies the names. The gradient starts empty. */
kjt_status kjt_gradient_create(const kjt_gradient_desc *desc, kjt_gradient **gradient, kjt_error *err);
void kjt_gradient_free(kjt_gradient *gradient);

const kjt_gradient_desc *kjt_gradient_describe(const kjt_gradient *gradient);

/* Empties it, and keeps its memory for the next batch. */
void kjt_gradient_clear(kjt_gradient *gradient);

/* ---- Backward. Each adds the gradient of one lookup. After the first argument come those of the forward
 * call, with the gradients of its outputs in their place. Nothing of the caller's is kept. Max pooling and
 * position weights read the rows again, so change those only afterwards.
 *
 * A call that has none of the gradient's tables or position weights fails with KJT_ERR_NOT_FOUND. ---- */

kjt_status kjt_gradient_add_ebc(kjt_gradient *gradient, const kjt_ebc *ebc, const kjt_tensor *batch,
                                kjt_workspace *workspace, kjt_matrix out_gradient, kjt_error *err);
kjt_status kjt_gradient_add_ec(kjt_gradient *gradient, const kjt_ec *ec, const kjt_tensor *batch,
                               kjt_sequence_form form, kjt_workspace *workspace,
                               const kjt_matrix *out_gradients, kjt_error *err);
kjt_status kjt_gradient_add_embedding_bag(kjt_gradient *gradient, const kjt_table *table,
                                          const kjt_bags_desc *bags, kjt_workspace *workspace,
                                          kjt_matrix out_gradient, kjt_error *err);
kjt_status kjt_gradient_add_embedding(kjt_gradient *gradient, const kjt_table *table, kjt_array ids,
                                      kjt_workspace *workspace, kjt_matrix out_gradient, kjt_error *err);

/* ---- Reading. An index is into the description's list, and without such an entry the result is all zero.
 * Results belong to the gradient, and are valid until the next call that changes it. ---- */

/* The table's distinct rows in rising order, as int64, and a row of fp32 for each. */
kjt_array kjt_gradient_rows(const kjt_gradient *gradient, int64_t table);
kjt_matrix kjt_gradient_sums(const kjt_gradient *gradient, int64_t table);

/* A float for each of the feature's position weights, or none until a call has reached them.
 *
 * That at position i is the dot product of each bag's gradient with its i-th row, over the bag's count if it
 * is a mean.
 */
kjt_array kjt_gradient_position_weights(const kjt_gradient *gradient, int64_t feature);

#ifdef __cplusplus
}
#endif

#endif
