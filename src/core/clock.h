/* The monotonic clock. It is inline, so that every library and program has it. */
#ifndef KJTI_CLOCK_H
#define KJTI_CLOCK_H

#include <stdint.h>
#include <time.h>

/* In nanoseconds. */
static inline int64_t kjti_now(void)
{
    struct timespec time = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int64_t kjti_milliseconds(void)
{
    return kjti_now() / 1000000;
}

static inline double kjti_seconds(void)
{
    return (double)kjti_now() * 1e-9;
}

#endif
