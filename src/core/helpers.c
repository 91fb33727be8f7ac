/* The inline helpers of core.h as exported functions, for languages that cannot read headers.
 * Here alone, the inline ones go by other names. */
#define kjt_i32 inline_i32
#define kjt_i64 inline_i64
#define kjt_u64 inline_u64
#define kjt_f32 inline_f32
#define kjt_f64 inline_f64
#define kjt_int_at inline_int_at
#define kjt_matrix_of inline_matrix_of
#define kjt_matrix_f32 inline_matrix_f32
#include <kjt/core.h>
#undef kjt_i32
#undef kjt_i64
#undef kjt_u64
#undef kjt_f32
#undef kjt_f64
#undef kjt_int_at
#undef kjt_matrix_of
#undef kjt_matrix_f32

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

kjt_array kjt_i32(const int32_t *data, int64_t count)
{
    return inline_i32(data, count);
}

kjt_array kjt_i64(const int64_t *data, int64_t count)
{
    return inline_i64(data, count);
}

kjt_array kjt_u64(const uint64_t *data, int64_t count)
{
    return inline_u64(data, count);
}

kjt_array kjt_f32(const float *data, int64_t count)
{
    return inline_f32(data, count);
}

kjt_array kjt_f64(const double *data, int64_t count)
{
    return inline_f64(data, count);
}

int64_t kjt_int_at(kjt_array array, int64_t index)
{
    return inline_int_at(array, index);
}

kjt_matrix kjt_matrix_of(kjt_type type, void *data, int64_t rows, int64_t cols)
{
    return inline_matrix_of(type, data, rows, cols);
}

kjt_matrix kjt_matrix_f32(float *data, int64_t rows, int64_t cols)
{
    return inline_matrix_f32(data, rows, cols);
}
