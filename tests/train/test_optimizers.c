#include <math.h>
#include <pthread.h>
#include <sys/mman.h>

#include "embedding/workspace.h"
#include "support/tables.h"

static kjt_table *table_of(kjt_array row, kjt_row_format format)
{
    kjt_table *table = TABLE(.name = "t", .num_embeddings = 2, .embedding_dim = row.count, .format = format,
                             .init_min = 9, .init_max = 9, .flags = KJT_TABLE_INIT_MIN | KJT_TABLE_INIT_MAX);
    OK(kjt_table_write_rows(table, 0, kjt_matrix_f32((float *)row.data, 1, row.count), &err));
    return table;
}

static kjt_status add_to_row_zero(kjt_optimizer *optimizer, kjt_array gradient)
{
    return kjt_embedding_backward(kjt_optimizer_describe(optimizer)->tables[0], I32(0), NULL,
                                  kjt_matrix_f32((float *)gradient.data, 1, gradient.count), optimizer, &err);
}

static void step_row_zero(kjt_optimizer *optimizer, kjt_array gradient)
{
    OK(add_to_row_zero(optimizer, gradient));
    OK(kjt_optimizer_step(optimizer, NULL, &err));
}

TEST(two_losses_make_one_step)
{
    kjt_table *once = table_of(F32(4), KJT_ROW_FP32);
    kjt_optimizer *optimizer =
        OPTIMIZER(TABLES(once), .algorithm = KJT_ADAGRAD, .lr = 1, .flags = KJT_OPTIMIZER_EPS);
    OK(add_to_row_zero(optimizer, F32(3)));
    step_row_zero(optimizer, F32(4));
    SAME(table_rows(once), F32(3, 9));
    SAME(flat(kjt_optimizer_state(optimizer, 0, 0)), F32(49, 0));

    kjt_table *twice = table_of(F32(4), KJT_ROW_FP32);
    optimizer = OPTIMIZER(TABLES(twice), .algorithm = KJT_ADAGRAD, .lr = 1, .flags = KJT_OPTIMIZER_EPS);
    step_row_zero(optimizer, F32(3));
    step_row_zero(optimizer, F32(4));
    SAME(table_rows(twice), F32(2.2F, 9));
}

TEST(features_that_share_a_table_make_one_step)
{
    kjt_table *table = TABLE(.name = "t", .num_embeddings = 1, .embedding_dim = 1, .data = (float[]){4},
                             .feature_names = NAMES("a", "b"), .flags = KJT_TABLE_COPY);
    kjt_optimizer *optimizer =
        OPTIMIZER(TABLES(table), .algorithm = KJT_ADAGRAD, .lr = 1, .flags = KJT_OPTIMIZER_EPS);
    const kjt_ebc *ebc = EBC(TABLES(table));
    OK(kjt_ebc_update(ebc, TENSOR(.keys = NAMES("a", "b")), NULL, kjt_matrix_f32(NULL, 0, 2), optimizer,
                      &err));
    SAME(table_rows(table), F32(4));
    OK(kjt_ebc_update(ebc, TENSOR(.keys = NAMES("a", "b"), .values = I32(0, 0), .lengths = I32(1, 1)), NULL,
                      kjt_matrix_f32((float[]){3, 4}, 1, 2), optimizer, &err));
    SAME(table_rows(table), F32(3));
}

