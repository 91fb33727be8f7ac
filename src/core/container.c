#include "core/container.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *kjti_system_root = "";

typedef int64_t limit_fn(const char *folder);

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    const int size = snprintf(path, sizeof path, "%s%s/%s", kjti_system_root, folder, name);
    return size < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* The number at this place in a file's line. "max", -1 and a missing file all mean no limit. */
static int64_t read_number(const char *folder, const char *name, int place)
{
    FILE *file = open_in(folder, name);
    if (!file)
        return INT64_MAX;
    char line[64];
    char *next = fgets(line, sizeof line, file);
    (void)fclose(file);
    int64_t number = 0;
    for (int i = 0; next && i <= place; i++)
        number = strtoll(next, &next, 10);
    return number > 0 ? number : INT64_MAX;
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t whole_cpus(int64_t quota, int64_t period)
{
    return quota == INT64_MAX || period == INT64_MAX ? INT64_MAX : (quota - 1) / period + 1;
}

static int64_t cpus_of(const char *folder)
{
    return least(
        whole_cpus(read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1)),
        whole_cpus(read_number(folder, "cpu.cfs_quota_us", 0), read_number(folder, "cpu.cfs_period_us", 0)));
}

static int64_t memory_of(const char *folder)
{
    return least(read_number(folder, "memory.max", 0), read_number(folder, "memory.limit_in_bytes", 0));
}

static bool lists(char *items, const char *wanted)
{
    while (items)
        if (strcmp(strsep(&items, ","), wanted) == 0)
            return true;
    return false;
}

typedef struct group {
    const char *controller;
    bool unified; /* version 2 */
    char path[PATH_MAX];
} group;

/* Lines are "id:controllers:path". Version 2 lists none, and has those that version 1 has not taken. */
static void find_group(group *found)
{
    FILE *file = open_in("/proc/self", "cgroup");
    if (!file)
        return;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        char *rest = line;
        (void)strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest)
            continue;
        const bool unified = !*controllers;
        if (unified ? !*found->path : lists(controllers, found->controller)) {
            found->unified = unified;
            (void)snprintf(found->path, sizeof found->path, "%s", strsep(&rest, "\n"));
        }
    }
    free(line);
    (void)fclose(file);
}

/* The table of mounts writes a space or a backslash in a path as \040 or \134. */
static char *unescape(char *path)
{
    char *out = path;
    for (const char *in = path; *in; in++) {
        const bool escaped = *in == '\\' && strspn(in + 1, "01234567") >= 3;
        *out++ = (char)(escaped ? (in[1] - '0') * 64 + (in[2] - '0') * 8 + (in[3] - '0') : *in);
        in += escaped ? 3 : 0;
    }
    *out = '\0';
    return path;
}

static char *take_field(char **line, int skipped)
{
    while (skipped-- > 0)
        (void)strsep(line, " \n");
    return strsep(line, " \n");
}

/* A group is bound by those above it too, as far up as the mount shows them. */
static int64_t limit_under(const char *mount, const char *path, limit_fn *limit_of)
{
    char folder[2 * PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s%s", mount, path);
    int64_t limit = limit_of(folder);
    for (char *slash; (slash = strrchr(folder + strnlen(mount, sizeof folder - 1), '/'));) {
        *slash = '\0';
        limit = least(limit, limit_of(folder));
    }
    return limit;
}

/* A line is "id parent device root mount options... - type source controllers". */
static int64_t limit_in_mount(char *line, const group *own, limit_fn *limit_of)
{
    char *system = strstr(line, " - ");
    const char *type = take_field(&system, 2);
    if (!type || strcmp(type, own->unified ? "cgroup2" : "cgroup") != 0 ||
        !(own->unified || lists(take_field(&system, 1), own->controller)))
        return INT64_MAX;
    char *root = take_field(&line, 3);
    char *mount = take_field(&line, 0);
    if (!root || !mount)
        return INT64_MAX;
    const size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(unescape(root));
    const bool shows_own =
        strncmp(own->path, root, hidden) == 0 && (own->path[hidden] == '/' || !own->path[hidden]);
    return shows_own ? limit_under(unescape(mount), own->path + hidden, limit_of) : INT64_MAX;
}

static int64_t find_limit(const char *controller, limit_fn *limit_of)
{
    group own = {.controller = controller};
    find_group(&own);
    FILE *mounts = *own.path ? open_in("/proc/self", "mountinfo") : NULL;
    if (!mounts)
        return INT64_MAX;
    int64_t limit = INT64_MAX;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, mounts) > 0;)
        limit = least(limit, limit_in_mount(line, &own, limit_of));
    free(line);
    (void)fclose(mounts);
    return limit;
}

int64_t kjti_container_cpus(void)
{
    return find_limit("cpu", cpus_of);
}

int64_t kjti_container_memory(void)
{
    return find_limit("memory", memory_of);
}
