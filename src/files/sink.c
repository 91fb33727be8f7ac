#include "files/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/error.h"
#include "core/memory.h"
#include "files/destination.h"
#include "files/waiting.h"

enum {
    BUFFER_SIZE = 1 << 16
};

/* Not stdio, which loses bytes to a signal, and writes them again when a forked child exits. */
struct kjti_sink {
    int file;
    int failure; /* the errno of a write that left a gap */
    int64_t buffered;
    char buffer[BUFFER_SIZE];
    kjti_destination destination;
    int directory;      /* -1 when writing directly */
    char temporary[64]; /* the file's name in the directory, or empty while it has none */
    int64_t start;      /* of our bytes, in a file that was open already */
    int reopened;       /* that file again, to read and to write anywhere; or -1 */
    char path[];        /* as given, for messages */
};

static const mode_t NEW_FILE_MODE = 0666;

/* The first few outputs whose temporary files have names, for kjti_sink_remove_temporaries. */
enum {
    MAX_LISTED = 4
};
static _Atomic(kjti_sink *) listed[MAX_LISTED];

static void replace_in_list(kjti_sink *old, kjti_sink *new)
{
    for (int i = 0; i < MAX_LISTED; i++)
        if (atomic_compare_exchange_strong(&listed[i], &(kjti_sink *){old}, new))
            return;
}

void kjti_sink_remove_temporaries(void)
{
    for (int i = 0; i < MAX_LISTED; i++) {
        const kjti_sink *sink = listed[i];
        if (sink)
            (void)unlinkat(sink->directory, sink->temporary, 0);
    }
}

static bool is_standard_output(const kjti_sink *sink)
{
    return strcmp(sink->path, "-") == 0;
}

static kjt_status cannot_write(const kjti_sink *sink, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_IO, "cannot write %s: %s",
                     is_standard_output(sink) ? "standard output" : sink->path, strerror(errno));
}

typedef struct descriptor_link {
    char path[32];
} descriptor_link;

static descriptor_link link_to(int file)
{
    descriptor_link link;
    (void)snprintf(link.path, sizeof link.path, "/proc/self/fd/%d", file);
    return link;
}

/* A named pipe waits here for its reader. */
static int open_in(int directory, const char *path, int flags)
{
    for (;;) {
        const int file = openat(directory, path, flags | O_CLOEXEC | O_NOCTTY, NEW_FILE_MODE);
        if (file >= 0 || errno != EINTR || kjti_is_interrupted())
            return file;
    }
}

/* Links the file under a name that nothing has, or creates one there if file is -1. Returns it, or -1. */
static int name_temporary(kjti_sink *sink, int file)
{
    const descriptor_link link = link_to(file);
    for (unsigned attempt = 0;; attempt++) {
        char *name = sink->temporary;
        (void)snprintf(name, sizeof sink->temporary, "kjt-%d-%u.partial", (int)getpid(), attempt);
        int named = file;
        if (file < 0)
            named = open_in(sink->directory, name, O_RDWR | O_CREAT | O_EXCL);
        else if (TEMP_FAILURE_RETRY(linkat(AT_FDCWD, link.path, sink->directory, name, AT_SYMLINK_FOLLOW)) !=
                 0)
            named = -1;
        if (named >= 0) {
            replace_in_list(NULL, sink);
            return named;
        }
        name[0] = '\0';
        if (errno != EEXIST)
            return -1;
    }
}

/* A file without a name vanishes even if the process is killed, but not every file system has them. */
static int open_temporary(kjti_sink *sink)
{
    sink->directory = open_in(AT_FDCWD, sink->destination.folder, O_RDONLY | O_DIRECTORY);
    if (sink->directory < 0)
        return -1;
    const int file =
        access("/proc/self/fd", F_OK) == 0 ? open_in(sink->directory, ".", O_RDWR | O_TMPFILE) : -1;
    return file >= 0 ? file : name_temporary(sink, -1);
}

/* What a file that is open already holds must stay, so ours goes where its next byte would have. */
static int open_directly(kjti_sink *sink)
{
    const kjti_destination *destination = &sink->destination;
    const bool regular = S_ISREG(destination->file.st_mode);
    const int file = destination->descriptor >= 0
                         ? fcntl(destination->descriptor, F_DUPFD_CLOEXEC, 0)
                         : open_in(AT_FDCWD, sink->path, O_WRONLY | (regular ? O_APPEND : 0));
    if (file >= 0 && regular) {
        sink->start = fcntl(file, F_GETFL) & O_APPEND ? destination->file.st_size : lseek(file, 0, SEEK_CUR);
        sink->reopened = open_in(AT_FDCWD, link_to(file).path, O_RDWR);
    }
    return file;
}

static kjt_status open_file(kjti_sink *sink, kjt_error *err)
{
    kjti_destination *destination = &sink->destination;
    if (!kjti_find_destination(sink->path, destination))
        return cannot_write(sink, err);
    const int file = destination->replaced ? open_temporary(sink) : open_directly(sink);
    if (file < 0)
        return cannot_write(sink, err);
    /* Whoever could read the old file should read the new one, as far as we may arrange that. */
    if (destination->replaced && destination->exists) {
        (void)!fchown(file, destination->file.st_uid, destination->file.st_gid);
        (void)fchmod(file, destination->file.st_mode & ACCESSPERMS);
    }
    sink->file = file;
    return KJT_OK;
}

