/* Gradients without an optimizer. The caller keeps each to one thread. */
#include "python/native/binding.h"

static PyObject *gradient_create(kjtpy_call *call, PyObject *const *args)
{
    const kjtpy_names features = kjtpy_texts(call, args[1], "position_features");
    kjt_gradient_desc desc = {
        .struct_size = sizeof desc,
        .position_features = features.names,
        .num_position_features = features.count,
        .flags = args[2] == Py_True ? KJT_GRADIENT_SCALE_GRAD_BY_FREQ : 0,
    };
    desc.tables = kjtpy_unwrap_all(call, KJTPY_TABLE, args[0], &desc.num_tables);
    kjt_gradient *gradient = NULL;
    (void)KJTPY_OK(call, kjt_gradient_create(&desc, &gradient, &call->err));
    return kjtpy_wrap(KJTPY_GRADIENT, gradient);
}

static PyObject *gradient_add_ebc(kjtpy_call *call, PyObject *const *args)
{
    kjt_gradient *gradient = kjtpy_unwrap(KJTPY_GRADIENT, args[0]);
    const kjt_ebc *ebc = kjtpy_unwrap(KJTPY_EBC, args[1]);
    const kjt_tensor *batch = kjtpy_unwrap(KJTPY_TENSOR, args[2]);
    const kjt_matrix grad = kjtpy_matrix(call, args[3], "grad");
    kjt_workspace *workspace = kjtpy_workspace(call);
    (void)KJTPY_OK_UNLOCKED(call, kjt_gradient_add_ebc(gradient, ebc, batch, workspace, grad, &call->err));
    Py_RETURN_NONE;
}

static PyObject *gradient_add_ec(kjtpy_call *call, PyObject *const *args)
{
    kjt_gradient *gradient = kjtpy_unwrap(KJTPY_GRADIENT, args[0]);
    const kjt_ec *ec = kjtpy_unwrap(KJTPY_EC, args[1]);
    const kjt_tensor *batch = kjtpy_unwrap(KJTPY_TENSOR, args[2]);
    const kjt_matrix *grads = kjtpy_output_matrices(call, args[3], ec, "grad");
    const kjt_sequence_form form = args[4] == Py_True ? KJT_COMPACT : KJT_EXPANDED;
    kjt_workspace *workspace = kjtpy_workspace(call);
    (void)KJTPY_OK_UNLOCKED(call,
                            kjt_gradient_add_ec(gradient, ec, batch, form, workspace, grads, &call->err));
    Py_RETURN_NONE;
}

static PyObject *gradient_of_table(kjtpy_call *call, PyObject *const *args)
{
    const int64_t table = kjtpy_int(args[1], "table");
    const kjt_gradient *gradient = kjtpy_unwrap(KJTPY_GRADIENT, args[0]);
    if (!gradient)
        return NULL;
    return Py_BuildValue("NN", kjtpy_copy(call, kjtpy_flat(kjt_gradient_rows(gradient, table))),
                         kjtpy_copy(call, kjt_gradient_sums(gradient, table)));
}

static PyObject *gradient_of_position_weights(kjtpy_call *call, PyObject *const *args)
{
    const int64_t feature = kjtpy_int(args[1], "feature");
    const kjt_gradient *gradient = kjtpy_unwrap(KJTPY_GRADIENT, args[0]);
    return gradient ? kjtpy_copy(call, kjtpy_flat(kjt_gradient_position_weights(gradient, feature))) : NULL;
}

const kjtpy_function kjtpy_gradient_functions[] = {
    {"gradient_create", gradient_create, 3},
    {"gradient_add_ebc", gradient_add_ebc, 4},
    {"gradient_add_ec", gradient_add_ec, 5},
    {"gradient_of_table", gradient_of_table, 2},
    {"gradient_of_position_weights", gradient_of_position_weights, 2},
    {NULL, NULL, 0},
};
