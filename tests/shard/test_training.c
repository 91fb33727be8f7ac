#include "shard/training.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define PATH "checkpoint.safetensors"

/* Adagrad and Adam divide a gradient by its own size, which would magnify the rounding of one near zero. */
#define SETTINGS(...)                                                                                        \
    {                                                                                                        \
        .struct_size = sizeof(kjt_optimizer_desc), .lr = 0.1, .eps = 1e-2, __VA_ARGS__                       \
    }
static const kjt_optimizer_desc settings[] = {
    SETTINGS(.algorithm = KJT_SGD, .max_gradient = 0.5, .flags = KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ),
    SETTINGS(.algorithm = KJT_ADAGRAD),
    SETTINGS(.algorithm = KJT_ROWWISE_ADAGRAD, .weight_decay = 0.3, .seed = 5),
    SETTINGS(.algorithm = KJT_ADAM, .weight_decay = 0.1),
};
static const float ROUNDING = 1e-5F;

/* The second step sums two backward calls. */
static void train(twins pair)
{
    backward_both(pair, false);
    step_both(pair);
    backward_both(pair, true);
    backward_both(pair, true);
    step_both(pair);
}

/* A checkpoint holds only rank 0's replicas, so this checks that each rank's lookups see the training too. */
static void expect_trained_lookups(twins pair)
{
    const kjt_tensor *batch = random_batches(false)[this_rank()];
    NEAR(flat(sharded_pooled(pair.sharded, batch, NULL)), pooled(kjt_model_ebc(pair.model), batch, NULL),
         10 * ROUNDING);
}

TEST_EACH(steps_equal_those_of_one_process_on_the_joined_batch, COUNT(settings) * NUM_LAYOUTS)
{
    seed_random((uint64_t)_i);
    const twins pair = make_twins(PLAIN, _i % NUM_LAYOUTS, &settings[_i / NUM_LAYOUTS], NULL);
    train(pair);
    (void)expect_same_checkpoint(pair, PATH, ROUNDING);
    expect_trained_lookups(pair);
}

TEST_EACH(weighted_steps_too, NUM_LAYOUTS)
{
    const twins pair = make_twins(WEIGHTED, _i, &settings[KJT_SGD], NULL);
    train(pair);
    (void)expect_same_checkpoint(pair, PATH, ROUNDING);
}

/* With other noise, about a third of the trained weights would round the other way. */
TEST_EACH(half_precision_rows_get_the_noise_of_their_place_in_the_whole_table, 2 * NUM_LAYOUTS)
{
    const twins pair =
        make_twins(_i % 2 ? GROWING_NARROW : HALVES, _i / 2, &settings[KJT_ROWWISE_ADAGRAD], NULL);
    for (int round = 0; round < 8; round++)
        (void)admit_both(pair.sharded, pair.model);
    train(pair);
    ck_assert_double_lt(expect_same_checkpoint(pair, PATH, 0x1p-7F), 0.005);
}

TEST_EACH(a_frozen_table_stays_and_has_no_state, NUM_LAYOUTS)
{
    const twins pair = make_twins(PLAIN, _i, &settings[KJT_ADAM], "max");
    train(pair);
    (void)expect_same_checkpoint(pair, PATH, ROUNDING);
}

TEST_EACH(a_tie_for_the_maximum_trains_the_first_id, NUM_LAYOUTS)
{
    const kjt_spec *spec = parse_spec("{'tables': [{'name': 'k', 'num_embeddings': 4, 'embedding_dim': 2, "
                                      "'pooling': 'max', 'weight_init_min': 0, 'weight_init_max': 0}]}");
    kjt_plan_options *options = layout_options(spec, _i);
    options->optimizer = OPTIMIZER_DESC(.lr = 1);
    kjt_sharded *sharded = SHARDED(.spec = spec, .options = options);
    const kjt_tensor *batch = TENSOR(.keys = NAMES("k"), .values = I64(3, 0), .lengths = I64(2));
    OK(kjt_sharded_ebc_backward(sharded, batch, NULL, kjt_matrix_f32((float[]){1, 2}, 1, 2), &err));
    OK(kjt_sharded_step(sharded, NULL, &err));
    const kjt_tensor *each = TENSOR(.keys = NAMES("k"), .values = I64(3, 0), .lengths = I64(1, 1));
    const float ranks = (float)num_ranks();
    SAME(flat(sharded_pooled(sharded, each, NULL)), F32(-ranks, -2 * ranks, 0, 0));
}

