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

static bool is_whole(const kjti_side_table *table, int64_t row)
{
    if (kjti_side_head(table) > table->num_words - row)
        return false;
    for (int64_t f = 0; f < table->num_features; f++)
        if (kjti_side_offset(table, row, f) > kjti_side_offset(table, row, f + 1))
            return false;
    return kjti_next_side_row(table, row) <= table->num_words;
}

static bool count_keys(kjti_side_table *table)
{
    table->num_keys = 0;
    for (int64_t row = 0, before = -1; is_whole(table, row);
         before = row, row = kjti_next_side_row(table, row)) {
        table->missing_row = row;
        if (kjti_next_side_row(table, row) == table->num_words)
            return true;
        if (before >= 0 && table->words[before] >= table->words[row])
            break;
        table->num_keys++;
    }
    return false;
}

kjt_status kjti_index_side_table(kjti_side_table *table, kjti_arena *arena, kjt_error *err)
{
    KJTI_TRY(kjti_check_count(table->num_words * 8, KJT_MAX_SIDE_BYTES, "the size of the side table", err));
    if (!count_keys(table))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "its stored rows are cut short or out of order, so the model is damaged");
    table->shift = __builtin_clzll((uint64_t)table->num_keys | 1); /* a key for every entry or two */
    const int64_t size = (int64_t)(UINT64_MAX >> table->shift) + 2;
    uint32_t *directory = kjti_arena_alloc(arena, size, sizeof *directory, err);
    if (!directory)
        return KJT_ERR_NO_MEMORY;
    for (int64_t row = 0, entry = 0; entry < size; row = kjti_next_side_row(table, row)) {
        const int64_t last =
            row == table->missing_row ? size - 1 : (int64_t)(table->words[row] >> table->shift);
        while (entry <= last)
            directory[entry++] = (uint32_t)row;
    }
    table->directory = directory;
    return KJT_OK;
}
