/* Everything in libkjt-mpi: a model whose tables are spread over the ranks of an MPI communicator.
 * docs/sharding.md is the guide.
 *
 * Calls marked "collective" are made by every rank, in the same order. They return the same status and
 * message on all: those of the lowest rank that failed. Only a fault that leaves no way to reach the others
 * is one rank's alone: a NULL model, a bad communicator, or a failure of MPI itself, which goes to the
 * communicator's error handler and is KJT_ERR_IO if that returns. Calls marked "local" make no MPI call.
 *
 * A sharded model belongs to one thread at a time, and only that thread calls MPI: a workspace's threads need
 * no more than MPI_THREAD_FUNNELED. No call keeps the caller's batch, matrices or workspace.
 *
 * Only stored bags that are not empty travel between ranks. Rows travel as fp32, and outputs are fp32 only.
 */
#ifndef KJT_SHARD_H
#define KJT_SHARD_H

#include <mpi.h>

#include <kjt/io.h>
#include <kjt/plan.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kjt_sharded kjt_sharded;

/* Set one of model, spec and checkpoint. Every rank gives the same, and creation fails if they are seen to
 * differ. All that this points to may be freed once creation has returned.
 *
 * Ranks compare the spec, plan, optimizer, vocabularies, replicated tables, 8 rows of each other table and
 * the first 4 kB of each extra. Quantised tables must be frozen by a hint if the rest train.
 */
typedef struct kjt_sharded_desc {
    size_t struct_size;
    /* Each rank copies its own part, so load the model mapped, which is the default. */
    const kjt_model *model;
    /* The tables that kjt_model_init would draw from this spec and seed. */
    const kjt_spec *spec;
    uint64_t seed;
    /* A file to resume training from. It brings its own optimizer, so the options may not have one. */
    const char *checkpoint;
    const kjt_plan_options *options; /* may be NULL. The model trains if they have an optimizer */
} kjt_sharded_desc;

/* Collective. The model talks on a duplicate of the communicator, so yours stays free for other use. */
kjt_status kjt_sharded_create(MPI_Comm communicator, const kjt_sharded_desc *desc, kjt_sharded **sharded,
                              kjt_error *err);

/* Collective, and due before MPI_Finalize. If one rank frees early, every call but this fails on the others.
 * NULL does nothing. */
void kjt_sharded_free(kjt_sharded *sharded);

/* ---- Getters. All are local, and what they point to belongs to the model and lives as long. ---- */

const kjt_spec *kjt_sharded_spec(const kjt_sharded *sharded);
const kjt_plan *kjt_sharded_plan(const kjt_sharded *sharded);

/* The settings, with lr and steps as they are now, and no list of tables. NULL if the model does not train.
 */
const kjt_optimizer_desc *kjt_sharded_optimizer(const kjt_sharded *sharded);

/* The outputs of the collection of one kind, as in one process, except that their table is NULL. An index out
 * of range gives NULL. */
int64_t kjt_sharded_num_outputs(const kjt_sharded *sharded, kjt_table_kind kind);
const kjt_output *kjt_sharded_output(const kjt_sharded *sharded, kjt_table_kind kind, int64_t index);

/* Columns of a pooled row. */
int64_t kjt_sharded_dim(const kjt_sharded *sharded);

/* Bytes of ids, rows and gradients that this rank has sent to other ranks so far, in saves too. */
int64_t kjt_sharded_bytes_sent(const kjt_sharded *sharded);

/* ---- Lookups, with the arguments of those in collection.h. Each rank passes a batch of its own, of any size
 * including 0, and gets its own rows back. They have the bits that one process gives, except that a sum or
 * mean over a table cut by rows is added up in another order. The workspace may be NULL, and counts this
 * rank's bad and unknown ids. ---- */

/* Collective. */
kjt_status kjt_sharded_ebc_forward(kjt_sharded *sharded, const kjt_tensor *batch, kjt_workspace *workspace,
                                   kjt_matrix out, kjt_error *err);

/* Local. If it fails, still call kjt_sharded_ec_forward, with outs NULL, so that every rank fails. */
kjt_status kjt_sharded_ec_count_rows(const kjt_sharded *sharded, const kjt_tensor *batch,
                                     kjt_sequence_form form, kjt_workspace *workspace, int64_t *rows,
                                     kjt_error *err);

/* Collective. */
kjt_status kjt_sharded_ec_forward(kjt_sharded *sharded, const kjt_tensor *batch, kjt_sequence_form form,
                                  kjt_workspace *workspace, const kjt_matrix *outs, kjt_error *err);

/* ---- Training, as in train.h. Within rounding, it equals one process working on all the batches joined in
 * rank order, so gradients are summed and not averaged. A call that fails on one rank changes nothing on any.
 * ---- */

/* Collective. Each adds to the pending gradient. */
kjt_status kjt_sharded_ebc_backward(kjt_sharded *sharded, const kjt_tensor *batch, kjt_workspace *workspace,
                                    kjt_matrix gradient, kjt_error *err);
kjt_status kjt_sharded_ec_backward(kjt_sharded *sharded, const kjt_tensor *batch, kjt_sequence_form form,
                                   kjt_workspace *workspace, const kjt_matrix *gradients, kjt_error *err);

/* Collective. Applies the pending gradient and clears it. */
kjt_status kjt_sharded_step(kjt_sharded *sharded, kjt_workspace *workspace, kjt_error *err);

/* Collective. Clears it without a step. */
kjt_status kjt_sharded_discard(kjt_sharded *sharded, kjt_error *err);

/* Collective. Every rank gives the same rate. */
kjt_status kjt_sharded_set_lr(kjt_sharded *sharded, double lr, kjt_error *err);

/* ---- Vocabularies, as in vocabulary.h. Every rank holds each of them whole: only rows and optimizer state
 * are sharded. ---- */

/* Collective. Each equals one admission, in one process, of all the batches joined in rank order. The model
 * has its own copy of every table, so frozen ones admit too, as do those that came from a mapped file. */
kjt_status kjt_sharded_ebc_admit(kjt_sharded *sharded, const kjt_tensor *batch, kjt_workspace *workspace,
                                 kjt_error *err);
kjt_status kjt_sharded_ec_admit(kjt_sharded *sharded, const kjt_tensor *batch, kjt_workspace *workspace,
                                kjt_error *err);

/* Local, and the same on every rank. table is an index into the spec; one out of range has no ids. Rows are
 * numbered as in the whole table. */
int64_t kjt_sharded_vocabulary_size(const kjt_sharded *sharded, int64_t table);
int64_t kjt_sharded_vocabulary_num_waiting(const kjt_sharded *sharded, int64_t table);
kjt_status kjt_sharded_vocabulary_ids(const kjt_sharded *sharded, int64_t table, int64_t *ids,
                                      kjt_error *err);
kjt_status kjt_sharded_vocabulary_rows(const kjt_sharded *sharded, int64_t table, kjt_array ids,
                                       kjt_workspace *workspace, int64_t *rows, kjt_error *err);

/* ---- Saving ---- */

/* Collective. Rank 0 collects the rows a few megabytes at a time, and writes an ordinary model file as
 * kjt_model_save does, or kjt_checkpoint_save if the model trains. The extras and metadata of rest are saved
 * too, and its other fields ignored. rest and options may be NULL; only rank 0 reads them, and path. */
kjt_status kjt_sharded_save(kjt_sharded *sharded, const char *path, const kjt_model_desc *rest,
                            const kjt_save_options *options, kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
