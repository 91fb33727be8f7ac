/* Files that are damaged, or are no models at all. */
#include <sys/stat.h>

#include "model/models.h"

#define TENSOR_AT(name, dtype, shape, begin, end)                                                            \
    "\"" name "\": {\"dtype\": \"" dtype "\", \"shape\": " shape ", \"data_offsets\": [" #begin ", " #end "]}"
#define W_AT(dtype, shape, begin, end) TENSOR_AT("embedding_bags.w.weight", dtype, shape, begin, end)
#define W W_AT("F32", "[6, 2]", 0, 48)

static const kjt_load_options *with_spec_of_w(void)
{
    static kjt_load_options options = {.struct_size = sizeof options};
    options.spec = SPEC({"tables": [{"name": "w", "num_embeddings": 6, "embedding_dim": 2}]});
    return &options;
}

static const struct {
    const char *header;
    int64_t data_size;
    const char *message;
} malformed[] = {
    {"{" W "}", 47, "truncated: it has 47 of its tensors' 48 bytes"},
    {"{" W "}", 50, "2 stray bytes follow the last tensor"},
    {"{" W "," TENSOR_AT("b", "F32", "[2]", 44, 52) "}", 52,
     "tensors 'embedding_bags.w.weight' and 'b' overlap"},
    {"{" W "," TENSOR_AT("b", "F32", "[12]", 0, 48) "}", 48, "overlap"},
    {"{" W "," TENSOR_AT("b", "F32", "[2]", 52, 60) "}", 60, "a gap of 4 bytes before tensor 'b'"},
    {"{" W_AT("F32", "[6, 2]", 1000, 1048) "}", 48, "[1000, 1048], are out of range for 48 bytes"},
    {"{" W_AT("F32", "[6, 2]", 0, 9223372036854775807) "}", 48, "out of range"},
    {"{" W_AT("F32", "[6, 2]", 48, 0) "}", 48, "out of range"},
    {"{" W_AT("F32", "[6, 2]", -48, 0) "}", 48, "out of range"},
    {"{" W_AT("F32", "[6, 2]", 0, 18446744073709551615) "}", 48, "too big integer"},
    {"{" W "," W "}", 48, "duplicate name, 'embedding_bags.w.weight'"},
    {"{" W_AT("F32", "[6, 3]", 0, 48) "}", 48, "48 bytes, which do not fit its shape, [6, 3] of F32"},
    {"{" W_AT("F32", "[4611686018427387904, 4]", 0, 0) "}", 0, "do not fit its shape"},
    {"{" W_AT("F32", "[-6, -2]", 0, 48) "}", 48, "negative size"},
    {"{" W_AT("F32", "[6, 2.0]", 0, 48) "}", 48, "not a list of integers"},
    {"{" W_AT("F32", "12", 0, 48) "}", 48, "not a list of integers"},
    {"{" W_AT("F32", "[5, 2]", 0, 40) "}", 40,
     "'embedding_bags.w.weight' has the shape [5, 2], but the spec needs [6, 2]"},
    {"{" W_AT("F32", "[12]", 0, 48) "}", 48, "has the shape [12], but the spec needs [6, 2]"},
    {"{" W_AT("I32", "[6, 2]", 0, 48) "}", 48, "has the dtype I32, but the spec needs F32"},
    {"{" W_AT("F64", "[6, 2]", 0, 96) "}", 96, "has the dtype F64"},
    {"{" W_AT("Q4", "[6, 2]", 0, 48) "}", 48, "unknown dtype 'Q4'"},
    {"{\"a\": 3}", 0, "tensor 'a' needs a dtype, a shape and two data_offsets"},
    {"{\"a\": {\"dtype\": \"U8\", \"shape\": [0], \"data_offsets\": [0]}}", 0, "two data_offsets"},
    {"{" W, 48, "not valid JSON"},
    {"{\"\xff\": 1}", 0, "not valid JSON"},
    {"{\"__metadata__\": []}", 0, "__metadata__ is not an object"},
    {"{\"__metadata__\": {\"step\": 1}}", 0, "metadata 'step' is not a string"},
    {"{}", 0, "needs a tensor 'embedding_bags.w.weight', but there is none"},
    {"{\"__metadata__\": {\"kjt.format_version\": \"one\"}}", 0, "must be a version number"},
    {"{\"__metadata__\": {\"kjt.spec\": \"{}\"}}", 0, "must be a version number"},
    {"{\"__metadata__\": {\"kjt.format_version\": \"1\"}}", 0, "'kjt.spec' is missing"},
    {"{\"__metadata__\": {\"kjt.format_version\": \"1\", \"kjt.spec\": \"{\"}}", 0, "the file's spec"},
};

