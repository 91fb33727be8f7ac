/* Checks on the typed views that callers pass. */
#ifndef KJTI_ARRAY_H
#define KJTI_ARRAY_H

#include <kjt/core.h>

/* Sets of types. */
enum {
    KJTI_ABSENT = 1 << KJT_NONE,
    KJTI_INTEGERS = 1 << KJT_I32 | 1 << KJT_I64,
    KJTI_FLOATS = 1 << KJT_F32,
    KJTI_HALVES = 1 << KJT_F16 | 1 << KJT_BF16,
    KJTI_NUMBERS = KJTI_INTEGERS | KJTI_FLOATS,
};

static inline int64_t kjti_type_size(kjt_type type)
{
    return type == KJT_I64 || type == KJT_U64 || type == KJT_F64 ? 8
           : type == KJT_F16 || type == KJT_BF16                 ? 2
                                                                 : 4;
}

/* Stores into an integer array of either width. */
static inline void kjti_set_int(void *data, kjt_type type, int64_t index, int64_t value)
{
    if (type == KJT_I64)
        ((int64_t *)data)[index] = value;
    else
        ((int32_t *)data)[index] = (int32_t)value;
}

/* A pointer bytes further on. Empty arrays may be NULL, to which C lets nothing be added, not even 0. */
static inline void *kjti_advance(const void *data, int64_t bytes)
{
    return data ? (char *)data + bytes : NULL;
}

/* Columns [first, first + count) of a matrix. */
static inline kjt_matrix kjti_columns(kjt_matrix matrix, int64_t first, int64_t count)
{
    matrix.data = kjti_advance(matrix.data, first * kjti_type_size(matrix.type));
    matrix.cols = count;
    return matrix;
}

const char *kjti_type_name(kjt_type type);

kjt_status kjti_check_type(kjt_type type, unsigned allowed, const char *what, kjt_error *err);
kjt_status kjti_check_array(kjt_array array, unsigned allowed, const char *what, kjt_error *err);
kjt_status kjti_check_matrix(kjt_matrix matrix, unsigned allowed, const char *what, kjt_error *err);

/* A float matrix of exactly this shape. */
kjt_status kjti_check_shape(kjt_matrix matrix, int64_t rows, int64_t cols, const char *what, kjt_error *err);

/* The same, of one of these types. */
kjt_status kjti_check_typed_shape(kjt_matrix matrix, unsigned allowed, int64_t rows, int64_t cols,
                                  const char *what, kjt_error *err);

/* An integer array whose elements all lie in [low, end). */
kjt_status kjti_check_indices(kjt_array indices, int64_t low, int64_t end, const char *what, kjt_error *err);

/* An integer array of sizes, none negative, and their sum. */
kjt_status kjti_sum_sizes(kjt_array sizes, const char *what, int64_t *sum, kjt_error *err);

#endif
