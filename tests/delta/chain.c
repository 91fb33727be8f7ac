#include <stdio.h>
#include <unistd.h>

#include "model/safetensors.h"

#include "delta/chain.h"

enum {
    NUM_TRAINED = 4,
    PLAIN_ROWS = 300,
};

static void free_tracker(void *tracker)
{
    kjt_tracker_free(tracker);
}

kjt_tracker *track(const kjt_model *model, uint64_t flags)
{
    kjt_tracker *tracker = NULL;
    OK(kjt_tracker_create(model, flags, &tracker, &err));
    at_end_of_test(free_tracker, tracker);
    return tracker;
}

static void free_live(void *live)
{
    kjt_live_free(live);
}

kjt_live *open_live(const char *path, uint64_t flags)
{
    kjt_live *live = NULL;
    OK(kjt_live_open(path, LOADING(.flags = flags), &live, &err));
    at_end_of_test(free_live, live);
    return live;
}

chain *begin_chain(kjt_algorithm algorithm, uint64_t seed)
{
    enter_test_folder();
    seed_random(seed);
    const kjt_spec *spec = SPEC({"tables": [
        {"name": "plain", "num_embeddings": 300, "embedding_dim": 5, "feature_names": ["k0"], "pooling": "mean", "padding_idx": 3, "bad_ids": "modulo"},
        {"name": "steps", "num_embeddings": 300, "embedding_dim": 4, "feature_names": ["k1"], "kind": "sequence", "data_type": "fp16", "bad_ids": "row_zero"},
        {"name": "recent", "num_embeddings": 30, "embedding_dim": 16, "feature_names": ["k1"], "vocabulary": {"eviction": "lru", "min_count": 2}},
        {"name": "growing", "embedding_dim": 3, "feature_names": ["k2"], "data_type": "bf16", "vocabulary": {"unknown": "skip"}},
        {"name": "padded", "num_embeddings": 300, "embedding_dim": 8, "feature_names": ["k2"], "data_type": "int8", "row_layout": "tbe", "row_stride": 16, "bad_ids": "skip"},
        {"name": "aging", "embedding_dim": 4, "feature_names": ["k0"], "data_type": "int4", "vocabulary": {"max_age": 2, "unknown_rows": 3}}],
        "position_weights": [{"feature": "k2", "max_length": 4}]
    });
    chain *run = test_alloc(1, sizeof *run);
    run->model = init_model(spec, seed);
    kjt_table *trained[NUM_TRAINED];
    for (int t = 0; t < NUM_TRAINED; t++)
        trained[t] = kjt_model_table(run->model, t);
    run->quantised = kjt_model_table(run->model, NUM_TRAINED);
    run->optimizer = OPTIMIZER(trained, NUM_TRAINED, algorithm, .lr = 0.1, .weight_decay = 0.01);
    OK(kjt_model_save(run->model, "base", NULL, &err));
    run->tracker = track(run->model, 0);
    return run;
}

kjt_tensor *chain_batch(int64_t num_ids)
{
    return random_batch((batch_shape){3, 1 + random_below(24), 4, num_ids, 1,
                                      random_below(2) ? KJT_I32 : KJT_I64, .inverse = random_below(2)});
}

void train_chain(chain *run)
{
    const kjt_ebc *ebc = kjt_model_ebc(run->model);
    const kjt_ec *ec = kjt_model_ec(run->model);
    const kjt_tensor *batch = chain_batch(PLAIN_ROWS + 20);
    OK(kjt_ebc_admit(ebc, batch, NULL, &err));
    OK(kjt_ebc_backward(ebc, batch, NULL, random_matrix(kjt_tensor_batch_size(batch), kjt_ebc_dim(ebc)),
                        run->optimizer, &err));
    int64_t rows = 0;
    OK(kjt_ec_count_rows(ec, batch, KJT_EXPANDED, NULL, &rows, &err));
    const kjt_matrix gradient = random_matrix(rows, 4);
    OK(kjt_ec_backward(ec, batch, KJT_EXPANDED, NULL, &gradient, run->optimizer, &err));
    OK(kjt_optimizer_step(run->optimizer, eager_workspace(2), &err));
    OK(kjt_table_write_rows(run->quantised, random_below(PLAIN_ROWS - 3), random_matrix(3, 8), &err));
}

