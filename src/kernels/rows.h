/* A table as the kernels see it.
 *
 * To add a row format:
 * 1. Append it to kjt_row_format in kjt/modes.h, and describe it here.
 * 2. Give each instruction set's file a vec_load_ function, and add the format to load_elements and
 *    FOR_EACH_SHAPE in kernels/template.h. That makes all of its pooling and sequence loops.
 * 3. Store it in embedding/row_format.c. A format without a scale can train, so also give it to store in
 *    kernels/train.c.
 * 4. Name it in spec/spec.c, cli/quantize.c and Python's DataType, in the order of the enum. A float format
 *    also needs its safetensors type in model/model.h and model/match.c, its tolerance in model/verify.c,
 *    and its dtype in _tables.py.
 * 5. Decode it in tests/kernels/reference.c, which the kernel tests compare with bit for bit. Record the new
 *    names, and add it to docs/formats.md and docs/spec.md.
 */
#ifndef KJTI_ROWS_H
#define KJTI_ROWS_H

#include <kjt/core.h>
#include <kjt/modes.h>

enum {
    KJTI_NUM_FORMATS = KJT_ROW_INT2 + 1
};

typedef struct kjti_rows {
    const uint8_t *data;
    int64_t num_rows;
    int64_t dim;
    int64_t stride;        /* in bytes, like the next three */
    int64_t size;          /* of a row without its padding */
    int64_t codes_offset;  /* where a row's elements begin */
    int64_t params_offset; /* where an integer row has its scale, then its bias */
    int64_t padding;       /* the row that pooling leaves out, or -1 */
    kjt_row_format format;
    kjt_bad_id_policy bad_ids;
    bool fp32_params;
    const struct kjti_overlay *overlay; /* of a live model. Ids are redirected before a kernel sees them */
} kjti_rows;

static inline int64_t kjti_element_bits(kjt_row_format format)
{
    switch (format) {
    case KJT_ROW_FP32: return 32;
    case KJT_ROW_FP16:
    case KJT_ROW_BF16: return 16;
    case KJT_ROW_INT8: return 8;
    case KJT_ROW_INT4: return 4;
    case KJT_ROW_INT2: return 2;
    }
    return 0;
}

/* Whether rows hold integer codes, with a scale and a bias. */
static inline bool kjti_is_quantised(kjt_row_format format)
{
    switch (format) {
    case KJT_ROW_FP32:
    case KJT_ROW_FP16:
    case KJT_ROW_BF16: return false;
    case KJT_ROW_INT8:
    case KJT_ROW_INT4:
    case KJT_ROW_INT2: return true;
    }
    return false;
}

static inline bool kjti_is_bad_id(const kjti_rows *rows, int64_t id)
{
    return (uint64_t)id >= (uint64_t)rows->num_rows;
}

/* The row that a bad id reads, or -1 for none. Under the error policy that is none too: whether the id is an
 * error depends on whether a sample uses its bag, which kernels do not know. */
static inline int64_t kjti_row_for_bad_id(const kjti_rows *rows, int64_t id)
{
    if (rows->bad_ids != KJT_BAD_ID_MODULO)
        return rows->bad_ids == KJT_BAD_ID_ROW_ZERO ? 0 : -1;
    const int64_t remainder = id % rows->num_rows;
    return remainder < 0 ? remainder + rows->num_rows : remainder;
}

/* Starts loading a byte. Prefetches never fault, so it need not exist. */
static inline void kjti_prefetch(const void *base, int64_t byte)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic outside an object would be undefined */
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)byte));
}

static inline void kjti_prefetch_bytes(const void *base, int64_t size)
{
    for (int64_t byte = 0; byte < size; byte += 64)
        kjti_prefetch(base, byte);
    kjti_prefetch(base, size - 1);
}

static inline void kjti_prefetch_row(const kjti_rows *rows, int64_t row)
{
    kjti_prefetch_bytes(rows->data + row * rows->stride, rows->size);
}

#endif
