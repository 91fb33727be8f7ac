#include "embedding/workspace.h" /* first: its parameters would shadow the global err */

#include "support/tables.h"

#include <math.h>

const float rows_w[12] = {1, -8, 2, -16, 4, -1, 8, -32, 16, -2, 32, -4};

/* Defines make_KIND, which creates a kjt_KIND or fails the test. */
#define DEFINE_MAKER(KIND, TYPE, NAME)                                                                       \
    static void free_##KIND(void *object)                                                                    \
    {                                                                                                        \
        kjt_##KIND##_free(object);                                                                           \
    }                                                                                                        \
    kjt_##KIND *make_##KIND(TYPE NAME)                                                                       \
    {                                                                                                        \
        kjt_##KIND *object = NULL;                                                                           \
        OK(kjt_##KIND##_create(NAME, &object, &err));                                                        \
        at_end_of_test(free_##KIND, object);                                                                 \
        return object;                                                                                       \
    }

DEFINE_MAKER(table, const kjt_table_desc *, desc)
DEFINE_MAKER(ebc, const kjt_collection_desc *, desc)
DEFINE_MAKER(ec, const kjt_collection_desc *, desc)
DEFINE_MAKER(optimizer, const kjt_optimizer_desc *, desc)
DEFINE_MAKER(gradient, const kjt_gradient_desc *, desc)
DEFINE_MAKER(workspace, int64_t, num_threads)

kjt_workspace *eager_workspace(int64_t num_threads)
{
    kjt_workspace *workspace = make_workspace(num_threads);
    workspace->least_task = 1;
    workspace->least_streamed = 0;
    return workspace;
}

kjt_matrix blank_matrix(int64_t rows, int64_t cols)
{
    float *values = test_alloc(rows * cols, sizeof *values);
    for (int64_t i = 0; i < rows * cols; i++)
        values[i] = NAN;
    return kjt_matrix_f32(values, rows, cols);
}

kjt_matrix matrix_over(int64_t rows, kjt_array values)
{
    return kjt_matrix_f32((float *)values.data, rows, values.count / rows);
}

kjt_matrix random_matrix(int64_t rows, int64_t cols)
{
    const kjt_matrix values = blank_matrix(rows, cols);
    for (int64_t i = 0; i < rows * cols; i++)
        ((float *)values.data)[i] = random_float();
    return values;
}

kjt_array flat(kjt_matrix matrix)
{
    return (kjt_array){matrix.data, matrix.rows * matrix.cols, matrix.type, 0};
}

kjt_array table_rows(const kjt_table *table)
{
    const kjt_table_desc *desc = kjt_table_describe(table);
    const kjt_matrix rows = blank_matrix(kjt_table_num_rows(table), desc->embedding_dim);
    OK(kjt_table_read_rows(table, 0, rows, &err));
    return flat(rows);
}

kjt_array pooled(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace)
{
    const kjt_matrix out = blank_matrix(kjt_tensor_batch_size(batch), kjt_ebc_dim(ebc));
    OK(kjt_ebc_forward(ebc, batch, workspace, out, &err));
    return flat(out);
}

kjt_tensor *sequences(const kjt_ec *ec, const kjt_tensor *batch, kjt_sequence_form form,
                      kjt_workspace *workspace)
{
    kjt_tensor *result = NULL;
    OK(kjt_ec_lookup(ec, batch, form, workspace, &result, &err));
    return keep(result);
}
