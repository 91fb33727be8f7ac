#include <sys/mman.h>

#include "core/memory.h"
#include "core/region.h"
#include "support/test.h"

TEST(regions_that_fit_only_one_by_one_are_refused)
{
    const int64_t third = kjti_usable_memory() / 3;
    kjti_region regions[4];
    kjt_status status = KJT_OK;
    for (int i = 0; i < COUNT(regions); i++) {
        OK(kjti_region_init(&regions[i], third, &err));
        status = kjti_region_grow(&regions[i], third - (1 << 22), &err);
        ck_assert(status == KJT_OK || i == 3);
    }
    FAILS(status, KJT_ERR_NO_MEMORY, "bytes in all");
    kjti_region_free(&regions[0]);
    OK(kjti_region_grow(&regions[3], third - (1 << 22), &err));
    for (int i = 1; i < COUNT(regions); i++)
        kjti_region_free(&regions[i]);
}

/* mprotect says of a hole what it says of too many mappings. */
TEST(a_refusal_by_the_system_names_the_limit_on_mappings)
{
    kjti_region region;
    OK(kjti_region_init(&region, 1 << 20, &err));
    ck_assert_int_eq(munmap(region.data, 1 << 16), 0);
    FAILS(kjti_region_grow(&region, 128, &err), KJT_ERR_NO_MEMORY, "vm.max_map_count");
    ck_assert_int_eq(region.usable, 0);
    kjti_region_free(&region);
}
