/* A save replaces the whole file or none of it. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "model/models.h"

static kjt_model *large_model(uint64_t seed)
{
    return create_model(MODEL_DESC(EBC(TABLES(TABLE("t", 1000, 16, .seed = seed))),
                                   EC(TABLES(TABLE("s", 1000, 16, .seed = seed)))));
}

enum {
    SAVE,
    CHECKPOINT,
    QUANTIZE,
    NUM_WRITERS
};

static kjt_status write_with(int writer, const kjt_model *model, const kjt_optimizer *optimizer,
                             const char *path, kjt_progress_fn *progress, void *context)
{
    const kjt_save_options saving = {sizeof saving, progress, context};
    const kjt_quantize_options quantizing = {sizeof quantizing, KJT_ROW_FP16, .num_threads = 1,
                                             .progress = progress, .progress_context = context};
    return writer == SAVE         ? kjt_model_save(model, path, &saving, &err)
           : writer == CHECKPOINT ? kjt_checkpoint_save(model, optimizer, path, &saving, &err)
                                  : kjt_model_quantize(model, path, &quantizing, NULL, &err);
}

static kjt_optimizer *adam_for(const kjt_model *model)
{
    return OPTIMIZER(TABLES(kjt_model_table(model, 0)), .algorithm = KJT_ADAM);
}

/* The disk fills in the header, in a table, and at the last byte. */
TEST_EACH(a_full_disk_leaves_the_old_file, NUM_WRITERS)
{
    const kjt_model *model = large_model(2);
    const kjt_optimizer *optimizer = adam_for(model);
    const char *path = save_model(model);
    OK(write_with(_i, model, optimizer, path, NULL, NULL));
    const rlim_t room[] = {100, 50000, (rlim_t)read_bytes(path).size - 1};
    const file_bytes old = read_bytes(save_model(large_model(1)));

    struct rlimit limit;
    ck_assert(getrlimit(RLIMIT_FSIZE, &limit) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    for (int64_t i = 0; i < COUNT(room); i++) {
        /* No assertion runs under the limit, since Check reports through a file. */
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){room[i], limit.rlim_max});
        const kjt_status status = write_with(_i, model, optimizer, path, NULL, NULL);
        setrlimit(RLIMIT_FSIZE, &limit);

        FAILS(status, KJT_ERR_IO, "cannot write model.safetensors: File too large");
        ck_assert(has_bytes(path, old));
        ck_assert_int_eq(files_in_folder(), 1);
    }
}

static void raise_when_half_is_written(void *number, int64_t done, int64_t total)
{
    if (2 * done >= total)
        raise(*(int *)number);
}

static bool has_unnamed_files(void)
{
    const int file = open(".", O_RDWR | O_TMPFILE, 0600);
    return file >= 0 && close(file) == 0;
}

TEST_EACH(a_kill_or_an_interrupt_leaves_the_old_file, 2 * NUM_WRITERS)
{
    int number = _i % 2 ? SIGINT : SIGKILL;
    const char *path = save_model(large_model(1));
    const file_bytes old = read_bytes(path);
    const kjt_model *model = large_model(2);
    const kjt_optimizer *optimizer = adam_for(model);
    const pid_t child = fork();
    if (child == 0) {
        (void)signal(SIGINT, SIG_DFL);
        _exit(write_with(_i / 2, model, optimizer, path, raise_when_half_is_written, &number));
    }
    int status = 0;
    ck_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == number);
    ck_assert(has_bytes(path, old));
    ck_assert_int_eq(files_in_folder(), has_unnamed_files() ? 1 : 2);
    ck_assert(!has_bytes(save_model(model), old));
}

TEST_EACH(a_closed_pipe_is_an_error_where_sigpipe_is_ignored, NUM_WRITERS)
{
    int ends[2];
    ck_assert(signal(SIGPIPE, SIG_IGN) != SIG_ERR && pipe(ends) == 0 && close(ends[0]) == 0);
    const int standard_output = dup(STDOUT_FILENO);
    ck_assert(dup2(ends[1], STDOUT_FILENO) >= 0 && close(ends[1]) == 0);
    const kjt_model *model = large_model(1);
    const kjt_status status = write_with(_i, model, adam_for(model), "-", NULL, NULL);
    ck_assert(dup2(standard_output, STDOUT_FILENO) >= 0 && close(standard_output) == 0);
    FAILS(status, KJT_ERR_IO, "cannot write standard output: Broken pipe");
}

TEST(a_process_that_has_the_old_file_mapped_goes_on)
{
    const kjt_model *first = large_model(1);
    const kjt_model *mapped = load_model(save_model(first), NULL);
    const kjt_model *smaller = create_model(MODEL_DESC(ebc_of_w()));
    const pid_t child = fork();
    if (child == 0)
        _exit(kjt_model_save(smaller, "model.safetensors", NULL, NULL));
    int status = -1;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    SAME(table_rows(kjt_model_table(mapped, 1)), table_rows(kjt_model_table(first, 1)));
    SAME(table_rows(kjt_model_table(load_model("model.safetensors", NULL), 0)), kjt_f32(rows_w, 12));
}

