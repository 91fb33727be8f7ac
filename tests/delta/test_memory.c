/* Each allocation is refused in turn, in the calls on a model that has vocabularies and a chain of deltas. */
#include "model/safetensors.h"

#include "delta/chain.h"

typedef struct job {
    chain *run;
    const kjt_model *base;
    const kjt_tensor *batch;
    kjt_matrix pooled;
} job;

static kjt_status track_direct_writes(void *context)
{
    const job *given = context;
    kjt_tracker *tracker = NULL;
    kjt_status status = kjt_tracker_create(given->run->model, KJT_TRACK_DIRECT_WRITES, &tracker, &err);
    THEN(kjt_tracker_save_delta(tracker, given->run->model, "out", NULL, &err));
    kjt_tracker_free(tracker);
    return status;
}

static kjt_status diff(void *context)
{
    const job *given = context;
    return kjt_model_diff(given->base, given->run->model, "out", NULL, &err);
}

static kjt_status fold(void *context)
{
    const job *given = context;
    return kjt_model_apply(given->base, given->run->deltas, given->run->count, "out", NULL, NULL, &err);
}

static kjt_status describe(void *context)
{
    const job *given = context;
    char *text = NULL;
    const kjt_status status = kjt_delta_to_string(given->run->deltas[0], &text, &err);
    kjt_free(text);
    return status;
}

static kjt_status serve(const job *given, uint64_t flags)
{
    kjt_live *live = NULL;
    kjt_status status = kjt_live_open("base", LOADING(.flags = flags), &live, &err);
    THEN(kjt_live_apply(live, given->run->deltas[0], &err));
    if (status == KJT_OK) {
        const kjt_snapshot *now = kjt_live_enter(live);
        status = kjt_ebc_forward(kjt_model_ebc(now->model), given->batch, NULL, given->pooled, &err);
        kjt_live_leave(now);
    }
    kjt_live_free(live);
    return status;
}

static kjt_status serve_mapped(void *given)
{
    return serve(given, 0);
}

static kjt_status serve_copied(void *given)
{
    return serve(given, KJT_LOAD_COPY);
}

static kjt_status quantize(void *context)
{
    const job *given = context;
    const kjt_quantize_options options = {sizeof options, .format = KJT_ROW_FP16, .num_threads = 1};
    return kjt_model_quantize(given->run->model, "out", &options, NULL, &err);
}

static kjt_status save_checkpoint(void *context)
{
    const job *given = context;
    return kjt_checkpoint_save(given->run->model, given->run->optimizer, "out", NULL, &err);
}

static kjt_status resume_and_train(void *context)
{
    const job *given = context;
    kjt_model *model = NULL;
    kjt_optimizer *optimizer = NULL, *restored = NULL;
    kjt_status status = kjt_checkpoint_load("checkpoint", &model, &optimizer, &err);
    THEN(kjt_ebc_admit(kjt_model_ebc(model), given->batch, NULL, &err));
    THEN(kjt_ebc_forward(kjt_model_ebc(model), given->batch, NULL, given->pooled, &err));
    THEN(kjt_ebc_backward(kjt_model_ebc(model), given->batch, NULL, given->pooled, optimizer, &err));
    THEN(kjt_optimizer_step(optimizer, NULL, &err));
    kjt_optimizer_free(optimizer);
    THEN(kjt_checkpoint_restore(model, "checkpoint", &restored, &err));
    kjt_optimizer_free(restored);
    kjt_model_free(model);
    return status;
}

