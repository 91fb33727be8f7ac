#include "files/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"
#include "core/memory.h"

struct kjti_stored {
    int fd; /* -1 for memory */
    bool owns_fd;
    const char *memory;
    int64_t position;
    int64_t total;
    bool exhausted; /* a terminal would wait for more after its end of input */
};

static kjt_status system_failure(const char *action, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_IO, "cannot %s: %s", action, strerror(errno));
}

static kjt_status open_origin(kjti_stored *stored, const kjti_origin *origin, kjt_error *err)
{
    if (!origin->path) {
        if (origin->size < 0 || (!origin->data && origin->size > 0))
            return kjti_fail(err, KJT_ERR_INVALID, "give a path, or data and its size");
        stored->memory = origin->data;
        stored->total = origin->size;
        return KJT_OK;
    }
    const bool named = strcmp(origin->path, "-") != 0;
    stored->fd = named ? open(origin->path, O_RDONLY | O_CLOEXEC) : STDIN_FILENO;
    if (stored->fd < 0)
        return system_failure("open", err);
    stored->owns_fd = named;
    struct stat info;
    stored->total = fstat(stored->fd, &info) == 0 && S_ISREG(info.st_mode) ? info.st_size : -1;
    return KJT_OK;
}

kjt_status kjti_stored_open(const kjti_origin *origin, kjti_stored **stored, kjt_error *err)
{
    kjti_stored *made = kjti_alloc_zeroed(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    made->fd = -1;
    const kjt_status status = open_origin(made, origin, err);
    if (status == KJT_OK)
        *stored = made;
    else
        kjti_stored_free(made);
    return status;
}

void kjti_stored_free(kjti_stored *stored)
{
    if (stored && stored->owns_fd)
        (void)close(stored->fd);
    kjt_free(stored);
}

kjt_status kjti_stored_read(kjti_stored *stored, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    *size = 0;
    if (stored->exhausted)
        return KJT_OK;
    if (stored->fd >= 0) {
        *size = TEMP_FAILURE_RETRY(read(stored->fd, out, (size_t)capacity));
        if (*size < 0)
            return system_failure("read", err);
    } else if (stored->position < stored->total) {
        *size = kjti_min(capacity, stored->total - stored->position);
        kjti_copy(out, stored->memory + stored->position, *size);
    }
    stored->position += *size;
    stored->exhausted = *size == 0;
    return KJT_OK;
}

bool kjti_stored_is_ready(const kjti_stored *stored, int milliseconds)
{
    struct pollfd wanted = {.fd = stored->fd, .events = POLLIN};
    return stored->exhausted || stored->total >= 0 || poll(&wanted, 1, milliseconds) > 0;
}

int64_t kjti_stored_position(const kjti_stored *stored)
{
    return stored->position;
}

int64_t kjti_stored_total(const kjti_stored *stored)
{
    return stored->total;
}
