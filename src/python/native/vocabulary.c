/* Vocabularies. The caller keeps calls that change one apart from every other use of its table. */
#include "python/native/binding.h"

#include "embedding/growth.h"
#include "embedding/table_vocabulary.h"

static kjt_table *unwrap_table(kjtpy_call *call, PyObject *handle)
{
    kjt_table *table = kjtpy_unwrap(KJTPY_TABLE, handle);
    return KJTPY_OK(call, kjti_require_vocabulary(table, &call->err)) ? table : NULL;
}

static PyObject *ebc_admit(kjtpy_call *call, PyObject *const *args)
{
    const kjt_ebc *ebc = kjtpy_unwrap(KJTPY_EBC, args[0]);
    const kjt_tensor *batch = kjtpy_unwrap(KJTPY_TENSOR, args[1]);
    kjt_workspace *workspace = kjtpy_workspace(call);
    (void)KJTPY_OK_UNLOCKED(call, kjt_ebc_admit(ebc, batch, workspace, &call->err));
    Py_RETURN_NONE;
}

static PyObject *ec_admit(kjtpy_call *call, PyObject *const *args)
{
    const kjt_ec *ec = kjtpy_unwrap(KJTPY_EC, args[0]);
    const kjt_tensor *batch = kjtpy_unwrap(KJTPY_TENSOR, args[1]);
    kjt_workspace *workspace = kjtpy_workspace(call);
    (void)KJTPY_OK_UNLOCKED(call, kjt_ec_admit(ec, batch, workspace, &call->err));
    Py_RETURN_NONE;
}

/* ---- Looking inside ---- */

static PyObject *vocabulary_size(kjtpy_call *call, PyObject *const *args)
{
    const kjt_table *table = unwrap_table(call, args[0]);
    return table ? PyLong_FromLongLong(kjt_vocabulary_size(table)) : NULL;
}

static PyObject *vocabulary_seed(kjtpy_call *call, PyObject *const *args)
{
    const kjt_table *table = unwrap_table(call, args[0]);
    return table ? PyLong_FromUnsignedLongLong(table->desc.seed) : NULL;
}

static PyObject *vocabulary_ids(kjtpy_call *call, PyObject *const *args)
{
    const kjt_table *table = unwrap_table(call, args[0]);
    if (!table)
        return NULL;
    kjt_matrix ids = kjtpy_flat(kjt_i64(NULL, kjt_vocabulary_size(table)));
    PyObject *array = kjtpy_new_array(call, &ids);
    (void)KJTPY_OK_UNLOCKED(call, kjt_vocabulary_ids(table, ids.data, &call->err));
    return array;
}

static PyObject *vocabulary_rows(kjtpy_call *call, PyObject *const *args)
{
    const kjt_table *table = unwrap_table(call, args[0]);
    const kjt_array ids = kjtpy_array(call, args[1], "ids");
    kjt_workspace *workspace = kjtpy_workspace(call);
    if (!workspace)
        return NULL;
    kjt_matrix rows = kjtpy_flat(kjt_i64(NULL, ids.count));
    PyObject *array = kjtpy_new_array(call, &rows);
    (void)KJTPY_OK_UNLOCKED(call, kjt_vocabulary_rows(table, ids, workspace, rows.data, &call->err));
    return array;
}

/* ---- The stored form ---- */

static PyObject *vocabulary_store(kjtpy_call *call, PyObject *const *args)
{
    const kjt_table *table = unwrap_table(call, args[0]);
    if (!table || !KJTPY_OK_UNLOCKED(call, kjti_check_vocabulary(table, &call->err)))
        return NULL;
    kjti_vocabulary_bytes bytes;
    kjti_vocabulary_to_bytes(table->vocabulary, &bytes);
    kjt_matrix lines =
        kjt_matrix_of(KJT_I64, NULL, bytes.size / KJTI_CACHE_LINE, KJTI_CACHE_LINE / sizeof(int64_t));
    PyObject *array = kjtpy_new_array(call, &lines);
    if (array)
        kjti_join_runs(&bytes, lines.data);
    return array;
}

static PyObject *vocabulary_prepare(kjtpy_call *call, PyObject *const *args)
{
    kjt_table *table = unwrap_table(call, args[0]);
    const kjt_array words = kjtpy_array(call, args[1], "the vocabulary");
    const int64_t num_rows = kjtpy_int(args[2], "the number of rows");
    PyObject *loan = kjtpy_lend(call, &args[1], 1);
    kjt_table *stored = NULL;
    if (!table || !KJTPY_OK(call, kjti_require_writable(table, &call->err)) ||
        !KJTPY_OK(call, kjti_table_create_shape(&table->desc, &stored, &call->err)))
        return NULL;
    stored->release = kjtpy_release;
    stored->release_context = Py_NewRef(loan);
    const kjti_byte_run bytes = {words.data,
                                 words.type == KJT_I64 ? words.count * (int64_t)sizeof(int64_t) : 0};
    if (KJTPY_OK_UNLOCKED(call, kjti_borrow_vocabulary(stored, bytes, num_rows, &call->err)))
        (void)KJTPY_OK(call, kjti_reserve_replacement(table, stored, &call->err));
    return kjtpy_wrap(KJTPY_TABLE, stored);
}

static PyObject *vocabulary_replace(kjtpy_call *call, PyObject *const *args)
{
    kjt_table *table = unwrap_table(call, args[0]);
    const kjt_table *stored = unwrap_table(call, args[1]);
    const kjt_array reassigned = kjtpy_array(call, args[2], "rows");
    if (!table || PyErr_Occurred())
        return NULL;
    kjti_replace_vocabulary(table, stored);
    for (int64_t i = 0; i < reassigned.count; i++)
        kjti_tell_followers(table, &(kjti_row_change){kjt_int_at(reassigned, i)}, 1);
    Py_RETURN_NONE;
}

const kjtpy_function kjtpy_vocabulary_functions[] = {
    {"ebc_admit", ebc_admit, 2},
    {"ec_admit", ec_admit, 2},
    {"vocabulary_size", vocabulary_size, 1},
    {"vocabulary_seed", vocabulary_seed, 1},
    {"vocabulary_ids", vocabulary_ids, 1},
    {"vocabulary_rows", vocabulary_rows, 2},
    {"vocabulary_store", vocabulary_store, 1},
    {"vocabulary_prepare", vocabulary_prepare, 3},
    {"vocabulary_replace", vocabulary_replace, 3},
    {NULL, NULL, 0},
};
