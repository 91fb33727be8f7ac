/* Giving back scratch that one large call left behind, without making a steady workload allocate.
 *
 * It goes back when over four times what 16 calls in a row needed is held, plus 4 MiB. If the large call
 * then returns, within 1,024 calls, the wait is longer from then on.
 */
#ifndef KJTI_TRIM_H
#define KJTI_TRIM_H

#include "core/memory.h"

/* Watches one owner's buffers. Zero it to start. */
typedef struct kjti_trimmer {
    int64_t small_calls;    /* in a row, which together needed far less than is held */
    int64_t extra_patience; /* in calls, learnt from large ones that came back */
    int64_t calls_since_trim;
    int64_t held_at_trim; /* bytes before memory was last given back, or 0 */
} kjti_trimmer;

typedef kjti_buffer *kjti_buffer_at_fn(void *owner, int64_t index);

/* Counts a call of the owner's, at a moment when none of these buffers holds anything. After a run of small
 * calls, frees those that are far larger than their peak in that run. */
void kjti_trim_scratch(kjti_trimmer *trimmer, void *owner, int64_t num_buffers, kjti_buffer_at_fn *buffer_at);

#endif
