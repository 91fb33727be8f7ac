#include "shard/sharded.h" /* first: its parameters would shadow the global err */

#include <math.h>

#include "shard/ranks.h"

static bool is_summed_over_blocks(const kjt_sharded *sharded, const kjt_model *model, const kjt_table *table)
{
    int64_t index = 0;
    while (kjt_model_table(model, index) != table)
        index++;
    return kjt_plan_placement(kjt_sharded_plan(sharded), index) == KJT_PLACE_ROWS &&
           kjt_table_describe(table)->pooling != KJT_POOL_MAX;
}

static void expect_pooled(kjt_sharded *sharded, const kjt_model *model, const kjt_tensor *batch,
                          kjt_workspace *workspace)
{
    const kjt_ebc *ebc = kjt_model_ebc(model);
    kjt_workspace *alone = make_workspace(1);
    const float *wanted = pooled(ebc, batch, alone).data;
    const kjt_matrix got = sharded_pooled(sharded, batch, workspace);
    SAME(kjt_workspace_bad_ids(workspace), kjt_workspace_bad_ids(alone));
    SAME(kjt_workspace_unknown_ids(workspace), kjt_workspace_unknown_ids(alone));
    for (int64_t i = 0; i < kjt_ebc_num_outputs(ebc); i++) {
        const kjt_output *output = kjt_ebc_output(ebc, i);
        for (int64_t at = output->column; at < got.rows * got.cols; at += got.cols) {
            const kjt_array row = kjt_f32((const float *)got.data + at, output->dim);
            if (is_summed_over_blocks(sharded, model, output->table))
                NEAR(row, kjt_f32(wanted + at, output->dim), 1e-6F);
            else
                SAME(row, kjt_f32(wanted + at, output->dim));
        }
    }
}

static void expect_sequences(kjt_sharded *sharded, const kjt_model *model, const kjt_tensor *batch,
                             kjt_sequence_form form, kjt_workspace *workspace)
{
    kjt_workspace *alone = make_workspace(1);
    const kjt_tensor *wanted = sequences(kjt_model_ec(model), batch, form, alone);
    const kjt_matrix *got = blank_sequences(sharded, batch, form);
    OK(kjt_sharded_ec_forward(sharded, batch, form, workspace, got, &err));
    SAME(kjt_workspace_bad_ids(workspace), kjt_workspace_bad_ids(alone));
    SAME(kjt_workspace_unknown_ids(workspace), kjt_workspace_unknown_ids(alone));
    for (int64_t i = 0; i < kjt_tensor_num_keys(wanted); i++)
        SAME(flat(got[i]), kjt_tensor_at(wanted, i).values);
}

static void expect_lookups(kjt_sharded *sharded, const kjt_model *model, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        const kjt_tensor *batch = random_batches(round % 3 > 0)[this_rank()];
        kjt_workspace *workspace = round == 1 ? eager_workspace(2) : make_workspace(1);
        expect_pooled(sharded, model, batch, workspace);
        if (kjt_model_ec(model))
            expect_sequences(sharded, model, batch, round % 2 ? KJT_COMPACT : KJT_EXPANDED, workspace);
        (void)admit_both(sharded, model);
    }
}

TEST_EACH(lookups_equal_those_of_one_process, NUM_MODEL_KINDS *NUM_LAYOUTS)
{
    seed_random((uint64_t)_i);
    const kjt_spec *spec = spec_of((model_kind)(_i / NUM_LAYOUTS));
    const kjt_model *model = seeded_model(spec, 1);
    expect_lookups(SHARDED(.model = model, .options = layout_options(spec, _i % NUM_LAYOUTS)), model, 6);
}

TEST_EACH(shards_drawn_from_a_seed_are_those_of_the_whole_model, NUM_MODEL_KINDS)
{
    const kjt_spec *spec = spec_of((model_kind)_i);
    for (int layout = KJT_PLACE_ROWS; layout <= KJT_PLACE_COLUMNS; layout++)
        expect_lookups(SHARDED(.spec = spec, .seed = 9, .options = layout_options(spec, layout)),
                       seeded_model(spec, 9), 2);
}

TEST_EACH(runs_longer_than_a_chunk_arrive_whole, 3)
{
    const kjt_model *model = seeded_model(spec_of(PLAIN), 1);
    kjt_sharded *sharded = SHARDED(.model = model, .options = layout_options(kjt_model_spec(model), MIXED));
    sharded->comm.chunk = (const int64_t[]){1, 24, 1001}[_i];
    expect_lookups(sharded, model, 3);
}

