#include "cli/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/paths.h"
#include "cli/progress.h"
#include "files/waiting.h"

/* A path is opened anew for each reading, but standard input keeps its place. */
static off_t standard_start = -1;

static const char *spool_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static kjt_status cannot_spool(kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_IO,
                     "cannot copy the pipe to %s: %s; set TMPDIR, or give --spec so that it is read once",
                     spool_folder(), strerror(errno));
}

static kjt_status copy(const char *path, int from, int to, kjt_error *err)
{
    static char bytes[1 << 16];
    for (int64_t total = 0; kjti_wait_until_ready(from, POLLIN);) {
        const ssize_t size = read(from, bytes, sizeof bytes);
        if (size == 0)
            return KJT_OK;
        if (size < 0 && errno != EINTR && errno != EAGAIN)
            break;
        for (ssize_t done = 0, written = 0; done < size; done += written, total += written)
            if ((written = write(to, bytes + done, (size_t)(size - done))) < 0)
                return cannot_spool(err);
        cli_show_bytes("copying the pipe", total, -1);
    }
    return kjti_fail(err, KJT_ERR_IO, "%s: cannot read: %s", cli_input_name(path), strerror(errno));
}

static kjt_status copy_to_new_file(const char *path, int *file, kjt_error *err)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s/kjt-XXXXXX", spool_folder());
    const int from = cli_is_standard(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY);
    if (from < 0)
        return kjti_fail(err, KJT_ERR_IO, "%s: cannot open: %s", cli_input_name(path), strerror(errno));
    *file = mkstemp(name);
    const kjt_status status =
        *file < 0 || unlink(name) != 0 ? cannot_spool(err) : copy(path, from, *file, err);
    close(from);
    return status;
}

kjt_status cli_spool(const char **path, kjt_error *err)
{
    static char descriptor_path[32];
    if (cli_is_standard(*path))
        standard_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (!cli_is_pipe(*path) || standard_start >= 0)
        return KJT_OK;
    int file = -1;
    KJTI_TRY(copy_to_new_file(*path, &file, err));
    if (cli_is_standard(*path)) { /* messages go on calling it that */
        standard_start = 0;
        if (dup2(file, STDIN_FILENO) < 0)
            return cannot_spool(err);
        cli_rewind();
    } else {
        snprintf(descriptor_path, sizeof descriptor_path, "/dev/fd/%d", file);
        *path = descriptor_path;
    }
    return KJT_OK;
}

void cli_rewind(void)
{
    if (standard_start >= 0)
        lseek(STDIN_FILENO, standard_start, SEEK_SET);
}
