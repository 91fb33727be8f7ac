#include <kjt/plan.h>

#include <inttypes.h>
#include <stdio.h>

#include "support/tables.h"

#define OPTIONS(...) (&(const kjt_plan_options){.struct_size = sizeof(kjt_plan_options), __VA_ARGS__})
#define HINT(...)                                                                                            \
    .hints = (const kjt_table_hint *const[]){&(const kjt_table_hint){sizeof(kjt_table_hint), __VA_ARGS__}},  \
    .num_hints = 1
#define MB INT64_C(1000000)

static void free_spec(void *spec)
{
    kjt_spec_free(spec);
}

static void free_plan(void *plan)
{
    kjt_plan_free(plan);
}

/* Tables t0, t1... with these rows, and these further fields. */
static kjt_spec *spec_of(kjt_array rows, int64_t dim, const char *fields)
{
    char json[4096] = "{\"tables\": [";
    for (int64_t t = 0; t < rows.count; t++)
        (void)snprintf(json + strlen(json), sizeof json - strlen(json),
                       "{\"name\": \"t%" PRId64 "\", \"num_embeddings\": %" PRId64
                       ", \"embedding_dim\": %" PRId64 "%s}%s",
                       t, kjt_int_at(rows, t), dim, fields, t + 1 < rows.count ? "," : "]}");
    kjt_spec *spec = NULL;
    OK(kjt_spec_parse(json, (int64_t)strlen(json), &spec, &err));
    at_end_of_test(free_spec, spec);
    return spec;
}

static kjt_plan *plan_of(const kjt_spec *spec, int64_t ranks, const kjt_plan_options *options)
{
    kjt_plan *plan = NULL;
    OK(kjt_plan_create(spec, ranks, options, &plan, &err));
    at_end_of_test(free_plan, plan);
    return plan;
}

static kjt_status try_plan(const kjt_spec *spec, int64_t ranks, const kjt_plan_options *options)
{
    kjt_plan *plan = NULL;
    char *text = NULL;
    kjt_status status = kjt_plan_create(spec, ranks, options, &plan, &err);
    if (status == KJT_OK)
        status = kjt_plan_to_string(plan, &text, &err);
    kjt_free(text);
    kjt_plan_free(plan);
    return status;
}

static int64_t bytes_on(const kjt_plan *plan, int64_t rank)
{
    int64_t bytes = 0;
    for (int64_t t = 0; kjt_plan_placement(plan, t) != KJT_PLACE_AUTO; t++)
        bytes += kjt_plan_shard(plan, t, rank) ? kjt_plan_shard(plan, t, rank)->bytes : 0;
    return bytes;
}

TEST(shards_cover_each_table_exactly)
{
    for (int round = 0; round < 500; round++) {
        const int64_t ranks = 1 + random_below(9);
        const int64_t rows = 1 + random_below(20);
        const int64_t dim = 4 * (1 + random_below(10));
        const bool packed = random_below(2);
        const kjt_plan *plan = plan_of(spec_of(I64(rows), dim, packed ? ", \"data_type\": \"int2\"" : ""),
                                       ranks, OPTIONS(.placement = (kjt_placement)random_below(5)));
        int *holders = test_alloc(rows * dim, sizeof *holders);
        for (int64_t rank = 0; rank < ranks; rank++) {
            const kjt_shard *shard = kjt_plan_shard(plan, 0, rank);
            ck_assert(!shard || (shard->bytes > 0 && shard->num_columns > 0 &&
                                 (!packed || shard->first_column % 4 == 0)));
            for (int64_t i = 0; shard && i < shard->num_rows * shard->num_columns; i++)
                holders[(shard->first_row + i / shard->num_columns) * dim + shard->first_column +
                        i % shard->num_columns]++;
        }
        const int64_t copies = kjt_plan_placement(plan, 0) == KJT_PLACE_REPLICATED ? ranks : 1;
        int64_t wrong = 0;
        for (int64_t i = 0; i < rows * dim; i++)
            wrong += holders[i] != copies;
        ck_assert_int_eq(wrong, 0);
    }
}

