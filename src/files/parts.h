/* The files that a path stands for: itself, or the parts in a folder. */
#ifndef KJTI_FILES_PARTS_H
#define KJTI_FILES_PARTS_H

#include "core/arena.h"

enum {
    KJTI_MAX_FOLDER_DEPTH = 16
};

/* Zero it to start. */
typedef struct kjti_part_list {
    kjti_buffer paths;
    int64_t count;
    int64_t bytes; /* in all parts of a folder; 0 for anything else */
    kjti_arena arena;
} kjti_part_list;

/* Parts come in the order of their names, a folder's at its place. Empty files, and names that begin with '.'
 * or '_', are left out. Any other path, and NULL, is its own only part. Free the list even if this fails. */
kjt_status kjti_list_parts(const char *path, kjti_part_list *parts, kjt_error *err);
void kjti_part_list_free(kjti_part_list *parts);

static inline const char *kjti_part_path(const kjti_part_list *parts, int64_t index)
{
    return ((const char *const *)parts->paths.data)[index];
}

#endif
