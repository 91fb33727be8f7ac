/* An attribute that Python code computes, behind a descriptor of C's. torch.compile traces through a
 * property, and so into the library, but it reads such an attribute as it would a stored one. */
#include "python/native/binding.h"

static PyObject *get(PyObject *self, void *closure)
{
    (void)closure;
    return PyObject_CallMethod(self, "_for_tracing", NULL);
}

static PyObject *traced_attribute(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    (void)args;
    static PyGetSetDef definition = {.name = "_traced", .get = get};
    return PyDescr_NewGetSet(&PyBaseObject_Type, &definition);
}

const kjtpy_function kjtpy_descriptor_functions[] = {
    {"traced_attribute", traced_attribute, 0},
    {NULL, NULL, 0},
};
