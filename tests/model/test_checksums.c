/* Every byte of a file is under a checksum. */
#include <fcntl.h>
#include <unistd.h>

#include "model/checksum.h"
#include "model/models.h"

static uint64_t sum_by_definition(const uint8_t *bytes, int64_t size, int64_t piece_size)
{
    uint64_t sum = 0;
    for (int64_t piece = 0; piece * piece_size < size; piece++) {
        const int64_t left = size - piece * piece_size;
        sum += kjti_row_checksum(bytes + piece * piece_size, left < piece_size ? left : piece_size, piece);
    }
    return sum;
}

static const struct {
    int64_t shape[3];
    int64_t rank;
    int64_t size;
    int64_t piece_size;
} layouts[] = {
    {{100000, 37}, 2, 3700000, 37},
    {{5, 524288}, 2, 5 << 19, 524288},
    {{3, 1 << 20}, 2, 3 << 20, 1 << 20},
    {{2, (1 << 20) + 1}, 2, (2 << 20) + 2, 1 << 16},
    {{3000001}, 1, 3000001, 1 << 16},
    {{10, 10, 10}, 3, 1000, 1 << 16},
    {{2, 3}, 2, 3, 1 << 16} /* 4 bits */,
    {{0, 4}, 2, 0, 1 << 16},
    {{4, 0}, 2, 0, 1 << 16},
    {{0}, 0, 8, 1 << 16},
};

TEST_EACH(runs_of_any_size_give_the_sum_over_pieces, COUNT(layouts))
{
    const int64_t size = layouts[_i].size;
    uint8_t *bytes = test_alloc(size + 1, 1);
    for (int64_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)kjti_random_at(1, (uint64_t)i);
    const kjt_extra *tensor = EXTRA("t", "U8", layouts[_i].shape, layouts[_i].rank, bytes, size);
    const uint64_t wanted = sum_by_definition(bytes, size, layouts[_i].piece_size);
    ck_assert_uint_eq(kjti_checksum(tensor), wanted);
    for (int64_t longest = 50; longest < 10000000; longest *= 40) {
        kjti_running_checksum running;
        kjti_checksum_begin(&running, tensor, 3);
        for (int64_t at = 0, run = 0; at < size; at += run) {
            run = random_below((longest < size - at ? longest : size - at) + 1);
            kjti_checksum_add(&running, bytes + at, run);
        }
        ck_assert_uint_eq(kjti_checksum_end(&running), wanted);
    }
}

static kjt_status verify(const char *path)
{
    return kjt_verify_checksums(path, NULL, NULL, &err);
}

static void flip(const char *path, int64_t offset, int bits)
{
    const int file = open(path, O_RDWR);
    uint8_t byte = 0;
    const bool was_read = pread(file, &byte, 1, offset) == 1;
    byte ^= (uint8_t)bits;
    if (!was_read || pwrite(file, &byte, 1, offset) != 1 || close(file) != 0)
        ck_abort_msg("cannot change %s", path);
}

/* With a lone tensor, one flip in the name of a checksum is closest to leaving a file that has none. */
TEST_EACH(every_flipped_bit_is_found, 2)
{
    const char *path = save_model(_i ? full_model() : create_model(MODEL_DESC(ebc_of_w())));
    const int64_t size = read_bytes(path).size;
    for (int64_t bit = 0; bit < 8 * size; bit += _i ? 7 : 1) {
        flip(path, bit / 8, 1 << bit % 8);
        const kjt_status status = verify(path);
        if (status != KJT_ERR_FORMAT && status != KJT_ERR_LIMIT)
            ck_abort_msg("bit %d of byte %d gave status %d", (int)(bit % 8), (int)(bit / 8), status);
        flip(path, bit / 8, 1 << bit % 8);
    }
    OK(verify(path));
}

TEST(other_white_space_in_the_padding_is_damage)
{
    const char *path = save_model(create_model(MODEL_DESC(ebc_of_w())));
    const file_bytes file = read_bytes(path);
    const int64_t last = file.size - (int64_t)sizeof(float[6][2]) - 1;
    ck_assert_int_eq(file.data[last], ' ');
    flip(path, last, ' ' ^ '\n');
    FAILS(verify(path), KJT_ERR_FORMAT, "the header is damaged");
}

