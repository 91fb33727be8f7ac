/* What the functions of kjt._native share. _native.pyi has their signatures.
 *
 * Python's error indicator is sticky here: once a conversion has failed, later ones do nothing and return
 * zero, and so do KJTPY_OK and KJTPY_OK_UNLOCKED. A function therefore converts all its arguments, and checks
 * once. What a conversion returns is valid until the function does.
 */
#ifndef KJTPY_BINDING_H
#define KJTPY_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <kjt/io.h>
#include <kjt/kjt.h>

typedef struct kjtpy_call {
    PyObject *held;          /* a list of what the converted arguments point into */
    PyThreadState *unlocked; /* while the GIL is released */
    kjt_error err;
} kjtpy_call;

typedef struct kjtpy_function {
    const char *name;
    PyObject *(*run)(kjtpy_call *call, PyObject *const *args);
    Py_ssize_t num_args;
} kjtpy_function;

/* Each list ends with a NULL name. */
extern const kjtpy_function kjtpy_tensor_functions[], kjtpy_reshape_functions[], kjtpy_table_functions[],
    kjtpy_lookup_functions[], kjtpy_transform_functions[], kjtpy_exchange_functions[],
    kjtpy_reader_functions[], kjtpy_model_functions[], kjtpy_train_functions[], kjtpy_gradient_functions[],
    kjtpy_vocabulary_functions[], kjtpy_propose_functions[], kjtpy_live_functions[],
    kjtpy_descriptor_functions[];
/* Only with libkjt-rank. */
extern const kjtpy_function kjtpy_rank_functions[], kjtpy_fit_functions[];

/* ---- Calling the library (call.c) ---- */

/* Whether a library call, given &call->err, succeeded. If not, an exception is set. */
#define KJTPY_OK(call, expression) (!PyErr_Occurred() && kjtpy_finish(call, expression))

/* The same without the GIL, so the expression must not touch Python. */
#define KJTPY_OK_UNLOCKED(call, expression)                                                                  \
    KJTPY_OK(call, ((call)->unlocked = PyEval_SaveThread(), expression))

bool kjtpy_finish(kjtpy_call *call, kjt_status status);

/* Both a TypeError and a ValueError. */
extern PyObject *kjtpy_wrong_type;

/* ---- Arguments (call.c). None gives zero, NULL or an absent array. ---- */

typedef struct kjtpy_names {
    const char *const *names;
    int64_t count;
} kjtpy_names;

/* Takes over a new reference, which may be NULL, until the function returns. */
PyObject *kjtpy_hold(kjtpy_call *call, PyObject *object);
/* Zeroed memory. */
void *kjtpy_scratch(kjtpy_call *call, int64_t count, size_t element_size);
/* A tuple of a sequence's items, or NULL. */
PyObject *kjtpy_items(kjtpy_call *call, PyObject *sequence, const char *what, int64_t *count);

int64_t kjtpy_int(PyObject *object, const char *what);
uint64_t kjtpy_seed(PyObject *object);
double kjtpy_float(PyObject *object);
const char *kjtpy_text(PyObject *object, const char *what);
const char *kjtpy_bytes(PyObject *object, const char *what, int64_t *size);
const char *kjtpy_path(kjtpy_call *call, PyObject *object);
kjtpy_names kjtpy_texts(kjtpy_call *call, PyObject *sequence, const char *what);

/* ---- Results (call.c) ---- */

/* Frees the text. */
PyObject *kjtpy_take_text(char *text);
PyObject *kjtpy_text_list(const char *const *names, int64_t count);
/* Takes over the item, which may be NULL. On failure it drops the list, and returns NULL. */
PyObject *kjtpy_append(PyObject *list, PyObject *item);

/* ---- Handles (call.c): capsules that own an object of the library ---- */

typedef enum kjtpy_kind {
    KJTPY_TENSOR,
    KJTPY_KEYED,
    KJTPY_TABLE,
    KJTPY_EBC,
    KJTPY_EC,
    KJTPY_WORKSPACE,
    KJTPY_SPEC,
    KJTPY_MODEL,
    KJTPY_READER,
    KJTPY_REQUEST,
    KJTPY_OPTIMIZER,
    KJTPY_GRADIENT,
    KJTPY_RANKER,
    KJTPY_SCORER,
    KJTPY_TRACKER,
    KJTPY_LIVE,
    KJTPY_SNAPSHOT,
} kjtpy_kind;

