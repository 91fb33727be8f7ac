/* Work, memory and rounding as gradients grow. */
#include <math.h>

#include "train/gradient.h"
#include "support/tables.h"

enum {
    MILLION = 1000000
};

static kjt_matrix filled(int64_t rows, int64_t cols, float value)
{
    const kjt_matrix matrix = blank_matrix(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++)
        ((float *)matrix.data)[i] = value;
    return matrix;
}

static kjt_array zeros(int64_t count)
{
    return kjt_i32(test_alloc(count, sizeof(int32_t)), count);
}

static void expect_near(kjt_array sums, double wanted)
{
    ck_assert_int_gt(sums.count, 0);
    for (int64_t i = 0; i < sums.count; i++)
        ck_assert_double_eq_tol(((const float *)sums.data)[i], wanted, wanted * 5e-5);
}

/* ---- Many calls ---- */

TEST(a_call_stages_only_the_rows_that_it_reaches)
{
    enum {
        CALLS = 200,
        IDS = 50
    };
    kjt_table *table = TABLE(.name = "t", .num_embeddings = (int64_t)CALLS * IDS, .embedding_dim = 2);
    kjt_gradient *gradient = GRADIENT(TABLES(table));
    const kjt_matrix ones = filled(IDS, 2, 1);
    for (int32_t call = CALLS - 1; call >= 0; call--) {
        int32_t ids[IDS];
        for (int32_t i = 0; i < IDS; i++)
            ids[i] = i * CALLS + call;
        OK(kjt_gradient_add_embedding(gradient, table, kjt_i32(ids, IDS), NULL, ones, &err));
        ck_assert_int_eq(gradient->tables[0].num_staged, IDS);
    }
    const kjt_array rows = kjt_gradient_rows(gradient, 0);
    ck_assert_int_eq(rows.count, (int64_t)CALLS * IDS);
    for (int64_t i = 0; i < rows.count; i++)
        ck_assert_int_eq(kjt_int_at(rows, i), i);
}

/* Reading in between reorders what is kept, and a refused allocation must leave it as it was. */
TEST_EACH(many_calls_have_the_bits_of_one, 4)
{
    enum {
        TOTAL = 3000,
        DIM = 3
    };
    kjt_table *table = TABLE(.name = "t", .num_embeddings = 700, .embedding_dim = DIM);
    int32_t *ids = test_alloc(TOTAL, sizeof *ids);
    float *slopes = test_alloc(TOTAL, DIM * sizeof *slopes);
    for (int64_t i = 0; i < (int64_t)TOTAL * DIM; i++) {
        ids[i / DIM] = (int32_t)random_below(700);
        slopes[i] = random_float();
    }
    kjt_gradient *whole = GRADIENT(TABLES(table));
    kjt_gradient *parts = GRADIENT(TABLES(table));
    OK(kjt_gradient_add_embedding(whole, table, kjt_i32(ids, TOTAL), NULL, kjt_matrix_f32(slopes, TOTAL, DIM),
                                  &err));
    kjt_workspace *workspace = eager_workspace(1 + _i);
    for (int64_t first = 0, count = 0; first < TOTAL; first += count) {
        count = kjti_min(random_below(90), TOTAL - first);
        const kjt_matrix slice = kjt_matrix_f32(slopes + first * DIM, count, DIM);
        for (int64_t granted = 0, status = KJT_ERR_NO_MEMORY; status != KJT_OK; granted++) {
            refuse_allocations(granted, _i / 2);
            status =
                kjt_gradient_add_embedding(parts, table, kjt_i32(ids + first, count), workspace, slice, &err);
            ck_assert(status == KJT_OK || status == KJT_ERR_NO_MEMORY);
        }
        refuse_allocations(0, 0);
        if (_i % 2 && random_below(5) == 0)
            (void)kjt_gradient_sums(parts, 0);
    }
    SAME(flat(kjt_gradient_sums(parts, 0)), flat(kjt_gradient_sums(whole, 0)));
    SAME(kjt_gradient_rows(parts, 0), kjt_gradient_rows(whole, 0));
}

/* ---- Long sums ---- */

TEST_EACH(a_million_terms_do_not_drift, 3)
{
    const int64_t calls = (const int64_t[]){1, 1000, 20000}[_i];
    kjt_table *table = TABLE(.name = "t", .num_embeddings = 1, .embedding_dim = 2);
    kjt_gradient *gradient = GRADIENT(TABLES(table));
    const kjt_array ids = zeros(MILLION / calls);
    const kjt_matrix tenths = filled(ids.count, 2, 0.1F);
    kjt_workspace *workspace = make_workspace(1);
    for (int64_t call = 0; call < calls; call++)
        OK(kjt_gradient_add_embedding(gradient, table, ids, workspace, tenths, &err));
    expect_near(flat(kjt_gradient_sums(gradient, 0)), 100000);
}

