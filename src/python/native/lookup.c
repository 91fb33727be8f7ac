/* Both collections, and the workspace that each Python thread has. */
#include "python/native/binding.h"

#include "core/array.h"
#include "core/error.h"
#include "core/parallel.h"

/* It lives in the thread state's dictionary, and so ends with the thread. The call holds it too, because
 * Python clears the dictionaries of threads that are still at work when it exits or forks. */
kjt_workspace *kjtpy_workspace(kjtpy_call *call)
{
    if (PyErr_Occurred())
        return NULL;
    PyObject *locals = PyThreadState_GetDict();
    if (!locals)
        return (void *)PyErr_NoMemory();
    PyObject *key = kjtpy_wrong_type; /* any object that is this module's own would do */
    PyObject *handle = PyDict_GetItem(locals, key);
    kjt_workspace *workspace = handle ? kjtpy_unwrap(KJTPY_WORKSPACE, handle) : NULL;
    if (workspace && kjt_workspace_num_threads(workspace) == kjti_default_threads())
        return kjtpy_hold(call, Py_NewRef(handle)) ? workspace : NULL;
    if (!KJTPY_OK(call, kjt_workspace_create(0, &workspace, &call->err)))
        return NULL;
    handle = kjtpy_hold(call, kjtpy_wrap(KJTPY_WORKSPACE, workspace));
    return handle && PyDict_SetItem(locals, key, handle) == 0 ? workspace : NULL;
}

static PyObject *set_num_threads(kjtpy_call *call, PyObject *const *args)
{
    const int64_t count = kjtpy_int(args[0], "the number of threads");
    (void)KJTPY_OK(call, kjt_set_default_threads(count, &call->err));
    Py_RETURN_NONE;
}

static PyObject *get_num_threads(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    (void)args;
    return PyLong_FromLongLong(kjti_default_threads());
}

static PyObject *bad_ids(kjtpy_call *call, PyObject *const *args)
{
    (void)args;
    const kjt_workspace *workspace = kjtpy_workspace(call);
    return workspace ? kjtpy_copy(call, kjtpy_flat(kjt_workspace_bad_ids(workspace))) : NULL;
}

static PyObject *unknown_ids(kjtpy_call *call, PyObject *const *args)
{
    (void)args;
    const kjt_workspace *workspace = kjtpy_workspace(call);
    return workspace ? kjtpy_copy(call, kjtpy_flat(kjt_workspace_unknown_ids(workspace))) : NULL;
}

static kjt_collection_desc describe(kjtpy_call *call, PyObject *tables)
{
    kjt_collection_desc desc = {.struct_size = sizeof desc};
    desc.tables = kjtpy_unwrap_all(call, KJTPY_TABLE, tables, &desc.num_tables);
    return desc;
}

static PyObject *append_output(PyObject *list, const kjt_output *output)
{
    return kjtpy_append(list, Py_BuildValue("ssL", output->name, output->feature, (long long)output->dim));
}

static PyObject *list_outputs(const kjt_ebc *ebc, const kjt_ec *ec)
{
    PyObject *outputs = PyList_New(0);
    for (int64_t i = 0; outputs && ebc && i < kjt_ebc_num_outputs(ebc); i++)
        outputs = append_output(outputs, kjt_ebc_output(ebc, i));
    for (int64_t i = 0; outputs && ec && i < kjt_ec_num_outputs(ec); i++)
        outputs = append_output(outputs, kjt_ec_output(ec, i));
    return outputs;
}

static PyObject *model_outputs(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_model *model = kjtpy_unwrap(KJTPY_MODEL, args[0]);
    return model ? Py_BuildValue("NN", list_outputs(kjt_model_ebc(model), NULL),
                                 list_outputs(NULL, kjt_model_ec(model)))
                 : NULL;
}

static PyObject *ebc_create(kjtpy_call *call, PyObject *const *args)
{
    kjt_collection_desc desc = describe(call, args[0]);
    desc.flags = args[1] == Py_True ? KJT_COLLECTION_WEIGHTED : 0;
    const kjtpy_names features = kjtpy_texts(call, args[2], "position_weights");
    desc.position_features = features.names;
    desc.position_weights = kjtpy_arrays(call, args[3], features.count, "position_weights");
    desc.num_position_features = features.count;

    kjt_ebc *ebc = NULL;
    if (!KJTPY_OK(call, kjt_ebc_create(&desc, &ebc, &call->err)))
        return NULL;
    PyObject *outputs = list_outputs(ebc, NULL);
    return Py_BuildValue("NN", kjtpy_wrap(KJTPY_EBC, ebc), outputs);
}

