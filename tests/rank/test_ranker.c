/* Queries: their scores, their best candidates, their memory and their faults. */
#include <math.h>

#include "rank/best.h"
#include "rank/shop.h"

static const float *scores_of(kjt_scorer *scorer, kjt_query query)
{
    float *scores = test_alloc(query.num_candidates + 1, sizeof *scores);
    OK(kjt_scorer_score(scorer, &query, scores, &err));
    return scores;
}

static kjt_scorer *shop_scorer(shop_spec spec, kjt_network network)
{
    train_shop(spec, network);
    return scorer_of(ranker_of(model_at("model", 0)), 1);
}

/* What is shared is summed in another order, so only then may the last bits differ. */
static void expect_the_files_scores(const kjt_model *model, shop_spec spec)
{
    const kjt_ranker *ranker = ranker_of(model);
    kjt_scorer *scorer = scorer_of(ranker, 1), *threaded = scorer_of(ranker, 3);
    const float *wanted = scores_of_text(scorer, kjt_model_spec(model), candidates_text());
    int distinct = 0;
    for (int i = 1; i < NUM_CANDIDATES; i++)
        distinct += fabsf(wanted[i] - wanted[i - 1]) > 1e-4F;
    ck_assert_int_gt(distinct, NUM_CANDIDATES / 2);
    for (int form = 0; form < NUM_FORMS; form++) {
        const kjt_query query = query_in_form(spec, form);
        const float *scores = scores_of(scorer, query);
        for (int i = 0; i < NUM_CANDIDATES; i++)
            if (!(fabsf(scores[i] - wanted[i]) <= (form & SHARED ? 1e-6F : 0)))
                ck_abort_msg("form %d, candidate %d: %.9g, not %.9g", form, i, scores[i], wanted[i]);
        SAME(kjt_f32(scores_of(threaded, query), NUM_CANDIDATES), kjt_f32(scores, NUM_CANDIDATES));
    }
}

TEST_EACH(a_request_scores_as_its_rows_in_a_file_do, NUM_NETWORKS *NUM_SPECS)
{
    const shop_spec spec = _i % NUM_SPECS;
    train_shop(spec, KJT_NETWORK_LINEAR + _i / NUM_SPECS);
    const kjt_quantize_options int8 = {sizeof int8, KJT_ROW_INT8};
    OK(kjt_model_quantize(model_at("model", 0), "small", &int8, NULL, &err));
    expect_the_files_scores(model_at("model", KJT_LOAD_COPY), spec);
    expect_the_files_scores(model_at("model", 0), spec);
    expect_the_files_scores(model_at("small", 0), spec);
}

TEST_EACH(any_fields_may_be_the_shared_ones, NUM_NETWORKS)
{
    kjt_scorer *scorer = shop_scorer(PLAIN_SPEC, KJT_NETWORK_LINEAR + _i);
    const char *const names[] = {"user", "item", "tags", "age", "bid", "history"};
    const char *const cells[][3] = {{"3", "4", "5"},    {"7", "8", "99"}, {"1|2", "", "3"},
                                    {"22", "30", "25"}, {"1", "", "5"},   {"5|6", "7", "1|2|3"}};
    for (int chosen = 0; chosen < 1 << COUNT(names); chosen++) {
        kjt_field shared[COUNT(names)];
        kjt_column own[COUNT(names)], all[COUNT(names)];
        const char *repeated[COUNT(names)][3];
        kjt_query query = {sizeof query, shared, 0, 3, own};
        for (int c = 0; c < COUNT(names); c++) {
            repeated[c][0] = repeated[c][1] = repeated[c][2] = cells[c][0];
            all[c] = kjt_text_column(names[c], chosen >> c & 1 ? repeated[c] : cells[c]);
            if (chosen >> c & 1)
                shared[query.num_shared++] = kjt_text_field(names[c], cells[c][0]);
            else
                own[query.num_columns++] = all[c];
        }
        const float *wanted = scores_of(scorer, (kjt_query){sizeof query, NULL, 0, 3, all, COUNT(all)});
        for (query.num_candidates = 1; query.num_candidates <= 3; query.num_candidates++)
            for (int i = 0; i < query.num_candidates; i++)
                ck_assert_float_eq_tol(scores_of(scorer, query)[i], wanted[i], 1e-6);
    }
}