/* The formulas of docs/training.md, in double precision, for one row of two columns. */
static void reference_step(const kjt_optimizer_desc *desc, const float *gradient, double w[2], double m[2],
                           double v[2])
{
    const bool l2 = desc->decay_mode == KJT_DECAY_L2;
    const double g[] = {gradient[0] + l2 * desc->weight_decay * w[0],
                        gradient[1] + l2 * desc->weight_decay * w[1]};
    for (int i = 0; i < 2; i++) {
        double direction = g[i];
        if (desc->algorithm == KJT_ADAM) {
            m[i] = desc->beta1 * m[i] + (1 - desc->beta1) * g[i];
            v[i] = desc->beta2 * v[i] + (1 - desc->beta2) * g[i] * g[i];
            direction = m[i] / (1 - pow(desc->beta1, (double)desc->steps)) /
                        (sqrt(v[i] / (1 - pow(desc->beta2, (double)desc->steps))) + desc->eps);
        } else if (desc->algorithm != KJT_SGD) {
            v[i] += desc->algorithm == KJT_ADAGRAD ? g[i] * g[i] : (g[0] * g[0] + g[1] * g[1]) / 2;
            direction = g[i] / (sqrt(v[i]) + desc->eps);
        }
        w[i] -= desc->lr * (direction + !l2 * desc->weight_decay * w[i]);
    }
}

TEST_EACH(each_algorithm_follows_its_formula, 8)
{
    kjt_table *table = table_of(F32(1, -2), KJT_ROW_FP32);
    kjt_optimizer *optimizer =
        OPTIMIZER(TABLES(table), .algorithm = (kjt_algorithm)(_i / 2),
                  .decay_mode = (kjt_decay_mode)(1 + _i % 2), .eps = 0.01, .weight_decay = 0.1);
    double w[] = {1, -2};
    double m[2] = {0};
    double v[2] = {0};
    for (int step = 0; step < 100; step++) {
        const float gradient[] = {random_float(), 3 * random_float()};
        OK(kjt_optimizer_set_lr(optimizer, step < 50 ? 0.1 : 0.03, &err));
        step_row_zero(optimizer, kjt_f32(gradient, 2));
        reference_step(kjt_optimizer_describe(optimizer), gradient, w, m, v);
    }
    const float *rows = table_rows(table).data;
    ck_assert_double_eq_tol(rows[0], w[0], 1e-5);
    ck_assert_double_eq_tol(rows[1], w[1], 1e-5);
    SAME(kjt_f32(rows + 2, 2), F32(9, 9)); /* an unused row does not even decay */
}

TEST_EACH(no_gradient_and_no_eps_give_no_nan, 3)
{
    kjt_table *table = table_of(F32(4), KJT_ROW_FP32);
    step_row_zero(OPTIMIZER(TABLES(table), .algorithm = (kjt_algorithm)(1 + _i), .flags = KJT_OPTIMIZER_EPS),
                  F32(0));
    SAME(table_rows(table), F32(4, 9));
}

TEST_EACH(steps_below_half_precision_add_up_on_average, 3)
{
    enum {
        DIM = 4000,
        STEPS = 50
    };
    const struct drift {
        kjt_row_format format;
        float start;
        float step; /* a sixteenth of the format's spacing there */
    } drifts[] = {
        {KJT_ROW_FP16, 1.5F, 0x1p-14F}, {KJT_ROW_FP16, -0x1p-20F, 0x1p-28F}, {KJT_ROW_BF16, -1.5F, 0x1p-11F}};
    const struct drift it = drifts[_i];
    float *row = test_alloc(DIM, sizeof *row);
    float *gradient = test_alloc(DIM, sizeof *gradient);
    for (int i = 0; i < DIM; i++) {
        row[i] = it.start;
        gradient[i] = it.step;
    }
    kjt_table *table = table_of(kjt_f32(row, DIM), it.format);
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(table), .lr = 1);
    for (int step = 0; step < STEPS; step++)
        step_row_zero(optimizer, kjt_f32(gradient, DIM));
    const float *trained = table_rows(table).data;
    double moved = 0;
    for (int i = 0; i < DIM; i++)
        moved += (it.start - trained[i]) / it.step / DIM;
    ck_assert_double_eq_tol(moved, STEPS, 2);
}

TEST(half_precision_saturates)
{
    kjt_table *table = table_of(F32(1, 1), KJT_ROW_FP16);
    step_row_zero(OPTIMIZER(TABLES(table), .lr = 1), F32(1e6F, -1e6F));
    SAME(table_rows(table), F32(-65504, 65504, 9, 9));
}

