/* The gradient handle. test_gradients.c checks the formulas, which an optimizer's pending gradient shares. */
#include <math.h>

#include "support/tables.h"

#define POSITIONS(feature, ...)                                                                              \
    .position_features = (const char *[]){feature}, .position_weights = (kjt_array[]){F32(__VA_ARGS__)},     \
    .num_position_features = 1

static void expect_sums(const kjt_gradient *gradient, int64_t table, kjt_array rows, kjt_array sums)
{
    SAME(kjt_gradient_rows(gradient, table), rows);
    SAME(flat(kjt_gradient_sums(gradient, table)), sums);
}

/* Read-only, with the rows (1, 2), (3, 4) and (5, 6). */
static kjt_table *counting_table(const char *name, kjt_pooling pooling)
{
    static const float rows[] = {1, 2, 3, 4, 5, 6};
    return TABLE(.name = name, .num_embeddings = 3, .embedding_dim = 2, .data = rows,
                 .feature_names = NAMES("h"), .pooling = pooling);
}

/* The samples [2, 0], [1] and [2, 0]. No sample uses the last bag. */
static kjt_tensor *histories(void)
{
    return TENSOR(.keys = NAMES("h"), .values = I32(2, 0, 1, 1, 1, 1, 1), .lengths = I32(2, 1, 4),
                  .inverse_indices = I32(0, 1, 0), .flags = KJT_TENSOR_COPY);
}

#define SLOPES matrix_over(3, F32(1, 0, 0, 1, 2, 2))

TEST(a_gradient_adds_up_every_kind_of_lookup_until_it_is_cleared)
{
    kjt_table *table = counting_table("t", KJT_POOL_SUM);
    kjt_gradient *gradient = GRADIENT(TABLES(table));
    ck_assert_int_eq(kjt_gradient_rows(gradient, 0).count, 0);
    OK(kjt_gradient_add_embedding(gradient, table, I32(2, 2), NULL, matrix_over(2, F32(1, 2, 3, 4)), &err));
    expect_sums(gradient, 0, I64(2), F32(4, 6));
    OK(kjt_gradient_add_ebc(gradient, EBC(TABLES(table)), histories(), NULL, SLOPES, &err));
    expect_sums(gradient, 0, I64(0, 1, 2), F32(3, 2, 0, 1, 7, 8));
    const kjt_bags_desc bags = {sizeof bags, I32(0, 1), .bag_size = 2, .mode = KJT_POOL_MEAN};
    OK(kjt_gradient_add_embedding_bag(gradient, table, &bags, NULL, matrix_over(1, F32(2, 4)), &err));
    expect_sums(gradient, 0, I64(0, 1, 2), F32(4, 4, 1, 3, 7, 8));

    kjt_gradient_clear(gradient);
    const kjt_matrix by_id = matrix_over(5, F32(1, 1, 2, 2, 3, 3, 4, 4, 5, 5));
    OK(kjt_gradient_add_ec(gradient, EC(TABLES(table)), histories(), KJT_EXPANDED, NULL, &by_id, &err));
    expect_sums(gradient, 0, I64(0, 1, 2), F32(7, 7, 3, 3, 5, 5));

    kjt_gradient_clear(gradient);
    const kjt_matrix by_stored_id = matrix_over(7, F32(1, 1, 2, 2, 3, 3, 9, 9, 9, 9, 9, 9, 9, 9));
    OK(kjt_gradient_add_ec(gradient, EC(TABLES(table)), histories(), KJT_COMPACT, NULL, &by_stored_id, &err));
    expect_sums(gradient, 0, I64(0, 1, 2), F32(2, 2, 3, 3, 1, 1));
}

TEST(a_quantised_table_has_a_gradient)
{
    kjt_table *table = TABLE(.name = "q", .num_embeddings = 3, .embedding_dim = 2, .format = KJT_ROW_INT8);
    kjt_gradient *gradient =
        GRADIENT(TABLES(table), .max_gradient = 2, .flags = KJT_GRADIENT_SCALE_GRAD_BY_FREQ);
    OK(kjt_gradient_add_embedding(gradient, table, I32(1, 1), NULL, matrix_over(2, F32(5, -5, 1, -9)), &err));
    expect_sums(gradient, 0, I64(1), F32(1.5F, -2));
}

