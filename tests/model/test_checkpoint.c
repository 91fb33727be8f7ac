#include "model/models.h"

#define PATH "checkpoint.safetensors"

typedef struct trainer {
    kjt_model *model;
    kjt_optimizer *optimizer;
} trainer;

static void free_trainer(void *object)
{
    kjt_optimizer_free(((trainer *)object)->optimizer);
    kjt_model_free(((trainer *)object)->model);
}

/* Takes over both, of which the model may be NULL. */
static trainer keep_trainer(trainer made)
{
    at_end_of_test(free_trainer, memcpy(test_alloc(1, sizeof made), &made, sizeof made));
    return made;
}

static void save(trainer it)
{
    enter_test_folder();
    OK(kjt_checkpoint_save(it.model, it.optimizer, PATH, NULL, &err));
}

static trainer load(const char *path)
{
    trainer made = {0};
    OK(kjt_checkpoint_load(path, &made.model, &made.optimizer, &err));
    return keep_trainer(made);
}

static trainer restore(kjt_model *model)
{
    trainer made = {0};
    OK(kjt_checkpoint_restore(model, PATH, &made.optimizer, &err));
    return (trainer){model, keep_trainer(made).optimizer};
}

static kjt_status try_load_checkpoint(void *path)
{
    trainer made = {0};
    const kjt_status status = kjt_checkpoint_load(path, &made.model, &made.optimizer, &err);
    free_trainer(&made);
    return status;
}

static kjt_status try_restore(void *model)
{
    kjt_optimizer *optimizer = NULL;
    const kjt_status status = kjt_checkpoint_restore(model, PATH, &optimizer, &err);
    kjt_optimizer_free(optimizer);
    return status;
}

/* ---- Three trained formats, and a frozen table ---- */

static kjt_model *mixed_model(uint64_t seed)
{
    return init_model(SPEC({"tables": [
        {"name": "a", "num_embeddings": 30, "embedding_dim": 19, "feature_names": ["k0", "k1"]},
        {"name": "frozen", "num_embeddings": 30, "embedding_dim": 4, "feature_names": ["k0"], "data_type": "int8"},
        {"name": "b", "num_embeddings": 30, "embedding_dim": 3, "feature_names": ["k1"], "data_type": "fp16"},
        {"name": "c", "num_embeddings": 30, "embedding_dim": 5, "feature_names": ["k0"], "data_type": "bf16", "pooling": "max"}
    ]}),
          seed);
}

static trainer mixed_trainer(kjt_algorithm algorithm)
{
    kjt_model *model = mixed_model(1);
    return (trainer){
        model,
        OPTIMIZER(TABLES(kjt_model_table(model, 3), kjt_model_table(model, 0), kjt_model_table(model, 2)),
                  .algorithm = algorithm, .decay_mode = KJT_DECAY_DECOUPLED, .lr = 0.1, .eps = 1e-3 / 3,
                  .beta2 = 0.9, .weight_decay = 0.01, .max_gradient = 0.8, .seed = UINT64_MAX - 1,
                  .flags = KJT_OPTIMIZER_BETA1 | KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ)};
}

static void train(trainer it, int first, int end)
{
    const kjt_ebc *ebc = kjt_model_ebc(it.model);
    for (int step = first; step < end; step++) {
        seed_random((uint64_t)step);
        const kjt_tensor *batch = random_batch(
            (batch_shape){.num_keys = 2, .batch_size = 8, .max_length = 4, .num_ids = 30, .type = KJT_I32});
        const kjt_matrix gradient = blank_matrix(8, kjt_ebc_dim(ebc));
        for (int64_t i = 0; i < flat(gradient).count; i++)
            ((float *)gradient.data)[i] = random_float();
        OK(kjt_ebc_update(ebc, batch, NULL, gradient, it.optimizer, &err));
        OK(kjt_optimizer_set_lr(it.optimizer, kjt_optimizer_describe(it.optimizer)->lr * 0.9, &err));
    }
}

