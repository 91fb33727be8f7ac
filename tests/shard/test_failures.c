/* The last rank does something wrong, and every rank must hear of it and be able to go on. */
#include <math.h>
#include <stdio.h>

#include "shard/training.h"

#define PATH "checkpoint.safetensors"

static const kjt_optimizer_desc sgd = {.struct_size = sizeof sgd};

/* A message as it comes from the last rank. */
static const char *from_last(const char *message)
{
    enum {
        SIZE = 200
    };
    char *text = test_alloc(SIZE, 1);
    (void)snprintf(text, SIZE, "rank %d: %s", num_ranks() - 1, message);
    return num_ranks() > 1 ? text : message;
}

static kjt_tensor *two_samples(int64_t last_id_of_k0)
{
    return TENSOR(.keys = NAMES("k0", "k1", "k2", "k3"), .values = I64(1, last_id_of_k0, 2, 3, 4, 5, 6, 0),
                  .lengths = I64(1, 1, 1, 1, 1, 1, 1, 1), .flags = KJT_TENSOR_COPY);
}

static kjt_matrix filled(const kjt_sharded *sharded, float value)
{
    const kjt_matrix matrix = blank_matrix(2, kjt_sharded_dim(sharded));
    for (int64_t i = 0; i < matrix.rows * matrix.cols; i++)
        ((float *)matrix.data)[i] = value;
    return matrix;
}

TEST_EACH(a_bad_id_fails_every_rank_and_changes_nothing, NUM_LAYOUTS)
{
    const twins pair = make_twins(PLAIN, _i, &sgd, NULL);
    backward_both(pair, true);
    const kjt_tensor *batch = two_samples(is_last_rank() ? 50 : 49);
    const char *message = from_last("key 'k0', sample 1: id 50 is outside [0, 50), the rows of table 'sum'");
    kjt_workspace *workspace = make_workspace(1);
    const kjt_matrix ones = filled(pair.sharded, 1);
    FAILS(kjt_sharded_ebc_backward(pair.sharded, batch, workspace, ones, &err), KJT_ERR_RANGE, message);
    FAILS(kjt_sharded_ebc_forward(pair.sharded, batch, workspace, ones, &err), KJT_ERR_RANGE, message);
    ck_assert_int_eq(kjt_workspace_bad_ids(workspace).count, 0);
    ck_assert_int_eq(kjt_sharded_ebc_forward(pair.sharded, batch, NULL, ones, NULL), KJT_ERR_RANGE);
    step_both(pair);
    (void)expect_same_checkpoint(pair, PATH, 1e-6F);
}

TEST_EACH(so_does_a_gradient_that_the_sender_or_the_owner_refuses, NUM_LAYOUTS)
{
    const twins pair = make_twins(PLAIN, _i, &sgd, NULL);
    backward_both(pair, false);
    const kjt_tensor *batch = two_samples(9);
    FAILS(kjt_sharded_ebc_backward(pair.sharded, batch, NULL, filled(pair.sharded, is_last_rank() ? NAN : 1),
                                   &err),
          KJT_ERR_INVALID, from_last("key 'k0', sample 0: the gradient for table 'sum' has a NaN"));
    /* Too large only in its sum over the ranks, and only for one row. */
    const kjt_matrix large = filled(pair.sharded, 1);
    *(float *)large.data = 0x1.1p48F / (float)num_ranks();
    FAILS(kjt_sharded_ebc_backward(pair.sharded, batch, NULL, large, &err), KJT_ERR_INVALID,
          "table 'sum': a row's summed gradient");
    step_both(pair);
    (void)expect_same_checkpoint(pair, PATH, 1e-6F);
}