TEST(position_weights_get_the_dot_products_of_their_rows)
{
    kjt_table *table = counting_table("t", KJT_POOL_SUM);
    const kjt_ebc *ebc = EBC(TABLES(table), POSITIONS("h", 2, 0.5F, 7));
    kjt_gradient *gradient = GRADIENT(TABLES(table), .position_features = NAMES("other", "h"));
    OK(kjt_gradient_add_ebc(gradient, ebc, histories(), NULL, SLOPES, &err));
    /* The first bag's gradient is (3, 2): 3 * 5 + 2 * 6 + 4, and 3 * 1 + 2 * 2. */
    SAME(kjt_gradient_position_weights(gradient, 1), F32(31, 7, 0));
    expect_sums(gradient, 0, I64(0, 1, 2), F32(1.5F, 1, 0, 2, 6, 4));
    ck_assert_int_eq(kjt_gradient_position_weights(gradient, 0).count, 0);

    OK(kjt_gradient_add_ebc(gradient, ebc, expanded(histories()), eager_workspace(2), SLOPES, &err));
    OK(kjt_gradient_add_embedding(gradient, table, I32(0), NULL, matrix_over(1, F32(1, 1)), &err));
    SAME(kjt_gradient_position_weights(gradient, 1), F32(62, 14, 0));

    kjt_gradient_clear(gradient);
    ck_assert_int_eq(kjt_gradient_position_weights(gradient, 1).count, 0);
    OK(kjt_gradient_add_ebc(gradient, ebc, histories(), NULL, SLOPES, &err));
    SAME(kjt_gradient_position_weights(gradient, 1), F32(31, 7, 0));
}

TEST(position_weights_sum_over_frozen_tables)
{
    const kjt_ebc *ebc =
        EBC(TABLES(counting_table("sum", KJT_POOL_SUM), counting_table("mean", KJT_POOL_MEAN)),
            POSITIONS("h", 1, 1));
    kjt_gradient *gradient = GRADIENT(.position_features = NAMES("h"));
    OK(kjt_gradient_add_ebc(gradient, ebc, histories(), NULL,
                            matrix_over(3, F32(1, 0, 1, 0, 0, 1, 0, 1, 2, 2, 2, 2)), &err));
    SAME(kjt_gradient_position_weights(gradient, 0), F32(31 + 27 / 2.0F + 4, 7 + 7 / 2.0F));
}

TEST(a_call_that_fails_leaves_the_gradient_as_it_was)
{
    kjt_table *table = counting_table("t", KJT_POOL_SUM);
    const kjt_ebc *ebc = EBC(TABLES(table), POSITIONS("h", 1, 1));
    kjt_gradient *gradient = GRADIENT(TABLES(table), .position_features = NAMES("h"));
    OK(kjt_gradient_add_ebc(gradient, ebc, histories(), NULL, SLOPES, &err));

    FAILS(
        kjt_gradient_add_ebc(gradient, ebc, histories(), NULL, matrix_over(3, F32(1, 1, 1, NAN, 1, 1)), &err),
        KJT_ERR_INVALID, "sample 1: the gradient for table 't' has a NaN");
    FAILS(kjt_gradient_add_ebc(gradient, ebc, histories(), NULL, matrix_over(3, F32(1e30F, 1, 1, 1, 1, 1)),
                               &err),
          KJT_ERR_INVALID, "feature 'h': the summed gradient of position 0 is not finite, or is above");
    FAILS(kjt_gradient_add_ebc(gradient, EBC(TABLES(table)), histories(), NULL,
                               matrix_over(3, F32(1e30F, 1, 1, 1, 1, 1)), &err),
          KJT_ERR_INVALID, "a row's summed gradient");
    FAILS(kjt_gradient_add_ebc(gradient, ebc,
                               TENSOR(.keys = NAMES("h"), .values = I32(0, 3), .lengths = I32(2)), NULL,
                               matrix_over(1, F32(1, 1)), &err),
          KJT_ERR_RANGE, "id 3 is outside");
    FAILS(kjt_gradient_add_ebc(gradient, EBC(TABLES(table), POSITIONS("h", 1, 1, 1)), histories(), NULL,
                               SLOPES, &err),
          KJT_ERR_INVALID, "'h' has 3 position weights, but the gradient holds 2");
    FAILS(kjt_gradient_add_ebc(gradient, EBC(TABLES(counting_table("t", KJT_POOL_SUM))), histories(), NULL,
                               SLOPES, &err),
          KJT_ERR_NOT_FOUND, "the gradient was not created for table 't'");
    FAILS(kjt_gradient_add_ebc(NULL, ebc, histories(), NULL, SLOPES, &err), KJT_ERR_INVALID,
          "gradient is NULL");

    expect_sums(gradient, 0, I64(0, 1, 2), F32(3, 2, 0, 1, 3, 2));
    SAME(kjt_gradient_position_weights(gradient, 0), F32(31, 7));
}