TEST(a_long_sum_over_calls_is_refused_past_the_limit)
{
    kjt_table *table = TABLE(.name = "t", .num_embeddings = 1, .embedding_dim = 1);
    kjt_gradient *gradient = GRADIENT(TABLES(table));
    const kjt_matrix large = filled(4096, 1, 0x1p35F);
    for (int call = 0; call < 2; call++)
        OK(kjt_gradient_add_embedding(gradient, table, zeros(4096), NULL, large, &err));
    FAILS(kjt_gradient_add_embedding(gradient, table, zeros(4096), NULL, large, &err), KJT_ERR_INVALID,
          "is above");
    SAME(flat(kjt_gradient_sums(gradient, 0)), F32(0x1p48F));
}

TEST(a_bag_that_a_million_samples_share_does_not_drift)
{
    static const float one = 1;
    kjt_table *table = TABLE(.name = "h", .num_embeddings = 1, .embedding_dim = 1, .data = &one);
    const kjt_ebc *ebc = EBC(TABLES(table), .position_features = (const char *[]){"h"},
                             .position_weights = (kjt_array[]){F32(1)}, .num_position_features = 1);
    const kjt_tensor *shared =
        TENSOR(.keys = NAMES("h"), .values = zeros(1), .lengths = I32(1), .inverse_indices = zeros(MILLION));
    const kjt_matrix tenths = filled(MILLION, 1, 0.1F);
    kjt_gradient *pooled = GRADIENT(TABLES(table), .position_features = NAMES("h"));
    OK(kjt_gradient_add_ebc(pooled, ebc, shared, NULL, tenths, &err));
    expect_near(flat(kjt_gradient_sums(pooled, 0)), 100000);
    expect_near(kjt_gradient_position_weights(pooled, 0), 100000);

    const kjt_tensor *const forms[] = {shared, expanded(shared)};
    for (int i = 0; i < COUNT(forms); i++) {
        kjt_gradient *by_id = GRADIENT(TABLES(table));
        OK(kjt_gradient_add_ec(by_id, EC(TABLES(table)), forms[i], KJT_EXPANDED, NULL, &tenths, &err));
        SAME(flat(kjt_gradient_sums(by_id, 0)), flat(kjt_gradient_sums(pooled, 0)));
    }

    kjt_gradient_clear(pooled);
    const kjt_tensor *single = TENSOR(.keys = NAMES("h"), .values = zeros(1), .lengths = I32(1));
    kjt_workspace *workspace = make_workspace(1);
    for (int call = 0; call < 30000; call++)
        OK(kjt_gradient_add_ebc(pooled, ebc, single, workspace, kjt_matrix_f32(tenths.data, 1, 1), &err));
    expect_near(kjt_gradient_position_weights(pooled, 0), 3000);
}

/* The rows are wider than a long sum takes at once, and long bags lie between short ones. */
TEST(long_sums_have_the_same_bits_fused_and_on_any_threads)
{
    enum {
        SAMPLES = 6000,
        DIM = 259
    };
    int32_t *ids = test_alloc(SAMPLES, sizeof *ids);
    int32_t *lengths = test_alloc(SAMPLES, sizeof *lengths);
    const kjt_matrix slopes = blank_matrix(SAMPLES, DIM);
    double *wanted = test_alloc(40, DIM * sizeof *wanted);
    for (int64_t i = 0; i < SAMPLES; i++) {
        ids[i] = (int32_t)(i % 10 ? 7 + i % 2 * 20 : random_below(40));
        lengths[i] = 1;
        for (int64_t column = 0; column < DIM; column++)
            wanted[(int64_t)ids[i] * DIM + column] -= ((float *)slopes.data)[i * DIM + column] =
                random_float();
    }
    const kjt_tensor *batch =
        TENSOR(.keys = NAMES("t"), .values = kjt_i32(ids, SAMPLES), .lengths = kjt_i32(lengths, SAMPLES));
    kjt_array rows[2];
    for (int fused = 0; fused < 2; fused++) {
        kjt_table *table = TABLE(.name = "t", .num_embeddings = 40, .embedding_dim = DIM,
                                 .data = filled(40, DIM, 0).data, .flags = KJT_TABLE_WRITABLE);
        kjt_optimizer *sgd = OPTIMIZER(TABLES(table), .lr = 1);
        OK((fused ? kjt_ebc_update : kjt_ebc_backward)(EBC(TABLES(table)), batch,
                                                       eager_workspace(1 + 2 * fused), slopes, sgd, &err));
        OK(kjt_optimizer_step(sgd, NULL, &err));
        rows[fused] = table_rows(table);
    }
    SAME(rows[0], rows[1]);
    for (int64_t i = 0; i < rows[0].count; i++)
        ck_assert_double_eq_tol(((const float *)rows[0].data)[i], wanted[i], 1e-3);
}

