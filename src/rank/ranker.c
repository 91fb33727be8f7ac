#include <kjt/ranker.h>

#include "rank/best.h"
#include "rank/metrics.h"
#include "rank/scoring.h"
#include "rank/stored.h"
#include "rank/torchrec.h"

enum {
    EVALUATED_ROWS = 4096
};

struct kjt_ranker {
    kjt_model *model;
    kjti_network network;
};

struct kjt_scorer {
    const kjt_ranker *ranker;
    kjti_scoring scoring;
    kjt_request *request; /* made for the first query */
    kjti_buffer logits;
};

kjt_status kjt_ranker_create(const kjt_model *model, kjt_ranker **ranker, kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    KJTI_REQUIRE(ranker, err);
    kjt_ranker *made = kjti_zeros(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    made->model = kjt_model_retain(model);
    kjt_status status = kjti_network_load(&made->network, model, err);
    if (status == KJT_ERR_NOT_FOUND && kjti_is_torchrecs(model))
        status = kjti_network_import(&made->network, model, err);
    if (status == KJT_OK)
        *ranker = made;
    else
        kjt_ranker_free(made);
    return status;
}

void kjt_ranker_free(kjt_ranker *ranker)
{
    if (!ranker)
        return;
    kjti_network_free(&ranker->network);
    kjt_model_free(ranker->model);
    kjt_free(ranker);
}

const kjt_model *kjt_ranker_model(const kjt_ranker *ranker)
{
    return ranker->model;
}

kjt_network kjt_ranker_network(const kjt_ranker *ranker)
{
    return ranker->network.shape.kind;
}

bool kjt_ranker_gives_probabilities(const kjt_ranker *ranker)
{
    return ranker->network.shape.is_binary;
}

/* ---- Scorers ---- */

kjt_status kjt_scorer_create(const kjt_ranker *ranker, int64_t num_threads, kjt_scorer **scorer,
                             kjt_error *err)
{
    KJTI_REQUIRE(ranker, err);
    KJTI_REQUIRE(scorer, err);
    kjt_scorer *made = kjti_zeros(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    made->ranker = ranker;
    const kjt_status status = kjti_scoring_init(&made->scoring, &ranker->network, num_threads, false, err);
    if (status == KJT_OK)
        *scorer = made;
    else
        kjt_scorer_free(made);
    return status;
}

void kjt_scorer_free(kjt_scorer *scorer)
{
    if (!scorer)
        return;
    kjti_scoring_free(&scorer->scoring);
    kjt_request_free(scorer->request);
    kjt_free(scorer->logits.data);
    kjt_free(scorer);
}

int64_t kjt_scorer_missing_keys(const kjt_scorer *scorer, int64_t join)
{
    return scorer->request ? kjt_request_missing_keys(scorer->request, join) : 0;
}

kjt_array kjt_scorer_unknown_ids(const kjt_scorer *scorer)
{
    return kjt_workspace_unknown_ids(scorer->scoring.workspace);
}

kjt_array kjt_scorer_bad_ids(const kjt_scorer *scorer)
{
    return kjt_workspace_bad_ids(scorer->scoring.workspace);
}

/* ---- Batches ---- */

kjt_status kjt_scorer_score_batch(kjt_scorer *scorer, const kjt_tensor *batch, kjt_matrix dense,
                                  float *scores, kjt_error *err)
{
    KJTI_REQUIRE(scorer, err);
    KJTI_REQUIRE(batch, err);
    if (kjt_tensor_batch_size(batch) > 0)
        KJTI_REQUIRE(scores, err);
    KJTI_TRY(
        kjti_find_logits(&scorer->scoring, kjt_model_ebc(scorer->ranker->model), batch, dense, scores, err));
    for (int64_t i = 0; i < kjt_tensor_batch_size(batch); i++)
        scores[i] = kjti_score_of(&scorer->ranker->network.shape, scores[i]);
    return KJT_OK;
}

kjt_status kjt_scorer_top_k_batch(kjt_scorer *scorer, const kjt_tensor *batch, kjt_matrix dense, int64_t k,
                                  int64_t *positions, float *scores, kjt_error *err)
{
    KJTI_REQUIRE(scorer, err);
    KJTI_REQUIRE(batch, err);
    if (k < 0)
        return kjti_fail(err, KJT_ERR_INVALID, "k is %" PRId64 ", but cannot be negative", k);
    const int64_t count = kjt_tensor_batch_size(batch);
    if (count > KJTI_MOST_RANKED)
        return kjti_fail(err, KJT_ERR_LIMIT, "there are more than 2^32 candidates; rank them in parts");
    if ((k = kjti_min(k, count)) > 0)
        KJTI_REQUIRE(positions, err);
    float *logits = kjti_room(&scorer->logits, kjti_mul(count + 1, sizeof *logits), err);
    if (!logits)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(
        kjti_find_logits(&scorer->scoring, kjt_model_ebc(scorer->ranker->model), batch, dense, logits, err));
    kjti_find_best(logits, count, k, positions);
    for (int64_t i = 0; scores && i < k; i++)
        scores[i] = kjti_score_of(&scorer->ranker->network.shape, logits[positions[i]]);
    return KJT_OK;
}

/* ---- Queries ---- */

static kjt_status add_candidates(kjt_request *request, const kjt_query *query, kjt_error *err)
{
    if (!query->candidates)
        return kjt_request_add_columns(request, query->columns, query->num_columns, query->num_candidates,
                                       err);
    if (query->num_columns != 0)
        return kjti_fail(err, KJT_ERR_INVALID, "give the candidates as columns or one by one, not both");
    for (const kjt_candidate *each = query->candidates; each < query->candidates + query->num_candidates;
         each++)
        KJTI_TRY(kjt_request_add(request, each->fields, each->num_fields, err));
    return KJT_OK;
}

static kjt_status encode(kjt_scorer *scorer, const kjt_query *given, kjt_tensor **batch, kjt_error *err)
{
    KJTI_REQUIRE(scorer, err);
    if (!given)
        return kjti_fail(err, KJT_ERR_INVALID, "query is NULL");
    kjt_query query;
    KJTI_TRY(kjt_struct_read(given, &query, sizeof query, err));
    if (query.num_candidates < 0)
        return kjti_fail(err, KJT_ERR_INVALID, "num_candidates cannot be negative");
    if (!scorer->request)
        KJTI_TRY(kjt_request_create(kjt_model_spec(scorer->ranker->model), &scorer->request, err));
    kjt_request_reset(scorer->request);
    if (query.num_shared != 0)
        KJTI_TRY(kjt_request_share(scorer->request, query.shared, query.num_shared, err));
    KJTI_TRY(add_candidates(scorer->request, &query, err));
    return kjt_request_finish(scorer->request, batch, err);
}

kjt_status kjt_scorer_score(kjt_scorer *scorer, const kjt_query *query, float *scores, kjt_error *err)
{
    kjt_tensor *batch = NULL;
    KJTI_TRY(encode(scorer, query, &batch, err));
    const kjt_status status =
        kjt_scorer_score_batch(scorer, batch, kjt_request_dense(scorer->request), scores, err);
    kjt_tensor_free(batch);
    return status;
}

kjt_status kjt_scorer_top_k(kjt_scorer *scorer, const kjt_query *query, int64_t k, int64_t *positions,
                            float *scores, kjt_error *err)
{
    kjt_tensor *batch = NULL;
    KJTI_TRY(encode(scorer, query, &batch, err));
    const kjt_status status =
        kjt_scorer_top_k_batch(scorer, batch, kjt_request_dense(scorer->request), k, positions, scores, err);
    kjt_tensor_free(batch);
    return status;
}

/* ---- Evaluating ---- */

static kjt_status tally_batch(kjt_scorer *scorer, const kjt_reader *reader, const kjt_tensor *batch,
                              kjti_tally *tally, kjt_error *err)
{
    const int64_t label = scorer->ranker->network.shape.label;
    const kjt_matrix labels = kjt_reader_labels(reader);
    float scores[EVALUATED_ROWS];
    if (label < 0 || label >= labels.cols)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the spec lacks the model's label, or the reader KJT_READ_LABELS");
    if (tally->is_binary)
        KJTI_TRY(kjti_require_binary(reader, label, err));
    KJTI_TRY(kjt_scorer_score_batch(scorer, batch, kjt_reader_dense(reader), scores, err));
    return kjti_tally_add(tally, scores, (const float *)labels.data + label, labels.stride, labels.rows, err);
}

kjt_status kjt_scorer_evaluate(kjt_scorer *scorer, kjt_reader *reader, kjt_rows_fn *progress, void *context,
                               kjt_metrics *metrics, kjt_error *err)
{
    KJTI_REQUIRE(scorer, err);
    KJTI_REQUIRE(metrics, err);
    kjti_tally tally = {scorer->ranker->network.shape.is_binary};
    kjt_status status = KJT_OK;
    while (status == KJT_OK && (!progress || progress(context, reader))) {
        kjt_tensor *batch = NULL;
        if ((status = kjt_reader_next(reader, EVALUATED_ROWS, &batch, err)) != KJT_OK || !batch)
            break;
        status = tally_batch(scorer, reader, batch, &tally, err);
        kjt_tensor_free(batch);
    }
    if (status == KJT_OK)
        *metrics = kjti_tally_finish(&tally);
    kjt_free(tally.ranked.data);
    return status;
}