TEST(outputs_are_named_and_placed_as_in_one_process)
{
    const kjt_model *model = seeded_model(spec_of(PLAIN), 1);
    const kjt_sharded *sharded = SHARDED(.model = model);
    const kjt_ebc *ebc = kjt_model_ebc(model);
    ck_assert_int_eq(kjt_sharded_dim(sharded), kjt_ebc_dim(ebc));
    ck_assert_int_eq(kjt_sharded_num_outputs(sharded, KJT_KIND_BAG), 5);
    for (int64_t i = 0; i < 5; i++) {
        const kjt_output *output = kjt_sharded_output(sharded, KJT_KIND_BAG, i);
        ck_assert_str_eq(output->name, kjt_ebc_output(ebc, i)->name);
        ck_assert_int_eq(output->column, kjt_ebc_output(ebc, i)->column);
        ck_assert_ptr_null(output->table);
    }
    ck_assert_str_eq(kjt_sharded_output(sharded, KJT_KIND_SEQUENCE, 1)->name, "k0");
    ck_assert_ptr_null(kjt_sharded_output(sharded, KJT_KIND_SEQUENCE, 3));
    ck_assert_ptr_eq(kjt_sharded_spec(sharded), kjt_model_spec(model));
    ck_assert_ptr_null(kjt_sharded_optimizer(sharded));
}

TEST_EACH(a_maximum_keeps_the_order_of_ids_and_an_empty_block_adds_no_zero, NUM_LAYOUTS)
{
    const kjt_spec *spec =
        parse_spec("{'tables': [{'name': 'k', 'num_embeddings': 4, 'embedding_dim': 3, 'pooling': 'max'}]}");
    const kjt_model *model = seeded_model(spec, 0);
    float rows[] = {0.0F, NAN, -1, -5, -5, -5, -5, -5, -5, -0.0F, 1, -2};
    OK(kjt_table_write_rows(kjt_model_table(model, 0), 0, kjt_matrix_f32(rows, 4, 3), &err));
    const kjt_tensor *batch = TENSOR(.keys = NAMES("k"), .values = I64(3, 0, 0, 3), .lengths = I64(2, 2));
    kjt_sharded *sharded = SHARDED(.model = model, .options = layout_options(spec, _i));
    SAME(flat(sharded_pooled(sharded, batch, NULL)), F32(-0.0F, 1, -1, 0.0F, NAN, -1));
}

TEST(only_stored_bags_that_a_sample_uses_travel)
{
    const kjt_spec *spec =
        parse_spec("{'tables': [{'name': 'k', 'num_embeddings': 9, 'embedding_dim': 16}]}");
    kjt_sharded *sharded = SHARDED(.spec = spec, .options = OPTIONS(.placement = KJT_PLACE_TABLE));
    const kjt_tensor *batch =
        TENSOR(.keys = NAMES("k"), .values = I64(1, 99, 2), .lengths = I64(1, 1, 1), .stride_per_key = I64(3),
               .inverse_indices = I64(0, 2, 0, 0, 2, 0, 0, 0));
    (void)sharded_pooled(sharded, batch, NULL);
    const bool owns = kjt_plan_shard(kjt_sharded_plan(sharded), 0, this_rank());
    const int64_t head_and_ids = 24 + 2 * 4;
    ck_assert_int_eq(kjt_sharded_bytes_sent(sharded), owns ? (num_ranks() - 1) * 2 * 16 * 4 : head_and_ids);
}

TEST_EACH(a_warm_model_allocates_nothing, 2)
{
    const kjt_spec *spec = spec_of(_i ? GROWING : PLAIN);
    kjt_plan_options *options = layout_options(spec, MIXED);
    options->optimizer = OPTIMIZER_DESC(.algorithm = KJT_ROWWISE_ADAGRAD);
    kjt_sharded *sharded = SHARDED(.spec = spec, .options = options);
    const kjt_tensor *batch = random_batches(true)[this_rank()];
    kjt_workspace *workspace = make_workspace(1);
    int64_t before = 0;
    for (int round = 0; round < 6; round++) {
        before = allocations_so_far();
        OK(kjt_sharded_ebc_admit(sharded, batch, workspace, &err));
        OK(kjt_sharded_ebc_backward(sharded, batch, workspace, sharded_pooled(sharded, batch, workspace),
                                    &err));
        OK(kjt_sharded_step(sharded, workspace, &err));
    }
    ck_assert_int_eq(allocations_so_far(), before);
}

TEST(each_half_of_the_ranks_can_hold_a_model_of_its_own)
{
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, this_rank() % 2, -this_rank(), &half);
    const kjt_model *model = seeded_model(spec_of(PLAIN), (uint64_t)this_rank() % 2);
    kjt_sharded *sharded = make_sharded(
        half, SHARDED_DESC(.model = model, .options = layout_options(kjt_model_spec(model), MIXED)));
    MPI_Comm_free(&half);
    expect_lookups(sharded, model, 2);
}
