/* How signals end a program. What nohup or a shell had us ignore stays ignored. */
#ifndef CLI_SIGNALS_H
#define CLI_SIGNALS_H

#include <stdbool.h>

/* A signal that ends the program leaves no temporary file. A closed pipe ends it quietly, as any filter. */
void cli_handle_signals(void);

/* For a command that now has work to save: the first SIGINT or SIGTERM only asks it to stop, and a closed
 * pipe is a write error. */
void cli_defer_signals(void);
bool cli_is_asked_to_stop(void);

/* Ends the program by the signal that was deferred, if one was, so that a script does not carry on. */
void cli_end_if_stopped(void);

#endif
