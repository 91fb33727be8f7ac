#include "rows/propose/relative.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/printout.h"
#include "text/tokens.h"

static const char *last_name(const char *path)
{
    const char *name = path + strlen(path);
    while (name > path && name[-1] == '/')
        name--;
    while (name > path && name[-1] != '/')
        name--;
    return name;
}

/* Without links, since ".." would not lead back through one, and with a slash at its end. */
static kjt_status find_folder(const char *path, char folder[PATH_MAX + 1], kjt_error *err)
{
    char given[PATH_MAX];
    (void)snprintf(given, sizeof given, "%.*s.", (int)(last_name(path) - path), path);
    if (!realpath(given, folder))
        return kjti_fail(err, KJT_ERR_IO, "%s: cannot find its folder: %s", path, strerror(errno));
    if (folder[1])
        memcpy(folder + strlen(folder), "/", 2);
    return KJT_OK;
}

kjt_status kjti_path_from_spec(const char *path, const char *spec_path, char **relative, kjt_error *err)
{
    char from[PATH_MAX + 1] = "";
    char to[PATH_MAX + 1] = "";
    if (spec_path) {
        KJTI_TRY(find_folder(spec_path, from, err));
        KJTI_TRY(find_folder(path, to, err));
    }
    size_t shared = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        shared = from[i] == '/' ? i + 1 : shared;
    const char *name = spec_path ? last_name(path) : path;
    if (!kjti_is_utf8(kjti_span_of(to + shared)) || !kjti_is_utf8(kjti_span_of(name)))
        return kjti_fail(err, KJT_ERR_INVALID, "%s: a spec cannot name a file whose path is not UTF-8", path);
    kjti_printout way = {0};
    for (const char *at = from + shared; *at; at++)
        if (*at == '/')
            kjti_printout_append(&way, "../");
    kjti_printout_append(&way, "%s%s", to + shared, name);
    return kjti_printout_finish(&way, relative, err);
}