TEST(a_gradients_description_is_checked)
{
    kjt_table *table = counting_table("t", KJT_POOL_SUM);
    kjt_gradient *made = NULL;
    FAILS(kjt_gradient_create(GRADIENT_DESC(TABLES(table, NULL)), &made, &err), KJT_ERR_INVALID, "tables[1]");
    FAILS(kjt_gradient_create(GRADIENT_DESC(TABLES(table, table)), &made, &err), KJT_ERR_INVALID, "'t'");
    FAILS(kjt_gradient_create(GRADIENT_DESC(.position_features = NAMES("h", "h")), &made, &err),
          KJT_ERR_INVALID, "'h'");
    FAILS(kjt_gradient_create(GRADIENT_DESC(.max_gradient = -1), &made, &err), KJT_ERR_INVALID,
          "max_gradient");

    const kjt_gradient *gradient = GRADIENT(TABLES(table), .position_features = NAMES("h"));
    ck_assert_ptr_eq(kjt_gradient_describe(gradient)->tables[0], table);
    ck_assert_str_eq(kjt_gradient_describe(gradient)->position_features[0], "h");
    ck_assert_int_eq(kjt_gradient_rows(gradient, 1).type, KJT_NONE);
    ck_assert_int_eq(kjt_gradient_sums(gradient, -1).cols, 0);
    ck_assert_int_eq(kjt_gradient_position_weights(gradient, 1).type, KJT_NONE);
}

/* ---- Stepping ---- */

/* With L2 decay, which a step adds to the gradient, and more rows than it takes at once. */
TEST_EACH(a_step_from_a_gradient_has_the_bits_of_an_update, 8)
{
    enum {
        ROWS = 200,
        DIM = 19
    };
    kjt_table *tables[2];
    kjt_optimizer *optimizers[2];
    for (int i = 0; i < 2; i++) {
        tables[i] = TABLE(.name = "k0", .num_embeddings = ROWS, .embedding_dim = DIM,
                          .format = _i < 4 ? KJT_ROW_FP32 : KJT_ROW_BF16);
        optimizers[i] = OPTIMIZER(TABLES(tables[i]), .algorithm = (kjt_algorithm)(_i % 4),
                                  .decay_mode = KJT_DECAY_L2, .weight_decay = 0.5, .max_gradient = 0.75);
    }
    kjt_gradient *gradient = GRADIENT(TABLES(tables[1]), .max_gradient = 0.75);
    for (int step = 0; step < 10; step++) {
        batch_shape shape = random_shape();
        shape.num_keys = 1;
        shape.num_ids = ROWS;
        shape.batch_size = 100;
        const kjt_tensor *batch = random_batch(shape);
        const kjt_matrix slopes = random_matrix(shape.batch_size, DIM);
        OK(kjt_ebc_update(EBC(TABLES(tables[0])), batch, NULL, slopes, optimizers[0], &err));

        kjt_gradient_clear(gradient);
        OK(kjt_gradient_add_ebc(gradient, EBC(TABLES(tables[1])), batch, NULL, slopes, &err));
        const kjt_array sums = flat(kjt_gradient_sums(gradient, 0));
        const kjt_matrix before = blank_matrix(1, sums.count);
        for (int64_t i = 0; i < sums.count; i++)
            ((float *)before.data)[i] = ((const float *)sums.data)[i];
        OK(kjt_optimizer_step_from(optimizers[1], gradient, step % 2 ? eager_workspace(2) : NULL, &err));
        SAME(flat(kjt_gradient_sums(gradient, 0)), flat(before));
        SAME(table_rows(tables[1]), table_rows(tables[0]));
    }
    ck_assert_int_eq(kjt_optimizer_describe(optimizers[1])->steps, 10);
}

