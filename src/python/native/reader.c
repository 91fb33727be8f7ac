/* Specs, readers and requests. Callers keep each reader and request to one thread at a time. */
#include "python/native/binding.h"

#include "model/file_set.h"
#include "spec/parse.h"

static PyObject *spec_parse(kjtpy_call *call, PyObject *const *args)
{
    int64_t size = 0;
    const char *json = kjtpy_bytes(args[0], "spec", &size);
    kjt_spec *spec = NULL;
    const kjt_spec *saved = kjtpy_unwrap_optional(KJTPY_SPEC, args[1]);
    if (KJTPY_OK(call, kjt_spec_parse(json, size, &spec, &call->err)) && saved)
        kjti_spec_take_sides(spec, saved);
    return kjtpy_wrap(KJTPY_SPEC, spec);
}

static PyObject *spec_load(kjtpy_call *call, PyObject *const *args)
{
    const char *path = kjtpy_path(call, args[0]);
    kjt_spec *spec = NULL;
    (void)KJTPY_OK_UNLOCKED(call, kjt_spec_load(path, &spec, &call->err));
    return kjtpy_wrap(KJTPY_SPEC, spec);
}

static PyObject *holds_model(kjtpy_call *call, PyObject *const *args)
{
    const char *path = kjtpy_path(call, args[0]);
    return path ? PyBool_FromLong(kjti_names_model(path)) : NULL;
}

static PyObject *spec_joins(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_spec *spec = kjtpy_unwrap(KJTPY_SPEC, args[0]);
    const char *names[KJT_MAX_JOINS];
    for (int64_t j = 0; spec && j < spec->num_joins; j++)
        names[j] = kjt_spec_join_name(spec, j);
    return spec ? kjtpy_text_list(names, spec->num_joins) : NULL;
}

kjt_file_desc kjtpy_describe_file(kjtpy_call *call, PyObject *const *args)
{
    kjt_file_desc file = {
        .struct_size = sizeof file,
        .separator = kjtpy_text(args[1], "separator"),
        .quote = kjtpy_text(args[2], "quote"),
        .encoding = kjtpy_text(args[3], "encoding"),
        .decimal = kjtpy_text(args[4], "decimal"),
        .escape = kjtpy_text(args[5], "escape"),
    };
    if (PyBytes_Check(args[0]))
        file.data = kjtpy_bytes(args[0], "source", &file.size);
    else
        file.path = kjtpy_path(call, args[0]);
    return file;
}

/* ---- Readers ---- */

static PyObject *reader_open(kjtpy_call *call, PyObject *const *args)
{
    const kjt_spec *spec = kjtpy_unwrap(KJTPY_SPEC, args[0]);
    kjt_file_desc file = kjtpy_describe_file(call, &args[2]);
    file.flags = (uint64_t)kjtpy_int(args[1], "flags");
    file.format = kjtpy_text(args[8], "format");
    kjt_reader *reader = NULL;
    (void)KJTPY_OK_UNLOCKED(call, kjt_reader_open(spec, &file, &reader, &call->err));
    return kjtpy_wrap(KJTPY_READER, reader);
}

static PyObject *reader_open_arrow(kjtpy_call *call, PyObject *const *args)
{
    const kjt_spec *spec = kjtpy_unwrap(KJTPY_SPEC, args[0]);
    const uint64_t flags = (uint64_t)kjtpy_int(args[1], "flags");
    struct ArrowArrayStream *stream = kjtpy_stream(args[2]);
    kjt_reader *reader = NULL;
    (void)KJTPY_OK_UNLOCKED(call, kjt_reader_open_arrow(spec, stream, flags, &reader, &call->err));
    return kjtpy_wrap(KJTPY_READER, reader);
}

static PyObject *reader_next(kjtpy_call *call, PyObject *const *args)
{
    kjt_reader *reader = kjtpy_unwrap(KJTPY_READER, args[0]);
    const int64_t batch_size = kjtpy_int(args[1], "batch_size");
    kjt_tensor *tensor = NULL;
    if (!KJTPY_OK_UNLOCKED(call, kjt_reader_next(reader, batch_size, &tensor, &call->err)) || !tensor)
        Py_RETURN_NONE;
    return Py_BuildValue("NNNN", kjtpy_wrap(KJTPY_TENSOR, tensor), kjtpy_copy(call, kjt_reader_dense(reader)),
                         kjtpy_copy(call, kjt_reader_labels(reader)),
                         kjtpy_copy(call, kjtpy_flat(kjt_reader_lines(reader))));
}

static PyObject *reader_counts(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_reader *reader = kjtpy_unwrap(KJTPY_READER, args[0]);
    if (!reader)
        return NULL;
    return Py_BuildValue("LLLLzL", (long long)kjt_reader_count(reader, KJT_SAMPLES_READ),
                         (long long)kjt_reader_count(reader, KJT_BLANK_ROWS),
                         (long long)kjt_reader_count(reader, KJT_BAD_ROWS),
                         (long long)kjt_reader_count(reader, KJT_PADDED_ROWS),
                         kjt_reader_first_bad_row(reader),
                         (long long)kjt_reader_count(reader, KJT_BAD_LINES));
}

