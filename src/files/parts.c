#include "files/parts.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

static kjt_status refuse(const char *path, kjt_error *err)
{
    return kjti_fail(err, errno == ENOMEM ? KJT_ERR_NO_MEMORY : KJT_ERR_IO, "%s: %s", path, strerror(errno));
}

static int is_part(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && entry->d_name[0] != '_';
}

/* Not alphasort, which follows the locale. */
static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static kjt_status add_path(kjti_part_list *parts, const char *path, kjt_error *err)
{
    KJTI_TRY(kjti_buffer_append(&parts->paths, &path, sizeof path, err));
    parts->count++;
    return KJT_OK;
}

// NOLINTBEGIN(misc-no-recursion): the depth is limited
static kjt_status add_folder(kjti_part_list *parts, const char *folder, int depth, kjt_error *err);

static kjt_status add_entry(kjti_part_list *parts, const char *folder, const char *name, int depth,
                            kjt_error *err)
{
    const char *path =
        kjti_arena_join(&parts->arena, folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name, err);
    struct stat about;
    if (!path)
        return KJT_ERR_NO_MEMORY;
    if (stat(path, &about) != 0)
        return refuse(path, err);
    if (S_ISDIR(about.st_mode))
        return add_folder(parts, path, depth + 1, err);
    if (!S_ISREG(about.st_mode))
        return kjti_fail(err, KJT_ERR_IO, "%s: a part of a folder must be a plain file", path);
    parts->bytes += about.st_size;
    return about.st_size > 0 ? add_path(parts, path, err) : KJT_OK;
}

static kjt_status add_folder(kjti_part_list *parts, const char *folder, int depth, kjt_error *err)
{
    if (depth > KJTI_MAX_FOLDER_DEPTH)
        return kjti_fail(err, KJT_ERR_LIMIT, "%s: parts may lie at most %d folders deep", folder,
                         KJTI_MAX_FOLDER_DEPTH);
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_part, by_name);
    kjt_status status = count < 0 ? refuse(folder, err) : KJT_OK;
    for (int i = 0; i < count; i++) {
        if (status == KJT_OK)
            status = add_entry(parts, folder, entries[i]->d_name, depth, err);
        free(entries[i]);
    }
    free(entries);
    return status;
}
// NOLINTEND(misc-no-recursion)

kjt_status kjti_list_parts(const char *path, kjti_part_list *parts, kjt_error *err)
{
    struct stat about;
    if (!path)
        return add_path(parts, NULL, err);
    if (strcmp(path, "-") == 0 || stat(path, &about) != 0 || !S_ISDIR(about.st_mode))
        return (path = kjti_arena_join(&parts->arena, path, "", "", err)) ? add_path(parts, path, err)
                                                                          : KJT_ERR_NO_MEMORY;
    KJTI_TRY(add_folder(parts, path, 0, err));
    if (parts->count == 0)
        return kjti_fail(
            err, KJT_ERR_IO,
            "%s: the directory has no parts; empty files and names that begin with '.' or '_' are not read",
            path);
    return KJT_OK;
}

void kjti_part_list_free(kjti_part_list *parts)
{
    kjti_buffer_free(&parts->paths);
    kjti_arena_free(&parts->arena);
}
