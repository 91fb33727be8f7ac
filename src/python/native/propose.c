/* Proposing a spec. */
#include "python/native/binding.h"

/* After the file's six arguments: format, the reader's flags, the proposal's, label and joins. */
static PyObject *spec_propose(kjtpy_call *call, PyObject *const *args)
{
    kjt_file_desc file = kjtpy_describe_file(call, args);
    file.format = kjtpy_text(args[6], "format");
    file.flags = (uint64_t)kjtpy_int(args[7], "flags");
    kjt_propose_options options = {sizeof options, (uint64_t)kjtpy_int(args[8], "flags")};
    options.label = kjtpy_text(args[9], "label");
    const kjtpy_names joins = kjtpy_texts(call, args[10], "joins");
    options.joins = joins.names;
    options.num_joins = joins.count;
    char *json = NULL;
    char *reasons = NULL;
    if (!KJTPY_OK_UNLOCKED(call, kjt_spec_propose_with(&file, &options, &json, &reasons, &call->err)))
        return NULL;
    PyObject *spec = kjtpy_take_text(json);
    return Py_BuildValue("NN", spec, kjtpy_take_text(reasons));
}

const kjtpy_function kjtpy_propose_functions[] = {
    {"spec_propose", spec_propose, 11},
    {NULL, NULL, 0},
};
