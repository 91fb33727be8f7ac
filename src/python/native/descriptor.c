/* An attribute that Python code computes, behind a descriptor of C's. torch.compile traces through a property,
 * and so into the library, but it reads such an attribute as it would a stored one. */
#include "python/native/binding.h"

static PyObject *get(PyObject *self, void *closure)
{
    (void)closure;
    return PyObject_CallMethod(self, "_compute_fields", NULL);
}

static PyObject *fields_descriptor(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    (void)args;
    static PyGetSetDef definition = {.name = "_computed_fields", .get = get};
    return PyDescr_NewGetSet(&PyBaseObject_Type, &definition);
}

const kjtpy_function kjtpy_descriptor_functions[] = {
    {"fields_descriptor", fields_descriptor, 0},
    {NULL, NULL, 0},
};
