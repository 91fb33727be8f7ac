/* Optimizers, and backward calls. The caller keeps two threads from using one optimizer at once. */
#include "python/native/binding.h"

#include "train/optimizer.h"

static PyObject *optimizer_create(kjtpy_call *call, PyObject *const *args)
{
    kjt_optimizer_desc desc = {
        .struct_size = sizeof desc,
        .algorithm = (kjt_algorithm)kjtpy_int(args[1], "algorithm"),
        .decay_mode = (kjt_decay_mode)kjtpy_int(args[2], "decay_mode"),
        .lr = kjtpy_float(args[3]),
        .eps = kjtpy_float(args[4]),
        .beta1 = kjtpy_float(args[5]),
        .beta2 = kjtpy_float(args[6]),
        .weight_decay = kjtpy_float(args[7]),
        .max_gradient = kjtpy_float(args[8]),
        .seed = kjtpy_seed(args[10]),
        .steps = kjtpy_int(args[11], "steps"),
        .flags = (args[3] != Py_None ? KJT_OPTIMIZER_LR : 0) | (args[4] != Py_None ? KJT_OPTIMIZER_EPS : 0) |
                 (args[5] != Py_None ? KJT_OPTIMIZER_BETA1 : 0) |
                 (args[6] != Py_None ? KJT_OPTIMIZER_BETA2 : 0) |
                 (args[9] == Py_True ? KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ : 0),
    };
    desc.tables = kjtpy_unwrap_all(call, KJTPY_TABLE, args[0], &desc.num_tables);
    kjt_optimizer *optimizer = NULL;
    (void)KJTPY_OK_UNLOCKED(call, kjt_optimizer_create(&desc, &optimizer, &call->err));
    return kjtpy_wrap(KJTPY_OPTIMIZER, optimizer);
}

static PyObject *optimizer_settings(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_optimizer *optimizer = kjtpy_unwrap(KJTPY_OPTIMIZER, args[0]);
    if (!optimizer)
        return NULL;
    const kjt_optimizer_desc *desc = kjt_optimizer_describe(optimizer);
    return Py_BuildValue("iiddddddNKL", (int)desc->algorithm, (int)desc->decay_mode, desc->lr, desc->eps,
                         desc->beta1, desc->beta2, desc->weight_decay, desc->max_gradient,
                         PyBool_FromLong((desc->flags & KJT_OPTIMIZER_SCALE_GRAD_BY_FREQ) != 0),
                         (unsigned long long)desc->seed, (long long)desc->steps);
}

static PyObject *optimizer_tables(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_optimizer *optimizer = kjtpy_unwrap(KJTPY_OPTIMIZER, args[0]);
    if (!optimizer)
        return NULL;
    const kjt_optimizer_desc *desc = kjt_optimizer_describe(optimizer);
    PyObject *list = PyList_New(0);
    for (int64_t t = 0; list && t < desc->num_tables; t++)
        list = kjtpy_append(list, PyUnicode_FromString(kjt_table_describe(desc->tables[t])->name));
    return list;
}

static PyObject *optimizer_set_lr(kjtpy_call *call, PyObject *const *args)
{
    kjt_optimizer *optimizer = kjtpy_unwrap(KJTPY_OPTIMIZER, args[0]);
    const double lr = optimizer ? PyFloat_AsDouble(args[1]) : 0;
    (void)KJTPY_OK(call, kjt_optimizer_set_lr(optimizer, lr, &call->err));
    Py_RETURN_NONE;
}

static PyObject *optimizer_retune(kjtpy_call *call, PyObject *const *args)
{
    kjt_optimizer *optimizer = kjtpy_unwrap(KJTPY_OPTIMIZER, args[0]);
    const kjt_optimizer_desc settings = {
        .lr = kjtpy_float(args[1]),
        .eps = kjtpy_float(args[2]),
        .beta1 = kjtpy_float(args[3]),
        .beta2 = kjtpy_float(args[4]),
        .weight_decay = kjtpy_float(args[5]),
        .steps = kjtpy_int(args[6], "step"),
    };
    (void)KJTPY_OK(call, kjti_optimizer_retune(optimizer, &settings, &call->err));
    Py_RETURN_NONE;
}

static PyObject *optimizer_state(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const int64_t table = kjtpy_int(args[1], "table");
    const kjt_optimizer *optimizer = kjtpy_unwrap(KJTPY_OPTIMIZER, args[0]);
    PyObject *list = optimizer ? PyList_New(0) : NULL;
    for (int64_t slot = 0; list && kjt_optimizer_state(optimizer, table, slot).data; slot++)
        list = kjtpy_append(list, kjtpy_view(args[0], kjt_optimizer_state(optimizer, table, slot), true));
    return list;
}

static PyObject *optimizer_pending(kjtpy_call *call, PyObject *const *args)
{
    const int64_t table = kjtpy_int(args[1], "table");
    const kjt_optimizer *optimizer = kjtpy_unwrap(KJTPY_OPTIMIZER, args[0]);
    if (!optimizer)
        return NULL;
    return Py_BuildValue("NN", kjtpy_copy(call, kjtpy_flat(kjt_optimizer_pending_rows(optimizer, table))),
                         kjtpy_copy(call, kjt_optimizer_pending_gradient(optimizer, table)));
}