TEST_EACH(a_malformed_file_gets_its_own_message, COUNT(malformed))
{
    const char *path = write_safetensors(malformed[_i].header, NULL, malformed[_i].data_size);
    FAILS(try_load(path, with_spec_of_w()), KJT_ERR_FORMAT, malformed[_i].message);
    FAILS(try_load(path, with_spec_of_w()), KJT_ERR_FORMAT, "made.safetensors: ");
}

TEST(a_newer_format_version_asks_for_a_newer_kjt)
{
    const char *path = save_model(full_model());
    patch_file(path, "version\":\"1\"", "version\":\"3\"");
    FAILS(try_load(path, NULL), KJT_ERR_UNSUPPORTED, "format version 3");
}

TEST(an_oversized_header_is_refused_unread)
{
    const char *path = write_bytes("m", "\x01\xe1\xf5\x05\0\0\0\0{}", 10);
    FAILS(try_load(path, NULL), KJT_ERR_LIMIT, "header is too large: 100000001 bytes");
    path = write_bytes("m", "\xff\xff\xff\xff\xff\xff\xff\xff{}", 10);
    FAILS(try_load(path, NULL), KJT_ERR_LIMIT, "header is too large");
}

TEST(too_many_dimensions_are_refused)
{
    const char *header = "{" TENSOR_AT(
        "a", "U8", "[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", 0, 1) "}";
    FAILS(try_load(write_safetensors(header, NULL, 1), NULL), KJT_ERR_LIMIT, "33 dimensions");
}

TEST(a_file_cut_anywhere_is_truncated)
{
    const file_bytes whole = read_bytes(save_model(full_model()));
    for (int64_t size = 0; size < whole.size; size++)
        FAILS(try_load(write_bytes("cut", whole.data, size), NULL), KJT_ERR_FORMAT, "truncated");
}

TEST(a_file_changed_anywhere_loads_or_fails_cleanly)
{
    const file_bytes file = read_bytes(save_model(full_model()));
    int64_t header_size = 0;
    memcpy(&header_size, file.data, 8);
    int64_t refused = 0;
    for (int64_t at = 0; at < file.size; at++) {
        const char original = file.data[at];
        file.data[at] = "019-\"[,\xff"[random_below(9)];
        kjt_model *model = NULL;
        err.message[0] = '\0';
        if (kjt_model_load(write_bytes("changed", file.data, file.size), NULL, &model, &err) != KJT_OK ||
            kjt_model_verify(model, 0, NULL, NULL, &err) != KJT_OK) {
            ck_assert_str_ne(err.message, "");
            ck_assert_msg(file.data[at] != original, "the sound file was refused: %s", err.message);
            refused++;
        } else if (file.data[at] != original) {
            /* Another name, number or weight may be sound. Another header size, or broken UTF-8, is not. */
            const bool is_broken_text = at < 8 + header_size && file.data[at] == '\xff';
            ck_assert_msg(at >= 8 && !is_broken_text, "a change of byte %d was accepted", (int)at);
        }
        kjt_model_free(model);
        file.data[at] = original;
    }
    ck_assert_int_gt(refused, file.size / 2);
}

static const char *const mistakes[][2] = {
    {"PK\3\4 and the rest of a checkpoint", "torch.save"},
    {"\x80\2 and the rest of a pickle", "pickle"},
    {"\x1f\x8b and the rest of an archive", "gzip"},
    {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
    {"{\"features\": []}", "such as a spec"},
    {"user,item\n1,2\n", "not a safetensors file"},
};

TEST_EACH(other_kinds_of_file_are_named, COUNT(mistakes))
{
    const char *path = write_bytes("m", mistakes[_i][0], (int64_t)strlen(mistakes[_i][0]));
    FAILS(try_load(path, NULL), KJT_ERR_FORMAT, mistakes[_i][1]);
}

TEST(only_regular_files_load)
{
    enter_test_folder();
    ck_assert(mkfifo("pipe", 0600) == 0);
    FAILS(try_load("pipe", NULL), KJT_ERR_IO, "pipe: not a regular file");
    FAILS(try_load(".", NULL), KJT_ERR_IO, "not a regular file");
    FAILS(try_load("absent", NULL), KJT_ERR_IO, "cannot open absent: No such file");
    FAILS(try_load(NULL, NULL), KJT_ERR_INVALID, "path is NULL");
    FAILS(try_load("pipe", LOADING(.flags = 64)), KJT_ERR_UNSUPPORTED, "unknown flags");
}
