#include "files/destination.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/memory.h"

enum {
    MAX_LINKS = 40 /* as in Linux */
};

static bool fail(int code)
{
    errno = code;
    return false;
}

/* Sets the folder, free of links, and the name in it, which may be one. */
static bool split_path(const char *path, kjti_destination *destination)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    char folder[PATH_MAX];
    if (strlen(path) >= sizeof folder || strlen(name) >= sizeof destination->name)
        return fail(ENAMETOOLONG);
    (void)snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    (void)snprintf(destination->name, sizeof destination->name, "%s", name);
    return realpath(folder, destination->folder) && (*name || fail(slash ? EISDIR : ENOENT));
}

/* A link in /proc stands for an open file. The name that it shows is not ours to replace. */
static bool holds_open_files(const char *folder)
{
    struct statfs system;
    return statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static bool is_folder(const char *folder, const char *link)
{
    char resolved[PATH_MAX];
    return realpath(link, resolved) && strcmp(folder, resolved) == 0;
}

static bool use_descriptor(int descriptor, kjti_destination *destination)
{
    destination->descriptor = descriptor;
    return destination->exists = fstat(descriptor, &destination->file) == 0;
}

static bool use_open_file(const char *path, kjti_destination *destination)
{
    destination->exists = stat(path, &destination->file) == 0;
    const char *folder = destination->folder;
    if (destination->exists &&
        (is_folder(folder, "/proc/self/fd") || is_folder(folder, "/proc/thread-self/fd")))
        destination->descriptor = (int)strtol(destination->name, NULL, 10);
    return destination->exists;
}

bool kjti_find_destination(const char *path, kjti_destination *destination)
{
    *destination = (kjti_destination){.descriptor = -1};
    if (strcmp(path, "-") == 0)
        return use_descriptor(STDOUT_FILENO, destination);
    /* The system's own walk refuses loops, and links that it does not let us follow. */
    if (stat(path, &destination->file) != 0 && errno != ENOENT)
        return false;

    char followed[2 * PATH_MAX];
    for (int links = 0; links <= MAX_LINKS; links++, path = followed) {
        if (!split_path(path, destination))
            return false;
        if (holds_open_files(destination->folder))
            return use_open_file(path, destination);
        char target[PATH_MAX] = "";
        if (readlink(path, target, sizeof target - 1) < 0) {
            destination->exists = stat(path, &destination->file) == 0;
            destination->replaced = !destination->exists || S_ISREG(destination->file.st_mode);
            return true;
        }
        (void)snprintf(followed, sizeof followed, "%s/%s", *target == '/' ? "" : destination->folder, target);
    }
    return fail(ELOOP);
}

bool kjti_destinations_clash(const kjti_destination *a, const kjti_destination *b)
{
    /* A terminal or the null device can take both. */
    if (a->exists && b->exists)
        return kjti_same_file(&a->file, &b->file) && !S_ISCHR(a->file.st_mode);
    struct stat first;
    struct stat second;
    return strcmp(a->name, b->name) == 0 && stat(a->folder, &first) == 0 && stat(b->folder, &second) == 0 &&
           kjti_same_file(&first, &second);
}

int64_t kjti_free_space(const char *path)
{
    kjti_destination destination = {0};
    if (!kjti_find_destination(path, &destination))
        return -1;
    struct statvfs disk = {0};
    if (destination.replaced)
        (void)statvfs(destination.folder, &disk);
    else if (S_ISREG(destination.file.st_mode))
        (void)fstatvfs(destination.descriptor, &disk);
    return disk.f_blocks > 0 ? kjti_mul((int64_t)(disk.f_bavail & INT64_MAX), (int64_t)disk.f_frsize) : -1;
}
