/* Rankers and scorers. Callers keep each scorer to one thread at a time. */
#include "python/native/binding.h"

#include <math.h>

#include <kjt/ranker.h>

#include "core/memory.h"

static PyObject *ranker_create(kjtpy_call *call, PyObject *const *args)
{
    kjt_live *live = kjtpy_unwrap(KJTPY_LIVE, args[0]);
    kjt_ranker *ranker = NULL;
    (void)KJTPY_OK_UNLOCKED(call, kjt_ranker_create_live(live, &ranker, &call->err));
    return kjtpy_wrap(KJTPY_RANKER, ranker);
}

static PyObject *ranker_describe(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_ranker *ranker = kjtpy_unwrap(KJTPY_RANKER, args[0]);
    if (!ranker)
        return NULL;
    return Py_BuildValue("sN", kjt_network_name(kjt_ranker_network(ranker)),
                         PyBool_FromLong(kjt_ranker_gives_probabilities(ranker)));
}

static PyObject *scorer_create(kjtpy_call *call, PyObject *const *args)
{
    const kjt_ranker *ranker = kjtpy_unwrap(KJTPY_RANKER, args[0]);
    const int64_t threads = kjtpy_int(args[1], "threads");
    kjt_scorer *scorer = NULL;
    (void)KJTPY_OK(call, kjt_scorer_create(ranker, threads, &scorer, &call->err));
    return kjtpy_wrap(KJTPY_SCORER, scorer);
}

static PyObject *scorer_missing_keys(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_scorer *scorer = kjtpy_unwrap(KJTPY_SCORER, args[0]);
    return scorer ? PyLong_FromLongLong(kjt_scorer_missing_keys(scorer, kjtpy_int(args[1], "join"))) : NULL;
}

static PyObject *scorer_strange_ids(kjtpy_call *call, PyObject *const *args)
{
    const kjt_scorer *scorer = kjtpy_unwrap(KJTPY_SCORER, args[0]);
    if (!scorer)
        return NULL;
    return Py_BuildValue("NN", kjtpy_copy(call, kjtpy_flat(kjt_scorer_unknown_ids(scorer))),
                         kjtpy_copy(call, kjtpy_flat(kjt_scorer_bad_ids(scorer))));
}

/* ---- Columns. Each reader is false if an item is not of its kind. None is an empty cell. ---- */

static bool read_integer(PyObject *item, int64_t *integer)
{
    int overflow = 1;
    if (PyLong_Check(item))
        *integer = PyLong_AsLongLongAndOverflow(item, &overflow);
    return !overflow;
}

