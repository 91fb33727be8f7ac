/* Allocation through the replaceable allocator, growing buffers, and reference counts. */
#ifndef KJTI_MEMORY_H
#define KJTI_MEMORY_H

#include <stdatomic.h>
#include <string.h>

#include <kjt/core.h>

#define KJTI_ALWAYS_INLINE static inline __attribute__((always_inline))

enum {
    KJTI_CACHE_LINE = 64,
    KJTI_HUGE_PAGE = 2 << 20,
};

static inline int64_t kjti_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t kjti_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t kjti_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

static inline int64_t kjti_round_up(int64_t bytes, int64_t unit)
{
    return kjti_ceil_div(bytes, unit) * unit;
}

/* Sizes saturate rather than overflow, and the allocator refuses a saturated size. */
static inline int64_t kjti_add(int64_t a, int64_t b)
{
    int64_t sum = 0;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline int64_t kjti_mul(int64_t a, int64_t b)
{
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

/* memcpy, but NULL is fine when there is nothing to copy. */
static inline void kjti_copy(void *to, const void *from, int64_t bytes)
{
    if (bytes > 0)
        memcpy(to, from, (size_t)bytes);
}

/* Compares bits, so that a NaN equals itself. */
static inline bool kjti_same_bytes(const void *a, const void *b, int64_t bytes)
{
    return bytes == 0 || memcmp(a, b, (size_t)bytes) == 0;
}

/* count elements, for kjt_free; or NULL, with err set to KJT_ERR_NO_MEMORY. A count of 0 succeeds. Blocks of
 * a page or more start on a cache line, and large ones ask for huge pages. */
void *kjti_alloc(int64_t count, size_t element_size, kjt_error *err);
void *kjti_alloc_zeroed(int64_t count, size_t element_size, kjt_error *err);

/* False under a caller's allocator or a sanitizer, which must see each block by itself. */
bool kjti_uses_plain_malloc(void);

/* The bytes that the machine or container has. */
int64_t kjti_usable_memory(void);

/* Fails if blocks of that many bytes in all could not fit in the machine or container. Ask before filling the
 * first. */
kjt_status kjti_check_memory(int64_t bytes, const char *what, kjt_error *err);

/* Bytes that grow by doubling. Zero it to start. */
typedef struct kjti_buffer {
    char *data;
    int64_t size;
    int64_t capacity;
    int64_t peak; /* the most that was in use lately, for trim.h */
} kjti_buffer;

kjt_status kjti_buffer_grow(kjti_buffer *buffer, int64_t extra, kjt_error *err);
void kjti_buffer_free(kjti_buffer *buffer);

/* Makes room for extra bytes after size. On success, data is not NULL. */
static inline kjt_status kjti_buffer_reserve(kjti_buffer *buffer, int64_t extra, kjt_error *err)
{
    return buffer->data && extra <= buffer->capacity - buffer->size ? KJT_OK
                                                                    : kjti_buffer_grow(buffer, extra, err);
}

/* Appends into room that was reserved. */
static inline void kjti_buffer_put(kjti_buffer *buffer, const void *bytes, int64_t size)
{
    kjti_copy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
}

static inline kjt_status kjti_buffer_append(kjti_buffer *buffer, const void *bytes, int64_t size,
                                            kjt_error *err)
{
    const kjt_status status = kjti_buffer_reserve(buffer, size, err);
    if (status == KJT_OK)
        kjti_buffer_put(buffer, bytes, size);
    return status;
}

static inline void kjti_buffer_empty(kjti_buffer *buffer)
{
    buffer->peak = kjti_max(buffer->peak, buffer->size);
    buffer->size = 0;
}

/* Uses a buffer as scratch: forgets its contents and returns room for count elements, or NULL. */
void *kjti_buffer_reuse(kjti_buffer *buffer, int64_t count, size_t element_size, kjt_error *err);

typedef atomic_int_fast64_t kjti_refcount;

/* The count is no part of an object's value, so a const object can be retained. */
static inline void kjti_retain(const kjti_refcount *count)
{
    atomic_fetch_add_explicit((kjti_refcount *)count, 1, memory_order_relaxed);
}

/* Whether that was the last reference. */
static inline bool kjti_release(kjti_refcount *count)
{
    return atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}

#endif