/* ---- Scratch ---- */

enum {
    HUGE_BATCH = 300000,
    SCRATCH_DIM = 8
};

typedef enum owner {
    BUILDER,
    WORKSPACE,
    FUSED_OPTIMIZER,
    ACCUMULATING_OPTIMIZER,
    NUM_OWNERS
} owner;

typedef struct workload {
    owner owner;
    kjt_builder *builder;
    kjt_workspace *workspace;
    kjt_ebc *ebc;
    kjt_optimizer *optimizer;
    kjt_tensor *batches[2]; /* small and huge */
    float *rows;
} workload;

static void free_builder(void *builder)
{
    kjt_builder_free(builder);
}

static workload make_workload(owner which)
{
    kjt_table *table = TABLE(.name = "t", .num_embeddings = HUGE_BATCH, .embedding_dim = SCRATCH_DIM);
    workload work = {which, NULL, make_workspace(1), EBC(TABLES(table)), OPTIMIZER(TABLES(table))};
    work.rows = filled(HUGE_BATCH, SCRATCH_DIM, 1).data;
    OK(kjt_builder_create(&(kjt_builder_desc){sizeof(kjt_builder_desc), NAMES("t")}, &work.builder, &err));
    at_end_of_test(free_builder, work.builder);
    for (int huge = 0; huge < 2; huge++) {
        const int64_t count = huge ? HUGE_BATCH : 10;
        int64_t *rising = test_alloc(count + 1, sizeof *rising);
        for (int64_t i = 0; i <= count; i++)
            rising[i] = i;
        work.batches[huge] = TENSOR(.keys = NAMES("t"), .values = kjt_i64(rising, count),
                                    .offsets = kjt_i64(rising, count + 1), .inverse_indices = zeros(count));
    }
    return work;
}

static void run(const workload *work, bool huge, int times)
{
    const kjt_tensor *batch = work->batches[huge];
    const kjt_matrix rows = kjt_matrix_f32(work->rows, kjt_tensor_batch_size(batch), SCRATCH_DIM);
    for (int time = 0; time < times; time++) {
        if (work->owner == BUILDER) {
            for (int copy = 0; copy < 3; copy++)
                OK(kjt_builder_add(work->builder, 0, kjt_tensor_values(batch), NULL, &err));
            OK(kjt_builder_end_sample(work->builder, &err));
            kjt_tensor *built = NULL;
            OK(kjt_builder_finish(work->builder, &built, &err));
            kjt_tensor_free(built);
        } else if (work->owner == WORKSPACE) {
            OK(kjt_ebc_forward(work->ebc, batch, work->workspace, rows, &err));
        } else if (work->owner == FUSED_OPTIMIZER) {
            OK(kjt_ebc_update(work->ebc, batch, work->workspace, rows, work->optimizer, &err));
        } else {
            for (int call = 0; call < 2; call++)
                OK(kjt_ebc_backward(work->ebc, batch, work->workspace, rows, work->optimizer, &err));
            OK(kjt_optimizer_step(work->optimizer, work->workspace, &err));
        }
    }
}

TEST_EACH(scratch_of_one_huge_batch_is_given_back, NUM_OWNERS)
{
    const workload work = make_workload(_i);
    const int64_t before = bytes_live();
    run(&work, true, 1);
    ck_assert_int_gt(bytes_live() - before, 8 << 20);
    run(&work, false, 20);
    ck_assert_int_lt(bytes_live() - before, 4 << 20);
}

TEST_EACH(a_warm_cycle_of_sizes_allocates_nothing, 2 * NUM_OWNERS)
{
    const workload work = make_workload(_i / 2);
    int64_t warm = 0;
    for (int cycle = 0; cycle < 5; cycle++) {
        if (cycle == 2)
            warm = allocations_so_far();
        run(&work, true, 1);
        run(&work, false, _i % 2 ? 100 : 3);
    }
    ck_assert_int_eq(allocations_so_far(), warm);
}
