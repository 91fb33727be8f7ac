/* A mapped file, and giving its pages back. */
#include <fcntl.h>
#include <unistd.h>

#include "files/mapping.h"
#include "support/folder.h"

static kjti_mapping *mapping_of(const char *text, bool prefault)
{
    const int64_t size = (int64_t)strlen(text);
    const int file = open(write_bytes("file", text, size), O_RDONLY);
    kjti_mapping *mapping = NULL;
    OK(kjti_mapping_create(&(kjti_file_part){file, 0, size}, 1, prefault, &mapping, &err));
    ck_assert(close(file) == 0 && unlink("file") == 0);
    at_end_of_test(kjti_mapping_release, mapping);
    return mapping;
}

TEST_EACH(bytes_outlive_the_file_and_come_back_after_use, 2)
{
    const kjti_mapping *mapping = mapping_of("rows", _i);
    ck_assert_mem_eq(mapping->data, "rows", 4);
    kjti_mapping_done_with(mapping, mapping->data + 1, 1 << 20);
    ck_assert_mem_eq(mapping->data, "rows", 4);
}

/* Dropping a page of the heap would zero it. */
TEST(bytes_that_lie_elsewhere_are_left_alone)
{
    char *own = test_alloc(1 << 18, 1);
    own[1 << 17] = 7;
    kjti_mapping_done_with(mapping_of("rows", false), own, 1 << 18);
    kjti_mapping_done_with(NULL, own, 1 << 18);
    ck_assert_int_eq(own[1 << 17], 7);
}

TEST(a_mapping_lasts_until_its_last_release)
{
    kjti_mapping *mapping = mapping_of("rows", false);
    kjti_retain(&mapping->references);
    kjti_mapping_release(mapping);
    ck_assert_mem_eq(mapping->data, "rows", 4);
}

TEST(what_cannot_be_mapped_is_an_error)
{
    const int file = open(write_bytes("file", "rows", 4), O_WRONLY);
    kjti_mapping *mapping = NULL;
    FAILS(kjti_mapping_create(&(kjti_file_part){file, 0, 4}, 1, false, &mapping, &err), KJT_ERR_IO,
          "cannot map the file");
    ck_assert_ptr_null(mapping);
    close(file);
}
