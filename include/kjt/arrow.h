/* Tensors from and to the Arrow C data interface, with no Arrow library. docs/arrow.md has the rules. To read
 * a stream through a spec, strings included, see kjt_reader_open_arrow in <kjt/reader.h>.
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
 * are if they already lie as a tensor's do. */
kjt_status kjt_tensor_from_arrow(const kjt_arrow_desc *desc, kjt_tensor **tensor, kjt_error *err);

/* A record batch with a list column for each key, which is dictionary-encoded if the tensor has inverse
 * indices. Nothing is copied: the array keeps the tensor alive, so you may free it, but values that the
 * tensor borrows must last, unchanged, until the array is released. Release both structs, on any thread. */
kjt_status kjt_tensor_to_arrow(const kjt_tensor *tensor, struct ArrowSchema *schema, struct ArrowArray *array,
                               kjt_error *err);

#ifdef __cplusplus
}
#endif

#endif
