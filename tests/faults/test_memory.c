/* A call that runs out of memory leaves its objects unchanged, and fit for the same call again. */
#include <stdio.h>

#include "faults/story.h"

#define STORY(name)                                                                                          \
    static void name##_story(void);                                                                          \
    TEST_EACH(name, NUM_SHORTAGES)                                                                           \
    {                                                                                                        \
        ck_assert_int_gt(tell_with_each_refusal(name##_story, (shortage)_i), 5);                             \
    }                                                                                                        \
    static void name##_story(void)

#define FIELDS(...) (const kjt_field[]){__VA_ARGS__}, COUNT(((const kjt_field[]){__VA_ARGS__}))

enum {
    SAMPLES = 5
};

/* batch_v, with weights. */
static kjt_tensor *weighted_batch(void)
{
    kjt_tensor *batch = NULL;
    STEP(kjt_tensor_create(TENSOR_DESC(.keys = NAMES("u", "i"), .values = I64(1, 4, 5, 0, 2, 3),
                                       .weights = F32(1, 2, 3, 4, 5, 6), .lengths = I32(2, 1, 1, 0, 2),
                                       .stride_per_key = I32(2, 3),
                                       .inverse_indices = I32(0, 0, 1, 1, 0, 0, 1, 2, 0, 2),
                                       .flags = KJT_TENSOR_COPY),
                           &batch, story_error));
    return note_tensor(batch);
}

static kjt_matrix ramp(int64_t rows, int64_t cols)
{
    const kjt_matrix matrix = blank_matrix(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++)
        ((float *)matrix.data)[i] = (float)(i % 7) - 2.5F;
    return matrix;
}

/* ---- Tensors ---- */

STORY(reshaping)
{
    kjt_tensor *batch = weighted_batch();
    kjt_tensor *made = NULL;
    STEP(kjt_tensor_expand(batch, &made, story_error));
    const kjt_tensor *full = note_tensor(made);
    STEP(kjt_tensor_dedup(full, &made, story_error));
    note_tensor(made);
    STEP(kjt_tensor_select_samples(batch, I32(4, 0, 0), &made, story_error));
    note_tensor(made);

    kjt_tensor *pieces[2];
    STEP(kjt_tensor_split(batch, I32(1, 1), pieces, story_error));
    note_tensor(pieces[0]);
    note_tensor(pieces[1]);

    int64_t size = 0;
    int64_t bytes[100];
    OK(kjt_tensor_to_bytes(batch, bytes, sizeof bytes, &size, &err));
    STEP(kjt_tensor_from_bytes(&(kjt_bytes_desc){sizeof(kjt_bytes_desc), bytes, size}, &made, NULL,
                               story_error));
    note_tensor(made);

    char *text = NULL;
    for (int64_t max_items = 0; max_items < 3; max_items++) {
        STEP(kjt_tensor_to_string(full, max_items, &text, story_error));
        note_text(text);
    }
}

STORY(dense_forms)
{
    kjt_tensor *made = NULL;
    STEP(kjt_tensor_from_bags("a", (kjt_array[]){I32(1, 2), I32(3)}, (kjt_array[]){F32(4, 5), F32(6)}, 2, 1,
                              &made, story_error));
    note_tensor(made);
    const kjt_padded padded = {sizeof padded, 2, 3, .values = ramp(2, 3), .weights = ramp(2, 3)};
    STEP(kjt_tensor_from_padded("a", &padded, I32(3, 1), &made, story_error));
    note_tensor(made);

    kjt_keyed *keyed = NULL;
    STEP(kjt_keyed_create((const char *[]){"a", "b"}, I32(1, 2), padded.values, &keyed, story_error));
    note_bytes(kjt_keyed_key(keyed, 1), 2);
    kjt_keyed_free(keyed);
}

STORY(building)
{
    kjt_builder *builder = NULL;
    STEP(kjt_builder_create(
        &(kjt_builder_desc){sizeof(kjt_builder_desc), NAMES("u", "i"), .flags = KJT_BUILDER_WEIGHTED},
        &builder, story_error));
    for (int64_t batch_size = 2; batch_size < 30; batch_size *= 3) {
        STEP(kjt_builder_share(builder, 0, I64(7, 8), (float[]){2, 3}, story_error));
        for (int64_t sample = 0; sample < batch_size; sample++) {
            STEP(kjt_builder_add(builder, 1, I64(sample, 1, 2), NULL, story_error));
            STEP(kjt_builder_end_sample(builder, story_error));
        }
        kjt_tensor *batch = NULL;
        STEP(kjt_builder_finish(builder, &batch, story_error));
        note_tensor(batch);
    }
    kjt_builder_free(builder);
}

/* ---- Rows ---- */

static const char SHOP[] =
    JSON({
    "features": [{"name": "user", "default": 9},
                 {"name": "items", "split": "|", "weight_separator": ":", "keep_last": 3},
                 {"name": "note", "ids": "hash", "buckets": 100, "fold_case": true, "default": 1},
                 {"name": "age", "ids": "number", "boundaries": [18]},
                 {"name": "pair", "cross": ["user", "items"], "buckets": 100}],
    "dense": [{"name": "age"}, {"name": "price"}],
    "labels": [{"name": "click"}]
});

STORY(requests)
{
    enter_test_folder();
    write_bytes("spec.json", SHOP, sizeof SHOP - 1);
    kjt_spec *spec = NULL;
    STEP(kjt_spec_load("spec.json", &spec, story_error));
    kjt_request *request = NULL;
    STEP(kjt_request_create(spec, &request, story_error));
    kjt_spec_free(spec);
    for (int64_t batch_size = 1; batch_size < 20; batch_size += 16) {
        STEP(kjt_request_share(request, FIELDS(kjt_text_field("user", ""), kjt_values_field("age", F32(20))),
                               story_error));
        for (int64_t sample = 0; sample < batch_size; sample++)
            STEP(kjt_request_add(request,
                                 FIELDS(kjt_text_field("items", "1:0.5|2"),
                                        kjt_values_field("items", I64(sample)),
                                        kjt_text_field("note", sample % 2 ? "" : "Cafe\xcc\x81"),
                                        kjt_values_field("price", I64(sample))),
                                 story_error));
        kjt_tensor *batch = NULL;
        STEP(kjt_request_finish(request, &batch, story_error));
        note_tensor(batch);
        note_floats(kjt_request_dense(request));
    }
    kjt_request_free(request);
}

/* A reader that has failed stays failed, so the step that can be made again is opening and reading. */
static kjt_status open_and_read(const kjt_spec *spec, const kjt_file_desc *file, kjt_reader **reader,
                                kjt_tensor **batch)
{
    kjt_status status = kjt_reader_open(spec, file, reader, story_error);
    if (status != KJT_OK)
        return status;
    status = kjt_reader_next(*reader, INT64_MAX, batch, story_error);
    if (status != KJT_OK) {
        refuse_allocations(0, 0);
        kjt_error again;
        ck_assert_int_eq(kjt_reader_next(*reader, 1, batch, &again), status);
        ck_assert(strstr(again.message, "out of memory"));
        kjt_reader_free(*reader);
    }
    return status;
}

/* Rows enough for two threads. A refusal is not a bad row, and must not be skipped as one. */
STORY(reading)
{
    enum {
        ROWS = 40,
        PADDING = 500
    };
    char *text = test_alloc(ROWS + 1, 2 * PADDING);
    /* The first name fills a buffer exactly, so that its terminator needs another. */
    int size = sprintf(text, "%064d,user,items,note,age,price,click\n", 0);
    for (int row = 0; row < ROWS; row++)
        size += sprintf(text + size, "%0*d,%d,1:0.5|%d,\"E\xcc\x81 \"\"%d\",%d,1.5,1\n", PADDING, 0, row, row,
                        row, row);
    const kjt_file_desc file = {sizeof file, .data = text, .size = size, .num_threads = 2,
                                .flags = KJT_READ_DENSE | KJT_READ_LABELS | KJT_READ_SKIP_BAD_ROWS};
    kjt_spec *spec = NULL;
    STEP(kjt_spec_parse(SHOP, sizeof SHOP - 1, &spec, story_error));
    kjt_reader *reader = NULL;
    kjt_tensor *batch = NULL;
    STEP(open_and_read(spec, &file, &reader, &batch));
    ck_assert_int_eq(kjt_tensor_batch_size(note_tensor(batch)), ROWS);
    note_floats(kjt_reader_dense(reader));
    note_floats(kjt_reader_labels(reader));
    kjt_reader_free(reader);
    kjt_spec_free(spec);
}

/* ---- Models ---- */

typedef struct trainer {
    kjt_model *model;
    kjt_optimizer *optimizer;
    const kjt_tensor *batch;
    const kjt_ebc *ebc;
    const kjt_ec *ec;
    kjt_table *table;
} trainer;

enum {
    DIM = 20,
    NUM_ITEMS = 6, /* ids under the batch's key i, over all samples */
};

static kjt_model *seeded_model(uint64_t seed)
{
    static const char json[] = JSON({"weighted": true, "tables": [
        {"name": "both", "num_embeddings": 6, "embedding_dim": 20, "feature_names": ["u", "i"]},
        {"name": "history", "num_embeddings": 6, "embedding_dim": 20, "feature_names": ["i"], "kind": "sequence", "data_type": "fp16"}
    ]});
    kjt_spec *spec = NULL;
    kjt_model *model = NULL;
    STEP(kjt_spec_parse(json, sizeof json - 1, &spec, story_error));
    STEP(kjt_model_init(spec, seed, &model, story_error));
    kjt_spec_free(spec);
    return model;
}

static trainer new_trainer(void)
{
    kjt_model *model = seeded_model(1);
    trainer it = {
        model, NULL, weighted_batch(), kjt_model_ebc(model), kjt_model_ec(model), kjt_model_table(model, 0)};
    STEP(kjt_optimizer_create(
        OPTIMIZER_DESC(TABLES(it.table, kjt_model_table(model, 1)), .algorithm = KJT_ADAM), &it.optimizer,
        story_error));
    watch(it.model, it.optimizer);
    return it;
}

static void free_trainer(trainer it)
{
    note_watched();
    watch(NULL, NULL);
    kjt_optimizer_free(it.optimizer);
    kjt_model_free(it.model);
}

#define BAGS                                                                                                 \
    (&(const kjt_bags_desc){sizeof(kjt_bags_desc), I32(5, 0, 5), .lengths = I32(2, 1),                       \
                            .per_sample_weights = F32(1, 2, 3)})

static void look_up(trainer it, kjt_workspace *workspace)
{
    kjt_matrix out = blank_matrix(2, DIM);
    STEP(kjt_embedding(it.table, I32(3, 1), workspace, out, story_error));
    note_floats(out);
    STEP(kjt_embedding_bag(it.table, BAGS, workspace, out, story_error));
    note_floats(out);
    out = blank_matrix(SAMPLES, kjt_ebc_dim(it.ebc));
    STEP(kjt_ebc_forward(it.ebc, it.batch, workspace, out, story_error));
    note_floats(out);
    out = blank_matrix(NUM_ITEMS, DIM);
    STEP(kjt_ec_forward(it.ec, it.batch, KJT_EXPANDED, workspace, &out, story_error));
    note_floats(out);

    out = blank_matrix(1, kjt_tensor_weights(it.batch).count);
    STEP(kjt_embedding_bag_weights_gradient(it.table, BAGS, workspace, ramp(2, DIM), out.data, story_error));
    note_floats(out);
    STEP(kjt_ebc_weights_gradient(it.ebc, it.batch, workspace, ramp(SAMPLES, kjt_ebc_dim(it.ebc)), out.data,
                                  story_error));
    note_floats(out);
}

/* Every backward call but the first finds a gradient pending, which it must keep if it fails. */
static void train(trainer it, kjt_workspace *workspace)
{
    const kjt_matrix pooled_gradient = ramp(SAMPLES, kjt_ebc_dim(it.ebc));
    const kjt_matrix items_gradient = ramp(NUM_ITEMS, DIM);
    STEP(kjt_embedding_backward(it.table, I32(2), workspace, ramp(1, DIM), it.optimizer, story_error));
    STEP(kjt_embedding_bag_backward(it.table, BAGS, workspace, ramp(2, DIM), it.optimizer, story_error));
    STEP(kjt_ebc_backward(it.ebc, it.batch, workspace, pooled_gradient, it.optimizer, story_error));
    STEP(kjt_ec_backward(it.ec, it.batch, KJT_EXPANDED, workspace, &items_gradient, it.optimizer,
                         story_error));
    STEP(kjt_ebc_update(it.ebc, it.batch, workspace, pooled_gradient, it.optimizer, story_error));
    STEP(kjt_ebc_backward(it.ebc, it.batch, workspace, pooled_gradient, it.optimizer, story_error));
    STEP(kjt_ec_update(it.ec, it.batch, KJT_EXPANDED, workspace, &items_gradient, it.optimizer, story_error));
    STEP(kjt_ebc_backward(it.ebc, it.batch, workspace, pooled_gradient, it.optimizer, story_error));
    STEP(kjt_optimizer_step(it.optimizer, workspace, story_error));
    STEP(kjt_table_renorm(it.table, I32(1, 4, 1), 0.01, 2, story_error));
}

/* Without a workspace each call allocates all that it needs. With one, that must survive the failure too. */
STORY(lookups_and_training)
{
    const trainer it = new_trainer();
    kjt_workspace *workspace = NULL;
    train(it, NULL);
    look_up(it, NULL);
    STEP(kjt_workspace_create(2, &workspace, story_error));
    look_up(it, workspace);
    train(it, workspace);
    kjt_workspace_free(workspace);
    free_trainer(it);
}

/* A failed call that had added anything would show in the sums, since it is made again. */
STORY(gradients)
{
    const trainer it = new_trainer();
    kjt_ebc *ebc = NULL;
    STEP(kjt_ebc_create(COLLECTION_DESC(TABLES(it.table), .position_features = (const char *[]){"u", "i"},
                                        .position_weights = (kjt_array[]){F32(2, 3), F32(4, 5, 6)},
                                        .num_position_features = 2),
                        &ebc, story_error));
    kjt_gradient *gradient = NULL;
    STEP(kjt_gradient_create(
        GRADIENT_DESC(TABLES(it.table, kjt_model_table(it.model, 1)), .position_features = NAMES("i", "u")),
        &gradient, story_error));
    const kjt_matrix items_gradient = ramp(NUM_ITEMS, DIM);
    const kjt_matrix pooled_gradient = ramp(SAMPLES, kjt_ebc_dim(ebc));
    for (int round = 0; round < 2; round++) {
        STEP(kjt_gradient_add_embedding(gradient, it.table, I32(2), NULL, ramp(1, DIM), story_error));
        STEP(kjt_gradient_add_embedding_bag(gradient, it.table, BAGS, NULL, ramp(2, DIM), story_error));
        STEP(kjt_gradient_add_ebc(gradient, ebc, it.batch, NULL, pooled_gradient, story_error));
        STEP(
            kjt_gradient_add_ec(gradient, it.ec, it.batch, KJT_EXPANDED, NULL, &items_gradient, story_error));
    }
    STEP(kjt_optimizer_step_from(it.optimizer, gradient, NULL, story_error));
    for (int64_t i = 0; i < 2; i++) {
        const kjt_array positions = kjt_gradient_position_weights(gradient, i);
        note_bytes(positions.data, positions.count * (int64_t)sizeof(float));
        note_floats(kjt_gradient_sums(gradient, i));
    }
    kjt_gradient_free(gradient);
    kjt_ebc_free(ebc);
    free_trainer(it);
}

STORY(restoring_a_checkpoint)
{
    enter_test_folder();
    trainer it = new_trainer();
    STEP(kjt_ebc_update(it.ebc, it.batch, NULL, ramp(SAMPLES, kjt_ebc_dim(it.ebc)), it.optimizer,
                        story_error));
    STEP(kjt_checkpoint_save(it.model, it.optimizer, "checkpoint", NULL, story_error));
    note_file("checkpoint");
    free_trainer(it);

    it = (trainer){seeded_model(2)};
    watch(it.model, NULL);
    STEP(kjt_checkpoint_restore(it.model, "checkpoint", &it.optimizer, story_error));
    watch(it.model, it.optimizer);
    free_trainer(it);
}

STORY(recording_a_batch)
{
    const trainer it = new_trainer();
    kjt_model *recorded = NULL;
    STEP(kjt_model_create(MODEL_DESC(it.ebc, it.ec, .metadata_keys = (const char *[]){"epoch"},
                                     .metadata_values = NAMES("3"), .recorded_batch = it.batch),
                          &recorded, story_error));
    STEP(kjt_model_verify(recorded, 0, NULL, NULL, story_error));
    char *text = NULL;
    STEP(kjt_model_to_string(recorded, &text, story_error));
    note_text(text);
    kjt_model_free(recorded);
    free_trainer(it);
}
