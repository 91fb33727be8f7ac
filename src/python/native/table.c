/* Tables, and the lookups that need no collection. */
#include "python/native/binding.h"

#include "embedding/cold.h"

/* Points the description at a matrix of any element type, whose rows may lie apart. */
static const Py_buffer *describe_rows(kjtpy_call *call, PyObject *array, kjt_table_desc *desc)
{
    const Py_buffer *rows = kjtpy_buffer(call, array, "weight");
    if (!rows)
        return NULL;
    if (rows->ndim != 2 || rows->strides[1] != rows->itemsize || rows->strides[0] < 0 ||
        (rows->strides[0] == 0 && rows->len > 0)) {
        PyErr_Format(PyExc_ValueError, "weight must be a matrix with contiguous rows");
        return NULL;
    }
    desc->data = rows->buf;
    desc->row_stride = rows->strides[0];
    desc->flags |= rows->readonly ? 0 : KJT_TABLE_WRITABLE;
    return rows;
}

/* The library cannot know how much memory lies behind data. TorchRec pads rows to 16 bytes. */
static void check_extent(const kjt_table *table, const Py_buffer *rows)
{
    const long long size = rows->shape[1] * rows->itemsize;
    const bool padded = rows->itemsize == 1 && size > table->rows.size && size % 16 == 0;
    if (rows->shape[0] != table->rows.num_rows || (size != table->rows.size && !padded))
        PyErr_Format(PyExc_ValueError,
                     "table '%s' has %lld rows of %lld bytes, but its weight has %zd of %lld",
                     table->desc.name, (long long)table->rows.num_rows, (long long)table->rows.size,
                     rows->shape[0], size);
}

/* From None, or five settings in the order of their fields. */
static const kjt_vocabulary_desc *describe_vocabulary(kjtpy_call *call, PyObject *settings, PyObject *ids,
                                                      kjt_vocabulary_desc *desc)
{
    int64_t count = 0;
    PyObject *items = kjtpy_items(call, settings, "vocabulary", &count);
    if (count != 5)
        return NULL;
    *desc = (kjt_vocabulary_desc){
        .struct_size = sizeof *desc,
        .min_count = kjtpy_int(PyTuple_GET_ITEM(items, 0), "min_count"),
        .unknown = (kjt_unknown_policy)kjtpy_int(PyTuple_GET_ITEM(items, 1), "unknown"),
        .eviction = (kjt_eviction)kjtpy_int(PyTuple_GET_ITEM(items, 2), "eviction"),
        .unknown_rows = kjtpy_int(PyTuple_GET_ITEM(items, 3), "unknown_rows"),
        .max_age = kjtpy_int(PyTuple_GET_ITEM(items, 4), "max_age"),
        .ids = kjtpy_array(call, ids, "ids"),
    };
    return desc;
}

static PyObject *table_create(kjtpy_call *call, PyObject *const *args)
{
    const kjtpy_names features = kjtpy_texts(call, args[3], "feature_names");
    kjt_table_desc desc = {
        .struct_size = sizeof desc,
        .name = kjtpy_text(args[0], "name"),
        .num_embeddings = kjtpy_int(args[1], "num_embeddings"),
        .embedding_dim = kjtpy_int(args[2], "embedding_dim"),
        .feature_names = features.names,
        .num_features = features.count,
        .pooling = (kjt_pooling)kjtpy_int(args[4], "pooling"),
        .bad_ids = (kjt_bad_id_policy)kjtpy_int(args[5], "bad_ids"),
        .padding_idx = kjtpy_int(args[6], "padding_idx"),
        .format = (kjt_row_format)kjtpy_int(args[7], "data_type"),
        .layout = (kjt_row_layout)kjtpy_int(args[8], "layout"),
        .seed = kjtpy_seed(args[9]),
        .init_min = (float)kjtpy_float(args[10]),
        .init_max = (float)kjtpy_float(args[11]),
        .flags = (args[6] != Py_None ? KJT_TABLE_PADDING : 0) |
                 (args[10] != Py_None ? KJT_TABLE_INIT_MIN : 0) |
                 (args[11] != Py_None ? KJT_TABLE_INIT_MAX : 0),
    };
    kjt_vocabulary_desc vocabulary;
    desc.vocabulary = describe_vocabulary(call, args[13], args[14], &vocabulary);
    /* With a vocabulary, rows would be copied before their extent could be checked. */
    const Py_buffer *rows = desc.vocabulary ? NULL : describe_rows(call, args[12], &desc);
    if (rows) {
        desc.release = kjtpy_release;
        desc.release_context = kjtpy_lend(call, &args[12], 1);
    }
    kjt_table *table = NULL;
    if (!KJTPY_OK_UNLOCKED(call, kjt_table_create(&desc, &table, &call->err)))
        return NULL;
    Py_XINCREF(desc.release_context);
    if (rows)
        check_extent(table, rows);
    return kjtpy_wrap(KJTPY_TABLE, table);
}

/* Only for a table that owns its rows, or a model's: the last of a borrowed table's may lack its padding. */
static PyObject *table_bytes(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_table *table = kjtpy_unwrap(KJTPY_TABLE, args[0]);
    if (!table)
        return NULL;
    const kjt_table_desc *desc = kjt_table_describe(table);
    return kjtpy_view(
        args[0], kjt_matrix_of(KJT_NONE, (void *)desc->data, kjt_table_num_rows(table), desc->row_stride),
        desc->flags & KJT_TABLE_WRITABLE);
}

