/* The sums of training, on each instruction set, with unreadable pages against the gradient. */
#include <math.h>

#include "embedding/workspace.h"
#include "guards.h"
#include "support/tables.h"

enum {
    NUM_ROWS = 5,
    NUM_SAMPLES = 7
};

/* Each row's terms are added in the order of the batch. */
static void expect_sums(const kjt_optimizer *optimizer, const kjt_jagged *input, kjt_matrix gradient)
{
    const kjt_array rows = kjt_optimizer_pending_rows(optimizer, 0);
    const kjt_matrix wanted = blank_matrix(rows.count, gradient.cols);
    for (int64_t at = 0; at < rows.count * gradient.cols; at++) {
        float sum = 0;
        for (int64_t bag = 0; bag < NUM_SAMPLES; bag++)
            for (int64_t i = input->offsets[bag]; i < input->offsets[bag + 1]; i++)
                if (kjt_int_at(input->values, i) == kjt_int_at(rows, at / gradient.cols))
                    sum =
                        fmaf(input->weights ? input->weights[i] : 1,
                             ((const float *)gradient.data)[bag * gradient.stride + at % gradient.cols], sum);
        ((float *)wanted.data)[at] = sum;
    }
    ck_assert_int_eq(rows.count, NUM_ROWS);
    SAME(flat(kjt_optimizer_pending_gradient(optimizer, 0)), flat(wanted));
}

/* The gradient of short bags is read where it lies, and that of long ones from a copy. */
static const kjt_tensor *batch_of(int32_t length, bool weighted)
{
    const int64_t count = (int64_t)NUM_SAMPLES * length;
    int32_t *ids = test_alloc(count, sizeof *ids), *lengths = test_alloc(NUM_SAMPLES, sizeof *lengths);
    float *weights = test_alloc(count, sizeof *weights);
    for (int64_t i = 0; i < count; i++) {
        ids[i] = (int32_t)(i < NUM_ROWS ? NUM_ROWS - 1 - i : random_below(NUM_ROWS));
        weights[i] = random_float();
        lengths[i / length] = length;
    }
    return TENSOR(.keys = NAMES("a"), .values = kjt_i32(ids, count), .lengths = kjt_i32(lengths, NUM_SAMPLES),
                  .weights = weighted ? kjt_f32(weights, count) : (kjt_array){0});
}

TEST_EACH(summed_gradients_equal_the_reference_bit_for_bit, 8)
{
    const bool at_end = _i & 1, weighted = _i & 2, is_long = _i & 4;
    char *arena = make_arena();
    kjt_workspace *workspaces[] = {make_workspace(1), eager_workspace(3)};
    seed_random((uint64_t)_i);
    for (int64_t dim = 1; dim <= 300; dim += dim < 136 ? 1 : 41) {
        kjt_table *table = TABLE(.name = "a", .num_embeddings = NUM_ROWS, .embedding_dim = dim);
        const kjt_ebc *ebc = EBC(TABLES(table), .flags = weighted ? KJT_COLLECTION_WEIGHTED : 0);
        const kjt_tensor *batch = batch_of(is_long ? 9 : 2, weighted);
        const kjt_jagged input = kjt_tensor_at(batch, 0);
        kjt_matrix gradient = kjt_matrix_f32(NULL, NUM_SAMPLES, dim);
        gradient.stride += random_below(3);
        const int64_t count = (NUM_SAMPLES - 1) * gradient.stride + dim;
        gradient.data = place_in(arena, at_end, NULL, count * (int64_t)sizeof(float));
        for (int64_t i = 0; i < count; i++)
            ((float *)gradient.data)[i] = i % gradient.stride < dim ? random_float() : NAN;
        for (kjti_isa isa = KJTI_ISA_SCALAR; isa < KJTI_NUM_ISAS; isa++) {
            if (!kjti_cpu_supports(isa))
                continue;
            kjt_workspace *workspace = workspaces[random_below(COUNT(workspaces))];
            workspace->isa = isa;
            kjt_optimizer *optimizer = OPTIMIZER(TABLES(table));
            OK(kjt_ebc_backward(ebc, batch, workspace, gradient, optimizer, &err));
            expect_sums(optimizer, &input, gradient);
        }
    }
}

TEST(a_nan_is_found_in_any_place_of_a_gradient_that_is_not_copied)
{
    enum {
        SAMPLES = 9,
        DIM = 3
    };
    kjt_table *a = TABLE(.name = "a", .num_embeddings = 1, .embedding_dim = DIM);
    kjt_table *frozen = TABLE(.name = "b", .num_embeddings = 1, .embedding_dim = DIM);
    kjt_table *c = TABLE(.name = "c", .num_embeddings = 1, .embedding_dim = DIM);
    kjt_table *d = TABLE(.name = "d", .num_embeddings = 1, .embedding_dim = DIM);
    const kjt_ebc *ebc = EBC(TABLES(a, frozen, c, d));
    int32_t ids[4 * SAMPLES] = {0}, lengths[4 * SAMPLES];
    for (int64_t i = 0; i < COUNT(lengths); i++)
        lengths[i] = 1;
    const kjt_tensor *batch = TENSOR(.keys = NAMES("a", "b", "c", "d"), .values = kjt_i32(ids, COUNT(ids)),
                                     .lengths = kjt_i32(lengths, COUNT(lengths)));
    kjt_optimizer *optimizer = OPTIMIZER(TABLES(a, c, d));
    kjt_workspace *workspace = eager_workspace(3);
    for (int at = 0; at < SAMPLES * 4 * DIM; at++) {
        float values[SAMPLES * 4 * DIM] = {0};
        values[at] = NAN;
        const kjt_status status = kjt_ebc_update(
            ebc, batch, workspace, kjt_matrix_f32(values, SAMPLES, 4 * (int64_t)DIM), optimizer, &err);
        if (at / DIM % 4 == 1) {
            OK(status);
        } else {
            char place[] = "key '?', sample ?: the gradient";
            place[5] = (char)('a' + at / DIM % 4);
            place[16] = (char)('0' + at / (4 * DIM));
            FAILS(status, KJT_ERR_INVALID, place);
        }
    }
}