static void expect_same_rows(const kjt_model *got, const kjt_model *wanted)
{
    for (int64_t t = 0; kjt_model_table(wanted, t); t++)
        SAME(table_rows(kjt_model_table(got, t)), table_rows(kjt_model_table(wanted, t)));
}

TEST_EACH(stopping_saving_and_resuming_change_no_bit, 4)
{
    const trainer unbroken = mixed_trainer((kjt_algorithm)_i);
    train(unbroken, 0, 5);
    save(unbroken);
    const trainer resumed[] = {load(PATH), restore(mixed_model(2))};
    train(unbroken, 5, 10);
    save(unbroken);
    const file_bytes wanted = read_bytes(PATH);
    for (int i = 0; i < 2; i++) {
        train(resumed[i], 5, 10);
        expect_same_rows(resumed[i].model, unbroken.model);
        save(resumed[i]);
        ck_assert(has_bytes(PATH, wanted));
    }
}

TEST(a_checkpoint_serves_as_a_model_without_its_state)
{
    const trainer it = mixed_trainer(KJT_ADAM);
    train(it, 0, 2);
    save(it);
    const kjt_model *served = load_model(PATH, LOADING(.flags = KJT_LOAD_COPY));
    expect_same_rows(served, it.model);
    char *text = NULL;
    OK(kjt_model_to_string(served, &text, &err));
    ck_assert(strstr(text, "checkpoint"));
    kjt_free(text);

    const file_bytes plain = read_bytes(save_model(it.model));
    ck_assert(has_bytes(save_model(served), plain));
    FAILS(try_load_checkpoint("model.safetensors"), KJT_ERR_NOT_FOUND, "model.safetensors: not a checkpoint");
}

TEST(extras_and_metadata_stay_and_the_record_goes)
{
    kjt_model *model = full_model();
    save((trainer){model, OPTIMIZER(TABLES(kjt_model_table(model, 2)), .algorithm = KJT_ADAGRAD)});
    const kjt_model_desc *loaded = kjt_model_describe(load(PATH).model);
    ck_assert(loaded->num_extras == 1 && loaded->num_metadata == 1 && !loaded->recorded_batch);
    SAME(kjt_f32(loaded->extras[0]->data, 2), F32(2, -16));
}

static kjt_status try_save(void *context)
{
    const trainer *it = context;
    return kjt_checkpoint_save(it->model, it->optimizer, PATH, NULL, &err);
}

TEST(a_lack_of_memory_changes_nothing)
{
    trainer it = mixed_trainer(KJT_ADAM);
    train(it, 0, 1);
    enter_test_folder();
    ck_assert_int_gt(refuse_each_allocation(try_save, &it), 0);
    ck_assert_int_eq(files_in_folder(), 1);
    ck_assert_int_gt(refuse_each_allocation(try_load_checkpoint, PATH), 0);
    kjt_model *live = mixed_model(2);
    ck_assert_int_gt(refuse_each_allocation(try_restore, live), 0);
    expect_same_rows(live, it.model);
}

/* ---- One table ---- */

static kjt_model *model_of(kjt_table *table)
{
    return create_model(MODEL_DESC(.ebc = EBC(TABLES(table))));
}

static trainer adagrad_of_w(void)
{
    kjt_table *table = TABLE_W(.name = "w", .flags = KJT_TABLE_COPY);
    return (trainer){model_of(table),
                     OPTIMIZER(TABLES(table), .algorithm = KJT_ADAGRAD, .lr = 1, .flags = KJT_OPTIMIZER_EPS)};
}

/* For the first column of row 2, which starts as 4. */
static void add_gradient(trainer it, float value)
{
    OK(kjt_embedding_backward(kjt_model_table(it.model, 0), I32(2), NULL,
                              kjt_matrix_f32((float[]){value, 0}, 1, 2), it.optimizer, &err));
}

