/* Where a path leads. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "files/destination.h"
#include "support/folder.h"

static const kjti_destination *found(const char *path)
{
    kjti_destination *destination = test_alloc(1, sizeof *destination);
    ck_assert(kjti_find_destination(path, destination));
    return destination;
}

static int failure_of(const char *path)
{
    kjti_destination destination;
    return kjti_find_destination(path, &destination) ? 0 : errno;
}

TEST(links_lead_to_a_name_that_need_not_exist)
{
    enter_test_folder();
    ck_assert(symlink("second", "first") == 0 && symlink("target", "second") == 0);
    ck_assert_str_eq(found("first")->name, "target");
    ck_assert(found("first")->replaced && !found("first")->exists);
    write_bytes("target", "", 0);
    ck_assert(found("first")->replaced && found("first")->exists);
    ck_assert_int_eq(found("first")->descriptor, -1);
}

TEST(pipes_and_open_files_are_not_replaced)
{
    const int file = open(write_bytes("file", "", 0), O_WRONLY);
    char descriptor[32];
    snprintf(descriptor, sizeof descriptor, "/proc/self/fd/%d", file);
    ck_assert(symlink(descriptor, "link") == 0 && mkfifo("pipe", 0600) == 0);
    ck_assert(!found("pipe")->replaced && !found("link")->replaced);
    ck_assert_int_eq(found("link")->descriptor, file);
    close(file);
}

TEST(a_path_that_leads_nowhere_says_why)
{
    write_bytes("file", "", 0);
    ck_assert(symlink("loop", "loop") == 0);
    ck_assert_int_eq(failure_of("loop"), ELOOP);
    ck_assert_int_eq(failure_of("absent/file"), ENOENT);
    ck_assert_int_eq(failure_of("file/file"), ENOTDIR);
    ck_assert_int_eq(failure_of("./"), EISDIR);
    ck_assert_int_eq(failure_of(""), ENOENT);
}

TEST(two_ways_to_one_file_clash)
{
    ck_assert(link(write_bytes("old", "", 0), "hard") == 0 && symlink("new", "soft") == 0);
    ck_assert(kjti_destinations_clash(found("old"), found("hard")));
    ck_assert(kjti_destinations_clash(found("./new"), found("soft")));
    ck_assert(!kjti_destinations_clash(found("old"), found("new")));
    ck_assert(!kjti_destinations_clash(found("new"), found("other")));
}
