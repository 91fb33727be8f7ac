#include <math.h>

#include "rank/matrix.h"
#include "support/test.h"

typedef void product_fn(kjti_rows_of a, kjti_rows_of b, kjti_rows_of c, int64_t rows, int64_t cols,
                        int64_t depth);

/* The gaps between its rows hold NaN, which would show in any sum that read them. */
static kjti_rows_of random_matrix(int64_t rows, int64_t cols)
{
    const int64_t stride = cols + random_below(2) * random_below(9);
    const kjti_rows_of matrix = {test_alloc(rows * stride + 1, sizeof(float)), stride};
    for (int64_t i = 0; i < rows * stride; i++)
        matrix.data[i] = i % stride < cols ? random_float() : NAN;
    return matrix;
}

static kjti_rows_of copy_of(kjti_rows_of matrix, int64_t rows)
{
    float *data = test_alloc(rows * matrix.stride + 1, sizeof *data);
    return (kjti_rows_of){memcpy(data, matrix.data, (size_t)(rows * matrix.stride) * sizeof *data),
                          matrix.stride};
}

static double element(kjti_rows_of matrix, bool is_transposed, int64_t row, int64_t col)
{
    return is_transposed ? kjti_row_at(matrix, col)[row] : kjti_row_at(matrix, row)[col];
}

static void check_product(int which, int64_t rows, int64_t cols, int64_t depth)
{
    product_fn *const add = (product_fn *[]){kjti_add_ab, kjti_add_abt, kjti_add_atb}[which];
    const bool turns_a = add == kjti_add_atb, turns_b = add == kjti_add_abt;
    const kjti_rows_of a = random_matrix(turns_a ? depth : rows, turns_a ? rows : depth);
    const kjti_rows_of b = random_matrix(turns_b ? cols : depth, turns_b ? depth : cols);
    const kjti_rows_of before = random_matrix(rows, cols), c = copy_of(before, rows);
    add(a, b, c, rows, cols, depth);

    int64_t wrong = 0;
    for (int64_t i = 0; i < rows * c.stride; i++) {
        const int64_t row = i / c.stride, col = i % c.stride;
        double wanted = before.data[i];
        for (int64_t k = 0; col < cols && k < depth; k++)
            wanted += element(a, turns_a, row, k) * element(b, turns_b, k, col);
        wrong += col < cols ? !(fabs(c.data[i] - wanted) < 1e-4) : !isnan(c.data[i]);
    }
    ck_assert_msg(wrong == 0, "product %d of %ld x %ld x %ld", which, rows, cols, depth);

    const int64_t row = random_below(rows);
    const kjti_rows_of alone = {kjti_row_at(before, row), before.stride};
    add((kjti_rows_of){turns_a ? a.data + row : kjti_row_at(a, row), a.stride}, b, alone, 1, cols, depth);
    SAME(kjt_f32(alone.data, cols), kjt_f32(kjti_row_at(c, row), cols));
}

TEST_EACH(products_are_right_and_a_row_alone_has_the_same_bits, 3)
{
    seed_random((uint64_t)_i);
    check_product(_i, 128, 136, 300);
    check_product(_i, 27, 27, 16);
    for (int i = 0; i < 100; i++)
        check_product(_i, 1 + random_below(60), 1 + random_below(90), random_below(i % 4 ? 20 : 150));
}
