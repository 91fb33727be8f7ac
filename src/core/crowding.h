/* Notices when a team shares its cores with other work, and then lets its caller work alone for a while.
 *
 * OpenMP's threads spin as they wait for each other. If one has lost its core, the rest burn a whole time
 * slice, which is a hundred times a small lookup. The clock here decides only how many threads run, and no
 * result depends on that.
 */
#ifndef KJTI_CROWDING_H
#define KJTI_CROWDING_H

#include <kjt/core.h>

#include "core/clock.h"

/* Times are in nanoseconds. */
enum {
    KJTI_STALL = 1000000 /* longer than waking a thread, and shorter than a time slice */
};

/* One thread's part in one run of a team. */
typedef struct kjti_shift {
    int64_t start;
    int64_t preemptions;
    bool is_late;
} kjti_shift;

/* called_at is when the team was asked for. */
kjti_shift kjti_shift_begin(int64_t called_at);
bool kjti_shift_was_held_up(kjti_shift shift, int64_t now);

/* What one caller has learnt from its teams. Zero it to start. */
typedef struct kjti_crowding {
    int64_t credit; /* the time that its teams may still lose */
    int64_t pause;
    int64_t alone_until;
} kjti_crowding;

/* The whole team worked for so long, and lost so long in waiting for a thread that was held up. */
void kjti_crowding_note(kjti_crowding *crowding, int64_t worked, int64_t lost, int64_t now);

static inline bool kjti_is_crowded(const kjti_crowding *crowding, int64_t now)
{
    return now < crowding->alone_until;
}

#endif
