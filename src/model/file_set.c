#include "model/file_set.h"

#include <dirent.h>
#include <errno.h>

#include <unistd.h>

#include "files/destination.h"
#include "files/stored.h"
#include "model/model.h"
#include "spec/json.h"

/* ---- Joining files ---- */

static kjt_status reserve_files(kjti_file_set *set, int64_t most, kjt_error *err)
{
    set->files = kjti_arena_zeroed(&set->whole.arena, most, sizeof *set->files, err);
    set->parts = kjti_arena_zeroed(&set->whole.arena, most, sizeof *set->parts, err);
    return set->files && set->parts ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status add_file(kjti_file_set *set, int file, kjt_error *err)
{
    const int64_t index = set->count++;
    KJTI_TRY(kjti_safetensors_open(&set->files[index], file, err));
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t start = kjti_round_up(set->whole.file_size, page);
    set->parts[index] = (kjti_file_part){file, start, set->files[index].file_size};
    set->whole.file_size = start + set->parts[index].size;
    return KJT_OK;
}

static kjt_status join_tensors(kjti_file_set *set, kjt_error *err)
{
    kjti_safetensors *whole = &set->whole;
    int64_t total = 0;
    for (int64_t f = 0; f < set->count; f++)
        total += set->files[f].num_tensors;
    whole->tensors = kjti_arena_alloc(&whole->arena, total, sizeof *whole->tensors, err);
    if (!whole->tensors)
        return KJT_ERR_NO_MEMORY;
    for (int64_t f = 0; f < set->count; f++) {
        for (int64_t i = 0; i < set->files[f].num_tensors; i++) {
            kjti_stored stored = set->files[f].tensors[i];
            stored.offset += set->parts[f].start;
            stored.index = whole->num_tensors;
            stored.part = f;
            whole->tensors[whole->num_tensors++] = stored;
        }
    }
    return KJT_OK;
}

kjt_status kjti_file_set_of(kjti_file_set *set, int file, kjt_error *err)
{
    KJTI_TRY(reserve_files(set, 1, err));
    KJTI_TRY(add_file(set, file, err));
    set->whole.metadata = set->files[0].metadata;
    return join_tensors(set, err);
}

void kjti_file_set_close(kjti_file_set *set)
{
    for (int64_t f = 0; f < set->count; f++) {
        if (set->index)
            (void)close(set->files[f].file);
        kjti_safetensors_close(&set->files[f]);
    }
    kjti_safetensors_close(&set->whole);
}

kjt_status kjti_file_set_read(const kjti_file_set *set, const kjti_stored *stored, void *to, kjt_error *err)
{
    kjti_stored own = *stored;
    own.offset -= set->parts[stored->part].start;
    return kjti_safetensors_read_tensor(&set->files[stored->part], &own, to, err);
}

/* ---- An index: {"weight_map": {tensor: file}} ---- */

static bool is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static bool ends_as_index(const char *name)
{
    const size_t size = strlen(name);
    return size >= strlen(KJTI_INDEX_SUFFIX) &&
           strcmp(name + size - strlen(KJTI_INDEX_SUFFIX), KJTI_INDEX_SUFFIX) == 0;
}

/* A model may be saved under an index's name. It begins with a size, whose top byte JSON cannot have. */
static bool holds_a_model(const char *path)
{
    int file = -1;
    char top_byte = 1;
    if (kjti_model_open(path, &file, NULL) != KJT_OK)
        return false;
    (void)!pread(file, &top_byte, 1, sizeof(uint64_t) - 1);
    (void)close(file);
    return top_byte == 0;
}

bool kjti_names_index(const char *path)
{
    return is_folder(path) || (ends_as_index(path) && !holds_a_model(path));
}

/* A safetensors file starts with its header's 64-bit size, which is below 2^32, and then JSON. */
bool kjti_names_model(const char *path)
{
    const char *extension = strrchr(path, '.');
    if ((extension && strcmp(extension, ".safetensors") == 0) || kjti_names_index(path))
        return true;
    char start[9];
    return strcmp(path, "-") != 0 && kjti_peek(&(kjti_origin){path}, start, sizeof start) &&
           memcmp(start + 4, "\0\0\0\0{", 5) == 0;
}

static kjt_status find_index(const char *folder, kjti_arena *arena, const char **path, kjt_error *err)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return kjti_fail(err, KJT_ERR_IO, "%s", strerror(errno));
    int64_t found = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] != '.' && ends_as_index(entry->d_name) && found++ == 0)
            *path = kjti_arena_join(arena, folder, "/", entry->d_name, err);
    (void)closedir(listing);
    if (found != 1)
        return kjti_fail(err, KJT_ERR_IO,
                         "not a regular file, but a folder with %" PRId64 " files named *" KJTI_INDEX_SUFFIX
                         "; name the file to load",
                         found);
    return *path ? KJT_OK : KJT_ERR_NO_MEMORY;
}

bool kjti_is_folder_without_index(const char *path)
{
    kjti_arena arena = {0};
    const char *index = NULL;
    if (is_folder(path))
        (void)find_index(path, &arena, &index, NULL);
    kjti_arena_free(&arena);
    return is_folder(path) && !index;
}

/* An index is data from elsewhere, so it may not reach outside its folder. */
static bool stays_in_folder(const char *name)
{
    return name[0] != '/' && !kjti_starts_with(name, "../") && !strstr(name, "/../");
}

