#include "delta/chain.h"

static const uint64_t WAYS[] = {0, KJT_LOAD_COPY};

typedef struct attempt {
    kjt_live *live;
    const char *delta;
    const kjt_tensor *batch;
    kjt_workspace *workspace;
    kjt_matrix out;
    kjt_array before;
} attempt;

static kjt_status look_up(const attempt *job)
{
    const kjt_snapshot *now = kjt_live_enter(job->live);
    const kjt_status status =
        kjt_ebc_forward(kjt_model_ebc(now->model), job->batch, job->workspace, job->out, &err);
    kjt_live_leave(now);
    return status;
}

static attempt prepare_lookups(kjt_live *live, const kjt_model *model)
{
    attempt job = {live, NULL, chain_batch(320), make_workspace(1)};
    job.out = blank_matrix(kjt_tensor_batch_size(job.batch), kjt_ebc_dim(kjt_model_ebc(model)));
    OK(look_up(&job));
    return job;
}

static kjt_status try_apply(void *context)
{
    const attempt *job = context;
    OK(look_up(job));
    SAME(flat(job->out), job->before);
    return kjt_live_apply(job->live, job->delta, &err);
}

TEST_EACH(a_failed_allocation_leaves_the_model_serving_unchanged, COUNT(WAYS))
{
    chain *run = begin_chain(KJT_SGD, 1);
    attempt job = prepare_lookups(open_live("base", WAYS[_i]), run->model);
    for (int d = 0; d < 2; d++) {
        job.before = model_pooled(run->model, job.batch);
        train_chain(run);
        job.delta = add_delta(run);
        ck_assert_int_gt(refuse_each_allocation(try_apply, &job), 50);
        expect_same_lookups(job.live, run->model);
    }
}

TEST_EACH(a_delta_makes_no_warm_request_allocate, COUNT(WAYS))
{
    chain *run = begin_chain(KJT_SGD, 1);
    const attempt job = prepare_lookups(open_live("base", WAYS[_i]), run->model);
    train_chain(run);
    OK(kjt_live_apply(job.live, add_delta(run), &err));
    const int64_t before = allocations_so_far();
    OK(look_up(&job));
    ck_assert_int_eq(allocations_so_far(), before);
}

TEST(the_scratch_of_a_large_delta_is_given_back)
{
    enum {
        CHANGED = 100000
    };
    enter_test_folder();
    const kjt_model *model =
        init_model(SPEC({"tables": [{"name": "t", "num_embeddings": 1000000, "embedding_dim": 1}]}), 1);
    kjt_live *live = open_live(save_model(model), KJT_LOAD_COPY);
    kjt_tracker *tracker = track(model, 0);
    const kjt_matrix zeros =
        kjt_matrix_f32(memset(test_alloc(CHANGED, 4), 0, 4 * (size_t)CHANGED), CHANGED, 1);
    for (int64_t first = 0; first <= 2 * (int64_t)CHANGED; first += CHANGED) {
        OK(kjt_table_write_rows(kjt_model_table(model, 0), first, zeros, &err));
        if (first == CHANGED)
            continue; /* so the second delta is twice as large */
        OK(kjt_tracker_save_delta(tracker, model, "delta", NULL, &err));
        const int64_t before = bytes_live();
        OK(kjt_live_apply(live, "delta", &err));
        ck_assert_int_lt(bytes_live() - before, first == 0 ? 1 << 20 : 0);
    }
}

TEST(the_range_check_stays_on)
{
    enter_test_folder();
    const kjt_model *model =
        init_model(SPEC({"tables": [{"name": "t", "num_embeddings": 6, "embedding_dim": 2}]}), 1);
    kjt_live *live = open_live(save_model(model), 0);
    kjt_tracker *tracker = track(model, 0);
    OK(kjt_table_write_rows(kjt_model_table(model, 0), 2, kjt_matrix_f32((float[]){7, 8}, 1, 2), &err));
    OK(kjt_tracker_save_delta(tracker, model, "delta", NULL, &err));
    OK(kjt_live_apply(live, "delta", &err));
    const kjt_snapshot *now = kjt_live_enter(live);
    const kjt_table *table = kjt_model_table(now->model, 0);
    const kjt_matrix out = blank_matrix(1, 2);
    OK(kjt_embedding(table, I32(2), NULL, out, &err));
    SAME(flat(out), F32(7, 8));
    FAILS(kjt_embedding(table, I32(6), NULL, out, &err), KJT_ERR_RANGE, "id 6 is outside [0, 6)");
    FAILS(kjt_embedding(table, I64(INT64_MIN), NULL, out, &err), KJT_ERR_RANGE, "outside [0, 6)");
    kjt_live_leave(now);
}

