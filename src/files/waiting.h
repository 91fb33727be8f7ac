/* Waiting for pipes and terminals. A signal never ends a wait, unless the host's check says so. */
#ifndef KJTI_WAITING_H
#define KJTI_WAITING_H

#include <stdbool.h>

/* For a host, such as Python, whose signal handlers only take a note and act on it later. The check runs on
 * the waiting thread, after each signal and a few times a second, and returns true to end the wait. */
void kjti_set_interrupt_check(bool (*check)(void));

/* Runs that check. If the wait must end, errno is EINTR. */
bool kjti_is_interrupted(void);

/* Whether poll reports these events, an end or an error within that time. */
bool kjti_is_ready(int descriptor, short events, int milliseconds);

/* The same for as long as it takes. Returns false only if it is interrupted. */
bool kjti_wait_until_ready(int descriptor, short events);

#endif
