#include "core/region.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "core/error.h"
#include "core/memory.h"

enum {
    SMALL = 64 << 10, /* so little is allocated at once. Also a multiple of every page size */
    HUGE_PAGE = 2 << 20,
    SHARE_OF_ADDRESSES = 16,
};

static atomic_int_fast64_t all_reserved;

static int64_t round_up(int64_t bytes, int64_t unit)
{
    return kjti_ceil_div(bytes, unit) * unit;
}

/* No more than could ever be filled, and never so much that the process runs out of addresses. */
static int64_t most_to_reserve(void)
{
    int64_t addresses = INT64_C(1) << 46;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < (rlim_t)addresses)
        addresses = (int64_t)limit.rlim_cur;
    return kjti_max(kjti_min((addresses - all_reserved) / SHARE_OF_ADDRESSES, kjti_usable_memory()),
                    HUGE_PAGE);
}

/* Starting on a huge page; or NULL. */
static char *reserve(int64_t size)
{
    char *range = mmap(NULL, (size_t)size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (range == MAP_FAILED)
        return NULL;
    const size_t before = -(uintptr_t)range % HUGE_PAGE;
    if (before > 0)
        (void)munmap(range, before);
    (void)munmap(range + before + size, HUGE_PAGE - before);
    (void)madvise(range + before, (size_t)size, MADV_HUGEPAGE);
    return range + before;
}

kjt_status kjti_region_init(kjti_region *region, int64_t most_bytes, kjt_error *err)
{
    if (most_bytes <= SMALL) {
        const int64_t size = kjti_max(most_bytes, 1);
        *region = (kjti_region){kjti_alloc_zeroed(size, 1, err), size, size};
        return region->data ? KJT_OK : KJT_ERR_NO_MEMORY;
    }
    /* A debugger or a sandbox may have fewer addresses than the limits say. */
    for (int64_t wanted = kjti_min(most_bytes, most_to_reserve()); wanted > SMALL; wanted /= 2) {
        const int64_t size = round_up(wanted, SMALL);
        *region = (kjti_region){reserve(size), 0, size};
        if (region->data) {
            all_reserved += size;
            return KJT_OK;
        }
    }
    return kjti_fail(err, KJT_ERR_NO_MEMORY,
                     "out of memory: there are no addresses left for a table to grow in");
}

void kjti_region_free(kjti_region *region)
{
    if (region->data && region->reserved > SMALL) {
        (void)munmap(region->data, (size_t)region->reserved);
        all_reserved -= region->reserved;
    } else if (region->reserved > 0) {
        kjt_free(region->data);
    }
    *region = (kjti_region){0};
}

kjt_status kjti_region_grow(kjti_region *region, int64_t bytes, kjt_error *err)
{
    if (bytes <= region->usable)
        return KJT_OK;
    if (bytes > region->reserved)
        return kjti_fail(err, KJT_ERR_NO_MEMORY,
                         "out of memory: growing takes %" PRId64
                         " bytes, and this machine has room for %" PRId64,
                         bytes, region->reserved);
    /* A small table must not pay for a huge page, which it gets once a whole one is usable. */
    const int64_t usable =
        kjti_min(round_up(bytes, bytes < HUGE_PAGE / 4 ? SMALL : HUGE_PAGE), region->reserved);
    if (mprotect(region->data + region->usable, (size_t)(usable - region->usable), PROT_READ | PROT_WRITE) !=
        0)
        return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory: cannot grow to %" PRId64 " bytes", bytes);
    region->usable = usable;
    return KJT_OK;
}
