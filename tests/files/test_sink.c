/* A sink's file appears whole or not at all. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files/sink.h"
#include "support/folder.h"

static kjti_sink *sink_with(const char *path, const char *text)
{
    enter_test_folder();
    kjti_sink *sink = NULL;
    OK(kjti_sink_open(path, &sink, &err));
    OK(kjti_sink_write(sink, text, (int64_t)strlen(text), &err));
    return sink;
}

static void save(const char *path, const char *text)
{
    OK(kjti_sink_finish(sink_with(path, text), KJT_OK, &err));
}

TEST_EACH(the_old_file_stays_until_a_sink_finishes_well, 2)
{
    kjti_sink *sink = sink_with(write_bytes("file", "old", 3), "newer");
    OK(kjti_sink_sync(sink, &err));
    ck_assert_str_eq(read_bytes("file").data, "old");
    const kjt_status status = _i ? KJT_ERR_RANGE : KJT_OK;
    ck_assert_int_eq(kjti_sink_finish(sink, status, &err), status);
    ck_assert_str_eq(read_bytes("file").data, _i ? "old" : "newer");
    ck_assert_int_eq(files_in_folder(), 1);
}

TEST(earlier_bytes_can_be_rewritten_and_read_back)
{
    kjti_sink *sink = sink_with("file", "a..d");
    OK(kjti_sink_rewrite(sink, 1, "bc", 2, &err));
    char got[8] = "";
    ck_assert_int_eq(pread(kjti_sink_file(sink), got, sizeof got - 1, 0), 4);
    ck_assert_str_eq(got, "abcd");
    OK(kjti_sink_write(sink, "e", 1, &err));
    OK(kjti_sink_finish(sink, KJT_OK, &err));
    ck_assert_str_eq(read_bytes("file").data, "abcde");
}

TEST(a_new_file_obeys_the_umask_and_a_replaced_one_keeps_its_mode)
{
    struct stat info;
    enter_test_folder();
    const mode_t old_mask = umask(027);
    save("file", "first");
    umask(old_mask);
    ck_assert(stat("file", &info) == 0 && (info.st_mode & 0777) == 0640);
    ck_assert(chmod("file", 0604) == 0);
    save("file", "second");
    ck_assert(stat("file", &info) == 0 && (info.st_mode & 0777) == 0604);
}

TEST(saving_to_a_link_replaces_what_it_points_at)
{
    ck_assert(symlink(write_bytes("target", "old", 3), "link") == 0);
    save("link", "new");
    struct stat info;
    ck_assert(lstat("link", &info) == 0 && S_ISLNK(info.st_mode));
    ck_assert_str_eq(read_bytes("target").data, "new");
}

TEST(a_pipe_gets_what_is_flushed_and_cannot_be_rewritten)
{
    enter_test_folder();
    ck_assert(mkfifo("pipe", 0600) == 0);
    const int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    kjti_sink *sink = sink_with("pipe", "abc");
    OK(kjti_sink_flush(sink, &err));
    char got[8] = "";
    ck_assert_int_eq(read(reader, got, sizeof got - 1), 3);
    ck_assert_str_eq(got, "abc");
    ck_assert_int_eq(kjti_sink_file(sink), -1);
    FAILS(kjti_sink_rewrite(sink, 0, "x", 1, &err), KJT_ERR_IO, "cannot write pipe");
    OK(kjti_sink_finish(sink, KJT_OK, &err));
    close(reader);
}

TEST_EACH(a_file_that_is_open_already_keeps_what_it_holds, 2)
{
    const int file = open(write_bytes("log", "old ", 4), O_WRONLY | (_i ? O_APPEND : 0));
    ck_assert_int_eq(lseek(file, 0, SEEK_END), 4);
    char descriptor[32];
    snprintf(descriptor, sizeof descriptor, "/proc/self/fd/%d", file);
    ck_assert(symlink(descriptor, "link") == 0);
    kjti_sink *sink = sink_with("link", ".ew");
    OK(kjti_sink_rewrite(sink, 0, "n", 1, &err));
    ck_assert_int_eq(kjti_sink_file(sink), -1);
    OK(kjti_sink_finish(sink, KJT_OK, &err));
    ck_assert_str_eq(read_bytes("log").data, "old new");
    close(file);
}
