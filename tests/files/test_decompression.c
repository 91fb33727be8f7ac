/* The fuzzer's seeds all hold the same text. tests/cli/test_compressed.py has the larger files. */
#include <unistd.h>

#include "files/source.h"
#include "support/folder.h"

static const char *const PACKED[] = {
    SEEDS "gzip", SEEDS "zstd",       SEEDS "xz",           SEEDS "bzip2",
    SEEDS "zip",  SEEDS "zip_stored", SEEDS "zip_streamed", SEEDS "zip_streamed_wide",
};

enum {
    TEXT_SIZE = 84,
    LONGEST_MAGIC = 10,
};

static bool is_the_text(const char *text, int64_t size)
{
    for (int64_t i = 0; i < size; i++)
        if (text[i] != (i < 4 ? "a,b\n" : "1,x\n")[i % 4])
            return false;
    return size == TEXT_SIZE;
}

/* Whatever is read to its end without a failure must be the whole text. */
static kjt_status read_all(void *origin)
{
    char text[1 << 12];
    int64_t total = 0;
    kjti_source *source = NULL;
    kjt_status status = kjti_source_open(origin, "UTF-8", &source, &err);
    for (int64_t size = 1; status == KJT_OK && size > 0; total = (total + size) % (COUNT(text) - 8))
        status = kjti_source_read(source, text + total, 7, &size, &err);
    kjti_source_free(source);
    ck_assert(status != KJT_OK || is_the_text(text, total));
    return status;
}

static kjt_status read_memory(const char *data, int64_t size)
{
    return read_all(&(kjti_origin){NULL, data, size});
}

static kjt_status read_pipe(const char *data, int64_t size)
{
    int ends[2];
    ck_assert(pipe(ends) == 0 && write(ends[1], data, (size_t)size) == size && close(ends[1]) == 0);
    ck_assert(dup2(ends[0], STDIN_FILENO) == STDIN_FILENO && close(ends[0]) == 0);
    return read_all(&(kjti_origin){"-"});
}

TEST_EACH(data_that_is_cut_anywhere_is_refused, COUNT(PACKED))
{
    const file_bytes file = read_bytes(PACKED[_i]);
    OK(read_memory(file.data, file.size));
    OK(read_pipe(file.data, file.size));
    for (int64_t size = LONGEST_MAGIC; size < file.size; size++) {
        FAILS(read_memory(file.data, size), KJT_ERR_FORMAT, "cut short");
        FAILS(read_pipe(file.data, size), KJT_ERR_FORMAT, "cut short");
    }
}

TEST_EACH(a_changed_byte_is_refused_or_harmless, COUNT(PACKED))
{
    const file_bytes file = read_bytes(PACKED[_i]);
    int64_t refusals = 0;
    for (int64_t at = LONGEST_MAGIC; at < file.size; at++) {
        file.data[at] ^= 0x11;
        refusals +=
            (read_memory(file.data, file.size) != KJT_OK) + (read_pipe(file.data, file.size) != KJT_OK);
        file.data[at] ^= 0x11;
    }
    ck_assert_int_gt(refusals, 10);
}

TEST_EACH(bytes_may_come_one_at_a_time, COUNT(PACKED))
{
    const file_bytes file = read_bytes(PACKED[_i]);
    int ends[2];
    ck_assert(pipe(ends) == 0 && dup2(ends[0], STDIN_FILENO) == STDIN_FILENO);
    ck_assert(write(ends[1], file.data, LONGEST_MAGIC) == LONGEST_MAGIC);
    kjti_source *source = NULL;
    OK(kjti_source_open(&(kjti_origin){"-"}, "UTF-8", &source, &err));
    char text[2 * TEXT_SIZE];
    int64_t total = 0;
    for (int64_t sent = LONGEST_MAGIC, size = 0; !kjti_source_has_ended(source); total += size) {
        if (!kjti_source_is_ready(source, 0))
            ck_assert(sent < file.size ? write(ends[1], file.data + sent++, 1) == 1 : close(ends[1]) == 0);
        OK(kjti_source_step(source, text + total, 5, &size, &err));
    }
    ck_assert(is_the_text(text, total));
    kjti_source_free(source);
}

TEST_EACH(decompressing_survives_a_lack_of_memory, COUNT(PACKED))
{
    ck_assert_int_gt(refuse_each_allocation(read_all, &(kjti_origin){PACKED[_i]}), 3);
}