TEST(a_row_past_32_bits_of_elements_is_trained)
{
    enum {
        LAST = 20000000,
        DIM = 128
    };
    float *rows = mmap(NULL, (LAST + 1UL) * DIM * sizeof *rows, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert(rows != MAP_FAILED);
    float *last = rows + (int64_t)LAST * DIM;
    float ones[DIM];
    for (int i = 0; i < DIM; i++) {
        last[i] = 2;
        ones[i] = 1;
    }
    kjt_table *table = TABLE(.name = "t", .num_embeddings = LAST + 1, .embedding_dim = DIM, .data = rows,
                             .flags = KJT_TABLE_WRITABLE);
    OK(kjt_ebc_update(EBC(TABLES(table)), TENSOR(.keys = NAMES("t"), .values = I32(LAST), .lengths = I32(1)),
                      NULL, kjt_matrix_f32(ones, 1, DIM), OPTIMIZER(TABLES(table), .lr = 0.5), &err));
    SAME(F32(last[0], last[DIM - 1]), F32(1.5F, 1.5F));
}

/* What SGD and its first two updates allocate, for ids spread over the table. A third must need nothing. */
static int64_t scratch_bytes(int64_t num_rows, int64_t batch_size)
{
    enum {
        DIM = 16
    };
    const size_t size = (size_t)num_rows * DIM * sizeof(float);
    float *rows =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert(rows != MAP_FAILED);
    (void)madvise(rows, size, MADV_NOHUGEPAGE);
    kjt_table *table = TABLE("t", num_rows, DIM, .data = rows, .flags = KJT_TABLE_WRITABLE);
    int64_t *offsets = test_alloc(batch_size + 1, sizeof *offsets);
    int64_t *ids = test_alloc(batch_size, sizeof *ids);
    for (int64_t i = 0; i < batch_size; i++) {
        ids[i] = num_rows / batch_size * i;
        offsets[i + 1] = i + 1;
    }
    const kjt_tensor *batch = TENSOR(.keys = NAMES("t"), .values = kjt_i64(ids, batch_size),
                                     .offsets = kjt_i64(offsets, batch_size + 1));
    const kjt_matrix gradient = kjt_matrix_f32(test_alloc(batch_size * DIM, sizeof(float)), batch_size, DIM);
    const kjt_ebc *ebc = EBC(TABLES(table));
    kjt_workspace *workspace = make_workspace(2);

    const int64_t before = bytes_allocated_so_far();
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(table));
    for (int step = 0; step < 2; step++)
        OK(kjt_ebc_update(ebc, batch, workspace, gradient, optimizer, &err));
    const int64_t warm = bytes_allocated_so_far();
    OK(kjt_ebc_update(ebc, batch, workspace, gradient, optimizer, &err));
    ck_assert_int_eq(bytes_allocated_so_far(), warm);
    munmap(rows, size);
    return warm - before;
}

TEST(scratch_memory_follows_the_batch_and_not_the_table)
{
    const int64_t small = scratch_bytes(1000, 100);
    ck_assert_int_eq(scratch_bytes(100000000, 100), small);
    ck_assert_int_gt(scratch_bytes(1000, 1000), small);
    ck_assert_int_le(scratch_bytes(100000000, 1000), 20 * small);
}

TEST(bad_optimizers_are_named)
{
    kjt_optimizer *optimizer = NULL;
    kjt_table *table = table_of(F32(1), KJT_ROW_FP32);
#define REFUSED(status, fragment, ...)                                                                       \
    FAILS(kjt_optimizer_create(OPTIMIZER_DESC(__VA_ARGS__), &optimizer, &err), status, fragment)
    REFUSED(KJT_ERR_UNSUPPORTED, "table 't' is quantised", TABLES(table_of(F32(1), KJT_ROW_INT8)));
    REFUSED(KJT_ERR_INVALID, "table 'w' is read-only", TABLES(TABLE_W(.name = "w")));
    REFUSED(KJT_ERR_INVALID, "more than one table", TABLES(table, table));
    REFUSED(KJT_ERR_INVALID, "beta2 is 1, outside [0, 1)", .beta2 = 1);
    REFUSED(KJT_ERR_INVALID, "lr is nan", .lr = NAN);
}

