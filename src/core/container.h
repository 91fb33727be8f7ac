/* What the process's control groups allow it, in either version. Each call reads them anew. */
#ifndef KJTI_CONTAINER_H
#define KJTI_CONTAINER_H

#include <stdint.h>

/* Goes before each path in /proc and /sys. Empty, unless a test has made its own. */
extern const char *kjti_system_root;

/* The CPU quota, rounded up to whole CPUs, and bytes of memory. INT64_MAX without a limit. */
int64_t kjti_container_cpus(void);
int64_t kjti_container_memory(void);

#endif