static PyObject *ebc_forward(kjtpy_call *call, PyObject *const *args)
{
    const kjt_ebc *ebc = kjtpy_unwrap(KJTPY_EBC, args[0]);
    const kjt_tensor *batch = kjtpy_unwrap(KJTPY_TENSOR, args[1]);
    if (!batch)
        return NULL;
    kjt_matrix out = args[2] == Py_None ? kjt_matrix_f32(NULL, kjt_tensor_batch_size(batch), kjt_ebc_dim(ebc))
                                        : kjtpy_out_matrix(call, args[2]);
    PyObject *array = args[2] == Py_None ? kjtpy_new_array(call, &out) : Py_NewRef(args[2]);
    kjt_workspace *workspace = kjtpy_workspace(call);
    (void)KJTPY_OK_UNLOCKED(call, kjt_ebc_forward(ebc, batch, workspace, out, &call->err));
    return array;
}

static PyObject *ec_create(kjtpy_call *call, PyObject *const *args)
{
    const kjt_collection_desc desc = describe(call, args[0]);
    kjt_ec *ec = NULL;
    if (!KJTPY_OK(call, kjt_ec_create(&desc, &ec, &call->err)))
        return NULL;
    PyObject *outputs = list_outputs(NULL, ec);
    return Py_BuildValue("NN", kjtpy_wrap(KJTPY_EC, ec), outputs);
}

/* The outputs lie one after another, in the caller's matrix or in a new block. Gives that, and their rows. */
static PyObject *ec_forward(kjtpy_call *call, PyObject *const *args)
{
    const kjt_ec *ec = kjtpy_unwrap(KJTPY_EC, args[0]);
    const kjt_tensor *batch = kjtpy_unwrap(KJTPY_TENSOR, args[1]);
    const kjt_sequence_form form = args[2] == Py_True ? KJT_COMPACT : KJT_EXPANDED;
    const int64_t count = ec ? kjt_ec_num_outputs(ec) : 0;
    int64_t *rows = kjtpy_scratch(call, count, sizeof *rows);
    kjt_matrix *outs = kjtpy_scratch(call, count, sizeof *outs);
    kjt_workspace *workspace = kjtpy_workspace(call);
    if (!KJTPY_OK(call, kjt_ec_count_rows(ec, batch, form, workspace, rows, &call->err)))
        return NULL;
    int64_t total_rows = 0;
    int64_t total_floats = 0;
    for (int64_t i = 0; i < count; i++) {
        total_rows = kjti_add(total_rows, rows[i]);
        total_floats = kjti_add(total_floats, kjti_mul(rows[i], kjt_ec_output(ec, i)->dim));
    }
    const bool given = args[3] != Py_None;
    kjt_matrix all = given ? kjtpy_out_matrix(call, args[3]) : kjt_matrix_f32(NULL, total_floats, -1);
    if (given && !PyErr_Occurred() && all.rows < total_rows)
        return PyErr_Format(PyExc_ValueError, "out has %lld rows, but this batch needs %lld",
                            (long long)all.rows, (long long)total_rows);
    PyObject *array = kjtpy_hold(call, given ? Py_NewRef(args[3]) : kjtpy_new_array(call, &all));
    for (int64_t i = 0, first = 0; array && i < count; first += rows[i] * outs[i].stride, i++) {
        outs[i] = given ? all : kjt_matrix_f32(NULL, 0, kjt_ec_output(ec, i)->dim);
        outs[i].data = kjti_advance(all.data, first * kjti_type_size(all.type));
        outs[i].rows = rows[i];
    }
    if (!KJTPY_OK_UNLOCKED(call, kjt_ec_forward(ec, batch, form, workspace, outs, &call->err)))
        return NULL;
    return Py_BuildValue("ON", array, kjtpy_copy(call, kjtpy_flat(kjt_i64(rows, count))));
}

const kjtpy_function kjtpy_lookup_functions[] = {
    {"set_num_threads", set_num_threads, 1},
    {"get_num_threads", get_num_threads, 0},
    {"bad_ids", bad_ids, 0},
    {"unknown_ids", unknown_ids, 0},
    {"model_outputs", model_outputs, 1},
    {"ebc_create", ebc_create, 4},
    {"ebc_forward", ebc_forward, 3},
    {"ec_create", ec_create, 1},
    {"ec_forward", ec_forward, 4},
    {NULL, NULL, 0},
};
