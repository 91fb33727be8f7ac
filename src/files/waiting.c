#include "files/waiting.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/memory.h"

enum {
    MILLISECONDS_BETWEEN_CHECKS = 100
};

static bool (*interrupt_check)(void);

void kjti_set_interrupt_check(bool (*check)(void))
{
    interrupt_check = check;
}

bool kjti_is_interrupted(void)
{
    if (!interrupt_check || !interrupt_check())
        return false;
    errno = EINTR;
    return true;
}

bool kjti_is_ready(int descriptor, short events, int milliseconds)
{
    struct pollfd wanted = {.fd = descriptor, .events = events};
    const int64_t end = kjti_milliseconds() + milliseconds;
    return TEMP_FAILURE_RETRY(poll(&wanted, 1, (int)kjti_max(end - kjti_milliseconds(), 0))) != 0;
}

/* A signal that came between two waits, or to another thread, interrupts nothing. */
static bool check_is_due(void)
{
    static _Thread_local int64_t due;
    const int64_t now = kjti_milliseconds();
    if (now < due)
        return false;
    due = now + MILLISECONDS_BETWEEN_CHECKS;
    return true;
}

bool kjti_wait_until_ready(int descriptor, short events)
{
    struct pollfd wanted = {.fd = descriptor, .events = events};
    for (;;) {
        const int ready = poll(&wanted, 1, interrupt_check ? MILLISECONDS_BETWEEN_CHECKS : -1);
        const bool waits_on = ready == 0 || (ready < 0 && errno == EINTR);
        if ((waits_on || check_is_due()) && kjti_is_interrupted())
            return false;
        if (!waits_on)
            return true;
    }
}