static bool read_integers(kjtpy_call *call, PyObject *const *items, int64_t count, kjt_column *column)
{
    int64_t *values = kjtpy_scratch(call, count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        if (!values || !read_integer(items[i], &values[i]))
            return false;
    column->values = kjt_i64(values, count);
    return true;
}

static bool read_texts(kjtpy_call *call, PyObject *const *items, int64_t count, kjt_column *column)
{
    const char **texts = kjtpy_scratch(call, count, sizeof *texts);
    for (int64_t i = 0; texts && i < count; i++) {
        Py_ssize_t size = 0;
        if (items[i] != Py_None &&
            (!PyUnicode_Check(items[i]) || !(texts[i] = PyUnicode_AsUTF8AndSize(items[i], &size)) ||
             strlen(texts[i]) != (size_t)size))
            return false;
    }
    column->texts = texts;
    return texts;
}

/* Also the integers among them that a double holds. */
static bool read_floats(kjtpy_call *call, PyObject *const *items, int64_t count, kjt_column *column)
{
    const int64_t most_exact = INT64_C(1) << 53;
    double *values = kjtpy_scratch(call, count, sizeof *values);
    for (int64_t i = 0, integer = 0; values && i < count; i++) {
        if (items[i] == Py_None || PyFloat_Check(items[i]))
            values[i] = items[i] == Py_None ? NAN : PyFloat_AS_DOUBLE(items[i]);
        else if (read_integer(items[i], &integer) && -most_exact < integer && integer < most_exact)
            values[i] = (double)integer;
        else
            return false;
    }
    column->values = kjt_f64(values, count);
    return values;
}

static bool is_list(PyObject *item)
{
    return PyList_Check(item) || PyTuple_Check(item);
}

static bool read_lists(kjtpy_call *call, PyObject *const *items, int64_t count, kjt_column *column)
{
    int64_t *offsets = kjtpy_scratch(call, count + 1, sizeof *offsets);
    PyObject *flat = offsets ? kjtpy_hold(call, PyList_New(0)) : NULL;
    for (int64_t i = 0; flat && i < count; i++) {
        if (items[i] != Py_None &&
            (!is_list(items[i]) || PyList_SetSlice(flat, offsets[i], offsets[i], items[i]) != 0))
            return false;
        offsets[i + 1] = PyList_GET_SIZE(flat);
    }
    column->offsets = kjt_i64(offsets, count + 1);
    return flat && read_integers(call, PySequence_Fast_ITEMS(flat), offsets[count], column);
}

/* A matrix has a list in each row. */
static void read_array(kjtpy_call *call, PyObject *array, kjt_column *column)
{
    const Py_buffer *buffer = kjtpy_buffer(call, array, "a column");
    const bool is_doubles = buffer && buffer->format[0] == 'd' && PyBuffer_IsContiguous(buffer, 'C');
    column->values = is_doubles ? kjt_f64(buffer->buf, buffer->len / buffer->itemsize)
                                : kjtpy_array(call, array, "a column");
    int64_t *offsets =
        buffer && buffer->ndim == 2 ? kjtpy_scratch(call, buffer->shape[0] + 1, sizeof *offsets) : NULL;
    if (!offsets)
        return;
    for (int64_t i = 0; i <= buffer->shape[0]; i++)
        offsets[i] = i * buffer->shape[1];
    column->offsets = kjt_i64(offsets, buffer->shape[0] + 1);
}

static bool read_column(kjtpy_call *call, PyObject *given, int64_t num_samples, kjt_column *column)
{
    if (!is_list(given)) {
        read_array(call, given, column);
        return true;
    }
    int64_t count = 0;
    PyObject *tuple = kjtpy_items(call, given, "a column", &count);
    if (!tuple || count != num_samples)
        return false;
    PyObject *const *items = PySequence_Fast_ITEMS(tuple);
    return read_integers(call, items, count, column) || read_texts(call, items, count, column) ||
           read_floats(call, items, count, column) || read_lists(call, items, count, column);
}

/* ---- Ranking ---- */

/* Without k, all scores and no positions. */
typedef struct ranking {
    int64_t k;
    kjt_matrix positions;
    kjt_matrix scores;
    PyObject *result;
} ranking;

static ranking new_ranking(kjtpy_call *call, PyObject *k, int64_t count)
{
    ranking made = {.k = k == Py_None ? count : kjti_min(kjtpy_int(k, "k"), count)};
    made.positions = kjtpy_flat(kjt_i64(NULL, kjti_max(made.k, 0)));
    made.scores = kjtpy_flat(kjt_f32(NULL, kjti_max(made.k, 0)));
    if (PyErr_Occurred())
        return made;
    PyObject *positions = k == Py_None ? Py_NewRef(Py_None) : kjtpy_new_array(call, &made.positions);
    made.result = Py_BuildValue("NN", positions, kjtpy_new_array(call, &made.scores));
    return made;
}

static PyObject *scorer_rank_columns(kjtpy_call *call, PyObject *const *args)
{
    kjt_scorer *scorer = kjtpy_unwrap(KJTPY_SCORER, args[0]);
    kjt_query query = {.struct_size = sizeof query, .num_candidates = kjtpy_int(args[3], "count")};
    query.shared = kjtpy_fields(call, args[1], &query.num_shared);
    PyObject *items = kjtpy_items(call, args[2], "columns", &query.num_columns);
    query.num_columns /= 2;
    kjt_column *columns = kjtpy_scratch(call, query.num_columns, sizeof *columns);
    for (int64_t c = 0; columns && c < query.num_columns; c++) {
        columns[c].name = kjtpy_text(PyTuple_GET_ITEM(items, 2 * c), "a field's name");
        if (!read_column(call, PyTuple_GET_ITEM(items, 2 * c + 1), query.num_candidates, &columns[c]))
            Py_RETURN_NONE;
    }
    query.columns = columns;
    const ranking out = new_ranking(call, args[4], query.num_candidates);
    (void)KJTPY_OK_UNLOCKED(
        call, args[4] == Py_None
                  ? kjt_scorer_score(scorer, &query, out.scores.data, &call->err)
                  : kjt_scorer_top_k(scorer, &query, out.k, out.positions.data, out.scores.data, &call->err));
    return out.result;
}

static PyObject *scorer_rank_batch(kjtpy_call *call, PyObject *const *args)
{
    kjt_scorer *scorer = kjtpy_unwrap(KJTPY_SCORER, args[0]);
    const kjt_tensor *batch = kjtpy_unwrap(KJTPY_TENSOR, args[1]);
    const kjt_matrix dense = kjtpy_matrix(call, args[2], "dense");
    const ranking out = new_ranking(call, args[3], batch ? kjt_tensor_batch_size(batch) : 0);
    (void)KJTPY_OK_UNLOCKED(
        call, args[3] == Py_None ? kjt_scorer_score_batch(scorer, batch, dense, out.scores.data, &call->err)
                                 : kjt_scorer_top_k_batch(scorer, batch, dense, out.k, out.positions.data,
                                                          out.scores.data, &call->err));
    return out.result;
}

const kjtpy_function kjtpy_rank_functions[] = {
    {"ranker_create", ranker_create, 1},           {"ranker_describe", ranker_describe, 1},
    {"scorer_create", scorer_create, 2},           {"scorer_missing_keys", scorer_missing_keys, 2},
    {"scorer_strange_ids", scorer_strange_ids, 1}, {"scorer_rank_columns", scorer_rank_columns, 5},
    {"scorer_rank_batch", scorer_rank_batch, 4},   {NULL, NULL, 0},
};