kjt_status kjti_sink_open(const char *path, kjti_sink **sink, kjt_error *err)
{
    KJTI_REQUIRE(path, err);
    const size_t path_size = strlen(path) + 1;
    kjti_sink *made = kjti_alloc_zeroed(1, sizeof *made + path_size, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    made->file = made->directory = made->reopened = -1;
    memcpy(made->path, path, path_size);
    const kjt_status status = open_file(made, err);
    if (status != KJT_OK)
        return kjti_sink_finish(made, status, err);
    *sink = made;
    return KJT_OK;
}

/* Returns 0 or an errno. A signal cuts a write to a pipe short, and so does a full one that may not block. */
static int write_all(int file, const char *bytes, int64_t size)
{
    for (int64_t done = 0; done < size;) {
        const int64_t written = write(file, bytes + done, (size_t)(size - done));
        if (written < 0 && errno != EINTR && errno != EAGAIN)
            return errno;
        done += kjti_max(written, 0);
        if (done < size && (kjti_is_interrupted() || !kjti_wait_until_ready(file, POLLOUT)))
            return EINTR;
    }
    return 0;
}

static kjt_status pass_on(kjti_sink *sink, const char *bytes, int64_t size, kjt_error *err)
{
    if (!sink->failure)
        sink->failure = write_all(sink->file, bytes, size);
    errno = sink->failure;
    return sink->failure ? cannot_write(sink, err) : KJT_OK;
}

kjt_status kjti_sink_write(kjti_sink *sink, const void *bytes, int64_t size, kjt_error *err)
{
    if (size > BUFFER_SIZE - sink->buffered)
        KJTI_TRY(kjti_sink_flush(sink, err));
    if (size >= BUFFER_SIZE)
        return pass_on(sink, bytes, size, err);
    kjti_copy(sink->buffer + sink->buffered, bytes, size);
    sink->buffered += size;
    return KJT_OK;
}

kjt_status kjti_sink_rewrite(kjti_sink *sink, int64_t offset, const void *bytes, int64_t size, kjt_error *err)
{
    KJTI_TRY(kjti_sink_flush(sink, err));
    const int file = sink->reopened >= 0 ? sink->reopened : sink->file;
    errno = ESPIPE; /* Linux appends to such a file, whatever offset it is given */
    if (fcntl(file, F_GETFL) & O_APPEND && S_ISREG(sink->destination.file.st_mode))
        return cannot_write(sink, err);
    for (int64_t done = 0, written = 0; done < size; done += written) {
        written = TEMP_FAILURE_RETRY(
            pwrite(file, (const char *)bytes + done, (size_t)(size - done), sink->start + offset + done));
        if (written < 0)
            return cannot_write(sink, err);
    }
    return KJT_OK;
}

bool kjti_sink_can_rewrite(const kjti_sink *sink)
{
    return sink->directory >= 0 || sink->reopened >= 0;
}

kjt_status kjti_sink_flush(kjti_sink *sink, kjt_error *err)
{
    const int64_t size = sink->buffered;
    sink->buffered = 0;
    return pass_on(sink, sink->buffer, size, err);
}

int kjti_sink_file(const kjti_sink *sink)
{
    return sink->directory >= 0 ? sink->file : sink->start == 0 ? sink->reopened : -1;
}

kjt_status kjti_sink_sync(kjti_sink *sink, kjt_error *err)
{
    KJTI_TRY(kjti_sink_flush(sink, err));
    return sink->directory < 0 || TEMP_FAILURE_RETRY(fsync(sink->file)) == 0 ? KJT_OK
                                                                             : cannot_write(sink, err);
}

static kjt_status commit(kjti_sink *sink, kjt_error *err)
{
    KJTI_TRY(kjti_sink_sync(sink, err));
    if (sink->directory < 0)
        return KJT_OK;
    if ((!sink->temporary[0] && name_temporary(sink, sink->file) < 0) ||
        TEMP_FAILURE_RETRY(
            renameat(sink->directory, sink->temporary, sink->directory, sink->destination.name)) != 0)
        return cannot_write(sink, err);
    sink->temporary[0] = '\0';
    /* The new file is in place, so it is too late to fail. */
    (void)TEMP_FAILURE_RETRY(fsync(sink->directory));
    return KJT_OK;
}

kjt_status kjti_sink_finish(kjti_sink *sink, kjt_status status, kjt_error *err)
{
    if (!sink)
        return status;
    if (status == KJT_OK)
        status = commit(sink, err);
    else if (sink->directory < 0) /* what cannot be taken back ends where its writer stopped */
        (void)kjti_sink_flush(sink, NULL);
    if (sink->file >= 0)
        (void)close(sink->file);
    if (sink->temporary[0])
        (void)unlinkat(sink->directory, sink->temporary, 0);
    replace_in_list(sink, NULL);
    if (sink->directory >= 0)
        (void)close(sink->directory);
    if (sink->reopened >= 0)
        (void)close(sink->reopened);
    kjt_free(sink);
    return status;
}

kjt_status kjti_check_writable(const char *path, kjt_error *err)
{
    /* A pipe's reader would take its closing for the end. */
    struct stat file;
    if (stat(path, &file) == 0 && S_ISFIFO(file.st_mode))
        return KJT_OK;
    kjti_sink *sink = NULL;
    KJTI_TRY(kjti_sink_open(path, &sink, err));
    (void)kjti_sink_finish(sink, KJT_ERR_IO, NULL);
    return KJT_OK;
}
