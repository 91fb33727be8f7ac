#include "spec/sides.h"

#include <unistd.h>

#include <kjt/spec.h>

/* From the root, so that a later change of the current folder does not move the files. */
static const char *folder_of(const char *spec_path, kjti_arena *arena, kjt_error *err)
{
    char current[4096];
    const bool is_stream = !spec_path || strncmp(spec_path, "/dev/", 5) == 0;
    const char *path = is_stream ? "" : spec_path;
    if (*path == '/' || !getcwd(current, sizeof current))
        *current = '\0';
    char *folder = kjti_arena_join(arena, current, *current ? "/" : "", path, err);
    char *slash = folder ? strrchr(folder, '/') : NULL;
    if (folder)
        *(slash ? slash + 1 : folder) = '\0';
    return folder;
}

kjt_status kjti_sides_create(int64_t count, const char *spec_path, kjti_sides **sides, kjt_error *err)
{
    kjti_sides *made = kjti_alloc_zeroed(1, sizeof *made + (size_t)count * sizeof *made->tables, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    atomic_init(&made->references, 1);
    made->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (!(made->folder = folder_of(spec_path, &made->arena, err))) {
        kjti_sides_free(made);
        return KJT_ERR_NO_MEMORY;
    }
    *sides = made;
    return KJT_OK;
}

void kjti_sides_free(kjti_sides *sides)
{
    if (!sides || !kjti_release(&sides->references))
        return;
    if (sides->release)
        sides->release(sides->release_context);
    kjti_arena_free(&sides->arena);
    (void)pthread_mutex_destroy(&sides->lock);
    kjt_free(sides);
}

static bool is_sound(const kjti_side_table *table)
{
    const int64_t num_bags = (table->num_keys + 1) * table->num_features;
    bool sound = table->offsets[0] == 0 && table->offsets[num_bags] == table->num_ids;
    for (int64_t i = 0; i < num_bags; i++)
        sound &= table->offsets[i] <= table->offsets[i + 1];
    for (int64_t i = 1; i < table->num_keys; i++)
        sound &= table->keys[i - 1] < table->keys[i];
    return sound;
}

kjt_status kjti_index_side_table(kjti_side_table *table, kjti_arena *arena, kjt_error *err)
{
    KJTI_TRY(kjti_check_count(table->num_keys, KJT_MAX_SIDE_ROWS, "the number of keys", err));
    if (!is_sound(table))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "its stored keys or offsets are out of order, so the model is damaged");
    table->shift = __builtin_clzll((uint64_t)table->num_keys | 2) + 1; /* one or two keys for each entry */
    const int64_t size = (int64_t)(UINT64_MAX >> table->shift) + 1;
    uint32_t *directory = kjti_arena_zeroed(arena, size + 1, sizeof *directory, err);
    if (!directory)
        return KJT_ERR_NO_MEMORY;
    for (int64_t row = 0; row < table->num_keys; row++)
        directory[(table->keys[row] >> table->shift) + 1]++;
    for (int64_t i = 0; i < size; i++)
        directory[i + 1] += directory[i];
    table->directory = directory;
    return KJT_OK;
}
