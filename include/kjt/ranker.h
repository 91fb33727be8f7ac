/* Scores from a model that holds a network. A score is a probability if the label was 0 or 1, and otherwise
 * is in the label's own units.
 *
 * Any number of threads may share a ranker with no lock. Each has a scorer of its own: a scorer belongs to
 * one thread at a time. It keeps nothing of a query or batch.
 *
 * On x86-64, deep networks run machine code that is written at first use. Where a process may not do that,
 * they fall back to slower loops.
 */
#ifndef KJT_RANKER_H
#define KJT_RANKER_H

#include <kjt/io.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kjt_ranker kjt_ranker;
typedef struct kjt_scorer kjt_scorer;

typedef enum kjt_network {
    KJT_NETWORK_DEFAULT = 0,
    KJT_NETWORK_LINEAR = 1,
    KJT_NETWORK_FM = 2,
    KJT_NETWORK_DEEPFM = 3,
    KJT_NETWORK_DLRM = 4,
    KJT_NETWORK_DCN = 5,
} kjt_network;

/* Such as "deepfm"; or NULL for the default, and past the last. */
const char *kjt_network_name(kjt_network network);

/* Keeps the model alive. It takes kjt's own networks, and the tensors of TorchRec's DLRM, DLRM_DCN and
 * SimpleDeepFMNN. A model with neither fails with KJT_ERR_NOT_FOUND. */
kjt_status kjt_ranker_create(const kjt_model *model, kjt_ranker **ranker, kjt_error *err);

/* Keeps the live model alive, and follows its deltas: each call of a scorer sees one snapshot. A delta that
 * would leave no sound network is refused. It takes the live model's one kjt_live_derive, which rankers
 * share. */
kjt_status kjt_ranker_create_live(kjt_live *live, kjt_ranker **ranker, kjt_error *err);
void kjt_ranker_free(kjt_ranker *ranker);

/* NULL for a live one. */
const kjt_model *kjt_ranker_model(const kjt_ranker *ranker);

kjt_network kjt_ranker_network(const kjt_ranker *ranker);
bool kjt_ranker_gives_probabilities(const kjt_ranker *ranker);

/* num_threads is as for kjt_workspace_create, and scores do not depend on it. The ranker must outlive the
 * scorer. */
kjt_status kjt_scorer_create(const kjt_ranker *ranker, int64_t num_threads, kjt_scorer **scorer,
                             kjt_error *err);
void kjt_scorer_free(kjt_scorer *scorer);

/* ---- Requests ---- */

typedef struct kjt_candidate {
    const kjt_field *fields;
    int64_t num_fields;
} kjt_candidate;

/* Raw fields, as <kjt/request.h> describes them. A scorer that has seen a query as large, with the same
 * fields shared, allocates nothing, unless a delta has since changed the spec, a side table or the network's
 * sizes.
 */
typedef struct kjt_query {
    size_t struct_size;

    /* What all candidates have in common, such as the user's fields. The work on it is done once. */
    const kjt_field *shared;
    int64_t num_shared;

    /* Give the candidates as columns, which is faster, or one by one. */
    int64_t num_candidates;
    const kjt_column *columns;
    int64_t num_columns;
    const kjt_candidate *candidates;
} kjt_query;

/* Writes a score for each candidate. */
kjt_status kjt_scorer_score(kjt_scorer *scorer, const kjt_query *query, float *scores, kjt_error *err);

/* Writes the positions and scores of the best k candidates, or of all if they are fewer: the best first, and
 * equals in their order. It compares logits, so it tells apart what rounds to one probability. NaN comes
 * last. scores may be NULL. */
kjt_status kjt_scorer_top_k(kjt_scorer *scorer, const kjt_query *query, int64_t k, int64_t *positions,
                            float *scores, kjt_error *err);

/* The candidates of the latest query that had no key for the join at this index, or one that its table lacks.
 */
int64_t kjt_scorer_missing_keys(const kjt_scorer *scorer, int64_t join);

/* For each output of the model's kjt_ebc, the ids of the latest query or batch that its vocabulary did not
 * know, or that were outside its table. A shared id counts for each candidate. Valid until the scorer's next
 * call. */
kjt_array kjt_scorer_unknown_ids(const kjt_scorer *scorer);
kjt_array kjt_scorer_bad_ids(const kjt_scorer *scorer);

/* ---- Batches ---- */

/* Writes a score for each sample of a batch, as a reader or a request of the model's spec gives it. */
kjt_status kjt_scorer_score_batch(kjt_scorer *scorer, const kjt_tensor *batch, kjt_matrix dense,
                                  float *scores, kjt_error *err);

kjt_status kjt_scorer_top_k_batch(kjt_scorer *scorer, const kjt_tensor *batch, kjt_matrix dense, int64_t k,
                                  int64_t *positions, float *scores, kjt_error *err);

/* ---- Evaluating ---- */

/* What does not apply is NaN: rmse for probabilities, and the other two otherwise. So is the AUC of one
 * class. */
typedef struct kjt_metrics {
    int64_t rows;
    double auc; /* tied scores count as half */
    double log_loss;
    double rmse;
    double reserved[8]; /* room for later metrics */
} kjt_metrics;

/* Told how far a long call has come, on the calling thread. Returning false stops it. */
typedef bool kjt_rows_fn(void *context, const kjt_reader *reader);

/* Scores the rest of a reader that reads dense columns and labels. It keeps four bytes for each row. progress
 * may be NULL, and if it stops the call, the metrics are of the rows so far. */
kjt_status kjt_scorer_evaluate(kjt_scorer *scorer, kjt_reader *reader, kjt_rows_fn *progress, void *context,
                               kjt_metrics *metrics, kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
