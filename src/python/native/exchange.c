/* Tensors to and from bytes, and Arrow's PyCapsule interface. */
#include "python/native/binding.h"

static const char SCHEMA[] = "arrow_schema";
static const char ARRAY[] = "arrow_array";
static const char STREAM[] = "arrow_array_stream";

static PyObject *to_bytes(kjtpy_call *call, PyObject *const *args)
{
    const kjt_tensor *tensor = kjtpy_unwrap(KJTPY_TENSOR, args[0]);
    int64_t size = 0;
    if (!KJTPY_OK(call, kjt_tensor_to_bytes(tensor, NULL, 0, &size, &call->err)))
        return NULL;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, size);
    char *out = bytes ? PyBytes_AS_STRING(bytes) : NULL;
    (void)KJTPY_OK_UNLOCKED(call, kjt_tensor_to_bytes(tensor, out, size, &size, &call->err));
    return bytes;
}

static PyObject *from_bytes(kjtpy_call *call, PyObject *const *args)
{
    kjt_bytes_desc desc = {.struct_size = sizeof desc, .flags = KJT_TENSOR_COPY};
    desc.data = kjtpy_bytes(args[0], "data", &desc.size);
    kjt_tensor *tensor = NULL;
    (void)KJTPY_OK_UNLOCKED(call, kjt_tensor_from_bytes(&desc, &tensor, NULL, &call->err));
    return kjtpy_wrap(KJTPY_TENSOR, tensor);
}

/* ---- Arrow out. A consumer that takes a struct over marks it released. ---- */

static void free_schema(PyObject *capsule)
{
    struct ArrowSchema *schema = PyCapsule_GetPointer(capsule, SCHEMA);
    if (schema->release)
        schema->release(schema);
    PyMem_Free(schema);
}

static void free_array(PyObject *capsule)
{
    struct ArrowArray *array = PyCapsule_GetPointer(capsule, ARRAY);
    if (array->release)
        array->release(array);
    PyMem_Free(array);
}

/* A zeroed struct, in a capsule that the call holds. */
static void *new_struct(kjtpy_call *call, size_t size, const char *name, PyCapsule_Destructor destroy,
                        PyObject **capsule)
{
    if (PyErr_Occurred())
        return NULL;
    void *memory = PyMem_Calloc(1, size);
    *capsule = memory ? PyCapsule_New(memory, name, destroy) : PyErr_NoMemory();
    if (*capsule)
        return kjtpy_hold(call, *capsule) ? memory : NULL;
    PyMem_Free(memory);
    return NULL;
}

static PyObject *to_arrow(kjtpy_call *call, PyObject *const *args)
{
    const kjt_tensor *tensor = kjtpy_unwrap(KJTPY_TENSOR, args[0]);
    PyObject *capsules[2] = {NULL};
    struct ArrowSchema *schema = new_struct(call, sizeof *schema, SCHEMA, free_schema, &capsules[0]);
    struct ArrowArray *array = new_struct(call, sizeof *array, ARRAY, free_array, &capsules[1]);
    if (!KJTPY_OK(call, kjt_tensor_to_arrow(tensor, schema, array, &call->err)))
        return NULL;
    return PyTuple_Pack(2, capsules[0], capsules[1]);
}

/* ---- Arrow in ---- */

struct ArrowArrayStream *kjtpy_stream(PyObject *capsule)
{
    struct ArrowArrayStream *stream = PyErr_Occurred() ? NULL : PyCapsule_GetPointer(capsule, STREAM);
    if (!stream || stream->release)
        return stream;
    PyErr_SetString(PyExc_ValueError, "the Arrow stream has been read already");
    return NULL;
}

/* Producers may wait for threads of their own that need the GIL, so they are called without it. */
static bool check_stream(kjtpy_call *call, struct ArrowArrayStream *stream, int code)
{
    (void)kjtpy_finish(call, KJT_OK);
    const char *cause = code != 0 ? stream->get_last_error(stream) : NULL;
    if (code != 0)
        PyErr_Format(PyExc_OSError, "the Arrow stream failed: %s", cause ? cause : strerror(code));
    return code == 0;
}

static PyObject *stream_schema(kjtpy_call *call, PyObject *const *args)
{
    struct ArrowArrayStream *stream = kjtpy_stream(args[0]);
    PyObject *capsule = NULL;
    struct ArrowSchema *schema = new_struct(call, sizeof *schema, SCHEMA, free_schema, &capsule);
    if (!stream || !schema)
        return NULL;
    call->unlocked = PyEval_SaveThread();
    if (!check_stream(call, stream, stream->get_schema(stream, schema)))
        return NULL;
    return Py_NewRef(capsule);
}

