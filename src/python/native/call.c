/* Errors, plain arguments and handles. */
#include "python/native/binding.h"

#include <kjt/ranker.h>

PyObject *kjtpy_wrong_type;

static PyObject *exception_for(kjt_status status)
{
    switch (status) {
    case KJT_ERR_RANGE: return PyExc_IndexError;
    case KJT_ERR_NOT_FOUND: return PyExc_KeyError;
    case KJT_ERR_NO_MEMORY: return PyExc_MemoryError;
    case KJT_ERR_IO: return PyExc_OSError;
    default: return PyExc_ValueError;
    }
}

bool kjtpy_finish(kjtpy_call *call, kjt_status status)
{
    if (call->unlocked)
        PyEval_RestoreThread(call->unlocked);
    call->unlocked = NULL;
    if (status != KJT_OK && !PyErr_Occurred()) /* a signal handler's exception is the cause */
        PyErr_Format(exception_for(status), "%s", call->err.message);
    return status == KJT_OK;
}

/* ---- Arguments ---- */

static void refuse(PyObject *object, const char *what, const char *expected)
{
    PyErr_Format(kjtpy_wrong_type, "%s: expected %s, not %s", what, expected, Py_TYPE(object)->tp_name);
}

PyObject *kjtpy_hold(kjtpy_call *call, PyObject *object)
{
    const bool held = object && PyList_Append(call->held, object) == 0;
    Py_XDECREF(object);
    return held ? object : NULL;
}

void *kjtpy_scratch(kjtpy_call *call, int64_t count, size_t element_size)
{
    if (PyErr_Occurred())
        return NULL;
    const Py_ssize_t size = count * (Py_ssize_t)element_size;
    PyObject *bytes = kjtpy_hold(call, PyBytes_FromStringAndSize(NULL, size));
    return bytes ? memset(PyBytes_AS_STRING(bytes), 0, (size_t)size) : NULL;
}

PyObject *kjtpy_items(kjtpy_call *call, PyObject *sequence, const char *what, int64_t *count)
{
    *count = 0;
    if (PyErr_Occurred() || sequence == Py_None)
        return NULL;
    if (!PyList_Check(sequence) && !PyTuple_Check(sequence)) {
        refuse(sequence, what, "a list");
        return NULL;
    }
    /* A tuple, because another thread may change a list while the GIL is released. */
    PyObject *items = kjtpy_hold(call, PySequence_Tuple(sequence));
    if (items)
        *count = PyTuple_GET_SIZE(items);
    return items;
}

int64_t kjtpy_int(PyObject *object, const char *what)
{
    if (PyErr_Occurred() || object == Py_None)
        return 0;
    if (!PyIndex_Check(object)) {
        refuse(object, what, "an integer");
        return 0;
    }
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow)
        PyErr_Format(PyExc_ValueError, "%s does not fit in 64 bits", what);
    return value;
}

uint64_t kjtpy_seed(PyObject *object)
{
    return PyErr_Occurred() || object == Py_None ? 0 : PyLong_AsUnsignedLongLongMask(object);
}

double kjtpy_float(PyObject *object)
{
    return PyErr_Occurred() || object == Py_None ? 0 : PyFloat_AsDouble(object);
}

static const char *read_text(PyObject *object, const char *what)
{
    if (!PyUnicode_Check(object)) {
        refuse(object, what, "a str");
        return NULL;
    }
    Py_ssize_t size = 0;
    const char *text = PyUnicode_AsUTF8AndSize(object, &size);
    if (text && strlen(text) != (size_t)size) {
        PyErr_Format(PyExc_ValueError, "%s: %R has a NUL character", what, object);
        return NULL;
    }
    return text;
}

const char *kjtpy_text(PyObject *object, const char *what)
{
    return PyErr_Occurred() || object == Py_None ? NULL : read_text(object, what);
}

const char *kjtpy_bytes(PyObject *object, const char *what, int64_t *size)
{
    if (!PyErr_Occurred() && !PyBytes_Check(object))
        refuse(object, what, "bytes");
    *size = PyErr_Occurred() ? 0 : PyBytes_GET_SIZE(object);
    return PyErr_Occurred() ? NULL : PyBytes_AS_STRING(object);
}

const char *kjtpy_path(kjtpy_call *call, PyObject *object)
{
    PyObject *bytes = NULL;
    if (PyErr_Occurred() || object == Py_None || !PyUnicode_FSConverter(object, &bytes))
        return NULL;
    return kjtpy_hold(call, bytes) ? PyBytes_AS_STRING(bytes) : NULL;
}

kjtpy_names kjtpy_texts(kjtpy_call *call, PyObject *sequence, const char *what)
{
    int64_t count = 0;
    PyObject *items = kjtpy_items(call, sequence, what, &count);
    const char **names = items ? kjtpy_scratch(call, count, sizeof *names) : NULL;
    for (int64_t i = 0; names && i < count; i++) {
        names[i] = read_text(PyTuple_GET_ITEM(items, i), what);
        if (!names[i])
            names = NULL;
    }
    return (kjtpy_names){names, names ? count : 0};
}

