#include "model/models.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFINE_KEEP(type)                                                                                    \
    static void free_##type(void *object)                                                                    \
    {                                                                                                        \
        kjt_##type##_free(object);                                                                           \
    }                                                                                                        \
    static kjt_##type *keep_##type(kjt_##type *object)                                                       \
    {                                                                                                        \
        at_end_of_test(free_##type, object);                                                                 \
        return object;                                                                                       \
    }

DEFINE_KEEP(spec)
DEFINE_KEEP(model)

kjt_spec *parse_spec(const char *json)
{
    kjt_spec *spec = NULL;
    OK(kjt_spec_parse(json, (int64_t)strlen(json), &spec, &err));
    return keep_spec(spec);
}

kjt_ebc *ebc_of_w(void)
{
    return EBC(TABLES(TABLE("w", 6, 2, NAMES("u", "i"), .data = rows_w)));
}

kjt_model *create_model(const kjt_model_desc *desc)
{
    kjt_model *model = NULL;
    OK(kjt_model_create(desc, &model, &err));
    return keep_model(model);
}

kjt_model *init_model(const kjt_spec *spec, uint64_t seed)
{
    kjt_model *model = NULL;
    OK(kjt_model_init(spec, seed, &model, &err));
    return keep_model(model);
}

kjt_model *load_model(const char *path, const kjt_load_options *options)
{
    kjt_model *model = NULL;
    OK(kjt_model_load(path, options, &model, &err));
    return keep_model(model);
}

kjt_model *full_model(void)
{
    const kjt_spec *spec = SPEC({
        "features": [{"name": "u", "ids": "int"}, {"name": "i", "ids": "hash", "buckets": 6, "split": "|"}],
        "tables": [{"name": "users", "num_embeddings": 6, "embedding_dim": 8, "feature_names": ["u"]},
                   {"name": "history", "num_embeddings": 7, "embedding_dim": 4, "feature_names": ["i"], "kind": "sequence"},
                   {"name": "items", "num_embeddings": 6, "embedding_dim": 4, "feature_names": ["i"], "data_type": "int4", "pooling": "mean"}],
        "position_weights": [{"feature": "u", "max_length": 3}]
    });
    kjt_model_desc desc = *kjt_model_describe(init_model(spec, 1));
    const kjt_extra *bias = EXTRA("dense.bias", "F32", SHAPE(2), rows_w + 2, 8);
    desc.extras = &bias;
    desc.num_extras = 1;
    desc.metadata_keys = (const char *[]){"epoch"};
    desc.metadata_values = (const char *[]){"3"};
    desc.num_metadata = 1;
    desc.recorded_batch = batch_v();
    return create_model(&desc);
}

kjt_status try_load(const char *path, const kjt_load_options *options)
{
    kjt_model *model = NULL;
    const kjt_status status = kjt_model_load(path, options, &model, &err);
    kjt_model_free(model);
    return status;
}

kjt_array model_pooled(const kjt_model *model, const kjt_tensor *batch)
{
    return pooled(kjt_model_ebc(model), batch, NULL);
}

const char *spec_text(const kjt_model *model)
{
    char *json = NULL;
    OK(kjt_spec_to_json(kjt_model_spec(model), &json, &err));
    at_end_of_test(kjt_free, json);
    return json;
}

/* ---- Files ---- */

const char *save_model(const kjt_model *model)
{
    enter_test_folder();
    OK(kjt_model_save(model, "model.safetensors", NULL, &err));
    return "model.safetensors";
}

const char *write_safetensors(const char *header, const void *data, int64_t size)
{
    const int64_t header_size = (int64_t)strlen(header);
    char *bytes = test_alloc(8 + header_size + size + 1, 1);
    memcpy(bytes, &header_size, 8);
    char *end = stpcpy(bytes + 8, header);
    if (data)
        memcpy(end, data, (size_t)size);
    return write_bytes("made.safetensors", bytes, 8 + header_size + size);
}

void patch_file(const char *path, const char *old_text, const char *new_text)
{
    const file_bytes bytes = read_bytes(path);
    const size_t length = strlen(old_text);
    char *found = memmem(bytes.data, (size_t)bytes.size, old_text, length);
    ck_assert_msg(found && strlen(new_text) == length, "cannot replace %s", old_text);
    memmove(found, new_text, length);
    write_bytes(path, bytes.data, bytes.size);
}

int64_t resident_model_kilobytes(void)
{
    FILE *maps = fopen("/proc/self/smaps", "r");
    ck_assert(maps);
    int64_t total = 0;
    bool in_model = false;
    for (char line[4096]; fgets(line, sizeof line, maps);) {
        in_model = in_model || strstr(line, ".safetensors");
        if (in_model && strncmp(line, "Rss:", 4) == 0) {
            total += strtol(line + 4, NULL, 10);
            in_model = false;
        }
    }
    fclose(maps);
    return total;
}
