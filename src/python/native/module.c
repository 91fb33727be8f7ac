/* The module, and the one entry point of all its functions. */
#include "python/native/binding.h"

#include "core/spares.h"
#include "files/waiting.h"

typedef struct entry {
    PyMethodDef method;
    const kjtpy_function *function;
} entry;

static PyObject *enter(PyObject *self, PyObject *const *args, Py_ssize_t num_args)
{
    const kjtpy_function *function = ((entry *)PyCapsule_GetPointer(self, NULL))->function;
    if (num_args != function->num_args)
        return PyErr_Format(PyExc_TypeError, "%s takes %zd arguments", function->name, function->num_args);
    kjtpy_call call;
    call.unlocked = NULL;
    call.held = PyList_New(0);
    if (!call.held)
        return NULL;
    PyObject *result = function->run(&call, args);
    if (PyErr_Occurred())
        Py_CLEAR(result);
    Py_DECREF(call.held);
    return result;
}

static void free_entry(PyObject *capsule)
{
    PyMem_Free(PyCapsule_GetPointer(capsule, NULL));
}

static int add(PyObject *module, const char *name, PyObject *value)
{
    const int status = PyModule_AddObjectRef(module, name, value);
    Py_XDECREF(value);
    return status;
}

static int add_function(PyObject *module, const kjtpy_function *function)
{
    entry *made = PyMem_Malloc(sizeof *made);
    PyObject *self = made ? PyCapsule_New(made, NULL, free_entry) : PyErr_NoMemory();
    if (!made || !self) {
        PyMem_Free(made);
        return -1;
    }
    *made = (entry){{function->name, (PyCFunction)(void (*)(void))enter, METH_FASTCALL, NULL}, function};
    const int status = add(module, function->name, PyCFunction_New(&made->method, self));
    Py_DECREF(self);
    return status;
}

/* While the library waits for a pipe. An exception, such as KeyboardInterrupt, ends the wait and the call. */
static bool run_signal_handlers(void)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool raised = PyErr_Occurred() || PyErr_CheckSignals() != 0;
    PyGILState_Release(state);
    return raised;
}

static int fill(PyObject *module)
{
    const kjtpy_function *const lists[] = {
        kjtpy_tensor_functions,     kjtpy_reshape_functions,   kjtpy_table_functions,
        kjtpy_lookup_functions,     kjtpy_transform_functions, kjtpy_exchange_functions,
        kjtpy_reader_functions,     kjtpy_propose_functions,   kjtpy_model_functions,
        kjtpy_train_functions,      kjtpy_gradient_functions,  kjtpy_vocabulary_functions,
        kjtpy_descriptor_functions, kjtpy_live_functions,
#ifdef KJTPY_HAVE_RANK
        kjtpy_rank_functions,       kjtpy_fit_functions,
#endif
    };
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        for (const kjtpy_function *function = lists[i]; function->name; function++)
            if (add_function(module, function) != 0)
                return -1;

    PyObject *bases = PyTuple_Pack(2, PyExc_TypeError, PyExc_ValueError);
    kjtpy_wrong_type = bases ? PyErr_NewException("kjt._native.WrongType", bases, NULL) : NULL;
    Py_XDECREF(bases);
    if (PyModule_AddObjectRef(module, "WrongType", kjtpy_wrong_type) != 0 ||
        add(module, "version", PyUnicode_FromString(kjt_version())) != 0 ||
        add(module, "isa", PyUnicode_FromString(kjt_isa())) != 0)
        return -1;
    kjti_set_interrupt_check(run_signal_handlers);
    return kjtpy_import_numpy();
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "kjt._native", .m_size = -1};
    kjti_use_spares();
    PyObject *module = PyModule_Create(&definition);
    if (module && fill(module) != 0)
        Py_CLEAR(module);
    return module;
}