/* Takes over the object, even if it fails. */
PyObject *kjtpy_wrap(kjtpy_kind kind, void *object);
/* For an object that is another's, or None for NULL. */
PyObject *kjtpy_borrow(kjtpy_kind kind, const void *object);
void *kjtpy_unwrap(kjtpy_kind kind, PyObject *handle);
void *kjtpy_unwrap_optional(kjtpy_kind kind, PyObject *handle);
/* An array of pointers. */
void *kjtpy_unwrap_all(kjtpy_call *call, kjtpy_kind kind, PyObject *handles, int64_t *count);

/* Uninitialised memory and its owner, which the call holds. Unlike NumPy's, a large block starts on a cache
 * line, where the kernels can use streaming stores (blocks.c). */
PyObject *kjtpy_new_block(kjtpy_call *call, int64_t size, void **data);
/* The calling thread's workspace (lookup.c). */
kjt_workspace *kjtpy_workspace(kjtpy_call *call);
/* A matrix from the list for each of the collection's outputs, or NULL without either (model.c). */
const kjt_matrix *kjtpy_output_matrices(kjtpy_call *call, PyObject *list, const kjt_ec *ec, const char *what);
/* From an ebc, an ec, a spec, extras, and the keys and values of metadata (model.c). */
kjt_model_desc kjtpy_describe_model(kjtpy_call *call, PyObject *const *args);
/* From a spec, a prefix and whether to map (model.c). */
kjt_load_options kjtpy_describe_loading(PyObject *const *args);
/* From a path or bytes, then separator, quote, encoding, decimal and escape. The caller keeps the bytes alive
 * (reader.c). */
kjt_file_desc kjtpy_describe_file(kjtpy_call *call, PyObject *const *args);
/* From a list in which each name is followed by its bytes or its array (reader.c). */
const kjt_field *kjtpy_fields(kjtpy_call *call, PyObject *list, int64_t *count);
/* The stream in an Arrow capsule (exchange.c). */
struct ArrowArrayStream *kjtpy_stream(PyObject *capsule);

/* ---- NumPy arrays (arrays.c) ---- */

int kjtpy_import_numpy(void);

/* The buffer of an array of any type and strides, or NULL. */
const Py_buffer *kjtpy_buffer(kjtpy_call *call, PyObject *array, const char *what);
/* All elements of a contiguous array of any shape. */
kjt_array kjtpy_array(kjtpy_call *call, PyObject *array, const char *what);
/* The first count arrays of a list. Those that it lacks are absent. */
const kjt_array *kjtpy_arrays(kjtpy_call *call, PyObject *list, int64_t count, const char *what);
kjt_matrix kjtpy_matrix(kjtpy_call *call, PyObject *array, const char *what);
/* A caller's matrix for a lookup to write. uint16 stands for bfloat16. */
kjt_matrix kjtpy_out_matrix(kjtpy_call *call, PyObject *array);

/* A release context, for kjtpy_release, that keeps these arrays' memory in place. It needs a Py_INCREF once
 * the library has taken it. */
PyObject *kjtpy_lend(kjtpy_call *call, PyObject *const *arrays, int64_t count);
void kjtpy_release(void *loan);

/* Each returns NULL if an exception is set already. KJT_NONE stands for bytes, and cols < 0 for one
 * dimension.
 */
PyObject *kjtpy_view(PyObject *owner, kjt_matrix matrix, bool writable);
/* Uninitialised. Fills in the matrix's data. */
PyObject *kjtpy_new_array(kjtpy_call *call, kjt_matrix *matrix);
PyObject *kjtpy_copy(kjtpy_call *call, kjt_matrix matrix);

static inline kjt_matrix kjtpy_flat(kjt_array array)
{
    return kjt_matrix_of(array.type, (void *)array.data, array.count, -1);
}

#endif
