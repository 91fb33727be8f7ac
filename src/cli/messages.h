/* What a program says on standard error, and how it gives up. */
#ifndef CLI_MESSAGES_H
#define CLI_MESSAGES_H

#include "core/error.h"

enum {
    CLI_EXIT_USAGE = 2
};

/* Sets the names that messages use. command is NULL until one is chosen. */
void cli_speak_as(const char *program, const char *command);

/* Prints a line on standard error, after the program's name. */
void cli_note(const char *format, ...) KJTI_PRINTF(1);

/* Says what is wrong with the command line and exits with 2, so call it before opening anything. */
_Noreturn void cli_usage_error(const char *format, ...) KJTI_PRINTF(1);

/* The same for a failure that is not the command line's fault, with 1. */
_Noreturn void cli_fail(const char *format, ...) KJTI_PRINTF(1);

#endif
