/* Scorers: from a query or a batch to scores. */
#include <kjt/ranker.h>

#include "rank/best.h"
#include "rank/metrics.h"
#include "rank/scoring.h"
#include "rank/served.h"

enum {
    EVALUATED_ROWS = 4096
};

struct kjt_scorer {
    const kjt_ranker *ranker;
    kjti_scoring scoring;
    kjt_request *request; /* made for the first query */
    const kjt_spec *spec; /* the request's, which keeps it alive */
    kjti_buffer logits;
};

kjt_status kjt_scorer_create(const kjt_ranker *ranker, int64_t num_threads, kjt_scorer **scorer,
                             kjt_error *err)
{
    KJTI_REQUIRE(ranker, err);
    KJTI_REQUIRE(scorer, err);
    kjt_scorer *made = kjti_zeros(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    made->ranker = ranker;
    const kjti_served now = kjti_enter_ranker(ranker);
    const kjt_status status = kjti_scoring_init(&made->scoring, now.network, num_threads, false, err);
    kjt_live_leave(now.snapshot);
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

/* What a caller asks for: the best k, or else all scores. */
typedef struct ranking {
    float *scores;
    bool is_top;
    int64_t k;
    int64_t *positions;
} ranking;

static kjt_status score_all(kjt_scorer *scorer, kjti_served now, const kjt_tensor *batch, kjt_matrix dense,
                            float *scores, kjt_error *err)
{
    if (kjt_tensor_batch_size(batch) > 0)
        KJTI_REQUIRE(scores, err);
    KJTI_TRY(kjti_find_logits(&scorer->scoring, kjt_model_ebc(now.model), batch, dense, scores, err));
    for (int64_t i = 0; i < kjt_tensor_batch_size(batch); i++)
        scores[i] = kjti_score_of(&now.network->shape, scores[i]);
    return KJT_OK;
}

static kjt_status rank(kjt_scorer *scorer, kjti_served now, const kjt_tensor *batch, kjt_matrix dense,
                       ranking out, kjt_error *err)
{
    KJTI_TRY(kjti_scoring_follow(&scorer->scoring, now.network, err));
    if (!out.is_top)
        return score_all(scorer, now, batch, dense, out.scores, err);
    if (out.k < 0)
        return kjti_fail(err, KJT_ERR_INVALID, "k is %" PRId64 ", but cannot be negative", out.k);
    const int64_t count = kjt_tensor_batch_size(batch);
    if (count > KJTI_MOST_RANKED)
        return kjti_fail(err, KJT_ERR_LIMIT, "there are more than 2^32 candidates; rank them in parts");
    const int64_t k = kjti_min(out.k, count);
    int64_t *positions = out.positions;
    if (k > 0)
        KJTI_REQUIRE(positions, err);
    float *logits = kjti_room(&scorer->logits, kjti_mul(count + 1, sizeof *logits), err);
    if (!logits)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(kjti_find_logits(&scorer->scoring, kjt_model_ebc(now.model), batch, dense, logits, err));
    kjti_find_best(logits, count, k, positions);
    for (int64_t i = 0; out.scores && i < k; i++)
        out.scores[i] = kjti_score_of(&now.network->shape, logits[positions[i]]);
    return KJT_OK;
}

static kjt_status rank_batch(kjt_scorer *scorer, const kjt_tensor *batch, kjt_matrix dense, ranking out,
                             kjt_error *err)
{
    KJTI_REQUIRE(scorer, err);
    KJTI_REQUIRE(batch, err);
    const kjti_served now = kjti_enter_ranker(scorer->ranker);
    const kjt_status status = rank(scorer, now, batch, dense, out, err);
    kjt_live_leave(now.snapshot);
    return status;
}

kjt_status kjt_scorer_score_batch(kjt_scorer *scorer, const kjt_tensor *batch, kjt_matrix dense,
                                  float *scores, kjt_error *err)
{
    return rank_batch(scorer, batch, dense, (ranking){scores}, err);
}

kjt_status kjt_scorer_top_k_batch(kjt_scorer *scorer, const kjt_tensor *batch, kjt_matrix dense, int64_t k,
                                  int64_t *positions, float *scores, kjt_error *err)
{
    return rank_batch(scorer, batch, dense, (ranking){scores, true, k, positions}, err);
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

static kjt_status encode(kjt_scorer *scorer, const kjt_spec *spec, const kjt_query *given, kjt_tensor **batch,
                         kjt_error *err)
{
    if (!given)
        return kjti_fail(err, KJT_ERR_INVALID, "query is NULL");
    kjt_query query;
    KJTI_TRY(kjt_struct_read(given, &query, sizeof query, err));
    if (query.num_candidates < 0)
        return kjti_fail(err, KJT_ERR_INVALID, "num_candidates cannot be negative");
    if (scorer->spec != spec) {
        kjt_request *request = NULL;
        KJTI_TRY(kjt_request_create(spec, &request, err));
        kjt_request_free(scorer->request);
        scorer->request = request;
        scorer->spec = spec;
    }
    kjt_request_reset(scorer->request);
    if (query.num_shared != 0)
        KJTI_TRY(kjt_request_share(scorer->request, query.shared, query.num_shared, err));
    KJTI_TRY(add_candidates(scorer->request, &query, err));
    return kjt_request_finish(scorer->request, batch, err);
}

static kjt_status rank_query(kjt_scorer *scorer, const kjt_query *query, ranking out, kjt_error *err)
{
    KJTI_REQUIRE(scorer, err);
    const kjti_served now = kjti_enter_ranker(scorer->ranker);
    kjt_tensor *batch = NULL;
    kjt_status status = encode(scorer, kjt_model_spec(now.model), query, &batch, err);
    if (status == KJT_OK)
        status = rank(scorer, now, batch, kjt_request_dense(scorer->request), out, err);
    kjt_live_leave(now.snapshot);
    kjt_tensor_free(batch);
    return status;
}

kjt_status kjt_scorer_score(kjt_scorer *scorer, const kjt_query *query, float *scores, kjt_error *err)
{
    return rank_query(scorer, query, (ranking){scores}, err);
}

kjt_status kjt_scorer_top_k(kjt_scorer *scorer, const kjt_query *query, int64_t k, int64_t *positions,
                            float *scores, kjt_error *err)
{
    return rank_query(scorer, query, (ranking){scores, true, k, positions}, err);
}

/* ---- Evaluating ---- */

static kjt_status tally_batch(kjt_scorer *scorer, const kjt_reader *reader, const kjt_tensor *batch,
                              kjti_tally *tally, kjt_error *err)
{
    const int64_t label = kjti_shape_of(scorer->ranker).label;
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
    kjti_tally tally = {kjt_ranker_gives_probabilities(scorer->ranker)};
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