TEST(bad_arguments_on_one_rank_fail_all)
{
    kjt_sharded *sharded = make_twins(PLAIN, MIXED, &sgd, NULL).sharded;
    const kjt_tensor *batch = two_samples(9);
    kjt_matrix out = filled(sharded, 1);
    FAILS(kjt_sharded_ebc_forward(sharded, is_last_rank() ? NULL : batch, NULL, out, &err), KJT_ERR_INVALID,
          from_last("batch is NULL"));
    FAILS(kjt_sharded_ec_forward(sharded, batch, KJT_COMPACT, NULL,
                                 is_last_rank() ? NULL : blank_sequences(sharded, batch, KJT_COMPACT), &err),
          KJT_ERR_INVALID, from_last("outs is NULL"));
    FAILS(kjt_sharded_set_lr(sharded, is_last_rank() ? -1 : 0.5, &err), KJT_ERR_INVALID,
          from_last("lr is -1"));
    ck_assert_double_eq(kjt_sharded_optimizer(sharded)->lr, 0.01);
    FAILS(kjt_sharded_save(sharded, "no/such/folder", NULL, NULL, &err), KJT_ERR_IO, "cannot write no/such");
    FAILS(kjt_sharded_save(sharded, "/dev/full", NULL, NULL, &err), KJT_ERR_IO, "No space left");
    OK(kjt_sharded_ebc_backward(sharded, batch, NULL, out, &err));
    FAILS(kjt_sharded_save(sharded, PATH, NULL, NULL, &err), KJT_ERR_INVALID, "has a pending gradient");
    out.rows -= is_last_rank();
    FAILS(kjt_sharded_ebc_forward(sharded, batch, NULL, out, &err), KJT_ERR_INVALID, from_last("the output"));
}

TEST(a_model_refuses_calls_that_it_is_not_made_for)
{
    kjt_sharded *sharded = SHARDED(.spec = spec_of(WEIGHTED));
    const kjt_tensor *batch = random_batches(false)[this_rank()];
    FAILS(kjt_sharded_ec_forward(sharded, batch, KJT_COMPACT, NULL, NULL, &err), KJT_ERR_INVALID,
          "no table of kind \"sequence\"");
    FAILS(kjt_sharded_ebc_backward(sharded, batch, NULL, sharded_pooled(sharded, batch, NULL), &err),
          KJT_ERR_INVALID, "does not train");
    FAILS(kjt_sharded_step(sharded, NULL, &err), KJT_ERR_INVALID, "does not train");

    sharded = make_twins(HALVES, KJT_PLACE_ROWS, &sgd, "sequence").sharded;
    FAILS(kjt_sharded_ec_backward(sharded, batch, KJT_COMPACT, NULL,
                                  blank_sequences(sharded, batch, KJT_COMPACT), &err),
          KJT_ERR_NOT_FOUND, "frozen");
}

/* ---- Creation ---- */

static kjt_status try_create(const kjt_sharded_desc *desc)
{
    kjt_sharded *sharded = NULL;
    const kjt_status status = kjt_sharded_create(MPI_COMM_WORLD, desc, &sharded, &err);
    kjt_sharded_free(sharded);
    return status;
}

TEST(a_bad_description_on_one_rank_fails_all)
{
    const kjt_spec *spec = spec_of(PLAIN);
    FAILS(try_create(is_last_rank() ? NULL : SHARDED_DESC(.spec = spec)), KJT_ERR_INVALID,
          from_last("the description is NULL"));
    FAILS(try_create(is_last_rank() ? SHARDED_DESC(.checkpoint = "absent") : SHARDED_DESC(.spec = spec)),
          KJT_ERR_IO, from_last("cannot open absent"));
    FAILS(try_create(SHARDED_DESC(.spec = spec, .checkpoint = PATH)), KJT_ERR_INVALID, "exactly one of");
    FAILS(try_create(SHARDED_DESC(.spec = spec, .options = OPTIONS(.memory_per_rank = 100))), KJT_ERR_LIMIT,
          "does not fit");
    FAILS(kjt_sharded_create(MPI_COMM_NULL, SHARDED_DESC(.spec = spec), &(kjt_sharded *){NULL}, &err),
          KJT_ERR_INVALID, "MPI_COMM_NULL");

    OK(kjt_sharded_save(SHARDED(.spec = spec), PATH, NULL, NULL, &err));
    FAILS(try_create(SHARDED_DESC(.checkpoint = PATH)), KJT_ERR_NOT_FOUND, "not a checkpoint");
    OK(kjt_sharded_save(SHARDED(.spec = spec, .options = OPTIONS(.optimizer = &sgd)), PATH, NULL, NULL,
                        &err));
    FAILS(try_create(SHARDED_DESC(.checkpoint = PATH, .options = OPTIONS(.optimizer = &sgd))),
          KJT_ERR_INVALID, "brings its own optimizer");
}

