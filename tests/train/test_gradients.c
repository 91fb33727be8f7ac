#include <math.h>

#include "support/tables.h"

#define BAGS(...) (&(const kjt_bags_desc){.struct_size = sizeof(kjt_bags_desc), __VA_ARGS__})

static void expect_pending(const kjt_optimizer *optimizer, kjt_array rows, kjt_array values)
{
    SAME(kjt_optimizer_pending_rows(optimizer, 0), rows);
    SAME(flat(kjt_optimizer_pending_gradient(optimizer, 0)), values);
}

static const kjt_optimizer *after_bags(const kjt_bags_desc *bags, kjt_matrix gradient, uint64_t flags)
{
    kjt_table *table = WRITABLE_W();
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(table), .flags = flags);
    OK(kjt_embedding_bag_backward(table, bags, NULL, gradient, optimizer, &err));
    return optimizer;
}

TEST(samples_that_share_a_bag_add_their_gradients)
{
    kjt_table *table = WRITABLE_W(.feature_names = NAMES("u"));
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(table));
    OK(kjt_ebc_backward(EBC(TABLES(table)), batch_v(), NULL,
                        matrix_over(5, F32(1, 1, 1, 1, 1, 1, 1, 1, 1, 1)), optimizer, &err));
    expect_pending(optimizer, I64(1, 4, 5), F32(3, 3, 3, 3, 2, 2));
}

TEST(max_pooling_trains_only_the_winners)
{
    expect_pending(after_bags(BAGS(.ids = I32(0, 3, 2), .offsets = I32(0, 3), .mode = KJT_POOL_MAX),
                              matrix_over(2, F32(3, 6, 7, 7)), 0),
                   I64(0, 2, 3), F32(0, 0, 0, 6, 3, 0));

    kjt_table *ties = TABLE(.name = "t", .num_embeddings = 2, .embedding_dim = 1, .data = (float[]){5, 5},
                            .flags = KJT_TABLE_COPY);
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(ties));
    OK(kjt_embedding_bag_backward(ties, BAGS(.ids = I32(1, 0), .bag_size = 2, .mode = KJT_POOL_MAX), NULL,
                                  matrix_over(1, F32(9)), optimizer, &err));
    expect_pending(optimizer, I64(0, 1), F32(0, 9));
}

TEST(padding_gets_no_gradient_and_no_share_of_a_mean)
{
    expect_pending(
        after_bags(BAGS(.ids = I32(0, 3, 2), .bag_size = 3, .mode = KJT_POOL_MEAN, .flags = KJT_BAGS_PADDING),
                   matrix_over(1, F32(4, 6)), 0),
        I64(2, 3), F32(2, 3, 2, 3));
}

TEST(a_gradient_is_divided_by_its_own_ids_count)
{
    expect_pending(after_bags(BAGS(.ids = I32(0, 0, 0, 0, 2, 5, 5), .offsets = I32(0, 3)),
                              matrix_over(2, F32(1, 1, 1, 1)), KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ),
                   I64(0, 2, 5), F32(1, 1, 1, 1, 1, 1));
}

TEST(weights_get_a_gradient_from_a_frozen_table)
{
    float got[3];
    OK(kjt_embedding_bag_weights_gradient(
        TABLE_W(.name = "w"),
        BAGS(.ids = I32(4, 0, 2), .offsets = I32(0, 2), .per_sample_weights = F32(0.25F, 3, -2)), NULL,
        matrix_over(2, F32(1, 2, 3, 4)), got, &err));
    SAME(kjt_f32(got, 3), F32(12, -15, 8));
}

TEST(clipping_comes_before_the_sum)
{
    kjt_table *table = WRITABLE_W();
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(table), .max_gradient = 2);
    OK(kjt_embedding_backward(table, I32(1, 1), NULL, matrix_over(2, F32(5, -5, 1, -9)), optimizer, &err));
    expect_pending(optimizer, I64(1), F32(3, -4));
}