static PyObject *reader_missing_keys(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_reader *reader = kjtpy_unwrap(KJTPY_READER, args[0]);
    return reader ? PyLong_FromLongLong(kjt_reader_missing_keys(reader, kjtpy_int(args[1], "join"))) : NULL;
}

/* ---- Requests ---- */

static PyObject *request_missing_keys(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_request *request = kjtpy_unwrap(KJTPY_REQUEST, args[0]);
    return request ? PyLong_FromLongLong(kjt_request_missing_keys(request, kjtpy_int(args[1], "join")))
                   : NULL;
}

static PyObject *request_create(kjtpy_call *call, PyObject *const *args)
{
    const kjt_spec *spec = kjtpy_unwrap(KJTPY_SPEC, args[0]);
    kjt_request *request = NULL;
    (void)KJTPY_OK_UNLOCKED(call, kjt_request_create(spec, &request, &call->err));
    return kjtpy_wrap(KJTPY_REQUEST, request);
}

static kjt_array one_integer(kjtpy_call *call, PyObject *value)
{
    int64_t *integer = kjtpy_scratch(call, 1, sizeof *integer);
    if (integer)
        *integer = kjtpy_int(value, "a field");
    return kjt_i64(integer, 1);
}

static void fill_field(kjtpy_call *call, PyObject *value, kjt_field *field)
{
    if (PyBytes_Check(value))
        field->text = kjtpy_bytes(value, "a field", &field->size);
    else
        field->values = PyLong_Check(value) ? one_integer(call, value) : kjtpy_array(call, value, "a field");
}

static void fill_weighted_field(kjtpy_call *call, PyObject *pair, kjt_field *field)
{
    fill_field(call, PyTuple_GET_ITEM(pair, 0), field);
    const kjt_array weights = kjtpy_array(call, PyTuple_GET_ITEM(pair, 1), "a field's weights");
    if (weights.type == KJT_F32 && weights.count == (field->text ? 1 : field->values.count))
        field->weights = weights.data;
    else if (!PyErr_Occurred())
        PyErr_SetString(PyExc_ValueError, "a field needs a float32 weight for each value");
}

const kjt_field *kjtpy_fields(kjtpy_call *call, PyObject *list, int64_t *count)
{
    PyObject *items = kjtpy_items(call, list, "fields", count);
    *count /= 2;
    kjt_field *fields = kjtpy_scratch(call, *count, sizeof *fields);
    for (int64_t i = 0; fields && i < *count; i++) {
        PyObject *value = PyTuple_GET_ITEM(items, 2 * i + 1);
        fields[i].name = kjtpy_text(PyTuple_GET_ITEM(items, 2 * i), "a field's name");
        const bool is_pair = PyTuple_Check(value) && PyTuple_GET_SIZE(value) == 2;
        (is_pair ? fill_weighted_field : fill_field)(call, value, &fields[i]);
    }
    return fields;
}

static PyObject *request_encode(kjtpy_call *call, PyObject *const *args)
{
    kjt_request *request = kjtpy_unwrap(KJTPY_REQUEST, args[0]);
    if (!request)
        return NULL;
    kjt_request_reset(request);
    int64_t count = 0;
    const kjt_field *fields = kjtpy_fields(call, args[1], &count);
    if (count > 0)
        (void)KJTPY_OK(call, kjt_request_share(request, fields, count, &call->err));
    int64_t num_samples = 0;
    PyObject *samples = kjtpy_items(call, args[2], "samples", &num_samples);
    for (int64_t i = 0; i < num_samples; i++) {
        fields = kjtpy_fields(call, PyTuple_GET_ITEM(samples, i), &count);
        (void)KJTPY_OK(call, kjt_request_add(request, fields, count, &call->err));
    }
    kjt_tensor *tensor = NULL;
    if (!KJTPY_OK(call, kjt_request_finish(request, &tensor, &call->err)))
        return NULL;
    return Py_BuildValue("NN", kjtpy_wrap(KJTPY_TENSOR, tensor),
                         kjtpy_copy(call, kjt_request_dense(request)));
}

const kjtpy_function kjtpy_reader_functions[] = {
    {"spec_parse", spec_parse, 2},
    {"spec_joins", spec_joins, 1},
    {"spec_load", spec_load, 1},
    {"holds_model", holds_model, 1},
    {"reader_open", reader_open, 9},
    {"reader_open_arrow", reader_open_arrow, 3},
    {"reader_next", reader_next, 2},
    {"reader_counts", reader_counts, 1},
    {"reader_missing_keys", reader_missing_keys, 2},
    {"request_missing_keys", request_missing_keys, 2},
    {"request_create", request_create, 1},
    {"request_encode", request_encode, 3},
    {NULL, NULL, 0},
};
