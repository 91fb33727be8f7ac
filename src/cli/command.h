/* The frame of a program with commands: it picks one, runs it and ends cleanly. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include "cli/messages.h"
#include "cli/options.h"
#include "cli/paths.h"

typedef struct cli_program {
    const char *name;
    const char *summary;
    const cli_command *const *commands; /* NULL ends them */
} cli_program;

/* Runs the command that argv names, and returns the exit code. */
int cli_main(const cli_program *program, int argc, char **argv);

#endif
