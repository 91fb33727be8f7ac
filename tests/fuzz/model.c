/* Model files, checkpoints and dumps of a state_dict. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fuzz.h"

/* Where the JSON that follows the header's size ends, with its padding. */
static int64_t end_of_header(const input *in)
{
    int64_t at = sizeof(int64_t);
    bool quoted = false;
    for (int depth = 0; at < in->size && (depth > 0 || at == sizeof(int64_t)); at++) {
        quoted ^= in->data[at] == '"';
        depth += quoted ? 0 : (in->data[at] == '{') - (in->data[at] == '}');
        at += quoted && in->data[at] == '\\';
    }
    while (at < in->size && in->data[at] == ' ')
        at++;
    return at;
}

void write_safetensors(const input *in, int file)
{
    HOLDS(write(file, in->data, (size_t)in->size) == in->size);
    const int64_t header_size = end_of_header(in) - (int64_t)sizeof header_size;
    if (in->size > (int64_t)sizeof header_size && in->data[0] != 1)
        HOLDS(pwrite(file, &header_size, sizeof header_size, 0) == sizeof header_size);
}

/* These fit the dumps in tests/model/stored. */
static const kjt_spec *dump_spec(int64_t choice)
{
    static const char *const fields[][2] = {
        {"", ""},
        {", \"kind\": \"sequence\"", ""},
        {", \"data_type\": \"fp16\"", ""},
        {", \"data_type\": \"int8\", \"row_layout\": \"tbe\"", ""},
        {", \"data_type\": \"int4\", \"row_layout\": \"tbe\"", ""},
        {"", ", \"position_weights\": [{\"feature\": \"u\", \"max_length\": 3}]"},
    };
    static kjt_spec *specs[COUNT(fields)];
    choice %= COUNT(fields);
    char json[400];
    const int size =
        snprintf(json, sizeof json,
                 "{\"tables\": [{\"name\": \"a\", \"num_embeddings\": 6, \"embedding_dim\": 8,"
                 " \"feature_names\": [\"u\", \"i\"]%s}, {\"name\": \"b\", \"num_embeddings\": 7,"
                 " \"embedding_dim\": 8, \"feature_names\": [\"i\"]%s}]%s}",
                 fields[choice][0], fields[choice][0], fields[choice][1]);
    if (!specs[choice])
        OK(kjt_spec_parse(json, size, &specs[choice], &err));
    return specs[choice];
}

/* Replaces the file, which the model may have mapped. */
static void save_and_reload(const kjt_model *model, const char *path, bool is_damaged)
{
    kjt_model *copy = NULL;
    const kjt_status status = kjt_model_save(model, path, NULL, &err);
    if (is_damaged && status == KJT_ERR_FORMAT)
        return;
    OK(status);
    OK(kjt_verify_checksums(path, NULL, NULL, &err));
    OK(kjt_model_load(path, &(kjt_load_options){sizeof(kjt_load_options), .flags = KJT_LOAD_COPY}, &copy,
                      &err));
    compare_models(model, copy);
    HOLDS(kjt_model_describe(model)->num_extras == kjt_model_describe(copy)->num_extras);
    HOLDS(accepted(kjt_model_verify(model, KJT_DEFAULT_TOLERANCE, NULL, NULL, &err)) ==
          accepted(kjt_model_verify(copy, KJT_DEFAULT_TOLERANCE, NULL, NULL, &err)));
    kjt_model_free(copy);
}

static void resume(const char *path)
{
    kjt_model *model = NULL;
    kjt_optimizer *first = NULL;
    kjt_optimizer *second = NULL;
    if (!accepted(kjt_checkpoint_load(path, &model, &first, &err)))
        return;
    lift_memory_cap();
    OK(kjt_checkpoint_save(model, first, path, NULL, &err));
    OK(kjt_checkpoint_restore(model, path, &second, &err));
    HOLDS(kjt_optimizer_describe(first)->steps == kjt_optimizer_describe(second)->steps);
    const kjt_matrix state = kjt_optimizer_state(first, 0, 0);
    HOLDS(!state.data || memcmp(state.data, kjt_optimizer_state(second, 0, 0).data,
                                (size_t)(state.rows * state.cols) * sizeof(float)) == 0);
    (void)accepted(kjt_optimizer_step(second, NULL, &err));
    kjt_optimizer_free(second);
    kjt_optimizer_free(first);
    kjt_model_free(model);
}

void fuzz_model(input *in)
{
    char path[] = "/dev/shm/kjt-fuzz-XXXXXX"; /* in memory, since saving syncs */
    const int file = mkstemp(path);
    write_safetensors(in, file);
    HOLDS(close(file) == 0);
    kjt_load_options options = {.struct_size = sizeof options};
    if (in->size > 0 && !memmem(in->data, (size_t)in->size, "kjt.spec", 8))
        options.spec = dump_spec((uint8_t)in->data[0] / 8);

    const bool is_damaged = kjt_verify_checksums(path, NULL, NULL, &err) == KJT_ERR_FORMAT;
    cap_memory((1 << 18) + 512 * in->size);
    kjt_model *model = NULL;
    if (accepted(kjt_model_load(path, &options, &model, &err))) {
        resume(path);
        lift_memory_cap();
        save_and_reload(model, path, is_damaged);
        if (kjt_model_describe(model)->recorded_batch)
            use_tensor(kjt_model_describe(model)->recorded_batch);
    }
    kjt_model_free(model);
    HOLDS(unlink(path) == 0);
}
