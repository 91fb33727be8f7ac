/* Files, in a folder of the test's own, which becomes the working directory. */
#ifndef KJT_TEST_FOLDER_H
#define KJT_TEST_FOLDER_H

#include "support/test.h"

void enter_test_folder(void);
int64_t files_in_folder(void);

typedef struct file_bytes {
    char *data; /* followed by a zero */
    int64_t size;
} file_bytes;

file_bytes read_bytes(const char *path);
const char *write_bytes(const char *path, const void *data, int64_t size);
bool has_bytes(const char *path, file_bytes wanted);

#endif
