/* NumPy arrays in and out. Only the buffer protocol is used, so one build serves every NumPy release. */
#include "python/native/binding.h"

#include "core/array.h"
#include "core/memory.h"

static PyObject *ndarray;
static PyObject *dtypes[KJT_F32 + 1];
static PyObject *base_attribute;

static int64_t element_size(kjt_type type)
{
    return type == KJT_NONE ? 1 : kjti_type_size(type);
}

static bool is_ndarray(PyObject *object)
{
    return PyObject_TypeCheck(object, (PyTypeObject *)ndarray);
}

/* ---- In ---- */

const Py_buffer *kjtpy_buffer(kjtpy_call *call, PyObject *array, const char *what)
{
    if (PyErr_Occurred() || array == Py_None)
        return NULL;
    if (!is_ndarray(array)) {
        PyErr_Format(kjtpy_wrong_type, "%s: expected a NumPy array, not %s", what, Py_TYPE(array)->tp_name);
        return NULL;
    }
    PyObject *view = kjtpy_hold(call, PyMemoryView_FromObject(array));
    return view ? PyMemoryView_GET_BUFFER(view) : NULL;
}

/* An unaligned or byte-swapped array has a prefix in its format, and so no type. */
static kjt_type type_of(const Py_buffer *buffer, const char *what)
{
    switch (buffer->format[0]) {
    case 'f': return KJT_F32;
    case 'i': return KJT_I32;
    case 'l':
    case 'q': return KJT_I64;
    case 'L':
    case 'Q': return KJT_U64;
    default: PyErr_Format(kjtpy_wrong_type, "%s: expected aligned int32, int64 or float32", what);
    }
    return KJT_NONE;
}

kjt_array kjtpy_array(kjtpy_call *call, PyObject *array, const char *what)
{
    const Py_buffer *buffer = kjtpy_buffer(call, array, what);
    if (buffer && !PyBuffer_IsContiguous(buffer, 'C'))
        PyErr_Format(PyExc_ValueError, "%s must be contiguous", what);
    const kjt_type type = !buffer || PyErr_Occurred() ? KJT_NONE : type_of(buffer, what);
    return type == KJT_NONE ? (kjt_array){0}
                            : (kjt_array){buffer->buf, buffer->len / buffer->itemsize, type, 0};
}

const kjt_array *kjtpy_arrays(kjtpy_call *call, PyObject *list, int64_t count, const char *what)
{
    int64_t given = 0;
    PyObject *items = kjtpy_items(call, list, what, &given);
    kjt_array *arrays = kjtpy_scratch(call, count, sizeof *arrays);
    for (int64_t i = 0; arrays && i < kjti_min(given, count); i++)
        arrays[i] = kjtpy_array(call, PyTuple_GET_ITEM(items, i), what);
    return arrays;
}

kjt_matrix kjtpy_matrix(kjtpy_call *call, PyObject *array, const char *what)
{
    const Py_buffer *buffer = kjtpy_buffer(call, array, what);
    if (!buffer)
        return (kjt_matrix){0};
    if (buffer->ndim != 2 || !PyBuffer_IsContiguous(buffer, 'C')) {
        PyErr_Format(PyExc_ValueError, "%s must be a contiguous matrix", what);
        return (kjt_matrix){0};
    }
    return kjt_matrix_of(type_of(buffer, what), buffer->buf, buffer->shape[0], buffer->shape[1]);
}

kjt_matrix kjtpy_out_matrix(kjtpy_call *call, PyObject *array)
{
    const Py_buffer *buffer = kjtpy_buffer(call, array, "out");
    if (!buffer)
        return (kjt_matrix){0};
    const char format = buffer->format[0];
    const kjt_type type = format == 'f'   ? KJT_F32
                          : format == 'e' ? KJT_F16
                          : format == 'H' ? KJT_BF16
                                          : KJT_NONE;
    if (type == KJT_NONE)
        PyErr_SetString(kjtpy_wrong_type, "out must be aligned float32 or float16, or bfloat16 in torch");
    else if (buffer->readonly)
        PyErr_SetString(PyExc_ValueError, "out is read-only");
    else if (buffer->ndim != 2)
        PyErr_Format(PyExc_ValueError, "out must have two dimensions, not %d", buffer->ndim);
    if (PyErr_Occurred())
        return (kjt_matrix){0};
    kjt_matrix out = kjt_matrix_of(type, buffer->buf, buffer->shape[0], buffer->shape[1]);
    if (out.rows > 1 && out.cols > 0)
        out.stride = buffer->strides[0] / buffer->itemsize;
    if (out.stride < out.cols || (out.rows > 0 && out.cols > 1 && buffer->strides[1] != buffer->itemsize))
        PyErr_SetString(PyExc_ValueError,
                        "out must be row-major: a contiguous matrix, or some of its columns");
    return out;
}