static kjt_status use_a_sequence_vocabulary(void *context)
{
    const job *given = context;
    const kjt_vocabulary_desc vocabulary = {sizeof vocabulary, .eviction = KJT_EVICT_LRU};
    kjt_table *table = NULL;
    kjt_ec *ec = NULL;
    kjt_tensor *sequences = NULL;
    int64_t found[5];
    kjt_status status = kjt_table_create(TABLE_DESC(.name = "k0", .num_embeddings = COUNT(found),
                                                    .embedding_dim = 2, .vocabulary = &vocabulary),
                                         &table, &err);
    THEN(kjt_ec_create(COLLECTION_DESC(TABLES(table)), &ec, &err));
    THEN(kjt_ec_admit(ec, given->batch, NULL, &err));
    THEN(kjt_ec_lookup(ec, given->batch, KJT_EXPANDED, NULL, &sequences, &err));
    THEN(kjt_vocabulary_ids(table, found, &err));
    THEN(kjt_vocabulary_rows(table, I32(1, 2), NULL, found, &err));
    kjt_tensor_free(sequences);
    kjt_ec_free(ec);
    kjt_table_free(table);
    return status;
}

static kjt_status (*const ATTEMPTS[])(void *) = {
    track_direct_writes,
    diff,
    fold,
    describe,
    serve_mapped,
    serve_copied,
    quantize,
    save_checkpoint,
    resume_and_train,
    use_a_sequence_vocabulary,
};

TEST_EACH(each_allocation_may_fail_beside_vocabularies, COUNT(ATTEMPTS))
{
    job given = {begin_chain(KJT_ADAGRAD, 1)};
    given.base = load_model("base", NULL);
    for (int d = 0; d < 2; d++) {
        train_chain(given.run);
        add_delta(given.run);
    }
    OK(kjt_checkpoint_save(given.run->model, given.run->optimizer, "checkpoint", NULL, &err));
    given.batch = chain_batch(300);
    given.pooled = blank_matrix(kjt_tensor_batch_size(given.batch), kjt_ebc_dim(kjt_model_ebc(given.base)));
    ck_assert_int_gt(refuse_each_allocation(ATTEMPTS[_i], &given), 2);
}

/* ---- Part of a dense tensor, a lineage, and an index of files ---- */

/* Another writer may pad its header so that no tensor is aligned, and each must then be copied. */
static void misalign(const char *path)
{
    const file_bytes file = read_bytes(path);
    int64_t size = 0;
    memcpy(&size, file.data, sizeof size);
    char *moved = test_alloc(file.size + 1, 1), *header = moved + sizeof size;
    memcpy(moved + 1, file.data, (size_t)file.size);
    memcpy(header, file.data + sizeof size, (size_t)size);
    header[size++] = ' ';
    memcpy(moved, &size, sizeof size);
    kjti_checksum_text seal;
    const int64_t place = kjti_find_seal(header, size, &seal);
    memcpy(header + place, seal.digits, sizeof seal.digits - 1);
    write_bytes(path, moved, file.size + 1);
}

static kjt_status patch_and_load(void *base)
{
    kjt_live *live = NULL;
    kjt_status status = kjt_model_apply(base, (const char *[]){"delta"}, 1, "out", NULL, NULL, &err);
    THEN(try_load("out", NULL));
    THEN(try_load("model.safetensors.index.json", NULL));
    THEN(kjt_live_open("base", NULL, &live, &err));
    THEN(kjt_live_apply(live, "delta", &err));
    kjt_live_free(live);
    return status;
}

TEST(each_allocation_may_fail_beside_dense_rows_and_an_index)
{
    enter_test_folder();
    float layer[8][4] = {{0}};
    const kjt_model *model = create_model(
        MODEL_DESC(ebc_of_w(), .extras = EXTRAS(EXTRA("layer", "F32", SHAPE(8, 4), layer, sizeof layer))));
    OK(kjt_model_save(model, "base", NULL, &err));
    layer[3][1] = 1;
    OK(kjt_model_save(model, "next", NULL, &err));
    diff_files("base", "next", "delta");
    misalign("delta");
    const char index[] = JSON({"weight_map": {"layer": "base"}});
    write_bytes("model.safetensors.index.json", index, sizeof index - 1);
    ck_assert_int_gt(refuse_each_allocation(patch_and_load, load_model("base", NULL)), 50);
}