/* ---- A model of three formats and poolings ---- */

typedef struct model {
    kjt_table *tables[3];
    const kjt_ebc *ebc;
    kjt_optimizer *optimizer;
} model;

static model make_model(kjt_algorithm algorithm)
{
    model made = {{
        TABLE(.name = "a", .num_embeddings = 3000, .embedding_dim = 37, .feature_names = NAMES("k0", "k1")),
        TABLE(.name = "k1", .num_embeddings = 3000, .embedding_dim = 16, .format = KJT_ROW_FP16,
              .pooling = KJT_POOL_MEAN),
        TABLE(.name = "k2", .num_embeddings = 3000, .embedding_dim = 5, .format = KJT_ROW_BF16,
              .pooling = KJT_POOL_MAX),
    }};
    made.ebc = EBC(.tables = made.tables, .num_tables = 3);
    made.optimizer = OPTIMIZER(.tables = made.tables, .num_tables = 3, .algorithm = algorithm,
                               .weight_decay = 0.01, .max_gradient = 0.9, .seed = 5);
    return made;
}

typedef struct lesson {
    const model *of;
    const kjt_tensor *batch;
    kjt_matrix gradient;
    kjt_workspace *workspace;
} lesson;

static lesson random_lesson(const model *of, int step, kjt_workspace *workspace)
{
    seed_random((uint64_t)step);
    const batch_shape shape = {.num_keys = 3,
                               .batch_size = 64,
                               .max_length = 8,
                               .num_ids = step % 2 ? 40 : 3000,
                               .type = KJT_I32,
                               .inverse = step % 3};
    const lesson made = {of, random_batch(shape), blank_matrix(shape.batch_size, kjt_ebc_dim(of->ebc)),
                         workspace};
    for (int64_t i = 0; i < flat(made.gradient).count; i++)
        ((float *)made.gradient.data)[i] = random_float();
    return made;
}

static kjt_status learn(void *context)
{
    const lesson *it = context;
    return kjt_ebc_update(it->of->ebc, it->batch, it->workspace, it->gradient, it->of->optimizer, &err);
}

static void train(const model *of, int first, int end, kjt_workspace *workspace)
{
    for (int step = first; step < end; step++) {
        lesson it = random_lesson(of, step, workspace);
        OK(learn(&it));
    }
}

static void expect_same_model(const model *got, const model *wanted)
{
    ck_assert_int_eq(kjt_optimizer_describe(got->optimizer)->steps,
                     kjt_optimizer_describe(wanted->optimizer)->steps);
    for (int t = 0; t < 3; t++) {
        SAME(table_rows(got->tables[t]), table_rows(wanted->tables[t]));
        SAME(flat(kjt_optimizer_pending_gradient(got->optimizer, t)),
             flat(kjt_optimizer_pending_gradient(wanted->optimizer, t)));
        for (int slot = 0; slot < 2; slot++)
            SAME(flat(kjt_optimizer_state(got->optimizer, t, slot)),
                 flat(kjt_optimizer_state(wanted->optimizer, t, slot)));
    }
}

TEST_EACH(threads_and_instruction_sets_change_no_bit, 4)
{
    const model wanted = make_model((kjt_algorithm)_i);
    train(&wanted, 0, 6, make_workspace(1));
    for (kjti_isa isa = KJTI_ISA_SCALAR; isa < KJTI_NUM_ISAS; isa++) {
        const int64_t thread_counts[] = {1, 2, 7};
        for (int i = 0; i < 3 && kjti_cpu_supports(isa); i++) {
            kjt_workspace *workspace = eager_workspace(thread_counts[i]);
            workspace->isa = isa;
            const model got = make_model((kjt_algorithm)_i);
            train(&got, 0, 6, workspace);
            expect_same_model(&got, &wanted);
        }
    }
}