TEST(small_tables_are_replicated_large_ones_cut_and_the_rest_dealt_out)
{
    const kjt_plan *plan =
        plan_of(spec_of(I64(10, 1000000, 9000, 9000, 9000, 9000, 9000, 9000), 100, ""), 3, NULL);
    ck_assert_int_eq(kjt_plan_placement(plan, 0), KJT_PLACE_REPLICATED);
    ck_assert_int_eq(kjt_plan_placement(plan, 1), KJT_PLACE_ROWS);
    ck_assert_int_eq(kjt_plan_placement(plan, 7), KJT_PLACE_TABLE);
    ck_assert_int_eq(bytes_on(plan, 0), (10 + 333334 + 2 * 9000) * 400);
    ck_assert_int_eq(bytes_on(plan, 2), (10 + 333332 + 2 * 9000) * 400);
    ck_assert_int_eq(kjt_plan_placement(plan, 8), KJT_PLACE_AUTO);
    ck_assert_ptr_null(kjt_plan_shard(plan, 8, 0));
}

TEST(long_bags_and_maxima_are_cut_by_columns)
{
    const kjt_spec *spec = spec_of(I64(1000000), 128, "");
    ck_assert_int_eq(kjt_plan_placement(plan_of(spec, 4, NULL), 0), KJT_PLACE_ROWS);
    ck_assert_int_eq(kjt_plan_placement(plan_of(spec, 4, OPTIONS(HINT("t0", 20))), 0), KJT_PLACE_COLUMNS);
    spec = spec_of(I64(1000000), 128, ", \"pooling\": \"max\"");
    ck_assert_int_eq(kjt_plan_placement(plan_of(spec, 4, NULL), 0), KJT_PLACE_COLUMNS);
}

TEST(a_table_with_many_ids_gets_a_rank_to_itself)
{
    const kjt_plan *plan = plan_of(spec_of(I64(1000, 1000, 1000, 1000), 8, ""), 2,
                                   OPTIONS(HINT("t2", 50), .placement = KJT_PLACE_TABLE));
    ck_assert_int_eq(bytes_on(plan, kjt_plan_shard(plan, 2, 0) ? 0 : 1), 32000);
}

TEST(a_tight_cap_is_met_by_cutting_more)
{
    const kjt_spec *spec = spec_of(I64(1000, 1000, 1000), 100, "");
    ck_assert_int_eq(bytes_on(plan_of(spec, 4, NULL), 0), 1200000);
    ck_assert_int_eq(bytes_on(plan_of(spec, 4, OPTIONS(.memory_per_rank = 300000)), 0), 300000);
}

TEST(a_tight_cap_first_cuts_only_the_tables_that_miss_some_ranks)
{
    const kjt_spec *spec = spec_of(I64(1000000, 100000, 10), 100, "");
    ck_assert_int_eq(kjt_plan_placement(plan_of(spec, 4, OPTIONS(HINT("t0", 50))), 1), KJT_PLACE_TABLE);
    const kjt_plan *plan = plan_of(spec, 4, OPTIONS(HINT("t0", 50), .memory_per_rank = 120 * MB));
    ck_assert_int_eq(kjt_plan_placement(plan, 0), KJT_PLACE_COLUMNS);
    ck_assert_int_eq(kjt_plan_placement(plan, 1), KJT_PLACE_ROWS);
    ck_assert_int_eq(kjt_plan_placement(plan, 2), KJT_PLACE_REPLICATED);
}

/* By work, t1 and t2 would go to different ranks, and leave room for t0 on neither. */
TEST(whole_tables_that_fit_only_with_uneven_work_fit)
{
    const kjt_plan *plan =
        plan_of(spec_of(I64(90000, 50000, 50000), 25, ""), 2,
                OPTIONS(HINT("t0", 0.02), .memory_per_rank = 11 * MB, .placement = KJT_PLACE_TABLE));
    ck_assert_int_eq(bytes_on(plan, kjt_plan_shard(plan, 0, 0) ? 0 : 1), 9 * MB);
}

