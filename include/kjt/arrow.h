/* Tensors from and to the Arrow C data interface, with no Arrow library. To read a stream through a spec,
 * strings included, see kjt_reader_open_arrow in <kjt/reader.h>.
 *
 * Each row is a sample, and each cell a bag. A column may hold:
 * - integers, booleans, bool8 or floats of any width; and through a spec, strings or binary (plain, large,
 *   views or of fixed size), decimals, timestamps and dates;
 * - lists (plain, large or of fixed size) of those; or without a spec, of fixed-size lists, which are
 *   entries of that width;
 * - lists of structs with two fields, one named "weight"; or maps, whose values weigh their keys.
 *
 * Values and whole lists may be dictionary-encoded, and any level may be a slice. Other types are refused by
 * name if a call needs the column. A null row or list is an empty bag, and a null item is left out, but a
 * null weight or a null inside an entry is an error. A float can be an id if it is whole and below 2^53 in
 * magnitude (2^24 for narrower floats), and NaN is then no id.
 *
 * Counts, offsets and indices are checked. The interface gives no sizes of buffers, so those are trusted.
 */
#ifndef KJT_ARROW_H
#define KJT_ARROW_H

#include <kjt/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The Arrow specification fixes these structs and their guards, so other projects' copies can coexist. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};

#endif

enum {
    KJT_ARROW_NO_ROWS = 2, /* for a stream that ended at once: checks the schema, and takes no array */
};

typedef struct kjt_arrow_desc {
    size_t struct_size;
    const struct ArrowSchema *schema; /* stays yours */
    /* A record batch, whose columns become keys, or any other array, as one column. On success kjt takes it
     * over, marks your struct released, and releases it once nothing uses it. On failure it stays yours. */
    struct ArrowArray *array;

    /* The columns to take, by exact name. Default: all. One key gives a lone array that name. */
    const char *const *keys;
    int64_t num_keys;
    const char *const *weight_columns; /* optional: for each of keys, the column of its weights, or NULL */

    kjt_type type;  /* of the values. Default: the one that suits the columns */
    uint32_t flags; /* KJT_TENSOR_COPY, KJT_ARROW_NO_ROWS */
} kjt_arrow_desc;

/* Each row is a sample, and a dictionary of lists gives inverse indices. Values and weights stay where they
 * are if they already lie as a tensor's do.
 *
 * That is: end to end over the keys, aligned, of the tensor's type, and with no null item or dictionary of
 * values. By default values are int32 if every column fits, int64 for other integers and fp32 for floats;
 * set type to mix those, or to read floats as ids. If any key has weights, the others get ones. A key with a
 * column of weights gets no inverse indices.
 */
kjt_status kjt_tensor_from_arrow(const kjt_arrow_desc *desc, kjt_tensor **tensor, kjt_error *err);

/* A record batch with a list column for each key, which is dictionary-encoded if the tensor has inverse
 * indices. Nothing is copied: the array keeps the tensor alive, so you may free it, but values that the
 * tensor borrows must last, unchanged, until the array is released. Release both structs, on any thread.
 *
 * A column is large_list<T>, where T is a fixed_size_list for a width above 1, inside struct<value, weight>
 * if there are weights. Unequal strides without inverse indices are refused. To write Parquet, which has no
 * dictionaries of lists, expand the tensor first.
 */
kjt_status kjt_tensor_to_arrow(const kjt_tensor *tensor, struct ArrowSchema *schema, struct ArrowArray *array,
                               kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
