/* Model files. */
#include "python/native/binding.h"

#include "embedding/table.h"
#include "spec/spec.h"

/* From a name, a safetensors dtype, a contiguous array and a shape of int64. */
static void describe_extra(kjtpy_call *call, PyObject *given, kjt_extra *extra)
{
    int64_t count = 0;
    PyObject *parts = kjtpy_items(call, given, "extra", &count);
    const Py_buffer *array = count == 4 ? kjtpy_buffer(call, PyTuple_GET_ITEM(parts, 2), "extra") : NULL;
    if (!array || !PyBuffer_IsContiguous(array, 'C'))
        return; /* the library refuses the zeroed struct */
    const kjt_array shape = kjtpy_array(call, PyTuple_GET_ITEM(parts, 3), "shape");
    if (shape.type != KJT_I64)
        return;
    *extra = (kjt_extra){
        .struct_size = sizeof *extra,
        .name = kjtpy_text(PyTuple_GET_ITEM(parts, 0), "the name of an extra tensor"),
        .dtype = kjtpy_text(PyTuple_GET_ITEM(parts, 1), "dtype"),
        .shape = shape.data,
        .rank = shape.count,
        .data = array->buf,
        .size = array->len,
    };
}

static const kjt_extra *const *describe_extras(kjtpy_call *call, PyObject *list, int64_t *count)
{
    PyObject *items = kjtpy_items(call, list, "extra", count);
    kjt_extra *extras = kjtpy_scratch(call, *count, sizeof *extras);
    const kjt_extra **pointers = kjtpy_scratch(call, *count, sizeof *pointers);
    for (int64_t i = 0; extras && pointers && i < *count; i++) {
        describe_extra(call, PyTuple_GET_ITEM(items, i), &extras[i]);
        pointers[i] = &extras[i];
    }
    return pointers;
}

const kjt_matrix *kjtpy_output_matrices(kjtpy_call *call, PyObject *list, const kjt_ec *ec, const char *what)
{
    int64_t count = 0;
    PyObject *items = kjtpy_items(call, list, what, &count);
    if (!items || !ec)
        return NULL;
    kjt_matrix *matrices = kjtpy_scratch(call, kjt_ec_num_outputs(ec), sizeof *matrices);
    for (int64_t i = 0; matrices && i < kjti_min(count, kjt_ec_num_outputs(ec)); i++)
        matrices[i] = kjtpy_matrix(call, PyTuple_GET_ITEM(items, i), what);
    return matrices;
}

kjt_model_desc kjtpy_describe_model(kjtpy_call *call, PyObject *const *args)
{
    const kjtpy_names metadata_keys = kjtpy_texts(call, args[4], "metadata");
    const kjtpy_names metadata_values = kjtpy_texts(call, args[5], "metadata");
    kjt_model_desc desc = {
        .struct_size = sizeof desc,
        .ebc = kjtpy_unwrap_optional(KJTPY_EBC, args[0]),
        .ec = kjtpy_unwrap_optional(KJTPY_EC, args[1]),
        .spec = kjtpy_unwrap_optional(KJTPY_SPEC, args[2]),
        .metadata_keys = metadata_keys.names,
        .metadata_values = metadata_values.names,
        .num_metadata = kjti_min(metadata_keys.count, metadata_values.count),
    };
    desc.extras = describe_extras(call, args[3], &desc.num_extras);
    return desc;
}

static PyObject *model_save(kjtpy_call *call, PyObject *const *args)
{
    const char *path = kjtpy_path(call, args[0]);
    kjt_model_desc desc = kjtpy_describe_model(call, &args[1]);
    desc.recorded_batch = kjtpy_unwrap_optional(KJTPY_TENSOR, args[7]);
    desc.recorded_pooled = kjtpy_matrix(call, args[8], "expected");
    desc.recorded_sequences = kjtpy_output_matrices(call, args[9], desc.ec, "expected");
    const kjt_optimizer *optimizer = kjtpy_unwrap_optional(KJTPY_OPTIMIZER, args[10]);
    kjt_model *model = NULL;
    if (KJTPY_OK_UNLOCKED(call, kjt_model_create(&desc, &model, &call->err)))
        (void)KJTPY_OK_UNLOCKED(call, optimizer
                                          ? kjt_checkpoint_save(model, optimizer, path, NULL, &call->err)
                                          : kjt_model_save(model, path, NULL, &call->err));
    kjt_model_free(model);
    Py_RETURN_NONE;
}

static PyObject *model_init(kjtpy_call *call, PyObject *const *args)
{
    const kjt_spec *spec = kjtpy_unwrap(KJTPY_SPEC, args[0]);
    const char *path = kjtpy_path(call, args[1]);
    const uint64_t seed = kjtpy_seed(args[2]);
    (void)KJTPY_OK_UNLOCKED(call, kjt_model_init_file(spec, seed, path, NULL, &call->err));
    Py_RETURN_NONE;
}

kjt_load_options kjtpy_describe_loading(PyObject *const *args)
{
    return (kjt_load_options){
        .struct_size = sizeof(kjt_load_options),
        .spec = kjtpy_unwrap_optional(KJTPY_SPEC, args[0]),
        .prefix = kjtpy_text(args[1], "prefix"),
        .flags = args[2] == Py_True ? 0 : KJT_LOAD_COPY,
    };
}

