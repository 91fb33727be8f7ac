/* The last few large results to be freed, kept for the next ones. glibc would give them back, and the
 * kernel's zeroing of fresh pages can take longer than the call that fills them. Programs link jemalloc for
 * that, so this is off until a host that cannot turns it on. */
#ifndef KJTI_SPARES_H
#define KJTI_SPARES_H

#include "core/memory.h"

/* Call it before any thread uses the library. */
void kjti_use_spares(void);

/* An empty buffer with room for size bytes and not twice that, or one with no memory. */
kjti_buffer kjti_take_spare(int64_t size);

/* Keeps or frees the buffer's memory. */
void kjti_give_spare(kjti_buffer buffer);

#endif
