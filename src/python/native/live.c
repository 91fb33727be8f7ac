/* Deltas and live models. */
#include "python/native/binding.h"

/* ---- Writing deltas. NumPy and torch can write any table's rows. ---- */

static PyObject *tracker_create(kjtpy_call *call, PyObject *const *args)
{
    const kjt_model_desc desc = kjtpy_describe_model(call, args);
    kjt_model *model = NULL;
    kjt_tracker *tracker = NULL;
    if (KJTPY_OK_UNLOCKED(call, kjt_model_create(&desc, &model, &call->err)))
        (void)KJTPY_OK_UNLOCKED(call,
                                kjt_tracker_create(model, KJT_TRACK_DIRECT_WRITES, &tracker, &call->err));
    kjt_model_free(model);
    return kjtpy_wrap(KJTPY_TRACKER, tracker);
}

static PyObject *tracker_save_delta(kjtpy_call *call, PyObject *const *args)
{
    kjt_tracker *tracker = kjtpy_unwrap(KJTPY_TRACKER, args[0]);
    const char *path = kjtpy_path(call, args[1]);
    const kjt_model_desc desc = kjtpy_describe_model(call, &args[2]);
    kjt_model *model = NULL;
    if (KJTPY_OK_UNLOCKED(call, kjt_model_create(&desc, &model, &call->err)))
        (void)KJTPY_OK_UNLOCKED(call, kjt_tracker_save_delta(tracker, model, path, NULL, &call->err));
    kjt_model_free(model);
    Py_RETURN_NONE;
}

static PyObject *model_diff(kjtpy_call *call, PyObject *const *args)
{
    const kjt_model *old = kjtpy_unwrap(KJTPY_MODEL, args[0]);
    const kjt_model *new = kjtpy_unwrap(KJTPY_MODEL, args[1]);
    const char *path = kjtpy_path(call, args[2]);
    (void)KJTPY_OK_UNLOCKED(call, kjt_model_diff(old, new, path, NULL, &call->err));
    Py_RETURN_NONE;
}

static PyObject *model_apply(kjtpy_call *call, PyObject *const *args)
{
    const kjt_model *model = kjtpy_unwrap(KJTPY_MODEL, args[0]);
    int64_t count = 0;
    PyObject *items = kjtpy_items(call, args[1], "deltas", &count);
    const char **deltas = kjtpy_scratch(call, count, sizeof *deltas);
    bool *skipped = kjtpy_scratch(call, count, sizeof *skipped);
    for (int64_t i = 0; deltas && i < count; i++)
        deltas[i] = kjtpy_path(call, PyTuple_GET_ITEM(items, i));
    const char *path = kjtpy_path(call, args[2]);
    if (!KJTPY_OK_UNLOCKED(call, kjt_model_apply(model, deltas, count, path, NULL, skipped, &call->err)))
        return NULL;
    PyObject *list = PyList_New(0);
    for (int64_t i = 0; list && i < count; i++)
        list = kjtpy_append(list, PyBool_FromLong(skipped[i]));
    return list;
}

/* ---- Live models ---- */

static PyObject *live_open(kjtpy_call *call, PyObject *const *args)
{
    const char *path = kjtpy_path(call, args[0]);
    const kjt_load_options options = kjtpy_describe_loading(&args[1]);
    kjt_live *live = NULL;
    (void)KJTPY_OK_UNLOCKED(call, kjt_live_open(path, &options, &live, &call->err));
    return kjtpy_wrap(KJTPY_LIVE, live);
}

static PyObject *live_apply(kjtpy_call *call, PyObject *const *args)
{
    kjt_live *live = kjtpy_unwrap(KJTPY_LIVE, args[0]);
    const char *path = kjtpy_path(call, args[1]);
    kjt_status status = KJT_OK;
    if (KJTPY_OK_UNLOCKED(call, (status = kjt_live_apply(live, path, &call->err),
                                 status == KJT_ERR_ALREADY_APPLIED ? KJT_OK : status)) &&
        status != KJT_OK)
        return PyUnicode_FromString(call->err.message);
    Py_RETURN_NONE;
}

static PyObject *live_enter(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    kjt_live *live = kjtpy_unwrap(KJTPY_LIVE, args[0]);
    if (!live)
        return NULL;
    const kjt_snapshot *now = kjt_live_enter(live);
    return Py_BuildValue("LNNNN", (long long)now->num_deltas, kjtpy_borrow(KJTPY_MODEL, now->model),
                         kjtpy_borrow(KJTPY_EBC, kjt_model_ebc(now->model)),
                         kjtpy_borrow(KJTPY_EC, kjt_model_ec(now->model)),
                         kjtpy_wrap(KJTPY_SNAPSHOT, (void *)now));
}

static PyObject *live_leave(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_snapshot *snapshot = kjtpy_unwrap(KJTPY_SNAPSHOT, args[0]);
    if (snapshot && PyCapsule_GetDestructor(args[0]) && PyCapsule_SetDestructor(args[0], NULL) == 0)
        kjt_live_leave(snapshot);
    Py_RETURN_NONE;
}

static PyObject *is_spec_of(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_spec *spec = kjtpy_unwrap(KJTPY_SPEC, args[0]);
    const kjt_model *model = kjtpy_unwrap(KJTPY_MODEL, args[1]);
    return model ? PyBool_FromLong(kjt_model_spec(model) == spec) : NULL;
}

const kjtpy_function kjtpy_live_functions[] = {
    {"tracker_create", tracker_create, 6}, {"tracker_save_delta", tracker_save_delta, 8},
    {"model_diff", model_diff, 3},         {"model_apply", model_apply, 3},
    {"live_open", live_open, 4},           {"live_apply", live_apply, 2},
    {"live_enter", live_enter, 1},         {"live_leave", live_leave, 1},
    {"is_spec_of", is_spec_of, 2},         {NULL, NULL, 0},
};
