/* Moves readers from one snapshot to the next. A reader makes one atomic addition to enter and one to leave,
 * and so never waits. There is one writer at a time. */
#ifndef KJTI_DELTA_GATE_H
#define KJTI_DELTA_GATE_H

#include <kjt/live.h>

#include "core/memory.h"

typedef struct kjti_lobby {
    kjt_snapshot snapshot;
    char apart[KJTI_CACHE_LINE]; /* readers write the counts, and only read the snapshot */
    _Atomic uint64_t num_left;
    char also_apart[KJTI_CACHE_LINE];
} kjti_lobby;

/* Zero it to start, and fill the open lobby's snapshot. */
typedef struct kjti_gate {
    kjti_lobby lobbies[2];
    _Atomic uint64_t entries; /* the open lobby, plus twice the readers that have entered it */
    char apart[KJTI_CACHE_LINE];
} kjti_gate;

const kjt_snapshot *kjti_gate_enter(kjti_gate *gate);

/* For the writer. */
kjt_snapshot *kjti_open_snapshot(kjti_gate *gate);

/* New readers get this one. Returns when the others have left. */
void kjti_gate_publish(kjti_gate *gate, kjt_snapshot snapshot);

/* In a forked child, where their readers will never leave. Returns false if they cannot be told from the
 * caller's own. */
bool kjti_gate_forget_other_threads(kjti_gate *gate);

#endif