TEST_EACH(a_fused_step_has_the_bits_of_backward_and_step, 4)
{
    const model fused = make_model((kjt_algorithm)_i);
    const model apart = make_model((kjt_algorithm)_i);
    train(&fused, 0, 6, NULL);
    for (int step = 0; step < 6; step++) {
        const lesson it = random_lesson(&apart, step, NULL);
        OK(kjt_ebc_backward(apart.ebc, it.batch, NULL, it.gradient, apart.optimizer, &err));
        OK(kjt_optimizer_step(apart.optimizer, NULL, &err));
    }
    expect_same_model(&fused, &apart);
}

TEST(a_step_that_fails_changes_nothing)
{
    const model models[] = {make_model(KJT_ADAM), make_model(KJT_ADAM)};
    for (int i = 0; i < 2; i++) {
        train(&models[i], 0, 2, NULL);
        const lesson pending = random_lesson(&models[i], 2, NULL);
        OK(kjt_ebc_backward(models[i].ebc, pending.batch, NULL, pending.gradient, models[i].optimizer, &err));
    }
    lesson it = random_lesson(&models[0], 3, NULL);
    const kjt_array ids = kjt_tensor_values(it.batch);
    ((int32_t *)ids.data)[ids.count - 1] = 3000;
    FAILS(learn(&it), KJT_ERR_RANGE, "id 3000");
    it = random_lesson(&models[0], 3, NULL);
    ((float *)it.gradient.data)[3 * it.gradient.cols - 1] = INFINITY;
    FAILS(learn(&it), KJT_ERR_INVALID,
          "key 'k2', sample 2: the gradient for table 'k2' has a NaN or an infinity");
    it.gradient.rows--;
    FAILS(learn(&it), KJT_ERR_INVALID, "the gradient is 63 x 95, but must be 64 x 95");
    expect_same_model(&models[0], &models[1]);

    /* Only the last attempt succeeds, so this is one step. */
    it = random_lesson(&models[0], 6, NULL);
    ck_assert_int_gt(refuse_each_allocation(learn, &it), 0);
    train(&models[1], 6, 7, NULL);
    expect_same_model(&models[0], &models[1]);
}

TEST(state_that_cannot_fit_is_refused_at_once)
{
    /* Creating an optimizer reads no row. */
    float row[2] = {0};
    kjt_table *huge = TABLE(.name = "a", .num_embeddings = INT64_C(1) << 44, .embedding_dim = 2, .data = row,
                            .flags = KJT_TABLE_WRITABLE);
    FAILS(kjt_optimizer_create(OPTIMIZER_DESC(TABLES(huge), .algorithm = KJT_ADAM), &(kjt_optimizer *){NULL},
                               &err),
          KJT_ERR_NO_MEMORY, "their optimizer's state take");
}

TEST(a_sum_that_would_overflow_is_refused)
{
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(table_of(F32(1), KJT_ROW_FP32)));
    OK(add_to_row_zero(optimizer, F32(2e14F)));
    FAILS(add_to_row_zero(optimizer, F32(2e14F)), KJT_ERR_INVALID, "table 't': a row's summed gradient");
    SAME(flat(kjt_optimizer_pending_gradient(optimizer, 0)), F32(2e14F));
}

/* The sum grows through repeated ids, through a weight, or through samples that share a bag. */
TEST_EACH(a_fused_step_refuses_such_a_sum_too, 3)
{
    kjt_table *table = table_of(F32(1), KJT_ROW_FP32);
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(table), .lr = 1);
    const kjt_ebc *ebc = EBC(TABLES(table), .flags = KJT_COLLECTION_WEIGHTED);
    enum {
        MANY = 1024
    };
    const int32_t num_ids = _i == 0 ? MANY : 1;
    const int64_t num_samples = _i == 2 ? MANY : 1;
    static const int32_t zeros[MANY];
    float weights[MANY];
    float gradient[MANY];
    for (int i = 0; i < MANY; i++) {
        weights[i] = _i == 1 ? -MANY : 1;
        gradient[i] = 0x1p39F;
    }
    const kjt_tensor *batch =
        TENSOR(.keys = NAMES("t"), .values = kjt_i32(zeros, num_ids), .weights = kjt_f32(weights, num_ids),
               .lengths = I32(num_ids), .inverse_indices = kjt_i32(zeros, num_samples));
    FAILS(kjt_ebc_update(ebc, batch, NULL, kjt_matrix_f32(gradient, num_samples, 1), optimizer, &err),
          KJT_ERR_INVALID, "table 't': a row's summed gradient");
    SAME(table_rows(table), F32(1, 9));
}