TEST_EACH(a_new_item_brings_its_own_side_columns, NUM_NETWORKS)
{
    kjt_scorer *scorer = shop_scorer(PLAIN_SPEC, KJT_NETWORK_LINEAR + _i);
    const kjt_column columns[] = {kjt_values_column("item", I64(14, 1000, 1001)),
                                  kjt_text_column("genres", (const char *[]){"4|7", "4|7", "2"}),
                                  kjt_values_column("price", F32(3, 3, 9))};
    const float *by_key = scores_of(scorer, (kjt_query){sizeof(kjt_query), NULL, 0, 3, columns, 1});
    ck_assert_int_eq(kjt_scorer_missing_keys(scorer, 0), 2);
    SAME(kjt_scorer_unknown_ids(scorer), I64(0, 2, 0, 0, 0, 0, 0));
    const float *described = scores_of(scorer, (kjt_query){sizeof(kjt_query), NULL, 0, 3, columns, 3});
    ck_assert_float_eq(described[0], by_key[0]); /* as the catalogue has it */
    ck_assert_float_eq(by_key[1], by_key[2]);
    ck_assert_float_ne(described[1], described[2]);
    const kjt_field last[] = {kjt_text_field("item", "1001"), kjt_text_field("genres", "2"),
                              kjt_text_field("price", "9")};
    const kjt_query alone = {sizeof alone, .num_candidates = 1, .candidates = &(kjt_candidate){last, 3}};
    ck_assert_float_eq(*scores_of(scorer, alone), described[2]);
}

/* ---- The best ---- */

TEST(the_best_come_first_and_equals_in_their_order)
{
    kjt_scorer *scorer = shop_scorer(PLAIN_SPEC, KJT_NETWORK_FM);
    const kjt_column items = kjt_values_column("item", I64(1, 2, 1, 3, 2, 1));
    const kjt_query query = {sizeof query, NULL, 0, 6, &items, 1};
    const float *all = scores_of(scorer, query);
    for (int64_t k = 0; k <= 8; k++) {
        int64_t positions[9] = {-1, -1, -1, -1, -1, -1, -1, -1, -1};
        float scores[9];
        OK(kjt_scorer_top_k(scorer, &query, k, positions, scores, &err));
        ck_assert_int_eq(positions[k < 6 ? k : 6], -1);
        for (int64_t i = 0; i < k && i < 6; i++) {
            int64_t ahead = 0;
            for (int64_t j = 0; j < 6; j++)
                ahead += all[j] > scores[i] || (all[j] == scores[i] && j < positions[i]);
            ck_assert_int_eq(ahead, i);
            ck_assert_float_eq(scores[i], all[positions[i]]);
        }
    }
    OK(kjt_scorer_top_k(scorer, &query, 0, NULL, NULL, &err));
    FAILS(kjt_scorer_top_k(scorer, &query, -1, NULL, NULL, &err), KJT_ERR_INVALID, "negative");
    FAILS(kjt_scorer_top_k(scorer, &query, 1, NULL, NULL, &err), KJT_ERR_INVALID, "positions");
}

TEST(nan_is_the_worst_of_all)
{
    const float logits[] = {NAN, -INFINITY, 2, NAN, INFINITY, 2, -0.0F, 0};
    const int64_t order[] = {4, 2, 5, 6, 7, 1, 0, 3};
    for (int64_t k = 0, positions[8]; k <= 8; k++) {
        kjti_find_best(logits, 8, k, positions);
        SAME(kjt_i64(positions, k), kjt_i64(order, k));
    }
}

TEST_EACH(no_candidates_are_no_fault, NUM_NETWORKS)
{
    kjt_scorer *scorer = shop_scorer(INVOLVED_SPEC, KJT_NETWORK_LINEAR + _i);
    for (int form = 0; form < AS_NUMBERS; form++) {
        kjt_query query = query_in_form(INVOLVED_SPEC, form);
        query.num_candidates = 0;
        OK(kjt_scorer_score(scorer, &query, NULL, &err));
        OK(kjt_scorer_top_k(scorer, &query, 5, NULL, NULL, &err));
    }
}

/* ---- Memory ---- */

TEST_EACH(a_warm_request_allocates_nothing, NUM_NETWORKS *NUM_SPECS)
{
    const shop_spec spec = _i % NUM_SPECS;
    kjt_scorer *scorer = shop_scorer(spec, KJT_NETWORK_LINEAR + _i / NUM_SPECS);
    int64_t positions[10];
    for (int form = 0; form < NUM_FORMS; form++) {
        kjt_query query = query_in_form(spec, form);
        float scores[NUM_CANDIDATES];
        OK(kjt_scorer_top_k(scorer, &query, 10, positions, scores, &err));
        const int64_t before = allocations_so_far();
        OK(kjt_scorer_score(scorer, &query, scores, &err));
        query.num_candidates -= form & AS_NUMBERS ? 0 : 100;
        OK(kjt_scorer_top_k(scorer, &query, 10, positions, scores, &err));
        ck_assert_int_eq(allocations_so_far(), before);
    }
}

