#include "core/crowding.h"

#include <sys/resource.h>

#include "core/memory.h"

enum {
    MILLISECOND = 1000000,
    WORK_PER_CREDIT = 8,
    MOST_CREDIT = 12 * MILLISECOND,   /* so that a stray hiccup changes nothing */
    CREDIT_OF_CALM = 2 * MILLISECOND, /* a crowd stalls a team long before it earns this */
    SHORTEST_PAUSE = 32 * MILLISECOND,
    LONGEST_PAUSE = 2048 * MILLISECOND, /* each new try costs a few time slices */
};

static int64_t count_preemptions(void)
{
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

kjti_shift kjti_shift_begin(int64_t called_at)
{
    const int64_t now = kjti_now();
    return (kjti_shift){now, count_preemptions(), now - called_at > KJTI_STALL};
}

/* A long task, or one that waits for a disk, is no sign of a crowd. */
bool kjti_shift_was_held_up(kjti_shift shift, int64_t now)
{
    return shift.is_late || (now - shift.start > KJTI_STALL && count_preemptions() > shift.preemptions);
}

void kjti_crowding_note(kjti_crowding *crowding, int64_t worked, int64_t lost, int64_t now)
{
    crowding->credit = kjti_min(crowding->credit + worked / WORK_PER_CREDIT, MOST_CREDIT) - lost;
    if (crowding->credit >= CREDIT_OF_CALM)
        crowding->pause = 0;
    if (crowding->credit >= 0)
        return;
    crowding->credit = 0;
    crowding->pause = kjti_min(kjti_max(8 * crowding->pause, SHORTEST_PAUSE), LONGEST_PAUSE);
    crowding->alone_until = now + crowding->pause;
}
