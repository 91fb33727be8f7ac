#include "core/spares.h"

enum {
    NUM_SPARES = 4,
    LEAST_KEPT = 128 << 10, /* glibc keeps smaller blocks itself */
    MOST_KEPT = 256 << 20,  /* in all */
};

static bool are_used;
static kjti_buffer spares[NUM_SPARES]; /* the newest first */
/* Nobody waits for it, so a fork cannot leave a child stuck. */
static atomic_flag busy = ATOMIC_FLAG_INIT;

void kjti_use_spares(void)
{
    are_used = true;
}

static bool enter(int64_t size)
{
    return are_used && size >= LEAST_KEPT && size <= MOST_KEPT && !atomic_flag_test_and_set(&busy);
}

kjti_buffer kjti_take_spare(int64_t size)
{
    kjti_buffer taken = {0};
    if (!enter(size))
        return taken;
    for (int i = 0; i < NUM_SPARES && !taken.data; i++) {
        if (size > spares[i].capacity || size <= spares[i].capacity / 2)
            continue;
        taken = spares[i];
        memmove(&spares[i], &spares[i + 1], (size_t)(NUM_SPARES - 1 - i) * sizeof *spares);
        spares[NUM_SPARES - 1] = (kjti_buffer){0};
    }
    atomic_flag_clear(&busy);
    return taken;
}

void kjti_give_spare(kjti_buffer buffer)
{
    kjti_buffer next = {.data = buffer.data, .capacity = buffer.capacity};
    if (enter(next.capacity)) {
        int64_t room = MOST_KEPT;
        for (int i = 0; i < NUM_SPARES; i++) {
            const kjti_buffer older = spares[i];
            if (next.capacity > room)
                kjti_buffer_free(&next);
            room -= next.capacity;
            spares[i] = next;
            next = older;
        }
        atomic_flag_clear(&busy);
    }
    kjti_buffer_free(&next);
}
