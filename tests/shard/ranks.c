#include "shard/ranks.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker sends Check's failures
 * here. Check would go on to the next test, and leave the other ranks waiting in this one. */
void __wrap__ck_assert_failed(const char *file, int line, const char *condition, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void __wrap__ck_assert_failed(const char *file, int line, const char *condition, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fprintf(stderr, "rank %d of %d, in %s: %s:%d: %s: ", this_rank(), num_ranks(), tcase_name(), file, line,
            condition);
    if (format)
        vfprintf(stderr, format, args);
    fprintf(stderr, "\n");
    va_end(args);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp) */

static void stop_mpi(void)
{
    MPI_Finalize();
}

/* Rank 0 reports for all. */
__attribute__((constructor)) static void start_mpi(void)
{
    int provided = 0;
    const char *folder = getenv("KJT_TEST_FOLDER");
    if (!folder || MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) || atexit(stop_mpi) ||
        chdir(folder)) {
        fprintf(stderr, "run this through tests/shard/mpirun.sh\n");
        exit(EXIT_FAILURE);
    }
    if (this_rank() > 0)
        setenv("CK_VERBOSITY", "silent", 1);
}

int this_rank(void)
{
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

int num_ranks(void)
{
    int size = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return size;
}

/* ---- Models ---- */

/* Batches have ids below 50, so a table of fewer rows needs a policy. */
#define T(name, rows, dim, features, rest)                                                                   \
    "{'name': '" name "', 'num_embeddings': " #rows ", 'embedding_dim': " #dim                               \
    ", 'feature_names': [" features "], 'weight_init_min': -1, 'weight_init_max': 1, " rest "}"

#define V(name, capacity, dim, features, settings, rest)                                                     \
    T(name, capacity, dim, features, "'vocabulary': {" settings "}, " rest)

/* clang-format off */
static const char *const specs[NUM_MODEL_KINDS] = {
    [PLAIN] = "{'tables': ["
        T("sum", 50, 20, "'k0', 'k1'", "'padding_idx': 7") ","
        T("sequence", 41, 7, "'k2', 'k0'", "'kind': 'sequence', 'bad_ids': 'skip', 'padding_idx': 30") ","
        T("mean", 37, 9, "'k1'", "'pooling': 'mean', 'bad_ids': 'skip', 'padding_idx': -2") ","
        T("max", 23, 35, "'k2'", "'pooling': 'max', 'bad_ids': 'modulo', 'padding_idx': 3") ","
        T("tiny", 3, 2, "'k3'", "'bad_ids': 'row_zero'") ","
        T("wide", 50, 64, "'k3'", "'kind': 'sequence', 'pooling': 'max'") "]}",
    [WEIGHTED] = "{'weighted': true, 'position_weights': [{'feature': 'k2', 'max_length': 8}], 'tables': ["
        T("sum", 50, 16, "'k0', 'k2'", "'pooling': 'sum'") ","
        T("mean", 45, 5, "'k1', 'k2'", "'pooling': 'mean', 'bad_ids': 'skip', 'padding_idx': 0") "]}",
    [HALVES] = "{'tables': ["
        T("fp16", 50, 24, "'k0'", "'data_type': 'fp16'") ","
        T("bf16", 50, 10, "'k1'", "'data_type': 'bf16', 'pooling': 'mean'") ","
        T("sequence", 50, 6, "'k2'", "'data_type': 'fp16', 'kind': 'sequence'") ","
        T("int4", 50, 8, "'k3'", "'data_type': 'int4'") "]}",
    [QUANTISED] = "{'tables': ["
        T("int8", 50, 19, "'k0'", "'data_type': 'int8', 'pooling': 'mean', 'padding_idx': 1") ","
        T("int4", 50, 70, "'k1'", "'data_type': 'int4', 'row_layout': 'tbe', 'row_alignment': 16") ","
        T("int2", 50, 12, "'k2'", "'data_type': 'int2', 'pooling': 'max'") ","
        T("sequence", 50, 10, "'k3'", "'data_type': 'int8', 'row_layout': 'fbgemm', 'kind': 'sequence'") "]}",
    [GROWING] = "{'tables': ["
        V("lru", 14, 20, "'k0', 'k1'", "'eviction': 'lru', 'unknown_rows': 3", "'pooling': 'sum'") ","
        V("lfu", 15, 7, "'k2', 'k0'", "'eviction': 'lfu', 'min_count': 2, 'unknown': 'skip'", "'kind': 'sequence'") ","
        V("aging", 10000000000, 9, "'k1'", "'max_age': 2, 'unknown': 'skip'", "'pooling': 'mean'") ","
        V("full", 17, 35, "'k2'", "'min_count': 3", "'pooling': 'max'") ","
        T("plain", 50, 2, "'k3'", "'pooling': 'sum'") ","
        V("tiny", 2, 4, "'k3'", "'eviction': 'lru', 'unknown': 'skip'", "'pooling': 'max'") ","
        V("open", 10000000000, 6, "'k3'", "'min_count': 2, 'unknown_rows': 2", "'kind': 'sequence'") "]}",
    [GROWING_NARROW] = "{'tables': ["
        V("fp16", 30, 24, "'k0'", "'eviction': 'lru'", "'data_type': 'fp16'") ","
        V("bf16", 10000000000, 10, "'k1'", "'unknown': 'skip'", "'data_type': 'bf16', 'pooling': 'mean'") ","
        V("int4", 40, 70, "'k3'", "'max_age': 2", "'data_type': 'int4', 'row_layout': 'tbe', 'row_alignment': 16") "]}",
};
/* clang-format on */

static void free_spec(void *spec)
{
    kjt_spec_free(spec);
}

static void free_model(void *model)
{
    kjt_model_free(model);
}

static void free_sharded(void *sharded)
{
    kjt_sharded_free(sharded);
}

/* With ' for ". */
kjt_spec *parse_spec(const char *json)
{
    const int64_t size = (int64_t)strlen(json);
    char *quoted = test_alloc(size, 1);
    for (int64_t i = 0; i < size; i++)
        quoted[i] = (char)(json[i] == '\'' ? '"' : json[i]);
    kjt_spec *spec = NULL;
    OK(kjt_spec_parse(quoted, size, &spec, &err));
    at_end_of_test(free_spec, spec);
    return spec;
}

kjt_spec *spec_of(model_kind kind)
{
    return parse_spec(specs[kind]);
}

kjt_model *seeded_model(const kjt_spec *spec, uint64_t seed)
{
    kjt_model *model = NULL;
    OK(kjt_model_init(spec, seed, &model, &err));
    at_end_of_test(free_model, model);
    return model;
}

kjt_model *loaded_model(const char *path)
{
    kjt_model *model = NULL;
    OK(kjt_model_load(path, NULL, &model, &err));
    at_end_of_test(free_model, model);
    return model;
}

kjt_plan_options *layout_options(const kjt_spec *spec, int layout)
{
    kjt_plan_options *options = test_alloc(1, sizeof *options);
    *options = *OPTIONS(.placement = layout == MIXED ? KJT_PLACE_AUTO : (kjt_placement)layout);
    const int64_t count = kjt_spec_num_tables(spec);
    kjt_table_hint *hints = test_alloc(count, sizeof *hints);
    const kjt_table_hint **list = test_alloc(count, sizeof(kjt_table_hint *));
    for (int64_t t = 0; t < count; t++) {
        hints[t] = *HINT(.table = kjt_spec_table(spec, t)->name,
                         .placement = layout == MIXED ? (kjt_placement)(1 + t % 4) : KJT_PLACE_AUTO);
        list[t] = &hints[t];
    }
    options->hints = list;
    options->num_hints = count;
    return options;
}

kjt_sharded *make_sharded(MPI_Comm communicator, const kjt_sharded_desc *desc)
{
    kjt_sharded *sharded = NULL;
    OK(kjt_sharded_create(communicator, desc, &sharded, &err));
    at_end_of_test(free_sharded, sharded);
    return sharded;
}

/* ---- Batches ---- */

kjt_tensor **random_batches(bool inverse)
{
    kjt_tensor **batches = test_alloc(num_ranks(), sizeof(kjt_tensor *));
    const kjt_type type = random_below(2) ? KJT_I32 : KJT_I64;
    for (int rank = 0; rank < num_ranks(); rank++) {
        const int64_t size = random_below(4) ? 1 + random_below(12) : 0;
        const int64_t max_length = random_below(3) ? 6 : 1;
        batches[rank] = random_batch((batch_shape){4, size, max_length, 50, 1, type, true, inverse});
    }
    return batches;
}

kjt_tensor *joined_batch(kjt_tensor **batches)
{
    kjt_tensor *joined = NULL;
    OK(kjt_tensor_concat_samples((const kjt_tensor *const *)batches, num_ranks(), &joined, &err));
    return keep(joined);
}

kjt_tensor *admit_both(kjt_sharded *sharded, const kjt_model *model)
{
    kjt_tensor **batches = test_alloc(num_ranks(), sizeof(kjt_tensor *));
    const kjt_type type = random_below(2) ? KJT_I32 : KJT_I64;
    for (int rank = 0; rank < num_ranks(); rank++) {
        const int64_t size = random_below(2 + 8 / num_ranks());
        batches[rank] = random_batch((batch_shape){4, size, 3, 50, 1, type, true, random_below(2)});
    }
    kjt_tensor *joined = joined_batch(batches);
    kjt_workspace *workspace = random_below(4) ? NULL : eager_workspace(2);
    OK(kjt_ebc_admit(kjt_model_ebc(model), joined, NULL, &err));
    OK(kjt_sharded_ebc_admit(sharded, batches[this_rank()], workspace, &err));
    if (kjt_model_ec(model)) {
        OK(kjt_ec_admit(kjt_model_ec(model), joined, NULL, &err));
        OK(kjt_sharded_ec_admit(sharded, batches[this_rank()], workspace, &err));
    }
    return joined;
}

kjt_matrix *blank_sequences(const kjt_sharded *sharded, const kjt_tensor *batch, kjt_sequence_form form)
{
    const int64_t count = kjt_sharded_num_outputs(sharded, KJT_KIND_SEQUENCE);
    int64_t *rows = test_alloc(count, sizeof *rows);
    kjt_matrix *matrices = test_alloc(count, sizeof *matrices);
    OK(kjt_sharded_ec_count_rows(sharded, batch, form, NULL, rows, &err));
    for (int64_t i = 0; i < count; i++)
        matrices[i] = blank_matrix(rows[i], kjt_sharded_output(sharded, KJT_KIND_SEQUENCE, i)->dim);
    return matrices;
}

kjt_matrix sharded_pooled(kjt_sharded *sharded, const kjt_tensor *batch, kjt_workspace *workspace)
{
    const kjt_matrix out = blank_matrix(kjt_tensor_batch_size(batch), kjt_sharded_dim(sharded));
    OK(kjt_sharded_ebc_forward(sharded, batch, workspace, out, &err));
    return out;
}

void expect_same_files(const char *a, const char *b)
{
    FILE *files[] = {fopen(a, "rb"), fopen(b, "rb")};
    ck_assert(files[0] && files[1]);
    for (int byte = 0; byte != EOF;) {
        byte = getc(files[0]);
        if (byte != getc(files[1]))
            ck_abort_msg("%s and %s differ at byte %ld", a, b, ftell(files[0]));
    }
    fclose(files[0]);
    fclose(files[1]);
}

void expect_near(kjt_array got, kjt_array wanted, float tolerance, const char *file, int line)
{
    if (got.count != wanted.count)
        ck_abort_msg("%s:%d: got %" PRId64 " elements, wanted %" PRId64, file, line, got.count, wanted.count);
    for (int64_t i = 0; i < got.count; i++) {
        const float a = ((const float *)got.data)[i];
        const float b = ((const float *)wanted.data)[i];
        if (!(fabsf(a - b) <= tolerance * fmaxf(1, fabsf(b))))
            ck_abort_msg("%s:%d: element %" PRId64 " is %.9g, not %.9g", file, line, i, a, b);
    }
}