TEST(a_model_that_does_not_fit_is_told_by_how_much)
{
    const kjt_spec *spec = spec_of(I64(1000000), 250, "");
    FAILS(
        try_plan(spec, 4, OPTIONS(.memory_per_rank = 200 * MB)), KJT_ERR_LIMIT,
        "with 1.00 GB on 4 ranks, one would hold 250.00 MB, which is 50.00 MB over the cap of 200.00 MB; it "
        "needs at least 5 ranks");
    FAILS(try_plan(spec, 4, OPTIONS(.memory_per_rank = 300 * MB, .placement = KJT_PLACE_TABLE)),
          KJT_ERR_LIMIT, "700.00 MB over the cap of 300.00 MB; cutting more tables");
    FAILS(try_plan(spec_of(I64(KJT_MAX_COUNT, KJT_MAX_COUNT, KJT_MAX_COUNT), 4096, ""), 2,
                   OPTIONS(.memory_per_rank = 1, .optimizer = OPTIMIZER_DESC(.algorithm = KJT_ADAM))),
          KJT_ERR_LIMIT, "EB");
}

TEST_EACH(optimizer_state_counts_unless_the_table_is_frozen, 4)
{
    const int64_t floats_in_a_row[] = {
        [KJT_SGD] = 10, [KJT_ADAGRAD] = 20, [KJT_ROWWISE_ADAGRAD] = 11, [KJT_ADAM] = 30};
    const kjt_plan *plan = plan_of(spec_of(I64(7, 7), 10, ""), 1,
                                   OPTIONS(.optimizer = OPTIMIZER_DESC(.algorithm = (kjt_algorithm)_i),
                                           HINT("t1", .flags = KJT_HINT_FROZEN)));
    ck_assert_int_eq(bytes_on(plan, 0), 7 * 4 * (floats_in_a_row[_i] + 10));
}

/* ---- Vocabularies ---- */

#define VOCABULARY(settings) ", \"vocabulary\": {" settings "}"

static void free_model(void *model)
{
    kjt_model_free(model);
}

static const char *text_of(const kjt_plan *plan)
{
    char *text = NULL;
    OK(kjt_plan_to_string(plan, &text, &err));
    at_end_of_test(kjt_free, text);
    return text;
}

TEST(a_capacity_costs_nothing_and_its_rows_are_dealt_out_in_turn)
{
    const kjt_spec *spec = spec_of(I64(10000000000, 2), 128, VOCABULARY("\"unknown\": \"skip\""));
    const kjt_plan *plan = plan_of(spec, 3, OPTIONS(.memory_per_rank = 1, HINT("t0", 50)));
    ck_assert_int_eq(kjt_plan_placement(plan, 0), KJT_PLACE_ROWS);
    int64_t second_shards = 0;
    for (int64_t rank = 0; rank < 3; rank++) {
        const kjt_shard *shard = kjt_plan_shard(plan, 0, rank);
        SAME(I64(shard->first_row, shard->row_step, shard->num_rows, shard->bytes), I64(rank, 3, 0, 0));
        second_shards += kjt_plan_shard(plan, 1, rank) != NULL;
    }
    ck_assert_int_eq(second_shards, 2);
    ck_assert_ptr_nonnull(strstr(text_of(plan), "memory:  0 B to 0 B a rank"));
    ck_assert_ptr_null(strstr(text_of(plan), "nan"));
}

