/* Where an output's path leads, once its links are followed. */
#ifndef KJTI_DESTINATION_H
#define KJTI_DESTINATION_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

typedef struct kjti_destination {
    int descriptor; /* of this process, for "-" and for paths such as /dev/stdout; otherwise -1 */
    bool replaced;  /* a file by its name, old or new. Anything else is written where it stands */
    bool exists;
    struct stat file; /* if it exists */
    char folder[PATH_MAX];
    char name[NAME_MAX + 1];
} kjti_destination;

/* Returns false, and sets errno, if nothing could be written there. */
bool kjti_find_destination(const char *path, kjti_destination *destination);

/* Whether writing to both would lose or mix what one of them gets. */
bool kjti_destinations_clash(const kjti_destination *a, const kjti_destination *b);

static inline bool kjti_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The bytes that the disk has free for an output at path; or -1 for a pipe, a device, or if it does not say.
 */
int64_t kjti_free_space(const char *path);

#endif
