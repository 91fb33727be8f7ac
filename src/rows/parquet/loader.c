#include "rows/parquet/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/error.h"
#include "rows/parquet/places.h"

static _Atomic(const kjti_parquet_module *) loaded;

/* The folder of the library, program or Python extension that this code is in. */
static bool find_own_folder(char folder[PATH_MAX])
{
    Dl_info info;
    struct link_map *object = NULL;
    if (!dladdr1((const void *)&loaded, &info, (void **)&object, RTLD_DL_LINKMAP))
        return false;
    if (realpath(*object->l_name ? object->l_name : "/proc/self/exe", folder))
        *strrchr(folder, '/') = '\0';
    else
        *folder = '\0';
    return true;
}

static bool is_inside(const char *folder, const char *root)
{
    const size_t size = strlen(root);
    return strncmp(folder, root, size) == 0 && (folder[size] == '/' || folder[size] == '\0');
}

static bool holds_module(const char *folder, const char *step, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s/%s/" KJTI_PARQUET_FILE, folder, step) < PATH_MAX &&
           access(path, F_OK) == 0;
}

/* What is installed never looks into the build's folder, which may be someone else's by now. */
static bool find_module(const char *own, char path[PATH_MAX])
{
    char build[PATH_MAX];
    if (realpath(KJTI_BUILD_ROOT, build) && is_inside(own, build) &&
        holds_module(build, KJTI_PARQUET_IN_BUILD, path))
        return true;
    return (*own && (holds_module(own, KJTI_PARQUET_FOLDER, path) ||
                     holds_module(own, KJTI_PARQUET_FROM_PROGRAM, path))) ||
           holds_module(KJTI_LIBRARY_FOLDER, KJTI_PARQUET_FOLDER, path);
}

/* If the host has this very release of libparquet, through pyarrow, that one serves. */
static void *open_module(const char *path)
{
    char beside[PATH_MAX + sizeof KJTI_PARQUET_LIBRARY];
    (void)snprintf(beside, sizeof beside, "%.*s/" KJTI_PARQUET_LIBRARY, (int)(strrchr(path, '/') - path),
                   path);
    const int mode = RTLD_NOW | RTLD_LOCAL;
    return dlopen(KJTI_PARQUET_LIBRARY, mode | RTLD_NOLOAD) || dlopen(beside, mode) ? dlopen(path, mode)
                                                                                    : NULL;
}

static kjt_status load(const kjti_parquet_module **module, kjt_error *err)
{
    char own[PATH_MAX];
    char path[PATH_MAX];
    if (!KJTI_HAVE_PARQUET)
        return kjti_fail(
            err, KJT_ERR_UNSUPPORTED,
            "this kjt was built without Parquet; with a C++ compiler installed, build it again by "
            "`./run setup` or `pip install .`, or as docs/install.md says");
    if (!find_own_folder(own))
        return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                         "a program that is linked with -static cannot load Parquet's libraries");
    if (!find_module(own, path))
        return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                         "Parquet needs " KJTI_PARQUET_FOLDER "/" KJTI_PARQUET_FILE
                         ", which is in neither %s nor " KJTI_LIBRARY_FOLDER "; install kjt again",
                         own);
    void *library = open_module(path);
    *module = library ? dlsym(library, KJTI_PARQUET_SYMBOL) : NULL;
    if (!*module)
        return kjti_fail(err, KJT_ERR_UNSUPPORTED, "cannot load Parquet's libraries: %s", dlerror());
    if (strcmp((*module)->version, KJT_VERSION) != 0)
        return kjti_fail(err, KJT_ERR_UNSUPPORTED, "%s is of another release; install kjt again", path);
    return KJT_OK;
}

kjt_status kjti_parquet_load(const kjti_parquet_module **module, kjt_error *err)
{
    *module = atomic_load(&loaded);
    if (*module)
        return KJT_OK;
    KJTI_TRY(load(module, err));
    atomic_store(&loaded, *module);
    return KJT_OK;
}
