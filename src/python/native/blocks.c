/* The memory of result arrays. */
#include "python/native/binding.h"

#include "core/spares.h"

static const char capsule_name[] = "kjt_block";

/* A capsule's context is the end of its block. */
static void free_block(PyObject *capsule)
{
    char *data = PyCapsule_GetPointer(capsule, capsule_name);
    kjti_give_spare((kjti_buffer){.data = data, .capacity = (char *)PyCapsule_GetContext(capsule) - data});
}

PyObject *kjtpy_new_block(kjtpy_call *call, int64_t size, void **data)
{
    if (PyErr_Occurred())
        return NULL;
    kjti_buffer taken = kjti_take_spare(size);
    if (!taken.data)
        taken = (kjti_buffer){.data = kjti_alloc(size, 1, &call->err), .capacity = size};
    if (!KJTPY_OK(call, taken.data ? KJT_OK : KJT_ERR_NO_MEMORY))
        return NULL;
    PyObject *capsule = PyCapsule_New(taken.data, capsule_name, free_block);
    if (!capsule) {
        kjt_free(taken.data);
        return NULL;
    }
    (void)PyCapsule_SetContext(capsule, taken.data + taken.capacity);
    *data = taken.data;
    return kjtpy_hold(call, capsule);
}