TEST(a_gradient_can_be_discarded_and_the_rate_changed)
{
    const twins pair = make_twins(PLAIN, MIXED, &settings[KJT_ADAGRAD], NULL);
    backward_both(pair, false);
    kjt_optimizer_discard(pair.optimizer);
    OK(kjt_sharded_discard(pair.sharded, &err));
    OK(kjt_optimizer_set_lr(pair.optimizer, 0.7, &err));
    OK(kjt_sharded_set_lr(pair.sharded, 0.7, &err));
    const kjt_optimizer_desc *now = kjt_sharded_optimizer(pair.sharded);
    ck_assert(now->lr == 0.7 && now->steps == 0 && !now->tables && now->num_tables == 0);
    train(pair);
    ck_assert_int_eq(now->steps, 2);
    (void)expect_same_checkpoint(pair, PATH, ROUNDING);
}

/* ---- Files ---- */

TEST_EACH(training_resumes_from_the_checkpoint_of_one_process, NUM_LAYOUTS)
{
    twins pair = make_twins(PLAIN, KJT_PLACE_TABLE, &settings[2 + _i % 2], "tiny");
    train(pair);
    if (this_rank() == 0)
        OK(kjt_checkpoint_save(pair.model, pair.optimizer, "alone.safetensors", NULL, &err));
    MPI_Barrier(MPI_COMM_WORLD);
    pair.sharded =
        SHARDED(.checkpoint = "alone.safetensors", .options = layout_options(kjt_model_spec(pair.model), _i));
    ck_assert_int_eq(kjt_sharded_optimizer(pair.sharded)->steps, 2);
    ck_assert_double_eq(expect_same_checkpoint(pair, PATH, 0), 0);
    train(pair);
    (void)expect_same_checkpoint(pair, PATH, ROUNDING);
}

TEST(a_checkpoint_loads_on_another_number_of_ranks)
{
    twins pair = make_twins(PLAIN, KJT_PLACE_COLUMNS, &settings[KJT_ADAM], NULL);
    train(pair);
    (void)expect_same_checkpoint(pair, PATH, ROUNDING);
    MPI_Comm fewer = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, is_last_rank(), 0, &fewer);
    pair.sharded = make_sharded(
        fewer, SHARDED_DESC(.checkpoint = PATH, .options = OPTIONS(.placement = KJT_PLACE_ROWS)));
    MPI_Comm_free(&fewer);
    (void)expect_same_checkpoint(pair, is_last_rank() ? "last.safetensors" : "rest.safetensors", ROUNDING);
}

TEST_EACH(a_saved_model_has_the_bytes_that_one_process_writes, NUM_MODEL_KINDS)
{
    const kjt_spec *spec = spec_of((model_kind)_i);
    const kjt_model *model = seeded_model(spec, 2);
    kjt_sharded *drawn = SHARDED(.spec = spec, .seed = 2);
    for (int round = 0; round < 6; round++)
        (void)admit_both(drawn, model);
    OK(kjt_sharded_save(drawn, PATH, NULL, NULL, &err));
    if (this_rank() == 0)
        OK(kjt_model_save(model, "alone.safetensors", NULL, &err));
    if (this_rank() == 0)
        expect_same_files(PATH, "alone.safetensors");
    MPI_Barrier(MPI_COMM_WORLD);
    const kjt_model *mapped = loaded_model("alone.safetensors");
    for (int layout = KJT_PLACE_ROWS; layout <= MIXED; layout++) {
        OK(kjt_sharded_save(SHARDED(.model = mapped, .options = layout_options(spec, layout)), PATH, NULL,
                            NULL, &err));
        if (this_rank() == 0)
            expect_same_files(PATH, "alone.safetensors");
    }
}

/* Rows are two pages wide, and the page inside each of another rank's is barred. Creation compares 8 rows
 * between the ranks, which of 29 are every fourth. */