/* Keys that differ between shards keep the first value, unless they are ours. */
static kjt_status join_metadata(kjti_file_set *set, json_t *own, kjt_error *err)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (own, key, value) {
        const json_t *earlier = json_object_get(set->whole.metadata, key);
        if (earlier && kjti_starts_with(key, KJTI_RESERVED) && !json_equal(earlier, value))
            return kjti_fail(err, KJT_ERR_FORMAT, "metadata '%s' differs from an earlier shard's", key);
        if (!earlier && json_object_set(set->whole.metadata, key, value) != 0)
            return kjti_json_failure(err);
    }
    return KJT_OK;
}

static kjt_status open_shard(kjti_file_set *set, const char *folder, const char *name, kjt_error *err)
{
    if (!stays_in_folder(name))
        return kjti_fail(err, KJT_ERR_FORMAT, "the shard '%s' lies outside the index's folder", name);
    const char *path = kjti_arena_join(&set->whole.arena, folder, name, "", err);
    if (!path)
        return KJT_ERR_NO_MEMORY;
    int file = -1;
    KJTI_TRY(kjti_model_open(path, &file, err));
    kjt_status status = add_file(set, file, err);
    if (status == KJT_OK)
        status = join_metadata(set, set->files[set->count - 1].metadata, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "%s", name);
    return status;
}

/* places maps the name of each open shard to its place in the set. */
static kjt_status open_shards(kjti_file_set *set, const char *folder, json_t *map, json_t *places,
                              kjt_error *err)
{
    const char *tensor = NULL;
    json_t *shard = NULL;
    json_object_foreach (map, tensor, shard) {
        const char *name = json_string_value(shard);
        if (!name)
            return kjti_fail(err, KJT_ERR_FORMAT, "the index gives tensor '%s' no file name", tensor);
        if (!json_object_get(places, name)) {
            if (json_object_set_new(places, name, json_integer(set->count)) != 0)
                return kjti_json_failure(err);
            KJTI_TRY(open_shard(set, folder, name, err));
        }
        if (!json_object_get(set->files[json_integer_value(json_object_get(places, name))].header, tensor))
            return kjti_fail(err, KJT_ERR_FORMAT, "the index puts tensor '%s' in %s, which lacks it", tensor,
                             name);
    }
    return KJT_OK;
}

static kjt_status check_distinct(kjti_safetensors *whole, kjt_error *err)
{
    const char **names = kjti_arena_alloc(&whole->arena, whole->num_tensors, sizeof(char *), err);
    if (!names)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < whole->num_tensors; i++)
        names[i] = whole->tensors[i].tensor.name;
    kjti_name_index index;
    kjt_status status = kjti_name_index_init(&index, names, whole->num_tensors, err);
    if (status == KJT_OK && index.first_repeat != KJTI_MISSING)
        status = kjti_fail(err, KJT_ERR_FORMAT, "tensor '%s' is in two shards", names[index.first_repeat]);
    kjti_name_index_free(&index);
    return status;
}

static kjt_status follow_index(kjti_file_set *set, const char *path, json_t *index, kjt_error *err)
{
    json_t *map = json_object_get(index, "weight_map");
    if (json_object_size(map) == 0)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the index needs a \"weight_map\" that gives each tensor's file");
    char *folder = kjti_arena_join(&set->whole.arena, path, "", "", err);
    if (!folder)
        return KJT_ERR_NO_MEMORY;
    char *slash = strrchr(folder, '/');
    *(slash ? slash + 1 : folder) = '\0';
    KJTI_TRY(reserve_files(set, (int64_t)json_object_size(map), err));

    set->whole.header = set->whole.metadata = json_object();
    json_t *places = json_object();
    const kjt_status status =
        places && set->whole.metadata ? open_shards(set, folder, map, places, err) : kjti_json_failure(err);
    json_decref(places);
    KJTI_TRY(status);
    KJTI_TRY(join_tensors(set, err));
    return check_distinct(&set->whole, err);
}

kjt_status kjti_file_set_open_index(kjti_file_set *set, const char *path, kjt_error *err)
{
    if (is_folder(path))
        KJTI_TRY(find_index(path, &set->whole.arena, &path, err));
    set->index = path;
    json_t *index = NULL;
    KJTI_TRY(kjti_json_load(path, "index", &index, err));
    const kjt_status status = follow_index(set, path, index, err);
    json_decref(index);
    return status;
}

bool kjti_index_includes(const char *path, const struct stat *file)
{
    kjti_file_set set = {0};
    (void)kjti_file_set_open_index(&set, path, NULL);
    struct stat own;
    bool found = set.index && stat(set.index, &own) == 0 && kjti_same_file(&own, file);
    for (int64_t f = 0; f < set.count; f++)
        found |= fstat(set.files[f].file, &own) == 0 && kjti_same_file(&own, file);
    kjti_file_set_close(&set);
    return found;
}

kjt_status kjti_file_set_fetch(const kjti_file_set *set, const kjti_mapping *mapping,
                               const kjti_stored *stored, kjti_arena *arena, const void **data,
                               kjt_error *err)
{
    if (mapping && stored->offset % kjti_dtype_alignment(stored->tensor.dtype) == 0) {
        *data = mapping->data + stored->offset;
        return KJT_OK;
    }
    void *copy = kjti_arena_alloc(arena, stored->tensor.size, 1, err);
    if (!copy)
        return KJT_ERR_NO_MEMORY;
    *data = copy;
    return kjti_file_set_read(set, stored, copy, err);
}