static PyObject *table_mark_mapped(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    kjt_table *table = kjtpy_unwrap(KJTPY_TABLE, args[0]);
    if (table)
        kjti_mark_mapped(table);
    Py_RETURN_NONE;
}

static PyObject *table_num_rows(kjtpy_call *call, PyObject *const *args)
{
    (void)call;
    const kjt_table *table = kjtpy_unwrap(KJTPY_TABLE, args[0]);
    return table ? PyLong_FromLongLong(kjt_table_num_rows(table)) : NULL;
}

static PyObject *table_read(kjtpy_call *call, PyObject *const *args)
{
    const kjt_table *table = kjtpy_unwrap(KJTPY_TABLE, args[0]);
    if (!table)
        return NULL;
    kjt_matrix out = kjt_matrix_f32(NULL, table->rows.num_rows, table->rows.dim);
    PyObject *array = kjtpy_new_array(call, &out);
    (void)KJTPY_OK_UNLOCKED(call, kjt_table_read_rows(table, 0, out, &call->err));
    return array;
}

static PyObject *table_write(kjtpy_call *call, PyObject *const *args)
{
    kjt_table *table = kjtpy_unwrap(KJTPY_TABLE, args[0]);
    const kjt_matrix rows = kjtpy_matrix(call, args[1], "weight");
    (void)KJTPY_OK_UNLOCKED(call, kjt_table_write_rows(table, 0, rows, &call->err));
    Py_RETURN_NONE;
}

/* ---- PyTorch's functions. Their first five arguments are weight, format, ids, max_norm and norm_type. ----
 */

static kjt_table *borrow_table(kjtpy_call *call, PyObject *const *args, kjt_array ids)
{
    kjt_table_desc desc = {
        .struct_size = sizeof desc,
        .name = "weight",
        .format = (kjt_row_format)kjtpy_int(args[1], "format"),
    };
    const double max_norm = kjtpy_float(args[3]);
    const double p = kjtpy_float(args[4]);
    const Py_buffer *rows = describe_rows(call, args[0], &desc);
    if (rows) {
        desc.num_embeddings = rows->shape[0];
        desc.embedding_dim = rows->shape[1];
    }
    kjt_table *table = NULL;
    if (!KJTPY_OK(call, kjt_table_create(&desc, &table, &call->err)) ||
        !kjtpy_hold(call, kjtpy_wrap(KJTPY_TABLE, table)) || !rows)
        return NULL;
    check_extent(table, rows);
    if (args[3] != Py_None)
        (void)KJTPY_OK_UNLOCKED(call, kjt_table_renorm(table, ids, max_norm, p, &call->err));
    return PyErr_Occurred() ? NULL : table;
}

static PyObject *embedding(kjtpy_call *call, PyObject *const *args)
{
    const kjt_array ids = kjtpy_array(call, args[2], "input");
    const kjt_table *table = borrow_table(call, args, ids);
    if (!table)
        return NULL;
    kjt_matrix out = kjt_matrix_f32(NULL, ids.count, table->rows.dim);
    PyObject *array = kjtpy_new_array(call, &out);
    kjt_workspace *workspace = kjtpy_workspace(call);
    (void)KJTPY_OK_UNLOCKED(call, kjt_embedding(table, ids, workspace, out, &call->err));
    return array;
}

static PyObject *embedding_bag(kjtpy_call *call, PyObject *const *args)
{
    const bool has_last = args[9] == Py_True;
    const kjt_bags_desc bags = {
        .struct_size = sizeof bags,
        .ids = kjtpy_array(call, args[2], "input"),
        .offsets = kjtpy_array(call, args[5], "offsets"),
        .bag_size = kjtpy_int(args[6], "bag_size"),
        .mode = (kjt_pooling)kjtpy_int(args[7], "mode"),
        .per_sample_weights = kjtpy_array(call, args[8], "per_sample_weights"),
        .padding_idx = kjtpy_int(args[10], "padding_idx"),
        .flags = (has_last ? KJT_BAGS_INCLUDE_LAST_OFFSET : 0) | (args[10] != Py_None ? KJT_BAGS_PADDING : 0),
    };
    const kjt_table *table = borrow_table(call, args, bags.ids);
    if (!table)
        return NULL;
    const int64_t num_bags =
        bags.bag_size > 0 ? bags.ids.count / bags.bag_size : bags.offsets.count - has_last;
    kjt_matrix out = kjt_matrix_f32(NULL, kjti_max(num_bags, 0), table->rows.dim);
    PyObject *array = kjtpy_new_array(call, &out);
    kjt_workspace *workspace = kjtpy_workspace(call);
    (void)KJTPY_OK_UNLOCKED(call, kjt_embedding_bag(table, &bags, workspace, out, &call->err));
    return array;
}

static PyObject *check_room(kjtpy_call *call, PyObject *const *args)
{
    const int64_t bytes = kjtpy_int(args[0], "the size");
    return KJTPY_OK(call, kjti_check_memory(bytes, "the tables", &call->err)) ? Py_NewRef(Py_None) : NULL;
}

const kjtpy_function kjtpy_table_functions[] = {
    {"check_room", check_room, 1},         {"table_create", table_create, 15},
    {"table_bytes", table_bytes, 1},       {"table_mark_mapped", table_mark_mapped, 1},
    {"table_num_rows", table_num_rows, 1}, {"table_read", table_read, 1},
    {"table_write", table_write, 2},       {"embedding", embedding, 5},
    {"embedding_bag", embedding_bag, 11},  {NULL, NULL, 0},
};