static kjt_status create_and_free(void *table)
{
    kjt_optimizer *optimizer = NULL;
    const kjt_status status =
        kjt_optimizer_create(OPTIMIZER_DESC(TABLES(table), .algorithm = KJT_ADAM), &optimizer, &err);
    kjt_optimizer_free(optimizer);
    return status;
}

TEST(creating_an_optimizer_survives_a_lack_of_memory)
{
    ck_assert_int_gt(refuse_each_allocation(create_and_free, table_of(F32(1), KJT_ROW_FP32)), 0);
}

/* ---- Serving while training: only the step needs the lock ---- */

enum {
    SERVED_DIM = 256,
    SERVED_STEPS = 200
};

typedef struct server {
    const kjt_table *table;
    pthread_rwlock_t lock;
    int torn_rows;
} server;

static void *serve(void *context)
{
    server *it = context;
    for (int request = 0; request < 10 * SERVED_STEPS; request++) {
        float row[SERVED_DIM];
        pthread_rwlock_rdlock(&it->lock);
        const kjt_status status =
            kjt_embedding(it->table, I32(0), NULL, kjt_matrix_f32(row, 1, SERVED_DIM), NULL);
        pthread_rwlock_unlock(&it->lock);
        it->torn_rows += status != KJT_OK || row[0] != row[SERVED_DIM - 1];
    }
    return NULL;
}

TEST(lookups_may_overlap_backward_calls)
{
    float ones[SERVED_DIM];
    for (int i = 0; i < SERVED_DIM; i++)
        ones[i] = 1;
    kjt_table *table = table_of(kjt_f32(ones, SERVED_DIM), KJT_ROW_FP32);
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(table), .lr = 1);
    server it = {table, PTHREAD_RWLOCK_INITIALIZER};
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, serve, &it), 0);
    for (int step = 0; step < SERVED_STEPS; step++) {
        OK(add_to_row_zero(optimizer, kjt_f32(ones, SERVED_DIM)));
        pthread_rwlock_wrlock(&it.lock);
        OK(kjt_optimizer_step(optimizer, NULL, &err));
        pthread_rwlock_unlock(&it.lock);
    }
    pthread_join(thread, NULL);
    ck_assert_int_eq(it.torn_rows, 0);
    ck_assert(((const float *)table_rows(table).data)[0] == 1 - SERVED_STEPS);
}

TEST_EACH(a_gradient_may_be_the_table_that_it_changes, 2)
{
    kjt_table *table = TABLE(.name = "a", .num_embeddings = 3, .embedding_dim = 1, .data = (float[]){1, 2, 4},
                             .flags = KJT_TABLE_COPY);
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(table), .algorithm = KJT_SGD, .lr = 1);
    const kjt_matrix rows = kjt_matrix_f32((float *)kjt_table_describe(table)->data, 3, 1);
    const kjt_tensor *batch = TENSOR(.keys = NAMES("a"), .values = I32(2, 1, 0), .lengths = I32(1, 1, 1));
    OK(_i ? kjt_ebc_update(EBC(TABLES(table)), batch, NULL, rows, optimizer, &err)
          : kjt_ec_update(EC(TABLES(table)), batch, KJT_EXPANDED, NULL, &rows, optimizer, &err));
    SAME(flat(rows), F32(-3, 0, 3));
}