TEST(a_stored_bag_that_no_sample_uses_is_not_trained)
{
    kjt_table *table = WRITABLE_W();
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(table));
    const kjt_tensor *batch = TENSOR(.keys = NAMES("w"), .values = I32(2, 99, 3), .lengths = I32(2, 1),
                                     .inverse_indices = I32(1, 1));
    const kjt_matrix gradient = matrix_over(3, F32(1, 1, NAN, 1, 4, 5));
    OK(kjt_ec_backward(EC(TABLES(table)), batch, KJT_COMPACT, NULL, &gradient, optimizer, &err));
    expect_pending(optimizer, I64(3), F32(4, 5));
}

TEST(tables_that_the_optimizer_lacks_are_frozen)
{
    kjt_table *trained = TABLE_W(.name = "i", .flags = KJT_TABLE_COPY);
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(trained));
    OK(kjt_ebc_backward(EBC(TABLES(TABLE_W(.name = "u"), trained)), batch_v(), NULL, random_matrix(5, 4),
                        optimizer, &err));
    SAME(kjt_optimizer_pending_rows(optimizer, 0), I64(0, 2, 3));
    FAILS(kjt_ebc_backward(EBC(TABLES(TABLE_W(.name = "i"))), batch_v(), NULL, random_matrix(5, 2), optimizer,
                           &err),
          KJT_ERR_NOT_FOUND, "not created for table 'i'");
}

/* ---- Against finite differences ---- */

enum {
    ROWS = 6,
    DIM = 19
};

typedef struct problem {
    float *rows;
    kjt_table *table;
    const kjt_ebc *ebc; /* or NULL, for a sequence lookup */
    const kjt_ec *ec;
    const kjt_tensor *batch;
    kjt_matrix gradient; /* of the loss, which is linear in the output */
} problem;

static problem random_problem(int round)
{
    problem made = {.rows = test_alloc((int64_t)ROWS * DIM, sizeof(float))};
    /* A column's values lie well apart, so that a small change moves no maximum. */
    for (int i = 0; i < ROWS * DIM; i++)
        made.rows[i] = (float)((i / DIM * 5 + i % DIM) % ROWS) + random_float() / 8;
    batch_shape shape = random_shape();
    shape.num_keys = 3;
    shape.num_ids = ROWS + 1;
    const kjt_pooling pooling = (kjt_pooling)(round % 4 % 3);
    shape.weighted &= pooling != KJT_POOL_MAX;
    const bool pooled_kind = round % 4 != 3;
    made.batch = random_batch(shape);
    made.table =
        TABLE(.name = "t", .num_embeddings = ROWS, .embedding_dim = DIM, .data = made.rows,
              .feature_names = NAMES("k2", "k0", "k2"), .pooling = pooling,
              .bad_ids = (kjt_bad_id_policy)(1 + random_below(3)),
              .flags = KJT_TABLE_WRITABLE | (pooled_kind && random_below(2) ? KJT_TABLE_PADDING : 0));
    made.ec = EC(TABLES(made.table));
    made.ebc =
        pooled_kind ? EBC(TABLES(made.table), .flags = shape.weighted ? KJT_COLLECTION_WEIGHTED : 0) : NULL;
    made.gradient =
        pooled_kind
            ? random_matrix(shape.batch_size, 3 * (int64_t)DIM)
            : random_matrix(kjt_tensor_values(sequences(made.ec, made.batch, KJT_EXPANDED, NULL)).count / DIM,
                            DIM);
    return made;
}

static double loss(const problem *of)
{
    const kjt_array out = of->ebc ? pooled(of->ebc, of->batch, NULL)
                                  : kjt_tensor_values(sequences(of->ec, of->batch, KJT_EXPANDED, NULL));
    double total = 0;
    for (int64_t i = 0; i < out.count; i++)
        total += (double)((const float *)out.data)[i] * ((const float *)of->gradient.data)[i];
    return total;
}

static void expect_slope(const problem *of, float *parameter, float wanted)
{
    const float step = 0.25F;
    const float kept = *parameter;
    *parameter = kept + step;
    const double above = loss(of);
    *parameter = kept - step;
    const double below = loss(of);
    *parameter = kept;
    if (!(fabs((above - below) / (2 * step) - wanted) < 1e-3))
        ck_abort_msg("the slope is %g, but the gradient %g", (above - below) / (2 * step), wanted);
}

