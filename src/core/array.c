#include "core/array.h"

#include "core/error.h"
#include "core/memory.h"

const char *kjti_type_name(kjt_type type)
{
    switch (type) {
    case KJT_NONE: return "absent";
    case KJT_I32: return "int32";
    case KJT_I64: return "int64";
    case KJT_F32: return "float32";
    case KJT_U64: return "uint64";
    case KJT_F64: return "float64";
    case KJT_F16: return "float16";
    case KJT_BF16: return "bfloat16";
    }
    return "of an unknown type";
}

kjt_status kjti_check_type(kjt_type type, unsigned allowed, const char *what, kjt_error *err)
{
    if ((unsigned)type <= KJT_F64 && (allowed & 1U << type))
        return KJT_OK;
    const char *wanted = allowed & KJTI_HALVES        ? "float32, float16 or bfloat16"
                         : !(allowed & KJTI_INTEGERS) ? "float32"
                         : allowed & KJTI_FLOATS      ? "int32, int64 or float32"
                                                      : "int32 or int64";
    return kjti_fail(err, KJT_ERR_INVALID, "%s must be %s, not %s", what, wanted, kjti_type_name(type));
}

static kjt_status check_data(const void *data, kjt_type type, const char *what, kjt_error *err)
{
    if (!data)
        return kjti_fail(err, KJT_ERR_INVALID, "%s has elements, but its data is NULL", what);
    if ((uintptr_t)data & (uintptr_t)(kjti_type_size(type) - 1))
        return kjti_fail(err, KJT_ERR_INVALID, "%s is not aligned for %s", what, kjti_type_name(type));
    return KJT_OK;
}

kjt_status kjti_check_array(kjt_array array, unsigned allowed, const char *what, kjt_error *err)
{
    KJTI_TRY(kjti_check_type(array.type, allowed, what, err));
    if (array.count == 0)
        return KJT_OK;
    if (array.type == KJT_NONE)
        return kjti_fail(err, KJT_ERR_INVALID, "%s has a count but no type", what);
    if (array.count < 0 || array.count > KJT_MAX_COUNT)
        return kjti_fail(err, array.count < 0 ? KJT_ERR_INVALID : KJT_ERR_LIMIT,
                         "%s has a count of %" PRId64 ", outside [0, 2^48]", what, array.count);
    return check_data(array.data, array.type, what, err);
}

kjt_status kjti_check_matrix(kjt_matrix matrix, unsigned allowed, const char *what, kjt_error *err)
{
    KJTI_TRY(kjti_check_type(matrix.type, allowed, what, err));
    if (matrix.rows < 0 || matrix.cols < 0 || matrix.stride < matrix.cols)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "%s is %" PRId64 " x %" PRId64 " with stride %" PRId64
                         "; sizes cannot be negative, nor the stride below the columns",
                         what, matrix.rows, matrix.cols, matrix.stride);
    if (kjti_mul(kjti_max(matrix.rows, 1), kjti_max(matrix.stride, 1)) > KJT_MAX_COUNT)
        return kjti_fail(err, KJT_ERR_LIMIT, "%s spans more than 2^48 elements", what);
    return matrix.rows == 0 || matrix.cols == 0 ? KJT_OK : check_data(matrix.data, matrix.type, what, err);
}

kjt_status kjti_check_shape(kjt_matrix matrix, int64_t rows, int64_t cols, const char *what, kjt_error *err)
{
    return kjti_check_typed_shape(matrix, KJTI_FLOATS, rows, cols, what, err);
}

kjt_status kjti_check_typed_shape(kjt_matrix matrix, unsigned allowed, int64_t rows, int64_t cols,
                                  const char *what, kjt_error *err)
{
    KJTI_TRY(kjti_check_matrix(matrix, allowed, what, err));
    if (matrix.rows != rows || matrix.cols != cols)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "%s is %" PRId64 " x %" PRId64 ", but must be %" PRId64 " x %" PRId64, what,
                         matrix.rows, matrix.cols, rows, cols);
    return KJT_OK;
}

kjt_status kjti_check_indices(kjt_array indices, int64_t low, int64_t end, const char *what, kjt_error *err)
{
    KJTI_TRY(kjti_check_array(indices, KJTI_INTEGERS, what, err));
    for (int64_t i = 0; i < indices.count; i++) {
        const int64_t index = kjt_int_at(indices, i);
        if (index < low || index >= end)
            return kjti_fail(err, KJT_ERR_RANGE,
                             "%s[%" PRId64 "] is %" PRId64 ", outside [%" PRId64 ", %" PRId64 ")", what, i,
                             index, low, end);
    }
    return KJT_OK;
}

kjt_status kjti_sum_sizes(kjt_array sizes, const char *what, int64_t *sum, kjt_error *err)
{
    KJTI_TRY(kjti_check_array(sizes, KJTI_INTEGERS, what, err));
    int64_t total = 0;
    for (int64_t i = 0; i < sizes.count; i++) {
        const int64_t size = kjt_int_at(sizes, i);
        if (size < 0)
            return kjti_fail(err, KJT_ERR_INVALID, "%s[%" PRId64 "] is %" PRId64 ", but cannot be negative",
                             what, i, size);
        total = kjti_add(total, size);
    }
    if (total > KJT_MAX_COUNT)
        return kjti_fail(err, KJT_ERR_LIMIT, "the sum of %s overflows the limit of 2^48", what);
    *sum = total;
    return KJT_OK;
}
