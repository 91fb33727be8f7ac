#include "guards.h"

#include <sys/mman.h>
#include <unistd.h>

#include "support/test.h"

enum {
    ARENA_SIZE = 1 << 22
};

char *make_arena(void)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, ARENA_SIZE + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(pages != MAP_FAILED && mprotect(pages + page, ARENA_SIZE, PROT_READ | PROT_WRITE) == 0);
    return pages + page;
}

void *place_in(char *arena, bool at_end, const void *bytes, int64_t size)
{
    if (size > ARENA_SIZE)
        ck_abort_msg("the arena is too small");
    char *start = at_end ? arena + ARENA_SIZE - size : arena;
    return bytes && size > 0 ? memcpy(start, bytes, (size_t)size) : start;
}