/* One rank has nobody to disagree with. */
#define DISAGREES(call, message) (num_ranks() == 1 ? OK(call) : FAILS(call, KJT_ERR_INVALID, message))

TEST(ranks_must_have_the_same_model)
{
    const int odd = is_last_rank();
    const kjt_spec *spec = spec_of(PLAIN);
    DISAGREES(try_create(SHARDED_DESC(.spec = spec_of(odd ? HALVES : PLAIN))),
              from_last("its model differs from rank 0's in the spec"));
    DISAGREES(try_create(SHARDED_DESC(.model = seeded_model(spec, (uint64_t)odd))), "in the weights");
    DISAGREES(try_create(SHARDED_DESC(.spec = spec, .seed = (uint64_t)odd)), "in the weights");
    DISAGREES(try_create(SHARDED_DESC(.spec = spec, .options = layout_options(spec, KJT_PLACE_ROWS + odd))),
              "in the plan");
    DISAGREES(try_create(
                  SHARDED_DESC(.spec = spec, .options = OPTIONS(.optimizer = OPTIMIZER_DESC(.lr = 1 + odd)))),
              "in the optimizer");
}

TEST(one_row_of_a_replica_or_a_dense_layer_tells_a_stale_model)
{
    const kjt_spec *spec =
        parse_spec("{'tables': [{'name': 'k', 'num_embeddings': 99, 'embedding_dim': 1}]}");
    float value = is_last_rank();
    const kjt_model *model = seeded_model(spec, 0);
    const kjt_extra bias = {sizeof bias, "bias", "F32", (const int64_t[]){1}, 1, &value, sizeof value};
    const kjt_model_desc desc = {sizeof desc, kjt_model_ebc(model),
                                 .extras = (const kjt_extra *const[]){&bias}, .num_extras = 1};
    kjt_model *with_bias = NULL;
    OK(kjt_model_create(&desc, &with_bias, &err));
    DISAGREES(try_create(SHARDED_DESC(.model = with_bias)), "in the weights");
    kjt_model_free(with_bias);

    OK(kjt_table_write_rows(kjt_model_table(model, 0), 1, kjt_matrix_f32(&value, 1, 1), &err));
    DISAGREES(try_create(SHARDED_DESC(.model = model, .options = OPTIONS(.placement = KJT_PLACE_REPLICATED))),
              "in the weights");
}

TEST(ranks_must_make_the_same_call)
{
    kjt_sharded *sharded = make_twins(PLAIN, MIXED, &sgd, NULL).sharded;
    const kjt_tensor *batch = two_samples(9);
    DISAGREES(is_last_rank() ? kjt_sharded_step(sharded, NULL, &err)
                             : kjt_sharded_ebc_forward(sharded, batch, NULL, filled(sharded, 0), &err),
              "one called kjt_sharded_ebc_forward, and another kjt_sharded_step");
    DISAGREES(kjt_sharded_set_lr(sharded, 1 + is_last_rank(), &err), from_last("lr is 2, but 1 on rank 0"));
    (void)sharded_pooled(sharded, batch, NULL);
}

/* ---- Running out of memory ---- */

