/* Sparse optimizers. docs/training.md has the formulas, and gradient.h a gradient without an optimizer.
 *
 * A backward call adds to the optimizer's pending gradient, and a step applies it: each row that was used is
 * updated once, and no other row changes. Results have the same bits for any thread count and instruction
 * set. A call that fails, for a bad id, a wrong shape, a gradient that is not finite or a lack of memory,
 * changes no weight, no state and no pending gradient.
 *
 * An optimizer belongs to one thread at a time. Backward calls only read tables, so lookups may run alongside
 * them. A step or update writes: no other use of its tables may overlap it.
 *
 * A summed gradient above 2^48 fails too. The noise that rounds fp16 and bf16 rows depends only on the seed,
 * table name, step, row and column, and a value past their range saturates.
 */
#ifndef KJT_TRAIN_H
#define KJT_TRAIN_H

#include <kjt/collection.h>
#include <kjt/functional.h>
#include <kjt/gradient.h>
#include <kjt/modes.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kjt_optimizer kjt_optimizer;

typedef enum kjt_decay_mode {
    KJT_DECAY_DEFAULT = 0,   /* decoupled for Adam, and L2 for the others */
    KJT_DECAY_L2 = 1,        /* adds weight_decay * w to the gradient */
    KJT_DECAY_DECOUPLED = 2, /* multiplies w by 1 - lr * weight_decay */
} kjt_decay_mode;

enum {
    KJT_OPTIMIZER_LR = 1, /* each of these four says that its field is set, even if it is zero */
    KJT_OPTIMIZER_EPS = 2,
    KJT_OPTIMIZER_BETA1 = 4,
    KJT_OPTIMIZER_BETA2 = 8,
    /* Divides a row's gradient by how often its id occurs in the backward call, counted over samples. */
    KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ = 16,
};

typedef struct kjt_optimizer_desc {
    size_t struct_size;
    /* Writable fp32, fp16 or bf16 tables with distinct names, which share no memory: two whose rows start at
     * one address are refused. A collection's other tables are frozen. */
    kjt_table *const *tables;
    int64_t num_tables;
    kjt_algorithm algorithm;
    kjt_decay_mode decay_mode;
    double lr;           /* Default: 0.01 */
    double eps;          /* Default: 1e-8 */
    double beta1;        /* Default: 0.9 */
    double beta2;        /* Default: 0.999 */
    double weight_decay; /* of the rows that a step updates */
    double max_gradient; /* clamps each element of an output's gradient to -+ this. Default: no clipping */
    uint64_t seed;       /* of the stochastic rounding of fp16 and bf16 rows */
    int64_t steps;       /* taken so far. Set it only to resume */
    uint64_t flags;
} kjt_optimizer_desc;

/* Keeps the tables alive. State starts at zero. */
kjt_status kjt_optimizer_create(const kjt_optimizer_desc *desc, kjt_optimizer **optimizer, kjt_error *err);
void kjt_optimizer_free(kjt_optimizer *optimizer);

/* The description with every default filled in, and lr and steps as they are now. */
const kjt_optimizer_desc *kjt_optimizer_describe(const kjt_optimizer *optimizer);

kjt_status kjt_optimizer_set_lr(kjt_optimizer *optimizer, double lr, kjt_error *err);

/* The fp32 state for the table at this index, a row for each of its rows, which you may overwrite to resume.
 * Slot 0 is Adagrad's sum of squares or Adam's first moment, and slot 1 Adam's second. All zero if there is
 * no such state. */
kjt_matrix kjt_optimizer_state(const kjt_optimizer *optimizer, int64_t table, int64_t slot);

/* ---- Backward. The arguments are those of the forward call, with gradients in place of its outputs. Nothing
 * of the caller's is kept. Max pooling finds its winners again, so step only after the backward call. ---- */

kjt_status kjt_ebc_backward(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                            kjt_matrix gradient, kjt_optimizer *optimizer, kjt_error *err);
kjt_status kjt_ec_backward(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                           kjt_workspace *workspace, const kjt_matrix *gradients, kjt_optimizer *optimizer,
                           kjt_error *err);
kjt_status kjt_embedding_bag_backward(const kjt_table *table, const kjt_bags_desc *bags,
                                      kjt_workspace *workspace, kjt_matrix gradient, kjt_optimizer *optimizer,
                                      kjt_error *err);
kjt_status kjt_embedding_backward(const kjt_table *table, kjt_array ids, kjt_workspace *workspace,
                                  kjt_matrix gradient, kjt_optimizer *optimizer, kjt_error *err);

/* The pending gradient of the table at this index: its distinct rows in rising order, as int64, and a row of
 * fp32 for each. Valid until the next call that changes the optimizer. All zero if there is no such index. */
kjt_array kjt_optimizer_pending_rows(const kjt_optimizer *optimizer, int64_t table);
kjt_matrix kjt_optimizer_pending_gradient(const kjt_optimizer *optimizer, int64_t table);

/* Applies the pending gradient and clears it. */
kjt_status kjt_optimizer_step(kjt_optimizer *optimizer, kjt_workspace *workspace, kjt_error *err);

/* Clears it without a step. */
void kjt_optimizer_discard(kjt_optimizer *optimizer);

/* Steps by the caller's gradient, which stays as it is, as does the pending one. Only tables that both have
 * change, and there must be one. If the optimizer has max_gradient or scales by frequency, the gradient must
 * have been created with the same. Position weights are the caller's to update. */
kjt_status kjt_optimizer_step_from(kjt_optimizer *optimizer, const kjt_gradient *gradient,
                                   kjt_workspace *workspace, kjt_error *err);

/* Backward and step in one call. */
kjt_status kjt_ebc_update(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                          kjt_matrix gradient, kjt_optimizer *optimizer, kjt_error *err);
kjt_status kjt_ec_update(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                         kjt_workspace *workspace, const kjt_matrix *gradients, kjt_optimizer *optimizer,
                         kjt_error *err);

/* ---- Gradients of per-id weights. They need no optimizer, and work on tables of any format. ---- */

/* Writes a float to out for each of the batch's stored weights, summed over the samples and outputs that use
 * it. */
kjt_status kjt_ebc_weights_gradient(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                                    kjt_matrix gradient, float *out, kjt_error *err);

/* Writes a float to out for each id. */
kjt_status kjt_embedding_bag_weights_gradient(const kjt_table *table, const kjt_bags_desc *bags,
                                              kjt_workspace *workspace, kjt_matrix gradient, float *out,
                                              kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