typedef struct attempt {
    const kjt_model *model;
    kjt_query query;
    float wanted[5];
    const kjt_file_desc *rows;
} attempt;

/* A scorer that was refused memory must still work. */
static kjt_status serve_once(void *context)
{
    const attempt *given = context;
    kjt_ranker *ranker = NULL;
    kjt_scorer *scorer = NULL;
    int64_t positions[5];
    float scores[5];
    kjt_status status = kjt_ranker_create(given->model, &ranker, &err);
    if (status == KJT_OK)
        status = kjt_scorer_create(ranker, 1, &scorer, &err);
    if (status == KJT_OK) {
        if ((status = kjt_scorer_top_k(scorer, &given->query, 5, positions, scores, &err)) != KJT_OK) {
            refuse_allocations(0, 0);
            ck_assert_int_eq(kjt_scorer_top_k(scorer, &given->query, 5, positions, scores, NULL), KJT_OK);
        }
        SAME(kjt_f32(scores, 5), kjt_f32(given->wanted, 5));
    }
    kjt_scorer_free(scorer);
    kjt_ranker_free(ranker);
    return status;
}

TEST_EACH(any_allocation_may_fail, NUM_FORMS)
{
    /* So that each spec meets every two choices of form. */
    const shop_spec spec = (shop_spec)__builtin_parity((unsigned)_i);
    train_shop(spec, KJT_NETWORK_LINEAR + _i % NUM_NETWORKS);
    attempt given = {model_at("model", 0), query_in_form(spec, _i)};
    OK(kjt_scorer_top_k(scorer_of(ranker_of(given.model), 1), &given.query, 5, (int64_t[5]){0}, given.wanted,
                        &err));
    ck_assert_int_gt(refuse_each_allocation(serve_once, &given), 20);
}

static kjt_status use_every_call(void *context)
{
    const attempt *given = context;
    kjt_live *live = NULL;
    kjt_ranker *ranker = NULL;
    kjt_scorer *scorer = NULL;
    kjt_reader *reader = NULL;
    kjt_tensor *batch = NULL;
    int64_t positions[5];
    float scores[NUM_CANDIDATES];
    kjt_status status = kjt_live_open("model", NULL, &live, &err);
    THEN(kjt_ranker_create_live(live, &ranker, &err));
    THEN(kjt_scorer_create(ranker, 2, &scorer, &err));
    THEN(kjt_reader_open(kjt_model_spec(given->model), given->rows, &reader, &err));
    THEN(kjt_reader_next(reader, 10, &batch, &err));
    THEN(kjt_scorer_top_k_batch(scorer, batch, kjt_reader_dense(reader), 5, positions, scores, &err));
    THEN(kjt_scorer_score_batch(scorer, batch, kjt_reader_dense(reader), scores, &err));
    THEN(kjt_scorer_evaluate(scorer, reader, NULL, NULL, &(kjt_metrics){0}, &err));
    THEN(kjt_live_apply(live, "delta", &err));
    THEN(kjt_scorer_score(scorer, &given->query, scores, &err));
    if (status == KJT_OK)
        SAME(kjt_f32(scores, 5), kjt_f32(given->wanted, 5));
    kjt_tensor_free(batch);
    kjt_reader_free(reader);
    kjt_scorer_free(scorer);
    kjt_ranker_free(ranker);
    kjt_live_free(live);
    return status;
}

/* The delta takes the couples' weights to zero. */
TEST(so_may_any_of_a_live_ranker_on_batches_and_files)
{
    train_shop(INVOLVED_SPEC, KJT_NETWORK_FM);
    kjt_model *later = model_at("model", KJT_LOAD_COPY);
    const kjt_extra *cells = NULL;
    OK(kjt_model_find_extra(later, "rank.couples", &cells, &err));
    memset((void *)cells->data, 0, (size_t)cells->size);
    OK(kjt_model_diff(model_at("model", 0), later, "delta", NULL, &err));
    kjt_file_desc rows =
        *TEXT(candidates_text(), .flags = KJT_READ_DENSE | KJT_READ_LABELS, .num_threads = 1);
    const char *text = rows.data;
    rows.size = strchr(text + 1500, '\n') - text; /* some twenty rows */
    attempt given = {later, query_in_form(INVOLVED_SPEC, SHARED | AS_COLUMNS), .rows = &rows};
    float scores[NUM_CANDIDATES];
    OK(kjt_scorer_score(scorer_of(ranker_of(later), 1), &given.query, scores, &err));
    memcpy(given.wanted, scores, sizeof given.wanted);
    ck_assert_int_gt(refuse_each_allocation(use_every_call, &given), 100);
}