TEST(the_others_hear_of_a_rank_that_frees_early)
{
    kjt_sharded *sharded = NULL;
    OK(kjt_sharded_create(MPI_COMM_WORLD,
                          SHARDED_DESC(.spec = spec_of(PLAIN), .options = OPTIONS(.optimizer = &sgd)),
                          &sharded, &err));
    if (is_last_rank()) {
        kjt_sharded_free(sharded);
        sharded = NULL;
    } else {
        FAILS(kjt_sharded_ebc_forward(sharded, two_samples(1), NULL, filled(sharded, 0), &err),
              KJT_ERR_INVALID, "called kjt_sharded_free");
        FAILS(kjt_sharded_step(sharded, NULL, &err), KJT_ERR_INVALID, "called kjt_sharded_free");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    kjt_sharded_free(sharded);
}

typedef struct life {
    const kjt_sharded_desc *desc;
    const kjt_tensor *batch;
    kjt_matrix rows;
    kjt_matrix sequences;
} life;

static kjt_status live(void *context)
{
    const life *job = context;
    kjt_sharded *sharded = NULL;
    kjt_status status = kjt_sharded_create(MPI_COMM_WORLD, job->desc, &sharded, &err);
    THEN(kjt_sharded_ebc_admit(sharded, job->batch, NULL, &err));
    THEN(kjt_sharded_ec_admit(sharded, job->batch, NULL, &err));
    THEN(kjt_sharded_ebc_forward(sharded, job->batch, NULL, job->rows, &err));
    THEN(kjt_sharded_ebc_backward(sharded, job->batch, NULL, job->rows, &err));
    THEN(kjt_sharded_ec_forward(sharded, job->batch, KJT_EXPANDED, NULL, &job->sequences, &err));
    THEN(kjt_sharded_ec_backward(sharded, job->batch, KJT_EXPANDED, NULL, &job->sequences, &err));
    THEN(kjt_sharded_step(sharded, NULL, &err));
    THEN(kjt_sharded_save(sharded, "/dev/null", NULL, NULL, &err));
    kjt_sharded_free(sharded);
    return status;
}

typedef struct count {
    const kjt_sharded *sharded;
    const kjt_tensor *batch;
} count;

/* The calls that a rank makes alone. */
static kjt_status count_rows(void *context)
{
    const count *job = context;
    int64_t found[2];
    kjt_status status = kjt_sharded_ec_count_rows(job->sharded, job->batch, KJT_EXPANDED, NULL, found, &err);
    THEN(kjt_sharded_vocabulary_ids(job->sharded, 1, found, &err));
    THEN(kjt_sharded_vocabulary_rows(job->sharded, 1, I32(2, 3), NULL, found, &err));
    return status;
}

/* Rank 0 fails as the writer of a new model, and the last rank in a resumed one. The rest follow until a life
 * succeeds. */
TEST_EACH(each_allocation_can_fail_on_one_rank, 2)
{
    const kjt_spec *spec =
        parse_spec("{'tables': [{'name': 'k0', 'num_embeddings': 9, 'embedding_dim': 4}, "
                   "{'name': 'k1', 'embedding_dim': 4, 'vocabulary': {'eviction': 'lfu'}}, "
                   "{'name': 'k2', 'embedding_dim': 4, 'kind': 'sequence', 'vocabulary': {}}]}");
    const kjt_table_hint *hint = HINT(.table = "k0", .placement = KJT_PLACE_REPLICATED);
    const kjt_plan_options *options = OPTIONS(.optimizer = OPTIMIZER_DESC(.algorithm = KJT_ROWWISE_ADAGRAD),
                                              .hints = &hint, .num_hints = 1, .placement = KJT_PLACE_COLUMNS);
    life job = {SHARDED_DESC(.spec = spec, .options = options), two_samples(8), blank_matrix(2, 8),
                blank_matrix(2, 4)};
    kjt_sharded *first = make_sharded(MPI_COMM_WORLD, job.desc);
    OK(kjt_sharded_ebc_admit(first, job.batch, NULL, &err));
    ck_assert_int_gt(refuse_each_allocation(count_rows, &(count){first, job.batch}), 0);
    OK(kjt_sharded_save(first, PATH, NULL, NULL, &err));
    const kjt_sharded_desc *resumed = SHARDED_DESC(.checkpoint = PATH);
    job.desc = _i ? resumed : job.desc;
    if (_i ? is_last_rank() : this_rank() == 0) {
        ck_assert_int_gt(refuse_each_allocation(live, &job), 50);
        return;
    }
    for (kjt_status status; (status = live(&job)) != KJT_OK;)
        FAILS(status, KJT_ERR_NO_MEMORY, _i ? from_last("") : "rank 0: ");
}