/* resize(refcheck=False) frees memory that is still in use, except under a weak reference to its owner. */
static PyObject *forbid_resize(PyObject *array)
{
    for (;;) {
        PyObject *base = PyObject_GetAttr(array, base_attribute);
        if (!base)
            return NULL;
        const bool is_view = is_ndarray(base);
        Py_DECREF(base);
        if (!is_view)
            return PyWeakref_NewRef(array, NULL);
        array = base;
    }
}

PyObject *kjtpy_lend(kjtpy_call *call, PyObject *const *arrays, int64_t count)
{
    PyObject *loan = PyErr_Occurred() ? NULL : PyList_New(0);
    for (int64_t i = 0; loan && i < count; i++)
        if (Py_IS_TYPE(arrays[i], (PyTypeObject *)ndarray))
            loan = kjtpy_append(kjtpy_append(loan, Py_NewRef(arrays[i])), forbid_resize(arrays[i]));
        else
            loan = kjtpy_append(loan, Py_NewRef(arrays[i]));
    return kjtpy_hold(call, loan);
}

void kjtpy_release(void *loan)
{
    /* Another library may drop its last reference on any thread, and after Python has gone. */
    if (!Py_IsInitialized())
        return;
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF((PyObject *)loan);
    PyGILState_Release(state);
}

/* ---- Out ---- */

/* The base of every array made here: bytes, and what keeps them alive. */
typedef struct memory {
    PyObject base;
    PyObject *owner;
    void *data;
    Py_ssize_t size;
    bool writable;
} memory;

static int export_memory(PyObject *object, Py_buffer *buffer, int flags)
{
    const memory *self = (memory *)object;
    return PyBuffer_FillInfo(buffer, object, self->data, self->size, !self->writable, flags);
}

static void free_memory(PyObject *object)
{
    Py_DECREF(((memory *)object)->owner);
    PyObject_Free(object);
}

static PyTypeObject memory_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kjt._native.Memory",
    .tp_basicsize = sizeof(memory),
    .tp_dealloc = free_memory,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = export_memory},
};

static int64_t size_of(kjt_matrix matrix)
{
    return kjti_mul(kjti_mul(matrix.rows, matrix.cols < 0 ? 1 : matrix.cols), element_size(matrix.type));
}

PyObject *kjtpy_view(PyObject *owner, kjt_matrix matrix, bool writable)
{
    static int64_t nothing; /* given NULL, NumPy would allocate */
    memory *bytes = PyErr_Occurred() ? NULL : PyObject_New(memory, &memory_type);
    if (!bytes)
        return NULL;
    bytes->owner = Py_NewRef(owner);
    bytes->data = matrix.data ? matrix.data : &nothing;
    bytes->size = size_of(matrix);
    bytes->writable = writable;
    if (matrix.cols < 0)
        return PyObject_CallFunction(ndarray, "LON", (long long)matrix.rows, dtypes[matrix.type], bytes);
    return PyObject_CallFunction(ndarray, "(LL)ON", (long long)matrix.rows, (long long)matrix.cols,
                                 dtypes[matrix.type], bytes);
}

PyObject *kjtpy_new_array(kjtpy_call *call, kjt_matrix *matrix)
{
    PyObject *owner = kjtpy_new_block(call, size_of(*matrix), &matrix->data);
    return kjtpy_view(owner, *matrix, true);
}

PyObject *kjtpy_copy(kjtpy_call *call, kjt_matrix matrix)
{
    const void *original = matrix.data;
    PyObject *array = kjtpy_new_array(call, &matrix);
    if (array)
        kjti_copy(matrix.data, original, size_of(matrix));
    return array;
}

int kjtpy_import_numpy(void)
{
    static const char *const names[] = {
        [KJT_NONE] = "uint8", [KJT_I32] = "int32", [KJT_I64] = "int64", [KJT_F32] = "float32"};
    PyObject *numpy = PyImport_ImportModule("numpy");
    if (!numpy)
        return -1;
    ndarray = PyObject_GetAttrString(numpy, "ndarray");
    for (int type = KJT_NONE; type <= KJT_F32 && !PyErr_Occurred(); type++)
        dtypes[type] = PyObject_CallMethod(numpy, "dtype", "s", names[type]);
    Py_DECREF(numpy);
    base_attribute = PyErr_Occurred() ? NULL : PyUnicode_InternFromString("base");
    return base_attribute ? PyType_Ready(&memory_type) : -1;
}
