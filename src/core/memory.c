#include "core/memory.h"

#include <stdalign.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/container.h"
#include "core/error.h"

enum {
    PAGE = 4096,
    LARGE = 1 << 26, /* worth a look at the system's limits */
    MIN_CAPACITY = 64,
};

/* More than any machine has, and less than what sanitizers abort on. */
static const int64_t MAX_ALLOCATION = INT64_C(1) << 46;

static int64_t machine_memory(void)
{
    const int64_t pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? pages * sysconf(_SC_PAGESIZE) : INT64_MAX;
}

int64_t kjti_usable_memory(void)
{
    return kjti_min(machine_memory(), kjti_container_memory());
}

static void *system_allocate(void *context, size_t size, size_t alignment)
{
    (void)context;
    /* jemalloc would promise any amount, and the kernel then end the process for using it. */
    if (size >= LARGE && (int64_t)size > kjti_usable_memory())
        return NULL;
    if (alignment <= alignof(max_align_t))
        return malloc(size);
    void *memory = NULL;
    return posix_memalign(&memory, alignment, size) == 0 ? memory : NULL;
}

static void system_deallocate(void *context, void *memory)
{
    (void)context;
    free(memory);
}

static const kjt_allocator system_allocator = {sizeof system_allocator, system_allocate, system_deallocate,
                                               NULL};
static kjt_allocator custom_allocator;
static const kjt_allocator *current = &system_allocator;

kjt_status kjt_set_allocator(const kjt_allocator *allocator, kjt_error *err)
{
    if (!allocator) {
        current = &system_allocator;
        return KJT_OK;
    }
    kjt_allocator given;
    KJTI_TRY(kjti_read_desc(allocator, &given, sizeof given, err));
    KJTI_REQUIRE(given.allocate, err);
    KJTI_REQUIRE(given.deallocate, err);
    custom_allocator = given;
    current = &custom_allocator;
    return KJT_OK;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): AddressSanitizer's name */
extern void __asan_init(void) __attribute__((weak));

bool kjti_uses_plain_malloc(void)
{
    return current == &system_allocator && !__asan_init;
}

void *kjti_alloc(int64_t count, size_t element_size, kjt_error *err)
{
    const int64_t size = kjti_max(kjti_mul(count, (int64_t)element_size), 1);
    const size_t alignment = size >= KJTI_HUGE_PAGE ? KJTI_HUGE_PAGE
                             : size >= PAGE         ? KJTI_CACHE_LINE
                                                    : alignof(max_align_t);
    void *memory =
        size <= MAX_ALLOCATION ? current->allocate(current->context, (size_t)size, alignment) : NULL;
    if (!memory) {
        kjti_set_error(err, KJT_ERR_NO_MEMORY, "out of memory: cannot allocate %" PRId64 " bytes", size);
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    /* Advice only. Huge pages spare random reads their TLB misses, and fresh outputs their page faults. */
    if (alignment == KJTI_HUGE_PAGE)
        (void)madvise(memory, (size_t)size, MADV_HUGEPAGE);
#endif
    return memory;
}

kjt_status kjti_check_memory(int64_t bytes, const char *what, kjt_error *err)
{
    if (bytes < LARGE || bytes <= (current == &system_allocator ? kjti_usable_memory() : MAX_ALLOCATION))
        return KJT_OK;
    const int64_t usable = kjti_usable_memory();
    return kjti_fail(err, KJT_ERR_NO_MEMORY,
                     "out of memory: %s take %" PRId64 " bytes, and this machine has %" PRId64 "%s", what,
                     bytes, usable, usable < machine_memory() ? " for this container" : "");
}

void *kjti_alloc_zeroed(int64_t count, size_t element_size, kjt_error *err)
{
    void *memory = kjti_alloc(count, element_size, err);
    if (memory)
        memset(memory, 0, (size_t)count * element_size);
    return memory;
}

void kjt_free(void *memory)
{
    if (memory)
        current->deallocate(current->context, memory);
}

kjt_status kjti_buffer_grow(kjti_buffer *buffer, int64_t extra, kjt_error *err)
{
    const int64_t capacity =
        kjti_max(kjti_add(buffer->size, extra), kjti_max(2 * buffer->capacity, MIN_CAPACITY));
    char *data = kjti_alloc(capacity, 1, err);
    if (!data)
        return KJT_ERR_NO_MEMORY;
    if (buffer->data)
        kjti_copy(data, buffer->data, buffer->size);
    kjt_free(buffer->data);
    buffer->data = data;
    buffer->capacity = capacity;
    return KJT_OK;
}

void *kjti_buffer_reuse(kjti_buffer *buffer, int64_t count, size_t element_size, kjt_error *err)
{
    const int64_t size = kjti_mul(count, (int64_t)element_size);
    kjti_buffer_empty(buffer);
    if (kjti_buffer_reserve(buffer, size, err) != KJT_OK)
        return NULL;
    buffer->peak = kjti_max(buffer->peak, size);
    return buffer->data;
}

void kjti_buffer_free(kjti_buffer *buffer)
{
    kjt_free(buffer->data);
    *buffer = (kjti_buffer){0};
}