static float step_by(trainer it, float value)
{
    add_gradient(it, value);
    OK(kjt_optimizer_step(it.optimizer, NULL, &err));
    return ((const float *)table_rows(kjt_model_table(it.model, 0)).data)[4];
}

/* Every later release must resume from this file, so never write it again. It is adagrad_of_w after a step by
 * 3. Had it lost the state, the next step would give 2. */
TEST(a_checkpoint_of_format_version_1_resumes)
{
    const trainer it = load(STORED "checkpoint_1.safetensors");
    ck_assert_int_eq(kjt_optimizer_describe(it.optimizer)->steps, 1);
    SAME(F32(step_by(it, 4)), F32(2.2F));
}

TEST(saving_refuses_to_lose_anything)
{
    trainer it = adagrad_of_w();
    enter_test_folder();
    add_gradient(it, 1);
    FAILS(try_save(&it), KJT_ERR_INVALID, "table 'w' has a pending gradient");
    it.optimizer = adagrad_of_w().optimizer;
    FAILS(try_save(&it), KJT_ERR_INVALID, "table 'w' is not one of the model's");
    ck_assert_int_eq(files_in_folder(), 0);
}

static void expect_refusal(kjt_table *live, kjt_status status, const char *fragment)
{
    const kjt_array before = table_rows(live);
    FAILS(try_restore(model_of(live)), status, fragment);
    SAME(table_rows(live), before);
}

TEST(a_damaged_checkpoint_is_named_and_changes_nothing)
{
    const struct damage {
        const char *old_text;
        const char *new_text;
        kjt_status status;
        const char *fragment;
    } damages[] = {
        {"w.sum\":{\"dtype\":\"F32\",\"shape\":[6,2]", "w.sum\":{\"dtype\":\"F32\",\"shape\":[4,3]",
         KJT_ERR_FORMAT, "tensor 'kjt.optimizer.w.sum' is F32 [4, 3], but its table needs F32 [6, 2]"},
        {"w.sum\":{\"dtype\":\"F32", "w.sum\":{\"dtype\":\"I32", KJT_ERR_FORMAT, "is I32 [6, 2]"},
        {"kjt.optimizer.w", "kjt.optimizer.x", KJT_ERR_FORMAT, "'kjt.optimizer.x.sum' is no part"},
        {"kjt.optimizer.w", "own.optimizer.w", KJT_ERR_FORMAT, "needs a tensor 'kjt.optimizer.w.sum'"},
        {"[\\\"w\\\"]}", "[\\\"x\\\"]}", KJT_ERR_FORMAT, "trains table 'x'"},
        {"[\\\"w\\\"]}", "[12345]}", KJT_ERR_FORMAT, "must be a list of names"},
        {"[\\\"w\\\"]}", "[\\\"w\\\"]]", KJT_ERR_FORMAT, "metadata 'kjt.optimizer': not valid JSON"},
        {"adagrad", "rmsprop", KJT_ERR_UNSUPPORTED, "does not know 'rmsprop'"},
        {"steps", "stops", KJT_ERR_FORMAT, "steps"},
        {"\\\"0\\\", \\\"steps", "\\\"-\\\", \\\"steps", KJT_ERR_FORMAT, "the seed '-'"},
        {"lr\\\": 1", "lr\\\":-1", KJT_ERR_INVALID, "lr is -1"},
    };
    for (int64_t i = 0; i < COUNT(damages); i++) {
        save(adagrad_of_w());
        patch_file(PATH, damages[i].old_text, damages[i].new_text);
        FAILS(try_load_checkpoint(PATH), damages[i].status, damages[i].fragment);
        expect_refusal(TABLE("w", 6, 2), damages[i].status, damages[i].fragment);
    }
}

