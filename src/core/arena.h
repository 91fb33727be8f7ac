/* Blocks of memory that are freed together. */
#ifndef KJTI_ARENA_H
#define KJTI_ARENA_H

#include "core/error.h"
#include "core/memory.h"

/* Zero it to start. */
typedef struct kjti_arena {
    kjti_buffer blocks;
} kjti_arena;

/* Each of these returns a block that lasts as long as the arena; or NULL, with err set to KJT_ERR_NO_MEMORY.
 */
void *kjti_arena_alloc(kjti_arena *arena, int64_t count, size_t element_size, kjt_error *err);
void *kjti_arena_zeroed(kjti_arena *arena, int64_t count, size_t element_size, kjt_error *err);
void *kjti_arena_copy(kjti_arena *arena, const void *from, int64_t count, size_t element_size,
                      kjt_error *err);
char *kjti_arena_join(kjti_arena *arena, const char *first, const char *second, const char *third,
                      kjt_error *err);

/* Takes over what an allocating call returned, which may be NULL. */
void *kjti_arena_adopt(kjti_arena *arena, void *block, kjt_error *err);

void kjti_arena_free(kjti_arena *arena);

#endif
