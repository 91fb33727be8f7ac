#include "model/delta/gate.h"

#include <time.h>

enum {
    SPINS = 1000,
    SHORTEST_NAP = 20000, /* nanoseconds */
    LONGEST_NAP = 2000000,
};

static _Thread_local int64_t num_held; /* snapshots of any gate; below 0 after leaving for another thread */

const kjt_snapshot *kjti_gate_enter(kjti_gate *gate)
{
    num_held++;
    return &gate->lobbies[atomic_fetch_add_explicit(&gate->entries, 2, memory_order_acquire) & 1].snapshot;
}

void kjt_live_leave(const kjt_snapshot *snapshot)
{
    if (!snapshot)
        return;
    num_held--;
    atomic_fetch_add_explicit(&((kjti_lobby *)snapshot)->num_left, 1, memory_order_release);
}

kjt_snapshot *kjti_open_snapshot(kjti_gate *gate)
{
    return &gate->lobbies[atomic_load_explicit(&gate->entries, memory_order_relaxed) & 1].snapshot;
}

void kjti_gate_publish(kjti_gate *gate, kjt_snapshot snapshot)
{
    kjti_lobby *old = (kjti_lobby *)kjti_open_snapshot(gate);
    const uint64_t next = old == gate->lobbies;
    gate->lobbies[next].snapshot = snapshot;
    const uint64_t num_entered = atomic_exchange(&gate->entries, next) / 2;
    long nap = SHORTEST_NAP;
    for (int64_t tries = 0; atomic_load(&old->num_left) != num_entered; tries++) {
        if (tries < SPINS)
            continue;
        (void)nanosleep(&(struct timespec){.tv_nsec = nap}, NULL);
        nap = kjti_min(2 * nap, LONGEST_NAP);
    }
    atomic_store(&old->num_left, 0);
}

bool kjti_gate_forget_other_threads(kjti_gate *gate)
{
    kjti_lobby *open = (kjti_lobby *)kjti_open_snapshot(gate);
    const uint64_t num_entered = gate->entries / 2;
    if (num_held <= 0)
        open->num_left = num_entered;
    return (int64_t)(num_entered - open->num_left) <= kjti_max(num_held, 0);
}