static const char *damaged_file(void)
{
    const char *path =
        save_model(create_model(MODEL_DESC(EBC(TABLES(TABLE("first", 70000, 16), TABLE("last", 9, 16))))));
    flip(path, read_bytes(path).size - 1, 1);
    return path;
}

TEST(the_damaged_tensor_is_named)
{
    const char *path = damaged_file();
    FAILS(verify(path), KJT_ERR_FORMAT, "model.safetensors: tensor 'embedding_bags.last.weight' is damaged");
    flip(path, 3000000, 0x80);
    FAILS(verify(path), KJT_ERR_FORMAT,
          "2 tensors are damaged, and this is the first: tensor 'embedding_bags.first");
}

TEST(damage_never_gets_new_checksums)
{
    const char *path = damaged_file();
    const kjt_model *mapped = load_model(path, NULL);
    const kjt_quantize_options only_first = {sizeof only_first, KJT_ROW_INT8, .tables = NAMES("first")};
    FAILS(kjt_model_quantize(mapped, "new", &only_first, NULL, &err), KJT_ERR_FORMAT,
          "last.weight' is damaged");
    FAILS(kjt_model_save(mapped, "new", NULL, &err), KJT_ERR_FORMAT, "last.weight' is damaged");
    FAILS(try_load(path, LOADING(.flags = KJT_LOAD_COPY)), KJT_ERR_FORMAT, "last.weight' is damaged");

    patch_file(save_model(create_model(MODEL_DESC(ebc_of_w()))), "sum", "max");
    const kjt_quantize_options all = {sizeof all, KJT_ROW_FP16};
    FAILS(kjt_model_quantize(load_model(path, LOADING(.flags = KJT_LOAD_COPY)), "new", &all, NULL, &err),
          KJT_ERR_FORMAT, "the header is damaged");
    FAILS(kjt_model_save(load_model(path, NULL), "new", NULL, &err), KJT_ERR_FORMAT, "the header is damaged");
    ck_assert_int_eq(files_in_folder(), 1);
}

TEST_EACH(training_does_not_resume_from_damage, 2)
{
    enter_test_folder();
    kjt_model *model = create_model(MODEL_DESC(EBC(TABLES(TABLE("t", 4, 16)))));
    OK(kjt_checkpoint_save(model, OPTIMIZER(TABLES(kjt_model_table(model, 0)), .algorithm = KJT_ADAGRAD), "c",
                           NULL, &err));
    OK(verify("c"));
    flip("c", read_bytes("c").size - 1 - _i * 256, 1);
    const char *fault = _i ? "'embedding_bags.t.weight' is damaged" : "'kjt.optimizer.t.sum' is damaged";
    kjt_model *loaded = NULL;
    kjt_optimizer *optimizer = NULL;
    FAILS(kjt_checkpoint_load("c", &loaded, &optimizer, &err), KJT_ERR_FORMAT, fault);
    FAILS(kjt_checkpoint_restore(model, "c", &optimizer, &err), KJT_ERR_FORMAT, fault);
}

TEST(outputs_that_are_recorded_again_get_their_checksums)
{
    enter_test_folder();
    const kjt_quantize_options options = {sizeof options, KJT_ROW_INT8};
    OK(kjt_model_quantize(full_model(), "small", &options, NULL, &err));
    OK(verify("small"));
}

TEST(files_of_other_writers_have_no_checksums)
{
    FAILS(verify(STORED "version_1.safetensors"), KJT_ERR_NOT_FOUND, "has no checksums");
    FAILS(verify(STORED "torchrec_fp32.safetensors"), KJT_ERR_NOT_FOUND, "has no checksums");
    FAILS(verify(STORED "absent"), KJT_ERR_IO, "cannot open");
}

static kjt_status try_verify(void *path)
{
    return verify(path);
}

TEST(verifying_survives_running_out_of_memory)
{
    ck_assert_int_gt(refuse_each_allocation(try_verify, (void *)save_model(full_model())), 0);
}

/* Every later release must pass this file, so never write it again. */
TEST(a_stored_file_matches_its_checksums)
{
    int64_t num_tensors = 0;
    OK(kjt_verify_checksums(STORED "checksums.safetensors", NULL, &num_tensors, &err));
    ck_assert_int_eq(num_tensors, 22);
}