TEST_EACH(a_rank_reads_only_its_own_rows_of_a_file, 2)
{
    const long page = sysconf(_SC_PAGESIZE);
    char json[100];
    (void)snprintf(json, sizeof json,
                   "{'tables': [{'name': 'k', 'num_embeddings': 29, 'embedding_dim': %ld}]}", page / 2);
    const kjt_spec *spec = parse_spec(json);
    const kjt_plan_options *options = OPTIONS(.placement = _i ? KJT_PLACE_ROWS : KJT_PLACE_TABLE);
    kjt_sharded *drawn = SHARDED(.spec = spec, .options = options);
    OK(kjt_sharded_save(drawn, PATH, NULL, NULL, &err));
    const kjt_model *mapped = loaded_model(PATH);
    const kjt_shard *own = kjt_plan_shard(kjt_sharded_plan(drawn), 0, this_rank());
    char *rows = (char *)kjt_table_describe(kjt_model_table(mapped, 0))->data;
    char *first_page = rows + page - (uintptr_t)rows % (uintptr_t)page;
    for (int64_t row = 0; row < 29; row++)
        if (row % 4 != 0 && (!own || row < own->first_row || row >= own->first_row + own->num_rows))
            ck_assert_int_eq(mprotect(first_page + row * 2 * page, (size_t)page, PROT_NONE), 0);
    const kjt_tensor *batch = TENSOR(.keys = NAMES("k"), .values = I64(1, 14, 27), .lengths = I64(1, 1, 1));
    const kjt_matrix got = sharded_pooled(SHARDED(.model = mapped, .options = options), batch, NULL);
    SAME(flat(got), flat(sharded_pooled(drawn, batch, NULL)));
}

TEST(dense_layers_and_metadata_are_saved_from_rank_0_and_can_be_kept_on_resuming)
{
    const kjt_extra bias = {sizeof bias, "bias", "F32", (const int64_t[]){2}, 1, (const float[]){1, 2}, 8};
    const kjt_model_desc rest = {.struct_size = sizeof rest,
                                 .extras = (const kjt_extra *const[]){&bias},
                                 .num_extras = 1,
                                 .metadata_keys = (const char *const[]){"epoch"},
                                 .metadata_values = NAMES("3")};
    const twins pair = make_twins(PLAIN, MIXED, &settings[KJT_ADAM], NULL);
    OK(kjt_sharded_save(pair.sharded, this_rank() ? NULL : PATH, this_rank() ? NULL : &rest, NULL, &err));
    OK(kjt_sharded_save(SHARDED(.checkpoint = PATH), PATH, kjt_model_describe(loaded_model(PATH)), NULL,
                        &err));
    const kjt_model_desc *saved = kjt_model_describe(loaded_model(PATH));
    ck_assert_int_eq(saved->num_extras, 1);
    SAME(kjt_f32(saved->extras[0]->data, 2), F32(1, 2));
    ck_assert_str_eq(saved->metadata_values[0], "3");
}

TEST_EACH(a_huge_batch_sums_without_drift_and_its_scratch_is_given_back, 2)
{
    enum {
        SAMPLES = 200000,
        DIM = 8
    };
    const kjt_spec *spec = parse_spec("{'tables': [{'name': 'k', 'num_embeddings': 9, 'embedding_dim': 8}]}");
    const kjt_placement placement = _i ? KJT_PLACE_REPLICATED : KJT_PLACE_ROWS;
    kjt_sharded *sharded = SHARDED(.spec = spec, .options = OPTIONS(.optimizer = OPTIMIZER_DESC(.lr = 1),
                                                                    .placement = placement));
    int32_t *ones = test_alloc(SAMPLES, sizeof *ones);
    const kjt_matrix slopes = blank_matrix(SAMPLES, DIM);
    for (int64_t i = 0; i < (int64_t)SAMPLES * DIM; i++) {
        ones[i / DIM] = 1;
        ((float *)slopes.data)[i] = -0.1F;
    }
    const kjt_tensor *huge =
        TENSOR(.keys = NAMES("k"), .values = kjt_i32(ones, SAMPLES), .lengths = kjt_i32(ones, SAMPLES));
    const kjt_tensor *small =
        TENSOR(.keys = NAMES("k"), .values = kjt_i32(ones, 1), .lengths = kjt_i32(ones, 1));
    const int64_t before = bytes_live();
    OK(kjt_sharded_ebc_backward(sharded, huge, NULL, slopes, &err));
    OK(kjt_sharded_step(sharded, NULL, &err));
    const float sum = *(const float *)sharded_pooled(sharded, small, NULL).data;
    ck_assert_float_eq_tol(sum / (float)num_ranks(), 20000, 1);
    for (int step = 0; step < 20; step++) {
        OK(kjt_sharded_ebc_backward(sharded, small, NULL, kjt_matrix_f32(slopes.data, 1, DIM), &err));
        OK(kjt_sharded_step(sharded, NULL, &err));
    }
    ck_assert_int_lt(bytes_live() - before, 4 << 20);
}
