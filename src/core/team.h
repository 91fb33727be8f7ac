/* How many threads OpenMP can be asked for. libgomp ends the process if it cannot start one, and hangs in a
 * forked child, waiting for its parent's. */
#ifndef KJTI_TEAM_H
#define KJTI_TEAM_H

#include <stdbool.h>

typedef struct kjti_team {
    int size; /* with the calling thread */
    bool grows;
} kjti_team;

/* The calling thread's next team, of up to wanted threads. One that has more than one must be started. */
kjti_team kjti_team_plan(int wanted);

/* Call it on the same thread, once the team runs. */
void kjti_team_started(kjti_team team);

#endif
