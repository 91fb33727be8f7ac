/* Status codes, errors, typed arrays and the allocator: what every other header builds on.
 *
 * Rules for the whole API:
 * - A call takes its object, inputs, outputs and a nullable kjt_error, and returns a kjt_status. A call
 *   that fails leaks nothing and changes no object; the contents of its output buffer are unspecified.
 * - A handle returned through an out-parameter is yours to free, and freeing NULL does nothing. What a
 *   getter returns is borrowed from the object. Getters need a valid handle.
 * - A struct that begins with struct_size is an input. Zero it, set struct_size to its sizeof, and fill
 *   in what you need: zero is every field's default. The call copies what it keeps, unless the field says
 *   that it is borrowed. Other structs never change, unless they say so. Leave reserved fields zero.
 * - Any number of threads may share an object through calls that take it as const.
 */
#ifndef KJT_CORE_H
#define KJT_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Input past a limit is refused with KJT_ERR_LIMIT. */
#define KJT_MAX_KEYS 1048576             /* keys of a tensor; tables or outputs of a collection */
#define KJT_MAX_NAME 1024                /* bytes in the name of a key, feature or table */
#define KJT_MAX_DIM 65536                /* columns of a table; scalars in one entry of a tensor */
#define KJT_MAX_CROSS 1048576            /* pairs in the cross of two bags */
#define KJT_MAX_CROSS_IDS 268435456      /* pairs in the crosses of a whole batch */
#define KJT_MAX_COUNT (INT64_C(1) << 48) /* values, bags, samples or rows */

/* Later releases may add kinds of failure. */
typedef enum kjt_status {
    KJT_OK = 0,
    KJT_ERR_INVALID = 1,       /* an argument is missing, or arguments disagree */
    KJT_ERR_RANGE = 2,         /* an id or index lies outside what it points into */
    KJT_ERR_NOT_FOUND = 3,     /* nothing has that name */
    KJT_ERR_NO_MEMORY = 4,     /* the allocator refused */
    KJT_ERR_IO = 5,            /* the system could not read or write a file */
    KJT_ERR_FORMAT = 6,        /* a file, spec or byte string is malformed */
    KJT_ERR_UNSUPPORTED = 7,   /* well formed, but not something this release does */
    KJT_ERR_LIMIT = 8,         /* past a stated limit */
    KJT_ERR_MISMATCH = 9,      /* a result differs from the recorded one, or a delta is for another model */
    KJT_ERR_OUT_OF_ORDER = 10, /* a delta of this model's chain, but not the next */
    KJT_ERR_ALREADY_APPLIED = 11, /* the model has that delta already */
} kjt_status;

/* Filled when a call fails, and untouched otherwise. The message is one line of UTF-8. */
typedef struct kjt_error {
    kjt_status status;
    char message[1020];
} kjt_error;

typedef enum kjt_type {
    KJT_NONE = 0, /* the array is absent, which differs from empty */
    KJT_I32 = 1,
    KJT_I64 = 2,
    KJT_F32 = 3,
    KJT_U64 = 4, /* only for the fields of a request */
    /* Only for the output of a lookup. */
    KJT_F16 = 5,
    KJT_BF16 = 6,
    KJT_F64 = 7, /* only for the fields of a request */
} kjt_type;

/* A view of count elements. data may be NULL when count is 0. */
typedef struct kjt_array {
    const void *data;
    int64_t count;
    kjt_type type;
    int32_t reserved;
} kjt_array;

/* A view of a row-major matrix whose rows start stride elements apart. */
typedef struct kjt_matrix {
    void *data;
    int64_t rows;
    int64_t cols;
    int64_t stride;
    kjt_type type;
    int32_t reserved;
} kjt_matrix;

/* The libraries also export each inline function of these headers, for languages that cannot read them. */

static inline kjt_array kjt_i32(const int32_t *data, int64_t count)
{
    const kjt_array array = {data, count, KJT_I32, 0};
    return array;
}

static inline kjt_array kjt_i64(const int64_t *data, int64_t count)
{
    const kjt_array array = {data, count, KJT_I64, 0};
    return array;
}

static inline kjt_array kjt_u64(const uint64_t *data, int64_t count)
{
    const kjt_array array = {data, count, KJT_U64, 0};
    return array;
}

static inline kjt_array kjt_f32(const float *data, int64_t count)
{
    const kjt_array array = {data, count, KJT_F32, 0};
    return array;
}

static inline kjt_array kjt_f64(const double *data, int64_t count)
{
    const kjt_array array = {data, count, KJT_F64, 0};
    return array;
}

/* An element of an integer array of either width. */
static inline int64_t kjt_int_at(kjt_array array, int64_t index)
{
    return array.type == KJT_I64 ? ((const int64_t *)array.data)[index]
                                 : ((const int32_t *)array.data)[index];
}

/* A matrix with no gap between its rows. */
static inline kjt_matrix kjt_matrix_of(kjt_type type, void *data, int64_t rows, int64_t cols)
{
    const kjt_matrix matrix = {data, rows, cols, cols, type, 0};
    return matrix;
}

static inline kjt_matrix kjt_matrix_f32(float *data, int64_t rows, int64_t cols)
{
    return kjt_matrix_of(KJT_F32, data, rows, cols);
}

/* Hands lent memory back. Called once, on the thread that frees the last object using the memory. */
typedef void kjt_release_fn(void *context);

typedef struct kjt_allocator {
    size_t struct_size;
    /* Returns NULL to refuse. size is never 0, and alignment is a power of two. */
    void *(*allocate)(void *context, size_t size, size_t alignment);
    void (*deallocate)(void *context, void *memory);
    void *context;
} kjt_allocator;

/* Routes kjt's own allocations through these functions, which must be thread-safe. NULL restores malloc.
 * Call it while no kjt object exists and no other thread is inside kjt.
 *
 * Mapped files and other libraries' memory do not go through it, and with your own allocator kjt does not
 * hold sizes to the machine's memory. The libraries do not link jemalloc, since Debian's cannot be loaded by
 * dlopen: link it into your program, with -Wl,--no-as-needed -ljemalloc.
 */
kjt_status kjt_set_allocator(const kjt_allocator *allocator, kjt_error *err);

/* Frees text or bytes that a call returned through an out-parameter. */
void kjt_free(void *memory);

/* The library's version, such as "0.2.0". */
const char *kjt_version(void);

/* The instruction set of the kernels: "avx512", "avx2", "neon" or "scalar". It is the best that the CPU
 * has, capped by the environment variable KJT_ISA, which is read once, and ignored if it is none of those
 * names. Results do not depend on it. */
const char *kjt_isa(void);

#ifdef __cplusplus
}
#endif

#endif