static PyObject *model_load(kjtpy_call *call, PyObject *const *args)
{
    const char *path = kjtpy_path(call, args[0]);
    const kjt_load_options options = kjtpy_describe_loading(&args[1]);
    kjt_model *model = NULL;
    (void)KJTPY_OK_UNLOCKED(call, kjt_model_load(path, &options, &model, &call->err));
    return kjtpy_wrap(KJTPY_MODEL, model);
}

static kjt_status verify_file(const char *path, double tolerance, kjt_workspace *workspace,
                              double *difference, kjt_error *err)
{
    const kjt_status by_checksums = kjt_verify_checksums(path, NULL, NULL, err);
    if (by_checksums != KJT_OK && by_checksums != KJT_ERR_NOT_FOUND)
        return by_checksums;
    kjt_model *model = NULL;
    KJTI_TRY(kjt_model_load(path, NULL, &model, err));
    kjt_status status = kjt_model_verify(model, tolerance, workspace, difference, err);
    if (status == KJT_ERR_NOT_FOUND && !kjt_model_describe(model)->recorded_batch)
        status = by_checksums == KJT_OK
                     ? KJT_OK
                     : kjti_fail(err, KJT_ERR_NOT_FOUND,
                                 "the model has no checksums and no recorded batch to verify");
    kjt_model_free(model);
    return status;
}

static PyObject *model_verify(kjtpy_call *call, PyObject *const *args)
{
    const char *path = kjtpy_path(call, args[0]);
    const double tolerance = args[1] == Py_None ? KJT_DEFAULT_TOLERANCE : kjtpy_float(args[1]);
    kjt_workspace *workspace = kjtpy_workspace(call);
    double difference = 0;
    if (!KJTPY_OK_UNLOCKED(call, verify_file(path, tolerance, workspace, &difference, &call->err)))
        return NULL;
    return PyFloat_FromDouble(difference);
}

/* ---- A loaded model's parts ---- */

static PyObject *list_tables(const kjt_model *model)
{
    PyObject *list = PyList_New(0);
    for (int64_t i = 0; list && i < kjt_spec_num_tables(kjt_model_spec(model)); i++) {
        const kjt_table *table = kjt_model_table(model, i);
        kjti_retain(&table->references);
        list = kjtpy_append(
            list, Py_BuildValue("NL", kjtpy_wrap(KJTPY_TABLE, (void *)table), (long long)table->rows.size));
    }
    return list;
}

static PyObject *list_position_weights(kjtpy_call *call, const kjt_ebc *ebc)
{
    const kjt_collection_desc *desc = ebc ? kjt_ebc_describe(ebc) : NULL;
    PyObject *list = PyList_New(0);
    for (int64_t i = 0; list && desc && i < desc->num_position_features; i++)
        list = kjtpy_append(list, Py_BuildValue("sN", desc->position_features[i],
                                                kjtpy_copy(call, kjtpy_flat(desc->position_weights[i]))));
    return list;
}

static PyObject *list_extras(kjtpy_call *call, PyObject *owner, const kjt_model_desc *desc)
{
    PyObject *list = PyList_New(0);
    for (int64_t i = 0; list && i < desc->num_extras; i++) {
        const kjt_extra *extra = desc->extras[i];
        const kjt_matrix bytes = kjt_matrix_of(KJT_NONE, (void *)extra->data, extra->size, -1);
        list =
            kjtpy_append(list, Py_BuildValue("ssNN", extra->name, extra->dtype,
                                             kjtpy_copy(call, kjtpy_flat(kjt_i64(extra->shape, extra->rank))),
                                             kjtpy_view(owner, bytes, false)));
    }
    return list;
}

static PyObject *model_parts(kjtpy_call *call, PyObject *const *args)
{
    const kjt_model *model = kjtpy_unwrap(KJTPY_MODEL, args[0]);
    char *json = NULL;
    if (!model || !KJTPY_OK(call, kjti_spec_text(kjt_model_spec(model), &json, &call->err)))
        return NULL;
    const kjt_model_desc *desc = kjt_model_describe(model);
    return Py_BuildValue("NNNNNN", kjtpy_take_text(json), list_tables(model),
                         list_position_weights(call, desc->ebc), list_extras(call, args[0], desc),
                         kjtpy_text_list(desc->metadata_keys, desc->num_metadata),
                         kjtpy_text_list(desc->metadata_values, desc->num_metadata));
}

static PyObject *model_spec(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_model *model = kjtpy_unwrap(KJTPY_MODEL, args[0]);
    return model ? kjtpy_wrap(KJTPY_SPEC, kjti_spec_retain(kjt_model_spec(model))) : NULL;
}

const kjtpy_function kjtpy_model_functions[] = {
    {"model_spec", model_spec, 1},
    {"model_save", model_save, 11},
    {"model_load", model_load, 4},
    {"model_verify", model_verify, 2},
    {"model_parts", model_parts, 1},
    {"model_init", model_init, 3},
    {NULL, NULL, 0},
};
