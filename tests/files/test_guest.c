/* Reading and writing in a process that forks, exits and gets signals. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "files/sink.h"
#include "files/stored.h"
#include "support/folder.h"

static void free_stored(void *stored)
{
    kjti_stored_free(stored);
}

static kjti_stored *open_stored(const char *path)
{
    kjti_stored *stored = NULL;
    OK(kjti_stored_open(&(kjti_origin){.path = path}, &stored, &err));
    at_end_of_test(free_stored, stored);
    return stored;
}

static bool reads(kjti_stored *stored, const char *wanted)
{
    char got[8] = "";
    int64_t size = 0;
    return kjti_stored_read(stored, got, (int64_t)strlen(wanted), &size, &err) == KJT_OK &&
           strcmp(got, wanted) == 0;
}

static void expect_success(pid_t child)
{
    int status = 0;
    ck_assert(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
    ck_assert_int_eq(status, 0);
}

TEST_EACH(a_parent_and_its_child_each_read_the_whole_file, 2)
{
    const int file = open(write_bytes("file", "..abcd", 6), O_RDONLY);
    ck_assert(lseek(file, 2, SEEK_SET) == 2 && dup2(file, STDIN_FILENO) == STDIN_FILENO);
    kjti_stored *stored = open_stored(_i ? "-" : "file");
    ck_assert_int_eq(kjti_stored_total(stored), _i ? 4 : 6);
    ck_assert(reads(stored, _i ? "a" : "..a"));
    const pid_t child = fork();
    if (child == 0)
        _exit(!reads(stored, "bcd"));
    expect_success(child);
    ck_assert(reads(stored, "bc"));
    ck_assert_int_eq(lseek(file, 0, SEEK_CUR), _i ? 5 : 2);
}

TEST(a_child_takes_nothing_from_its_parents_pipe)
{
    int ends[2];
    ck_assert(pipe(ends) == 0 && dup2(ends[0], STDIN_FILENO) == STDIN_FILENO);
    kjti_stored *stored = open_stored("-");
    ck_assert(!kjti_stored_is_ready(stored, 1));
    ck_assert(write(ends[1], "ab", 2) == 2 && close(ends[1]) == 0 && kjti_stored_is_ready(stored, 0));
    const pid_t child = fork();
    if (child == 0)
        _exit(reads(stored, "ab") || !strstr(err.message, "forked child"));
    expect_success(child);
    ck_assert(reads(stored, "ab"));
}

TEST(a_child_that_flushes_its_streams_adds_nothing_to_an_output)
{
    enter_test_folder();
    kjti_sink *sink = NULL;
    OK(kjti_sink_open("file", &sink, &err));
    OK(kjti_sink_write(sink, "once", 4, &err));
    const pid_t child = fork();
    if (child == 0)
        _exit(fflush(NULL)); /* as exit does */
    expect_success(child);
    OK(kjti_sink_finish(sink, KJT_OK, &err));
    ck_assert_str_eq(read_bytes("file").data, "once");
}

/* ---- A pipe whose other end is late and slow, under a rain of signals ---- */

enum {
    PIECE = 1 << 15,
    NUM_PIECES = 8,
};

static void do_nothing(int number)
{
    (void)number;
}

static void rain(bool restarts, int microseconds)
{
    const struct sigaction action = {.sa_handler = do_nothing, .sa_flags = restarts ? SA_RESTART : 0};
    const struct itimerval often = {{0, microseconds}, {0, microseconds}};
    ck_assert(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
}

static bool send_all(int pause)
{
    static char piece[PIECE];
    (void)poll(NULL, 0, 4 * pause);
    kjti_sink *sink = NULL;
    kjt_status status = kjti_sink_open("pipe", &sink, &err);
    for (int i = 0; i < NUM_PIECES && status == KJT_OK; i++) {
        (void)poll(NULL, 0, pause);
        status = kjti_sink_write(sink, memset(piece, i, PIECE), PIECE, &err);
    }
    return kjti_sink_finish(sink, status, &err) == KJT_OK;
}

static bool receive_all(int pause)
{
    static char piece[PIECE];
    (void)poll(NULL, 0, 4 * pause);
    kjti_stored *stored = open_stored("pipe");
    int64_t total = 0;
    for (int64_t size = 1; size > 0;) {
        (void)poll(NULL, 0, pause);
        if (kjti_stored_read(stored, piece, PIECE, &size, &err) != KJT_OK)
            return false;
        for (int64_t i = 0; i < size; i++)
            if (piece[i] != total++ / PIECE)
                return false;
    }
    return total == (int64_t)NUM_PIECES * PIECE;
}

TEST_EACH(signals_fail_no_call_and_lose_no_byte, 4)
{
    const bool sends = _i & 1;
    enter_test_folder();
    ck_assert(mkfifo("pipe", 0600) == 0);
    const pid_t child = fork();
    if (child == 0) {
        (void)signal(SIGALRM, SIG_DFL);
        alarm(60);
        _exit(!(sends ? receive_all : send_all)(5));
    }
    rain(_i & 2, 500);
    const bool whole = (sends ? send_all : receive_all)(0);
    rain(false, 0);
    ck_assert_msg(whole, "%s", err.message);
    expect_success(child);
}