static kjt_table *zeros(const char *name)
{
    return TABLE(.name = name, .num_embeddings = 2, .embedding_dim = 1, .data = (float[]){0, 0},
                 .flags = KJT_TABLE_COPY);
}

TEST(a_step_from_a_gradient_changes_only_the_tables_that_both_have)
{
    kjt_table *a = zeros("a");
    kjt_table *b = zeros("b");
    kjt_table *c = zeros("c");
    kjt_gradient *gradient = GRADIENT(TABLES(c, b));
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(a, b), .lr = 1);
    OK(kjt_gradient_add_embedding(gradient, b, I32(1), NULL, matrix_over(1, F32(2)), &err));
    OK(kjt_gradient_add_embedding(gradient, c, I32(0), NULL, matrix_over(1, F32(3)), &err));
    OK(kjt_embedding_backward(a, I32(0), NULL, matrix_over(1, F32(5)), optimizer, &err));
    OK(kjt_optimizer_step_from(optimizer, gradient, NULL, &err));
    SAME(table_rows(a), F32(0, 0));
    SAME(table_rows(b), F32(0, -2));
    SAME(table_rows(c), F32(0, 0));

    OK(kjt_optimizer_step(optimizer, NULL, &err));
    SAME(table_rows(a), F32(-5, 0));
    SAME(table_rows(b), F32(0, -2));
}

TEST(a_gradient_that_does_not_fit_the_optimizer_is_refused)
{
    kjt_table *table = zeros("a");
    const kjt_gradient *plain = GRADIENT(TABLES(table));
    FAILS(kjt_optimizer_step_from(OPTIMIZER(TABLES(zeros("a"))), plain, NULL, &err), KJT_ERR_NOT_FOUND,
          "none of the optimizer's tables");
    FAILS(kjt_optimizer_step_from(OPTIMIZER(TABLES(table), .max_gradient = 2), plain, NULL, &err),
          KJT_ERR_INVALID, "max_gradient is 2, but the gradient's is 0");
    FAILS(kjt_optimizer_step_from(OPTIMIZER(TABLES(table), .flags = KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ), plain,
                                  NULL, &err),
          KJT_ERR_INVALID, "scales by frequency");
    FAILS(kjt_optimizer_step_from(OPTIMIZER(TABLES(table)), NULL, NULL, &err), KJT_ERR_INVALID,
          "gradient is NULL");
}

static kjt_table *column(const char *name, const float *first)
{
    return TABLE(.name = name, .num_embeddings = 2, .embedding_dim = 1, .row_stride = 2 * sizeof(float),
                 .data = first, .flags = KJT_TABLE_WRITABLE);
}

TEST(an_optimizer_refuses_tables_on_the_same_rows_but_takes_interleaved_ones)
{
    float rows[4] = {0};
    kjt_table *left = column("left", rows);
    kjt_table *right = column("right", rows + 1);
    kjt_optimizer *optimizer = NULL;
    FAILS(kjt_optimizer_create(OPTIMIZER_DESC(TABLES(right, left, column("again", rows + 1))), &optimizer,
                               &err),
          KJT_ERR_INVALID, "tables 'right' and 'again' share a weight");

    optimizer = OPTIMIZER(TABLES(left, right), .lr = 1);
    OK(kjt_embedding_backward(right, I32(1), NULL, matrix_over(1, F32(2)), optimizer, &err));
    OK(kjt_optimizer_step(optimizer, NULL, &err));
    SAME(kjt_f32(rows, 4), F32(0, 0, 0, -2));
}
