#include "support/folder.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int64_t visit_folder(bool remove_files)
{
    DIR *folder = opendir(".");
    ck_assert(folder);
    int64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            count++;
            ck_assert(!remove_files || remove(entry->d_name) == 0);
        }
    }
    closedir(folder);
    return count;
}

static char *test_folder;

static void remove_test_folder(void *path)
{
    visit_folder(true);
    ck_assert(chdir("..") == 0 && rmdir(path) == 0);
    free(path);
    test_folder = NULL;
}

void enter_test_folder(void)
{
    if (test_folder)
        return;
    ck_assert(asprintf(&test_folder, "%s/kjt-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp") > 0);
    ck_assert(mkdtemp(test_folder) && chdir(test_folder) == 0);
    at_end_of_test(remove_test_folder, test_folder);
}

int64_t files_in_folder(void)
{
    return visit_folder(false);
}

file_bytes read_bytes(const char *path)
{
    struct stat info;
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file && fstat(fileno(file), &info) == 0, "cannot open %s", path);
    const file_bytes bytes = {test_alloc(info.st_size + 1, 1), info.st_size};
    ck_assert(fread(bytes.data, 1, (size_t)bytes.size, file) == (size_t)bytes.size);
    fclose(file);
    return bytes;
}

const char *write_bytes(const char *path, const void *data, int64_t size)
{
    enter_test_folder();
    remove(path);
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(data, 1, (size_t)size, file) == (size_t)size && fclose(file) == 0);
    return path;
}

bool has_bytes(const char *path, file_bytes wanted)
{
    const file_bytes got = read_bytes(path);
    return got.size == wanted.size && memcmp(got.data, wanted.data, (size_t)got.size) == 0;
}