TEST(a_pipe_is_written_directly)
{
    const kjt_model *model = create_model(MODEL_DESC(ebc_of_w()));
    const file_bytes file = read_bytes(save_model(model));
    ck_assert(mkfifo("pipe", 0600) == 0);
    const int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    OK(kjt_model_save(model, "pipe", NULL, &err));
    char *got = test_alloc(file.size + 1, 1);
    ck_assert_int_eq(read(reader, got, (size_t)file.size + 1), file.size);
    ck_assert_mem_eq(got, file.data, (size_t)file.size);
    close(reader);
}

static kjt_status init_m(void *spec)
{
    return kjt_model_init_file(spec, 7, "m", NULL, &err);
}

TEST(a_seeded_file_is_the_seeded_model_saved)
{
    kjt_spec *spec = SPEC({"position_weights": [{"feature": "a", "max_length": 3}], "tables": [
        {"name": "a", "num_embeddings": 9, "embedding_dim": 6, "padding_idx": 2},
        {"name": "b", "num_embeddings": 9, "embedding_dim": 8, "data_type": "int4", "row_alignment": 16},
        {"name": "c", "embedding_dim": 4, "data_type": "bf16", "vocabulary": {"unknown_rows": 3}},
        {"name": "d", "embedding_dim": 4, "vocabulary": {"unknown": "skip"}},
        {"name": "e", "num_embeddings": 5, "embedding_dim": 2, "kind": "sequence"}]});
    const file_bytes saved = read_bytes(save_model(init_model(spec, 7)));
    ck_assert_int_gt(refuse_each_allocation(init_m, spec), 0);
    ck_assert(has_bytes("m", saved));
}

TEST(a_path_that_cannot_be_written_is_named)
{
    enter_test_folder();
    FAILS(kjt_model_save(full_model(), "absent/m", NULL, &err), KJT_ERR_IO,
          "cannot write absent/m: No such file");
    FAILS(kjt_model_save(full_model(), ".", NULL, &err), KJT_ERR_IO, "Is a directory");
    FAILS(kjt_model_save(full_model(), "", NULL, &err), KJT_ERR_IO, "No such file");
    FAILS(kjt_model_save(full_model(), NULL, NULL, &err), KJT_ERR_INVALID, "path is NULL");
    ck_assert_int_eq(files_in_folder(), 0);
}

TEST(names_that_a_header_cannot_hold_are_refused)
{
    enter_test_folder();
    const kjt_model *model =
        create_model(MODEL_DESC(ebc_of_w(), .extras = EXTRAS(EXTRA("caf\xe9", "U8", SHAPE(0)))));
    FAILS(kjt_model_save(model, "m", NULL, &err), KJT_ERR_INVALID, "'caf?' is not UTF-8");
    model = create_model(MODEL_DESC(ebc_of_w(), .extras = EXTRAS(EXTRA("__metadata__", "U8", SHAPE(0)))));
    FAILS(kjt_model_save(model, "m", NULL, &err), KJT_ERR_INVALID, "'__metadata__'");
    ck_assert_int_eq(files_in_folder(), 0);
}

static kjt_status save_to_m(void *model)
{
    const kjt_status status = kjt_model_save(model, "m", NULL, &err);
    ck_assert_int_eq(files_in_folder(), status == KJT_OK);
    return status;
}

TEST(saving_survives_running_out_of_memory)
{
    enter_test_folder();
    ck_assert_int_gt(refuse_each_allocation(save_to_m, full_model()), 0);
}

TEST(a_header_with_more_values_than_can_load_is_refused)
{
    enum {
        NUM_EXTRAS = 111000,
        NAME_SIZE = 8
    };
    static const int64_t empty_shape[KJT_MAX_EXTRA_RANK];
    kjt_extra *extras = test_alloc(NUM_EXTRAS, sizeof *extras);
    const kjt_extra **list = test_alloc(NUM_EXTRAS, sizeof(kjt_extra *));
    char *name = test_alloc(NUM_EXTRAS, NAME_SIZE);
    for (int i = 0; i < NUM_EXTRAS; i++, name += NAME_SIZE) {
        (void)snprintf(name, NAME_SIZE, "%d", i);
        extras[i] = (kjt_extra){sizeof *extras, name, "U8", empty_shape, KJT_MAX_EXTRA_RANK};
        list[i] = &extras[i];
    }
    const kjt_model *model =
        create_model(MODEL_DESC(.ebc = ebc_of_w(), .extras = list, .num_extras = NUM_EXTRAS));
    enter_test_folder();
    FAILS(kjt_model_save(model, "model.safetensors", NULL, &err), KJT_ERR_LIMIT, "too large to load");
}