/* ---- Results ---- */

PyObject *kjtpy_take_text(char *text)
{
    PyObject *result = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    kjt_free(text);
    return result;
}

PyObject *kjtpy_append(PyObject *list, PyObject *item)
{
    if (list && (!item || PyList_Append(list, item) != 0))
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

PyObject *kjtpy_text_list(const char *const *names, int64_t count)
{
    PyObject *list = PyList_New(0);
    for (int64_t i = 0; list && i < count; i++)
        list = kjtpy_append(list, PyUnicode_FromString(names[i]));
    return list;
}

/* ---- Handles ---- */

static const char *const kind_names[] = {
    [KJTPY_TENSOR] = "kjt_tensor",
    [KJTPY_KEYED] = "kjt_keyed",
    [KJTPY_TABLE] = "kjt_table",
    [KJTPY_EBC] = "kjt_ebc",
    [KJTPY_EC] = "kjt_ec",
    [KJTPY_WORKSPACE] = "kjt_workspace",
    [KJTPY_SPEC] = "kjt_spec",
    [KJTPY_MODEL] = "kjt_model",
    [KJTPY_READER] = "kjt_reader",
    [KJTPY_REQUEST] = "kjt_request",
    [KJTPY_OPTIMIZER] = "kjt_optimizer",
    [KJTPY_GRADIENT] = "kjt_gradient",
    [KJTPY_RANKER] = "kjt_ranker",
    [KJTPY_SCORER] = "kjt_scorer",
    [KJTPY_TRACKER] = "kjt_tracker",
    [KJTPY_LIVE] = "kjt_live",
    [KJTPY_SNAPSHOT] = "kjt_snapshot",
};

/* An Arrow stream's release may wait for threads that need the GIL. */
static void free_reader(kjt_reader *reader)
{
    PyThreadState *state = PyEval_SaveThread();
    kjt_reader_free(reader);
    PyEval_RestoreThread(state);
}

static void free_object(kjtpy_kind kind, void *object)
{
    switch (kind) {
    case KJTPY_TENSOR: kjt_tensor_free(object); break;
    case KJTPY_KEYED: kjt_keyed_free(object); break;
    case KJTPY_TABLE: kjt_table_free(object); break;
    case KJTPY_EBC: kjt_ebc_free(object); break;
    case KJTPY_EC: kjt_ec_free(object); break;
    case KJTPY_WORKSPACE: kjt_workspace_free(object); break;
    case KJTPY_SPEC: kjt_spec_free(object); break;
    case KJTPY_MODEL: kjt_model_free(object); break;
    case KJTPY_REQUEST: kjt_request_free(object); break;
    case KJTPY_OPTIMIZER: kjt_optimizer_free(object); break;
    case KJTPY_GRADIENT: kjt_gradient_free(object); break;
    case KJTPY_TRACKER: kjt_tracker_free(object); break;
    case KJTPY_LIVE: kjt_live_free(object); break;
    case KJTPY_SNAPSHOT: kjt_live_leave(object); break;
    case KJTPY_READER: free_reader(object); break;
#ifdef KJTPY_HAVE_RANK
    case KJTPY_RANKER: kjt_ranker_free(object); break;
    case KJTPY_SCORER: kjt_scorer_free(object); break;
#else
    default: break;
#endif
    }
}

static void free_handle(PyObject *handle)
{
    const char *const *name = PyCapsule_GetContext(handle);
    free_object((kjtpy_kind)(name - kind_names), PyCapsule_GetPointer(handle, *name));
}

PyObject *kjtpy_wrap(kjtpy_kind kind, void *object)
{
    PyObject *handle = PyErr_Occurred() ? NULL : PyCapsule_New(object, kind_names[kind], free_handle);
    if (handle)
        PyCapsule_SetContext(handle, (void *)&kind_names[kind]);
    else
        free_object(kind, object);
    return handle;
}

PyObject *kjtpy_borrow(kjtpy_kind kind, const void *object)
{
    return object ? PyCapsule_New((void *)object, kind_names[kind], NULL) : Py_NewRef(Py_None);
}

void *kjtpy_unwrap(kjtpy_kind kind, PyObject *handle)
{
    return PyErr_Occurred() ? NULL : PyCapsule_GetPointer(handle, kind_names[kind]);
}

void *kjtpy_unwrap_optional(kjtpy_kind kind, PyObject *handle)
{
    return handle == Py_None ? NULL : kjtpy_unwrap(kind, handle);
}

void *kjtpy_unwrap_all(kjtpy_call *call, kjtpy_kind kind, PyObject *handles, int64_t *count)
{
    PyObject *items = kjtpy_items(call, handles, kind_names[kind], count);
    void **objects = kjtpy_scratch(call, *count, sizeof *objects);
    for (int64_t i = 0; objects && i < *count; i++)
        objects[i] = kjtpy_unwrap(kind, PyTuple_GET_ITEM(items, i));
    return objects;
}