TEST(state_for_fewer_rows_than_the_weights_is_refused)
{
    const trainer it = adagrad_of_w();
    const kjt_extra *five_rows = EXTRA("own.optimizer.w.sum", "F32", SHAPE(5, 2), rows_w, 40);
    save((trainer){create_model(MODEL_DESC(.ebc = kjt_model_ebc(it.model), .extras = EXTRAS(five_rows))),
                   it.optimizer});
    patch_file(PATH, "kjt.optimizer.w", "old.optimizer.w");
    patch_file(PATH, "own.optimizer.w", "kjt.optimizer.w");
    expect_refusal(TABLE("w", 6, 2), KJT_ERR_FORMAT,
                   "tensor 'kjt.optimizer.w.sum' is F32 [5, 2], but its table needs F32 [6, 2]");
}

TEST(a_checkpoint_of_other_tables_is_not_restored)
{
    save(adagrad_of_w());
    expect_refusal(TABLE("w", 8, 2), KJT_ERR_INVALID,
                   "tensor 'embedding_bags.w.weight' has the shape [6, 2], but the model's table has [8, 2]");
    expect_refusal(TABLE("w", 6, 2, .format = KJT_ROW_FP16), KJT_ERR_INVALID, "has fp32 rows");
    expect_refusal(TABLE("w", 6, 2, .pooling = KJT_POOL_MEAN), KJT_ERR_INVALID, "pooling of table 'w'");
    expect_refusal(TABLE("v", 6, 2), KJT_ERR_INVALID, "'w' where the model has 'v'");
    expect_refusal(TABLE("w", 6, 2, .data = (float[12]){0}), KJT_ERR_INVALID,
                   "read-only, and its rows differ");
}

static kjt_model *with_fixed_parts(float position_weight)
{
    return create_model(
        MODEL_DESC(.ebc = EBC(TABLES(TABLE("t", 6, 2, .row_stride = 12), TABLE_W(.name = "w")),
                              .position_features = (const char *[]){"t"},
                              .position_weights = (kjt_array[]){F32(position_weight)},
                              .num_position_features = 1)));
}

TEST(what_cannot_be_written_must_equal_the_files)
{
    kjt_model *model = with_fixed_parts(1);
    const trainer it = {model, OPTIMIZER(TABLES(kjt_model_table(model, 0)))};
    step_by(it, 1);
    save(it);
    expect_same_rows(restore(with_fixed_parts(1)).model, model);
    FAILS(try_restore(with_fixed_parts(2)), KJT_ERR_INVALID, "the position weights of 't' differ");
}

TEST(a_checkpoint_restores_into_a_model_with_another_policy)
{
    kjt_model *strict =
        init_model(SPEC({"tables" : [ {"name" : "t", "num_embeddings" : 3, "embedding_dim" : 2} ]}), 1);
    kjt_model *lenient = init_model(SPEC({"tables" : [ {"name" : "t", "num_embeddings" : 3, "embedding_dim" : 2, "bad_ids" : "skip"} ]}), 2);
    save((trainer){strict, OPTIMIZER(TABLES(kjt_model_table(strict, 0)))});
    restore(lenient);
    SAME(table_rows(kjt_model_table(lenient, 0)), table_rows(kjt_model_table(strict, 0)));
    ck_assert_int_eq(kjt_table_describe(kjt_model_table(lenient, 0))->bad_ids, KJT_BAD_ID_SKIP);
}

TEST(a_checkpoint_with_more_steps_than_can_load_is_refused)
{
    const kjt_model *model =
        init_model(SPEC({"tables" : [ {"name" : "t", "num_embeddings" : 3, "embedding_dim" : 2} ]}), 1);
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(kjt_model_table(model, 0)), .steps = KJT_MAX_COUNT);
    OK(kjt_optimizer_step(optimizer, NULL, &err));
    enter_test_folder();
    FAILS(kjt_checkpoint_save(model, optimizer, PATH, NULL, &err), KJT_ERR_LIMIT, "steps is");
}
