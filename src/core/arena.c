#include "core/arena.h"

void *kjti_arena_adopt(kjti_arena *arena, void *block, kjt_error *err)
{
    if (block && kjti_buffer_append(&arena->blocks, &block, sizeof block, err) != KJT_OK) {
        kjt_free(block);
        return NULL;
    }
    return block;
}

void *kjti_arena_alloc(kjti_arena *arena, int64_t count, size_t element_size, kjt_error *err)
{
    return kjti_arena_adopt(arena, kjti_alloc(count, element_size, err), err);
}

void *kjti_arena_zeroed(kjti_arena *arena, int64_t count, size_t element_size, kjt_error *err)
{
    return kjti_arena_adopt(arena, kjti_alloc_zeroed(count, element_size, err), err);
}

void *kjti_arena_copy(kjti_arena *arena, const void *from, int64_t count, size_t element_size, kjt_error *err)
{
    void *block = kjti_arena_alloc(arena, count, element_size, err);
    if (block)
        kjti_copy(block, from, count * (int64_t)element_size);
    return block;
}

char *kjti_arena_join(kjti_arena *arena, const char *first, const char *second, const char *third,
                      kjt_error *err)
{
    char *joined =
        kjti_arena_alloc(arena, (int64_t)(strlen(first) + strlen(second) + strlen(third)) + 1, 1, err);
    if (joined)
        (void)stpcpy(stpcpy(stpcpy(joined, first), second), third);
    return joined;
}

void kjti_arena_free(kjti_arena *arena)
{
    void **blocks = (void **)arena->blocks.data;
    for (int64_t i = 0; i < arena->blocks.size / (int64_t)sizeof *blocks; i++)
        kjt_free(blocks[i]);
    kjti_buffer_free(&arena->blocks);
}