TEST(a_model_is_planned_by_the_ids_that_it_has_and_each_rank_pays_for_the_map)
{
    enum {
        IDS = 10000
    };
    kjt_model *model = NULL;
    OK(kjt_model_init(spec_of(I64(10000000000), 25, VOCABULARY("")), 0, &model, &err));
    at_end_of_test(free_model, model);
    int64_t *ids = test_alloc(IDS, sizeof *ids);
    for (int64_t i = 0; i < IDS; i++)
        ids[i] = -i;
    OK(kjt_table_admit(kjt_model_table(model, 0), kjt_i64(ids, IDS), NULL, &err));
    kjt_plan *plan = NULL;
    OK(kjt_plan_create_for_model(model, 4, OPTIONS(.memory_per_rank = 510100), &plan, &err));
    at_end_of_test(free_plan, plan);
    SAME(I64(bytes_on(plan, 0), bytes_on(plan, 1)), I64(250100, 250000));
    ck_assert_ptr_nonnull(strstr(text_of(plan), "510.00 kB to 510.10 kB a rank, 2.04 MB in all"));
    ck_assert_ptr_nonnull(strstr(text_of(plan), "about 260.00 kB of vocabularies on every rank"));
    FAILS(kjt_plan_create_for_model(model, 4, OPTIONS(.memory_per_rank = 400000), &plan, &err), KJT_ERR_LIMIT,
          "110.10 kB over the cap of 400.00 kB; it needs at least 8 ranks");
    FAILS(kjt_plan_create_for_model(model, 4, OPTIONS(.memory_per_rank = 260000), &plan, &err), KJT_ERR_LIMIT,
          "every rank holds the vocabularies whole, and they take 260.00 kB");
    FAILS(kjt_plan_create_for_model(NULL, 4, NULL, &plan, &err), KJT_ERR_INVALID, "model is NULL");
}

TEST(bad_options_are_refused)
{
    const kjt_spec *spec = spec_of(I64(7), 8, ", \"data_type\": \"int8\"");
    FAILS(try_plan(spec, 0, NULL), KJT_ERR_INVALID, "num_ranks");
    FAILS(try_plan(spec, KJT_MAX_RANKS + 1, NULL), KJT_ERR_LIMIT, "num_ranks");
    FAILS(try_plan(spec, 2, OPTIONS(.memory_per_rank = -1)), KJT_ERR_INVALID, "memory_per_rank");
    FAILS(try_plan(spec, 2, OPTIONS(.placement = 5)), KJT_ERR_INVALID, "placement");
    FAILS(try_plan(spec, 2, OPTIONS(.num_hints = 1)), KJT_ERR_INVALID, "hints is NULL");
    FAILS(try_plan(spec, 2, OPTIONS(HINT("t9"))), KJT_ERR_NOT_FOUND, "'t9'");
    FAILS(try_plan(spec, 2, OPTIONS(HINT("t0", -1))), KJT_ERR_INVALID, "ids_per_bag");
    FAILS(try_plan(spec, 2, OPTIONS(.optimizer = OPTIMIZER_DESC(.lr = -1))), KJT_ERR_INVALID, "lr");
    FAILS(try_plan(spec, 2, OPTIONS(.optimizer = OPTIMIZER_DESC())), KJT_ERR_UNSUPPORTED, "is quantised");
}

static kjt_status plan_tightly(void *spec)
{
    return try_plan(spec, 4, OPTIONS(.memory_per_rank = 300000, .optimizer = OPTIMIZER_DESC()));
}

TEST(planning_survives_each_refused_allocation)
{
    ck_assert_int_gt(refuse_each_allocation(plan_tightly, spec_of(I64(1000, 1000, 1000), 100, "")), 10);
}

static kjt_status plan_model(void *model)
{
    kjt_plan *plan = NULL;
    char *text = NULL;
    kjt_status status = kjt_plan_create_for_model(model, 4, NULL, &plan, &err);
    THEN(kjt_plan_to_string(plan, &text, &err));
    kjt_free(text);
    kjt_plan_free(plan);
    return status;
}

TEST(so_does_planning_for_a_model)
{
    kjt_model *model = NULL;
    OK(kjt_model_init(spec_of(I64(1000, 1000), 4, VOCABULARY("")), 0, &model, &err));
    at_end_of_test(free_model, model);
    OK(kjt_table_admit(kjt_model_table(model, 0), I64(5, 6, 7), NULL, &err));
    ck_assert_int_gt(refuse_each_allocation(plan_model, model), 3);
}
