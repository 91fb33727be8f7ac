#include "core/slabs.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/memory.h"

enum {
    SLAB_SIZE = 8 << 20, /* pages that no block reaches cost nothing */
    LEAST_SHARED = 32 << 10,
    MOST_SHARED = 2 << 20,
    /* So few blocks miss the TLB seldom, and a program that has no more should not pay for a huge page. */
    BYTES_BEFORE_SLABS = 1 << 20,
};

/* The start of the slab. */
struct kjti_slab {
    int64_t used;
    int64_t num_blocks;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static kjti_slab *open_slab;
static atomic_int_fast64_t bytes_asked;

static void lock_slabs(void)
{
    (void)pthread_mutex_lock(&lock);
}

static void unlock_slabs(void)
{
    (void)pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void hold_across_forks(void)
{
    (void)pthread_atfork(lock_slabs, unlock_slabs, unlock_slabs);
}

static kjti_lasting carve(int64_t size, kjti_slab *fresh)
{
    lock_slabs();
    if (fresh)
        open_slab = fresh;
    kjti_lasting block = {0};
    if (open_slab && open_slab->used + size <= SLAB_SIZE) {
        block = (kjti_lasting){(char *)open_slab + open_slab->used, open_slab, size};
        open_slab->used += size;
        open_slab->num_blocks++;
    }
    unlock_slabs();
    return block;
}

kjti_lasting kjti_alloc_lasting(int64_t count, size_t element_size, kjt_error *err)
{
    const int64_t size = kjti_mul(count, (int64_t)element_size);
    if (size >= LEAST_SHARED && size < MOST_SHARED && kjti_uses_plain_malloc()) {
        const int64_t lines = kjti_round_up(size, KJTI_CACHE_LINE);
        const kjti_lasting block = carve(lines, NULL);
        if (block.data)
            return block;
        kjti_slab *fresh = atomic_fetch_add(&bytes_asked, size) + size > BYTES_BEFORE_SLABS
                               ? kjti_alloc(SLAB_SIZE, 1, NULL)
                               : NULL;
        if (fresh) {
            *fresh = (kjti_slab){.used = KJTI_CACHE_LINE};
            return carve(lines, fresh);
        }
    }
    return (kjti_lasting){kjti_alloc(count, element_size, err)};
}

/* A gap is not filled again, so its pages go back to the system. */
static void give_back_pages(kjti_lasting block)
{
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    const uintptr_t before = -(uintptr_t)block.data % page;
    if ((uintptr_t)block.size > before)
        (void)madvise((char *)block.data + before, ((uintptr_t)block.size - before) / page * page,
                      MADV_DONTNEED);
}

void kjti_free_lasting(kjti_lasting block)
{
    if (!block.slab) {
        kjt_free(block.data);
        return;
    }
    lock_slabs();
    const bool was_last = --block.slab->num_blocks == 0;
    if (block.slab == open_slab && (char *)block.data + block.size == (char *)open_slab + open_slab->used)
        open_slab->used -= block.size;
    else if (!was_last)
        give_back_pages(block);
    if (was_last && block.slab == open_slab)
        open_slab = NULL;
    unlock_slabs();
    if (was_last)
        kjt_free(block.slab);
}