/* ---- Bad queries ---- */

TEST(a_bad_query_is_named_and_leaves_the_scorer_fit)
{
    kjt_scorer *scorer = shop_scorer(PLAIN_SPEC, KJT_NETWORK_DCN);
    const kjt_query good = query_in_form(PLAIN_SPEC, SHARED | AS_COLUMNS);
    const float *wanted = scores_of(scorer, good);
    const struct {
        kjt_column column;
        kjt_status status;
        const char *message;
    } cases[] = {
        {kjt_values_column("colour", I64(1, 2, 3)), KJT_ERR_NOT_FOUND, "'colour'"},
        {kjt_values_column("user", I64(1, 2, 3)), KJT_ERR_INVALID, "shared by the whole request"},
        {kjt_values_column("item", I64(1, 2)), KJT_ERR_INVALID, "2 values for 3 samples"},
        {kjt_values_column(NULL, I64(1, 2, 3)), KJT_ERR_INVALID, "has no name"},
        {kjt_values_column("bid", F32(1, 2, INFINITY)), KJT_ERR_FORMAT, "sample 2: field 'bid'"},
        {kjt_values_column("age", F32(1, 2, 3)), KJT_ERR_INVALID, "shared by the whole request"},
        {kjt_values_column("price", F32(1, 2, INFINITY)), KJT_ERR_FORMAT, "sample 2: field 'price'"},
        {kjt_text_column("item", (const char *[]){"1", NULL, "x"}), KJT_ERR_FORMAT, "sample 2: field 'item'"},
        {kjt_list_column("tags", I64(1, 2), I64(0, 2, 1, 2)), KJT_ERR_INVALID, "offsets[2] is less"},
        {kjt_list_column("tags", I64(1, 2), I64(0, 1, 2)), KJT_ERR_INVALID, "3 offsets"},
        {kjt_list_column("item", I64(1, 2, 3), I64(0, 1, 1, 3)), KJT_ERR_FORMAT, "a join takes one key"},
        {kjt_list_column("bid", I64(1, 2, 3), I64(0, 1, 1, 3)), KJT_ERR_INVALID, "takes one value"},
    };
    float scores[3];
    for (int i = 0; i < COUNT(cases); i++) {
        const kjt_query bad = {sizeof bad, good.shared, good.num_shared, 3, &cases[i].column, 1};
        FAILS(kjt_scorer_score(scorer, &bad, scores, &err), cases[i].status, cases[i].message);
        SAME(kjt_f32(scores_of(scorer, good), NUM_CANDIDATES), kjt_f32(wanted, NUM_CANDIDATES));
    }
    kjt_query both = good;
    both.candidates = &(kjt_candidate){0};
    FAILS(kjt_scorer_score(scorer, &both, scores, &err), KJT_ERR_INVALID, "not both");
    FAILS(kjt_scorer_score(scorer, NULL, scores, &err), KJT_ERR_INVALID, "NULL");
    FAILS(kjt_scorer_score(scorer, &good, NULL, &err), KJT_ERR_INVALID, "scores");
}

TEST(a_batch_needs_its_dense_values_in_fp32)
{
    train_shop(PLAIN_SPEC, KJT_NETWORK_LINEAR);
    const kjt_model *model = model_at("model", 0);
    kjt_scorer *scorer = scorer_of(ranker_of(model), 1);
    const kjt_tensor *batch = read_whole(kjt_model_spec(model), TEXT(candidates_text())).tensor;
    double values[NUM_CANDIDATES * 3] = {0};
    const kjt_matrix unfit[] = {
        {0}, {values, NUM_CANDIDATES, 3, 3, KJT_F64}, {values, NUM_CANDIDATES, 2, 3, KJT_F32}};
    float scores[NUM_CANDIDATES];
    for (int i = 0; i < COUNT(unfit); i++)
        FAILS(kjt_scorer_score_batch(scorer, batch, unfit[i], scores, &err), KJT_ERR_INVALID, "x 3 of fp32");
}
