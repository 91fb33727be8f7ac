#include "core/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "core/memory.h"

enum {
    READ_AHEAD_STEP = 128 << 10 /* Linux cuts a request to the device's read-ahead, by default this */
};

static void advise(const void *bytes, int64_t size, int64_t step, int advice)
{
    const int64_t lead = (int64_t)((uintptr_t)bytes & ((uintptr_t)getpagesize() - 1));
    for (int64_t at = -lead; size > 0 && at < size; at = kjti_add(at, step))
        (void)madvise((char *)bytes + at, (size_t)kjti_min(step, size - at), advice);
}

void kjti_read_no_neighbours(const void *bytes, int64_t size)
{
    advise(bytes, size, INT64_MAX, MADV_RANDOM);
}

void kjti_read_ahead(const void *bytes, int64_t size)
{
    advise(bytes, size, READ_AHEAD_STEP, MADV_WILLNEED);
}