/* The table's whole gradient, with zeros for the rows that have none. */
static const float *dense_gradient(const problem *of, const kjt_tensor *batch, uint64_t flags)
{
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(of->table), .flags = flags);
    int64_t rows[3];
    OK(kjt_ec_count_rows(of->ec, batch, KJT_EXPANDED, NULL, rows, &err));
    if (of->ebc) {
        OK(kjt_ebc_backward(of->ebc, batch, eager_workspace(2), of->gradient, optimizer, &err));
    } else {
        float *next = of->gradient.data;
        kjt_matrix gradients[3];
        for (int i = 0; i < 3; next += rows[i++] * DIM)
            gradients[i] = kjt_matrix_f32(next, rows[i], DIM);
        OK(kjt_ec_backward(of->ec, batch, KJT_EXPANDED, eager_workspace(2), gradients, optimizer, &err));
    }
    float *dense = test_alloc((int64_t)ROWS * DIM, sizeof *dense);
    const kjt_array used = kjt_optimizer_pending_rows(optimizer, 0);
    for (int64_t i = 0; i < used.count; i++)
        memcpy(dense + kjt_int_at(used, i) * DIM,
               (float *)kjt_optimizer_pending_gradient(optimizer, 0).data + i * DIM, DIM * sizeof *dense);
    return dense;
}

TEST(gradients_match_finite_differences)
{
    for (int round = 0; round < 120; round++) {
        const problem of = random_problem(round);
        const float *gradient = dense_gradient(&of, of.batch, 0);
        for (int i = 0; i < ROWS * DIM; i++)
            expect_slope(&of, &of.rows[i], gradient[i]);

        const kjt_array weights = kjt_tensor_weights(of.batch);
        if (of.ebc && weights.type != KJT_NONE) {
            const kjt_matrix got = blank_matrix(1, weights.count);
            OK(kjt_ebc_weights_gradient(of.ebc, of.batch, eager_workspace(2), of.gradient, got.data, &err));
            for (int64_t i = 0; i < weights.count; i++)
                expect_slope(&of, (float *)weights.data + i, ((float *)got.data)[i]);
        }
    }
}

TEST(frequencies_count_expanded_occurrences)
{
    for (int round = 0; round < 200; round++) {
        const problem of = random_problem(round);
        const float *got = dense_gradient(&of, of.batch, KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ);
        const float *wanted = dense_gradient(&of, expanded(of.batch), KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ);
        for (int i = 0; i < ROWS * DIM; i++)
            if (!(fabsf(got[i] - wanted[i]) < 1e-5F))
                ck_abort_msg("round %d: %g, but expanded %g", round, got[i], wanted[i]);
    }
}

static kjt_status try_long_sum(void *batch)
{
    const int64_t count = kjt_tensor_batch_size(batch);
    static float out_gradient[3000][2];
    kjt_table *table = NULL;
    kjt_ebc *ebc = NULL;
    kjt_optimizer *optimizer = NULL;
    kjt_status status =
        kjt_table_create(TABLE_DESC(.name = "a", .num_embeddings = 1, .embedding_dim = 2), &table, &err);
    THEN(kjt_ebc_create(COLLECTION_DESC(TABLES(table)), &ebc, &err));
    THEN(kjt_optimizer_create(
        &(kjt_optimizer_desc){sizeof(kjt_optimizer_desc), .tables = &table, .num_tables = 1}, &optimizer,
        &err));
    THEN(kjt_ebc_update(ebc, batch, NULL, kjt_matrix_f32(out_gradient[0], count, 2), optimizer, &err));
    kjt_optimizer_free(optimizer);
    kjt_ebc_free(ebc);
    kjt_table_free(table);
    return status;
}

TEST(each_allocation_may_fail_where_thousands_of_samples_share_a_bag)
{
    static const int32_t inverse[3000];
    kjt_tensor *batch = TENSOR(.keys = NAMES("a"), .values = I32(0), .lengths = I32(1),
                               .inverse_indices = kjt_i32(inverse, COUNT(inverse)));
    ck_assert_int_gt(refuse_each_allocation(try_long_sum, batch), 10);
}