static PyObject *stream_next(kjtpy_call *call, PyObject *const *args)
{
    struct ArrowArrayStream *stream = kjtpy_stream(args[0]);
    PyObject *capsule = NULL;
    struct ArrowArray *array = new_struct(call, sizeof *array, ARRAY, free_array, &capsule);
    if (!stream || !array)
        return NULL;
    call->unlocked = PyEval_SaveThread();
    if (!check_stream(call, stream, stream->get_next(stream, array)))
        return NULL;
    return Py_NewRef(array->release ? capsule : Py_None);
}

static PyObject *from_arrow(kjtpy_call *call, PyObject *const *args)
{
    const kjtpy_names keys = kjtpy_texts(call, args[2], "keys");
    int64_t count = 0;
    PyObject *items = kjtpy_items(call, args[3], "weight_columns", &count);
    const char **weight_columns = items ? kjtpy_scratch(call, keys.count, sizeof *weight_columns) : NULL;
    for (int64_t i = 0; weight_columns && i < count && i < keys.count; i++)
        weight_columns[i] = kjtpy_text(PyTuple_GET_ITEM(items, i), "weight_columns");
    const kjt_arrow_desc desc = {
        .struct_size = sizeof desc,
        .schema = PyErr_Occurred() ? NULL : PyCapsule_GetPointer(args[0], SCHEMA),
        .array = PyErr_Occurred() || args[1] == Py_None ? NULL : PyCapsule_GetPointer(args[1], ARRAY),
        .keys = keys.names,
        .num_keys = keys.count,
        .weight_columns = weight_columns,
        .type = (kjt_type)kjtpy_int(args[4], "dtype"),
        .flags = args[1] == Py_None ? KJT_ARROW_NO_ROWS : 0,
    };
    kjt_tensor *tensor = NULL;
    (void)KJTPY_OK_UNLOCKED(call, kjt_tensor_from_arrow(&desc, &tensor, &call->err));
    return kjtpy_wrap(KJTPY_TENSOR, tensor);
}

/* ---- One array as a stream, for a reader. Its schema can be taken once. ---- */

typedef struct lone_array {
    struct ArrowSchema schema;
    struct ArrowArray array;
} lone_array;

static int take_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    lone_array *lone = stream->private_data;
    *out = lone->schema;
    lone->schema.release = NULL;
    return 0;
}

static int take_array(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    lone_array *lone = stream->private_data;
    *out = lone->array;
    lone->array.release = NULL;
    return 0;
}

static const char *no_error(struct ArrowArrayStream *stream)
{
    (void)stream;
    return NULL;
}

static void release_lone_array(struct ArrowArrayStream *stream)
{
    lone_array *lone = stream->private_data;
    if (lone->schema.release)
        lone->schema.release(&lone->schema);
    if (lone->array.release)
        lone->array.release(&lone->array);
    PyMem_RawFree(lone);
    stream->release = NULL;
}

static void free_stream(PyObject *capsule)
{
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, STREAM);
    if (stream->release)
        stream->release(stream);
    PyMem_Free(stream);
}

static PyObject *stream_of(kjtpy_call *call, PyObject *const *args)
{
    struct ArrowSchema *schema = PyCapsule_GetPointer(args[0], SCHEMA);
    struct ArrowArray *array = schema ? PyCapsule_GetPointer(args[1], ARRAY) : NULL;
    if (!array)
        return NULL;
    if (!schema->release || !array->release)
        return PyErr_Format(PyExc_ValueError, "the Arrow array has been read already");
    PyObject *capsule = NULL;
    struct ArrowArrayStream *stream = new_struct(call, sizeof *stream, STREAM, free_stream, &capsule);
    lone_array *lone = stream ? PyMem_RawMalloc(sizeof *lone) : NULL;
    if (!lone)
        return stream ? PyErr_NoMemory() : NULL;
    *lone = (lone_array){*schema, *array};
    schema->release = NULL;
    array->release = NULL;
    *stream = (struct ArrowArrayStream){take_schema, take_array, no_error, release_lone_array, lone};
    return Py_NewRef(capsule);
}

const kjtpy_function kjtpy_exchange_functions[] = {
    {"to_bytes", to_bytes, 1},       {"from_bytes", from_bytes, 1},
    {"to_arrow", to_arrow, 1},       {"stream_schema", stream_schema, 1},
    {"stream_next", stream_next, 1}, {"stream_of", stream_of, 2},
    {"from_arrow", from_arrow, 5},   {NULL, NULL, 0},
};
