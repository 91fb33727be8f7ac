#include "files/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"
#include "core/memory.h"
#include "files/waiting.h"

struct kjti_stored {
    int fd; /* -1 for memory */
    bool owns_fd;
    pid_t opener;
    int64_t start; /* of our bytes in a regular file, or -1 where bytes can be read only once */
    const char *memory;
    int64_t position;
    int64_t total;
    bool exhausted; /* a terminal would wait for more after its end of input */
};

static kjt_status system_failure(const char *action, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_IO, "cannot %s: %s", action, strerror(errno));
}

/* Opening a named pipe would wait for its writer, where no check for interrupts runs. Reading waits instead.
 */
static int open_without_waiting(const char *path)
{
    struct stat info;
    const bool is_pipe = stat(path, &info) == 0 && S_ISFIFO(info.st_mode);
    return (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | (is_pipe ? O_NONBLOCK : 0)));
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
    stored->fd = named ? open_without_waiting(origin->path) : STDIN_FILENO;
    if (stored->fd < 0)
        return system_failure("open", err);
    stored->owns_fd = named;
    struct stat info;
    const bool regular = fstat(stored->fd, &info) == 0 && S_ISREG(info.st_mode);
    stored->opener = getpid();
    stored->start = regular ? lseek(stored->fd, 0, SEEK_CUR) : -1;
    stored->total = stored->start >= 0 ? kjti_max(info.st_size - stored->start, 0) : -1;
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

/* A forked child shares the descriptor's offset, so each process goes by its own position. */
static kjt_status read_file(const kjti_stored *stored, char *out, int64_t capacity, int64_t *size,
                            kjt_error *err)
{
    const int64_t offset = stored->start + stored->position;
    const int64_t got = TEMP_FAILURE_RETRY(pread(stored->fd, out, (size_t)capacity, offset));
    if (got < 0)
        return system_failure("read", err);
    /* Whoever reads standard input next goes on after us. */
    if (!stored->owns_fd && getpid() == stored->opener)
        (void)lseek(stored->fd, offset + got, SEEK_SET);
    *size = got;
    return KJT_OK;
}

static kjt_status read_pipe(const kjti_stored *stored, char *out, int64_t capacity, int64_t *size,
                            kjt_error *err)
{
    if (getpid() != stored->opener)
        return kjti_fail(
            err, KJT_ERR_IO,
            "a forked child cannot read on in a pipe that its parent opened, since the parent would lose those rows");
    while (kjti_wait_until_ready(stored->fd, POLLIN)) {
        const int64_t got = read(stored->fd, out, (size_t)capacity);
        if (got >= 0) {
            *size = got;
            return KJT_OK;
        }
        if (errno != EINTR && errno != EAGAIN)
            return system_failure("read", err);
    }
    return kjti_fail(err, KJT_ERR_IO, "reading was interrupted, and cannot go on");
}

kjt_status kjti_stored_read(kjti_stored *stored, char *out, int64_t capacity, int64_t *size, kjt_error *err)
{
    *size = 0;
    if (stored->exhausted)
        return KJT_OK;
    if (stored->fd >= 0) {
        KJTI_TRY((stored->start >= 0 ? read_file : read_pipe)(stored, out, capacity, size, err));
    } else if (stored->position < stored->total) {
        *size = kjti_min(capacity, stored->total - stored->position);
        kjti_copy(out, stored->memory + stored->position, *size);
    }
    stored->position += *size;
    stored->exhausted = *size == 0;
    return KJT_OK;
}

kjt_status kjti_read_fully(int fd, int64_t offset, void *out, int64_t size, kjt_error *err)
{
    for (int64_t done = 0, got = 0; done < size; done += got) {
        got = TEMP_FAILURE_RETRY(pread(fd, (char *)out + done, (size_t)(size - done), offset + done));
        if (got < 0)
            return system_failure("read", err);
        if (got == 0)
            return kjti_fail(err, KJT_ERR_IO, "the file shrank while it was being read");
    }
    return KJT_OK;
}

kjt_status kjti_stored_read_at(const kjti_stored *stored, int64_t offset, void *out, int64_t size,
                               kjt_error *err)
{
    if (offset < 0 || offset > stored->total || size > stored->total - offset)
        return kjti_fail(err, KJT_ERR_FORMAT, "the file is cut short or damaged");
    if (stored->fd < 0) {
        kjti_copy(out, stored->memory + offset, size);
        return KJT_OK;
    }
    return kjti_read_fully(stored->fd, stored->start + offset, out, size, err);
}

bool kjti_stored_is_ready(const kjti_stored *stored, int milliseconds)
{
    return stored->exhausted || stored->total >= 0 || kjti_is_ready(stored->fd, POLLIN, milliseconds);
}

int64_t kjti_stored_position(const kjti_stored *stored)
{
    return stored->position;
}

int64_t kjti_stored_total(const kjti_stored *stored)
{
    return stored->total;
}

int kjti_stored_descriptor(const kjti_stored *stored)
{
    return stored->fd;
}

static bool can_be_read_again(const kjti_origin *origin)
{
    if (!origin->path)
        return true;
    struct stat info;
    const int result =
        strcmp(origin->path, "-") == 0 ? fstat(STDIN_FILENO, &info) : stat(origin->path, &info);
    return result == 0 && S_ISREG(info.st_mode);
}

bool kjti_peek(const kjti_origin *origin, void *out, int64_t size)
{
    kjti_stored stored = {.fd = -1};
    const bool was_read = can_be_read_again(origin) && open_origin(&stored, origin, NULL) == KJT_OK &&
                          kjti_stored_read_at(&stored, 0, out, size, NULL) == KJT_OK;
    if (stored.owns_fd)
        (void)close(stored.fd);
    return was_read;
}
