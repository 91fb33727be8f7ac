/* The safetensors files of one model, seen as a single one: a lone file, or the shards that an index lists.
 */
#ifndef KJTI_FILE_SET_H
#define KJTI_FILE_SET_H

#include <sys/stat.h>

#include "files/mapping.h"
#include "model/safetensors.h"

#define KJTI_INDEX_SUFFIX ".safetensors.index.json"

/* Zero it to start, and close it even after a failure. */
typedef struct kjti_file_set {
    /* The tensors and metadata of all. Offsets are as if the files lay in a row, each at its part's start. */
    kjti_safetensors whole;
    kjti_safetensors *files;
    kjti_file_part *parts;
    int64_t count;
    const char *index; /* its path, if there is one. The set then owns its descriptors */
} kjti_file_set;

/* A set of one open file, which stays the caller's. */
kjt_status kjti_file_set_of(kjti_file_set *set, int file, kjt_error *err);

/* Whether a path is named as an index is, or is a folder. */
bool kjti_names_index(const char *path);

/* Whether the path is of a model and not of a spec, by its name or its first bytes. It leaves a pipe unread.
 */
bool kjti_names_model(const char *path);

/* Such a folder is more likely one of a log's parts. */
bool kjti_is_folder_without_index(const char *path);

/* The shards of such a path. */
kjt_status kjti_file_set_open_index(kjti_file_set *set, const char *path, kjt_error *err);

/* Whether a file is the index or a shard of such a path, as far as those can be opened. */
bool kjti_index_includes(const char *path, const struct stat *file);

void kjti_file_set_close(kjti_file_set *set);

/* Reads all of one of the whole's tensors, and checks it if it has a checksum. */
kjt_status kjti_file_set_read(const kjti_file_set *set, const kjti_stored *stored, void *to, kjt_error *err);

/* A tensor's data, aligned: in the mapping where possible, and otherwise in the arena. mapping may be NULL.
 */
kjt_status kjti_file_set_fetch(const kjti_file_set *set, const kjti_mapping *mapping,
                               const kjti_stored *stored, kjti_arena *arena, const void **data,
                               kjt_error *err);

#endif
