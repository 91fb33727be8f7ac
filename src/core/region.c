#include "core/region.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "core/error.h"
#include "core/memory.h"

enum {
    SMALL = 64 << 10, /* so little is allocated at once. Also a multiple of every page size */
    FIRST_SHARE = 64,
    MOST_PLOTS_TRIED = 1024,
    BETWEEN_CHECKS = 64 << 20, /* bytes of growth */
};

#define ALL_ADDRESSES (INT64_C(1) << 46) /* half of a process's */
#define FIRST_PLOT (INT64_C(1) << 40)

static atomic_int_fast64_t all_reserved;
static atomic_int_fast64_t num_reserving;
static atomic_int_fast64_t all_grown; /* what regions have made usable since they began */

#define MAPPINGS_ADVICE                                                                                      \
    "a vocabulary takes up to 20 mappings, so with thousands of them, raise vm.max_map_count"

/* No region could be filled beyond this. It is kept, since a container's limits take many files to read. */
static int64_t memory_at_first(void)
{
    static atomic_int_fast64_t memory;
    if (memory == 0)
        memory = kjti_usable_memory();
    return memory;
}

/* Under a limit on addresses, reserved ones count as used. So a region maps only what it uses, in a plot of
 * its own, far from where the system puts anything. A plot is taken while its first bytes are mapped. */
static bool map_at(char *start, int64_t size)
{
    char *range = mmap(start, (size_t)size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (range == start)
        (void)madvise(range, (size_t)size, MADV_HUGEPAGE);
    else if (range != MAP_FAILED) /* older kernels take the address as a hint */
        (void)munmap(range, (size_t)size);
    return range == start;
}

static bool take_plot(kjti_region *region, int64_t most_bytes, int64_t limit)
{
    static atomic_int_fast64_t next_plot;
    const int64_t plot_size = kjti_round_up(kjti_min(limit, memory_at_first()), KJTI_HUGE_PAGE);
    const int64_t num_plots = (ALL_ADDRESSES - FIRST_PLOT) / plot_size;
    for (int64_t tries = 0; tries < kjti_min(num_plots, MOST_PLOTS_TRIED); tries++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the address is ours to choose */
        char *start = (char *)(uintptr_t)(FIRST_PLOT + next_plot++ % num_plots * plot_size);
        if (map_at(start, SMALL)) {
            *region =
                (kjti_region){start, SMALL, kjti_round_up(kjti_min(most_bytes, plot_size), SMALL), true};
            return true;
        }
    }
    return false;
}

static int64_t address_limit(void)
{
    struct rlimit limit;
    const bool has_one = getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < (rlim_t)ALL_ADDRESSES;
    return has_one ? kjti_max((int64_t)limit.rlim_cur, 1) : 0;
}

/* No more than could ever be filled. The share falls with the number of regions, so thousands get much. */
static int64_t most_to_reserve(int64_t addresses)
{
    const int64_t share = (addresses - all_reserved) / (FIRST_SHARE + num_reserving);
    return kjti_max(kjti_min(share, memory_at_first()), KJTI_HUGE_PAGE);
}

/* Starting on a huge page; or NULL. */
static char *reserve(int64_t size)
{
    char *range = mmap(NULL, (size_t)size + KJTI_HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (range == MAP_FAILED)
        return NULL;
    const size_t before = -(uintptr_t)range % KJTI_HUGE_PAGE;
    if (before > 0)
        (void)munmap(range, before);
    (void)munmap(range + before + size, KJTI_HUGE_PAGE - before);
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
    const int64_t limit = address_limit();
    if (limit > 0 && take_plot(region, most_bytes, limit))
        return KJT_OK;
    /* A debugger or a sandbox may have fewer addresses than the limits say. */
    const int64_t most = most_to_reserve(limit > 0 ? limit / 2 : ALL_ADDRESSES);
    for (int64_t wanted = kjti_min(most_bytes, most); wanted > SMALL; wanted /= 2) {
        const int64_t size = kjti_round_up(wanted, SMALL);
        *region = (kjti_region){reserve(size), 0, size};
        if (region->data) {
            all_reserved += size;
            num_reserving++;
            return KJT_OK;
        }
    }
    return kjti_fail(err, KJT_ERR_NO_MEMORY,
                     "out of memory: there are no addresses left for a table to grow in; " MAPPINGS_ADVICE);
}

void kjti_region_free(kjti_region *region)
{
    if (region->reserved > SMALL && region->data)
        all_grown -= region->usable - (region->is_plot ? SMALL : 0);
    if (region->is_plot) {
        (void)munmap(region->data, (size_t)region->usable);
    } else if (region->data && region->reserved > SMALL) {
        (void)munmap(region->data, (size_t)region->reserved);
        all_reserved -= region->reserved;
        num_reserving--;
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
                         "out of memory: growing takes %" PRId64 " bytes, and there is room for %" PRId64,
                         bytes, region->reserved);
    /* A small table must not pay for a huge page, which it gets once a whole one is usable. */
    const int64_t usable =
        kjti_min(kjti_round_up(bytes, bytes < KJTI_HUGE_PAGE / 4 ? SMALL : KJTI_HUGE_PAGE), region->reserved);
    char *end = region->data + region->usable;
    const int64_t more = usable - region->usable;
    /* Each alone may fit, and the kernel then end the process for using them all. */
    const int64_t grown = all_grown;
    if ((grown + more) / BETWEEN_CHECKS > grown / BETWEEN_CHECKS && grown + more > kjti_usable_memory())
        return kjti_fail(err, KJT_ERR_NO_MEMORY,
                         "out of memory: growing tables would take %" PRId64
                         " bytes in all, and this machine has %" PRId64,
                         grown + more, kjti_usable_memory());
    if (region->is_plot ? !map_at(end, more) : mprotect(end, (size_t)more, PROT_READ | PROT_WRITE) != 0)
        return kjti_fail(err, KJT_ERR_NO_MEMORY,
                         "out of memory or of mappings: cannot grow to %" PRId64 " bytes; " MAPPINGS_ADVICE,
                         bytes);
    region->usable = usable;
    all_grown += more;
    return KJT_OK;
}