const char *add_delta(chain *run)
{
    char *path = test_alloc(16, 1);
    (void)snprintf(path, 16, "delta%d", (int)run->count);
    OK(kjt_tracker_save_delta(run->tracker, run->model, path, NULL, &err));
    return run->deltas[run->count++] = path;
}

kjt_status apply_to_file(const char *base, const char *const *deltas, int64_t count, const char *path)
{
    return kjt_model_apply(load_model(base, NULL), deltas, count, path, NULL, NULL, &err);
}

void diff_files(const char *old, const char *new, const char *path)
{
    OK(kjt_model_diff(load_model(old, NULL), load_model(new, NULL), path, NULL, &err));
}

static kjti_safetensors header_of(const char *path)
{
    int file = -1;
    kjti_safetensors header;
    OK(kjti_model_open(path, &file, &err));
    OK(kjti_safetensors_open(&header, file, &err));
    close(file);
    return header;
}

void expect_same_tensors(const char *a, const char *b)
{
    kjti_safetensors headers[] = {header_of(a), header_of(b)};
    const file_bytes bytes[] = {read_bytes(a), read_bytes(b)};
    ck_assert_int_eq(headers[0].num_tensors, headers[1].num_tensors);
    for (const kjti_stored *own = headers[0].tensors; own < headers[0].tensors + headers[0].num_tensors;
         own++) {
        const kjti_stored *other = headers[1].tensors;
        while (other < headers[1].tensors + headers[1].num_tensors - 1 &&
               strcmp(other->tensor.name, own->tensor.name) != 0)
            other++;
        ck_assert_str_eq(own->tensor.name, other->tensor.name);
        ck_assert_str_eq(own->tensor.dtype, other->tensor.dtype);
        SAME(kjt_i64(own->tensor.shape, own->tensor.rank), kjt_i64(other->tensor.shape, other->tensor.rank));
        ck_assert_msg(
            memcmp(bytes[0].data + own->offset, bytes[1].data + other->offset, (size_t)own->tensor.size) == 0,
            "%s differs", own->tensor.name);
    }
    kjti_safetensors_close(&headers[0]);
    kjti_safetensors_close(&headers[1]);
}

void expect_same_lookups(kjt_live *live, const kjt_model *model)
{
    const kjt_tensor *batch = chain_batch(PLAIN_ROWS + 20);
    kjt_workspace *workspaces[] = {eager_workspace(2), make_workspace(1)};
    const kjt_snapshot *now = kjt_live_enter(live);
    SAME(pooled(kjt_model_ebc(now->model), batch, workspaces[0]),
         pooled(kjt_model_ebc(model), batch, workspaces[1]));
    SAME(kjt_workspace_bad_ids(workspaces[0]), kjt_workspace_bad_ids(workspaces[1]));
    SAME(kjt_workspace_unknown_ids(workspaces[0]), kjt_workspace_unknown_ids(workspaces[1]));
    SAME(kjt_tensor_values(sequences(kjt_model_ec(now->model), batch, KJT_EXPANDED, NULL)),
         kjt_tensor_values(sequences(kjt_model_ec(model), batch, KJT_EXPANDED, NULL)));
    for (int64_t t = 0; kjt_model_table(model, t); t++) {
        SAME(table_rows(kjt_model_table(now->model, t)), table_rows(kjt_model_table(model, t)));
        ck_assert_int_eq(kjt_vocabulary_size(kjt_model_table(now->model, t)),
                         kjt_vocabulary_size(kjt_model_table(model, t)));
    }
    kjt_live_leave(now);
}