static PyObject *optimizer_pending_sums(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const int64_t table = kjtpy_int(args[1], "table");
    const kjt_optimizer *optimizer = kjtpy_unwrap(KJTPY_OPTIMIZER, args[0]);
    if (!optimizer)
        return NULL;
    if (table < 0 || table >= optimizer->desc.num_tables)
        return PyErr_Format(PyExc_IndexError, "the optimizer has no table %lld", (long long)table);
    const kjti_table_gradient *part = &optimizer->pending->tables[table];
    const kjti_row_sums *sums = &part->kept.sums;
    return kjtpy_view(args[0], kjt_matrix_f32(sums->values, sums->count, part->table->rows.dim), true);
}

static PyObject *optimizer_step(kjtpy_call *call, PyObject *const *args)
{
    kjt_optimizer *optimizer = kjtpy_unwrap(KJTPY_OPTIMIZER, args[0]);
    kjt_workspace *workspace = kjtpy_workspace(call);
    (void)KJTPY_OK_UNLOCKED(call, kjt_optimizer_step(optimizer, workspace, &call->err));
    Py_RETURN_NONE;
}

static PyObject *optimizer_discard(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    kjt_optimizer *optimizer = kjtpy_unwrap(KJTPY_OPTIMIZER, args[0]);
    if (optimizer)
        kjt_optimizer_discard(optimizer);
    Py_RETURN_NONE;
}

static PyObject *checkpoint_restore(kjtpy_call *call, PyObject *const *args)
{
    const char *path = kjtpy_path(call, args[0]);
    const kjt_model_desc desc = {
        .struct_size = sizeof desc,
        .ebc = kjtpy_unwrap_optional(KJTPY_EBC, args[1]),
        .ec = kjtpy_unwrap_optional(KJTPY_EC, args[2]),
    };
    kjt_model *model = NULL;
    kjt_optimizer *optimizer = NULL;
    if (KJTPY_OK(call, kjt_model_create(&desc, &model, &call->err)))
        (void)KJTPY_OK_UNLOCKED(call, kjt_checkpoint_restore(model, path, &optimizer, &call->err));
    kjt_model_free(model);
    return kjtpy_wrap(KJTPY_OPTIMIZER, optimizer);
}

/* ---- Backward. The first three arguments are collection, batch and gradient. ---- */

static PyObject *ebc_backward(kjtpy_call *call, PyObject *const *args)
{
    const kjt_ebc *ebc = kjtpy_unwrap(KJTPY_EBC, args[0]);
    const kjt_tensor *batch = kjtpy_unwrap(KJTPY_TENSOR, args[1]);
    const kjt_matrix gradient = kjtpy_matrix(call, args[2], "grad");
    kjt_optimizer *optimizer = kjtpy_unwrap(KJTPY_OPTIMIZER, args[3]);
    const bool then_step = args[4] == Py_True;
    kjt_workspace *workspace = kjtpy_workspace(call);
    (void)KJTPY_OK_UNLOCKED(call, (then_step ? kjt_ebc_update : kjt_ebc_backward)(
                                      ebc, batch, workspace, gradient, optimizer, &call->err));
    Py_RETURN_NONE;
}

static PyObject *ec_backward(kjtpy_call *call, PyObject *const *args)
{
    const kjt_ec *ec = kjtpy_unwrap(KJTPY_EC, args[0]);
    const kjt_tensor *batch = kjtpy_unwrap(KJTPY_TENSOR, args[1]);
    const kjt_matrix *gradients = kjtpy_output_matrices(call, args[2], ec, "grad");
    kjt_optimizer *optimizer = kjtpy_unwrap(KJTPY_OPTIMIZER, args[3]);
    const bool then_step = args[4] == Py_True;
    const kjt_sequence_form form = args[5] == Py_True ? KJT_COMPACT : KJT_EXPANDED;
    kjt_workspace *workspace = kjtpy_workspace(call);
    (void)KJTPY_OK_UNLOCKED(call, (then_step ? kjt_ec_update : kjt_ec_backward)(
                                      ec, batch, form, workspace, gradients, optimizer, &call->err));
    Py_RETURN_NONE;
}

static PyObject *ebc_weights_gradient(kjtpy_call *call, PyObject *const *args)
{
    const kjt_ebc *ebc = kjtpy_unwrap(KJTPY_EBC, args[0]);
    const kjt_tensor *batch = kjtpy_unwrap(KJTPY_TENSOR, args[1]);
    const kjt_matrix gradient = kjtpy_matrix(call, args[2], "grad");
    if (!batch)
        return NULL;
    kjt_matrix out = kjtpy_flat(kjt_f32(NULL, kjt_tensor_weights(batch).count));
    PyObject *array = kjtpy_new_array(call, &out);
    kjt_workspace *workspace = kjtpy_workspace(call);
    (void)KJTPY_OK_UNLOCKED(call,
                            kjt_ebc_weights_gradient(ebc, batch, workspace, gradient, out.data, &call->err));
    return array;
}

const kjtpy_function kjtpy_train_functions[] = {
    {"optimizer_create", optimizer_create, 12},
    {"optimizer_settings", optimizer_settings, 1},
    {"optimizer_tables", optimizer_tables, 1},
    {"optimizer_set_lr", optimizer_set_lr, 2},
    {"optimizer_retune", optimizer_retune, 7},
    {"optimizer_state", optimizer_state, 2},
    {"optimizer_pending", optimizer_pending, 2},
    {"optimizer_pending_sums", optimizer_pending_sums, 2},
    {"optimizer_step", optimizer_step, 1},
    {"optimizer_discard", optimizer_discard, 1},
    {"checkpoint_restore", checkpoint_restore, 3},
    {"ebc_backward", ebc_backward, 5},
    {"ec_backward", ec_backward, 6},
    {"ebc_weights_gradient", ebc_weights_gradient, 3},
    {NULL, NULL, 0},
};
