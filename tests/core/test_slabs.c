#include <sys/mman.h>
#include <unistd.h>

#include "core/memory.h"
#include "core/slabs.h"
#include "support/test.h"

enum {
    NUM_BLOCKS = 200,
    SIZE = 100001
};

TEST(small_lasting_blocks_share_slabs_and_no_bytes)
{
    OK(kjt_set_allocator(NULL, &err));
    kjti_lasting blocks[NUM_BLOCKS];
    int64_t num_slabs = 0;
    for (int i = 0; i < NUM_BLOCKS; i++) {
        blocks[i] = kjti_alloc_lasting(SIZE, 1, &err);
        ck_assert_uint_eq((uintptr_t)blocks[i].data % KJTI_CACHE_LINE, 0);
        memset(blocks[i].data, i, SIZE);
        num_slabs += i > 0 && blocks[i].slab != blocks[i - 1].slab;
    }
    ck_assert_int_eq(num_slabs, kjti_uses_plain_malloc() ? 3 : 0);
    for (int step = 0; step < NUM_BLOCKS; step++) {
        const int i = step * 7 % NUM_BLOCKS;
        const uint8_t *bytes = blocks[i].data;
        ck_assert(bytes[0] == i && bytes[SIZE - 1] == i);
        kjti_free_lasting(blocks[i]);
    }
}

TEST(a_callers_allocator_sees_each_lasting_block)
{
    kjti_lasting blocks[NUM_BLOCKS];
    const int64_t before = allocations_so_far();
    for (int i = 0; i < NUM_BLOCKS; i++)
        blocks[i] = kjti_alloc_lasting(SIZE, 1, &err);
    ck_assert_int_eq(allocations_so_far() - before, NUM_BLOCKS);
    for (int i = 0; i < NUM_BLOCKS; i++)
        kjti_free_lasting(blocks[i]);
}

TEST(freed_blocks_between_lasting_ones_cost_no_memory)
{
    enum {
        COUNT = 40,
        LARGE = 1 << 20,
    };
    OK(kjt_set_allocator(NULL, &err));
    kjti_lasting kept[COUNT];
    int64_t resident_pages = 0;
    for (int i = 0; i < COUNT; i++) {
        const kjti_lasting passing = kjti_alloc_lasting(LARGE, 1, &err);
        kept[i] = kjti_alloc_lasting(64 << 10, 1, &err);
        memset(passing.data, 1, LARGE);
        const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
        char *middle = (char *)passing.data + LARGE / 2;
        middle -= (uintptr_t)middle % page;
        /* Or khugepaged might fill the gap again before it is looked at. */
        (void)madvise(middle, page, MADV_NOHUGEPAGE);
        kjti_free_lasting(passing);
        unsigned char resident = 0;
        if (passing.slab && passing.slab == kept[i].slab)
            ck_assert(mincore(middle, page, &resident) == 0);
        resident_pages += resident & 1;
    }
    ck_assert_int_eq(resident_pages, 0);
    for (int i = 0; i < COUNT; i++)
        kjti_free_lasting(kept[i]);
}
