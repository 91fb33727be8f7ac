#include "core/trim.h"

enum {
    LEAST_PATIENCE = 16,  /* in calls, like the next */
    LONGEST_CYCLE = 1024, /* a large call that is rarer may as well allocate */
    SLACK = 4,            /* doubling alone leaves a buffer twice its peak */
    LEAST_WASTE = 4 << 20,
};

/* If what was given back is soon needed again, the next wait outlasts such a cycle. */
static void learn_cycle(kjti_trimmer *trimmer, int64_t held)
{
    trimmer->calls_since_trim++;
    if (trimmer->held_at_trim == 0 || held < trimmer->held_at_trim / 2)
        return;
    const int64_t cycle = trimmer->calls_since_trim + LEAST_PATIENCE + trimmer->extra_patience;
    if (cycle <= LONGEST_CYCLE)
        trimmer->extra_patience = cycle;
    trimmer->held_at_trim = 0;
}

void kjti_trim_scratch(kjti_trimmer *trimmer, void *owner, int64_t num_buffers, kjti_buffer_at_fn *buffer_at)
{
    int64_t held = 0;
    int64_t needed = 0;
    for (int64_t i = 0; i < num_buffers; i++) {
        kjti_buffer *buffer = buffer_at(owner, i);
        kjti_buffer_empty(buffer);
        held += buffer->capacity;
        needed += buffer->peak;
    }
    if (held <= LEAST_WASTE && trimmer->held_at_trim == 0)
        return;
    learn_cycle(trimmer, held);
    const bool wasteful = held > SLACK * needed + LEAST_WASTE;
    if (wasteful && ++trimmer->small_calls < LEAST_PATIENCE + trimmer->extra_patience)
        return;

    trimmer->small_calls = 0;
    if (wasteful) {
        trimmer->held_at_trim = held;
        trimmer->calls_since_trim = 0;
    }
    for (int64_t i = 0; i < num_buffers; i++) {
        kjti_buffer *buffer = buffer_at(owner, i);
        if (wasteful && buffer->capacity > SLACK * buffer->peak)
            kjti_buffer_free(buffer);
        buffer->peak = 0;
    }
}