TEST_EACH(a_snapshot_only_serves, COUNT(WAYS))
{
    chain *run = begin_chain(KJT_SGD, 1);
    kjt_live *live = open_live("base", WAYS[_i]);
    for (int d = 0; d < 2; d++) {
        const kjt_snapshot *now = kjt_live_enter(live);
        ck_assert_int_eq(now->num_deltas, d);
        kjt_table *table = kjt_model_table(now->model, 2);
        kjt_tracker *tracker = NULL;
        kjt_gradient *gradient = NULL;
        FAILS(kjt_model_save(now->model, "saved", NULL, &err), KJT_ERR_UNSUPPORTED, "a live model's");
        FAILS(kjt_model_diff(run->model, now->model, "saved", NULL, &err), KJT_ERR_UNSUPPORTED,
              "a live model's");
        FAILS(kjt_tracker_create(now->model, 0, &tracker, &err), KJT_ERR_UNSUPPORTED, "a live model's");
        FAILS(kjt_gradient_create(GRADIENT_DESC(TABLES(table)), &gradient, &err), KJT_ERR_UNSUPPORTED,
              "a live model's");
        FAILS(kjt_table_admit(table, I64(1), NULL, &err), KJT_ERR_INVALID, "read-only");
        FAILS(kjt_table_write_rows(table, 0, blank_matrix(1, 16), &err), KJT_ERR_INVALID, "read-only");
        kjt_live_leave(now);
        train_chain(run);
        OK(kjt_live_apply(live, add_delta(run), &err));
    }
}

/* A copy of the extra "gain", which must be positive. */
static kjt_status derive_gain(void *calls, const kjt_model *model, void **derived, kjt_error *error)
{
    const kjt_extra *gain = kjt_model_describe(model)->extras[0];
    ++*(int *)calls;
    if (*(const float *)gain->data <= 0) {
        kjt_error_set(error, KJT_ERR_FORMAT, "the gain is not positive");
        return KJT_ERR_FORMAT;
    }
    *derived = memcpy(kjt_allocate(1, sizeof(float), error), gain->data, sizeof(float));
    return KJT_OK;
}

static float gain_now(kjt_live *live)
{
    const kjt_snapshot *now = kjt_live_enter(live);
    const float gain = *(const float *)now->derived;
    kjt_live_leave(now);
    return gain;
}

TEST_EACH(what_is_derived_follows_the_dense_tensors, COUNT(WAYS))
{
    chain *run = begin_chain(KJT_SGD, 1);
    float gain = 1;
    kjt_model_desc desc = *kjt_model_describe(run->model);
    desc.extras = (const kjt_extra *[]){EXTRA("gain", "F32", SHAPE(1), &gain, sizeof gain)};
    desc.num_extras = 1;
    run->model = create_model(&desc);
    run->tracker = track(run->model, 0);
    kjt_live *live = open_live(save_model(run->model), WAYS[_i]);
    int calls = 0;
    OK(kjt_live_derive(live, derive_gain, &calls, kjt_free, &err));
    OK(kjt_live_derive(live, derive_gain, &calls, kjt_free, &err));
    FAILS(kjt_live_derive(live, derive_gain, &gain, kjt_free, &err), KJT_ERR_INVALID, "something else");

    train_chain(run);
    OK(kjt_live_apply(live, add_delta(run), &err));
    ck_assert(calls == 1 && gain_now(live) == 1);
    gain = 2;
    OK(kjt_live_apply(live, add_delta(run), &err));
    ck_assert(calls == 2 && gain_now(live) == 2);
    gain = -1;
    FAILS(kjt_live_apply(live, add_delta(run), &err), KJT_ERR_FORMAT, "not positive");
    ck_assert(gain_now(live) == 2);
}
