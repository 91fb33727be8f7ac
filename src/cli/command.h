/* The frame of a program with commands: options, help, messages and exit codes. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <stdio.h>

#include "core/error.h"

/* Set one of the pointers, which says where the value goes. What it points at is the default. */
typedef struct cli_option {
    const char *name; /* without dashes. NULL ends a list */
    char letter;
    const char *value; /* what the help calls the value; NULL for a flag */
    const char *help;
    bool required;

    bool *flag;
    const char **text;
    uint64_t *number; /* from min to max */
    uint64_t min, max;
    int *choice; /* an index into choices, which NULL ends */
    const char *const *choices;
    const char **output; /* a path to write, or "-". It may not be an input or another output */
    bool binary;         /* that output is not for a terminal */
} cli_option;

enum {
    CLI_MAX_OPERANDS = 2,
    CLI_MAX_OPTION_LISTS = 5,
};

typedef struct cli_command {
    const char *name;
    const char *operands[CLI_MAX_OPERANDS]; /* what the help calls them. All are required, and are inputs */
    const char *summary;                    /* one line */
    const char *details;
    const cli_option *options[CLI_MAX_OPTION_LISTS];
    bool in_place; /* an output may replace an operand */
    /* On failure the frame prints the message and exits with 1. It also checks what went to stdout. */
    kjt_status (*run)(char *const *operands, kjt_error *err);
} cli_command;

typedef struct cli_program {
    const char *name;
    const char *summary;
    const cli_command *const *commands; /* NULL ends them */
} cli_program;

/* Runs the command that argv names, and returns the exit code. */
int cli_main(const cli_program *program, int argc, char **argv);

/* Prints a line on standard error, after the program's name. */
void cli_note(const char *format, ...) KJTI_PRINTF(1);

/* Says what is wrong with the command line and exits with 2, so call it before opening anything. */
_Noreturn void cli_usage_error(const char *format, ...) KJTI_PRINTF(1);

/* The same for a failure that is not the command line's fault, with 1. */
_Noreturn void cli_fail(const char *format, ...) KJTI_PRINTF(1);

/* Whether a path is "-", which stands for standard input or output. */
bool cli_is_standard(const char *path);

/* A usage error if binary output to this path would reach a terminal. */
void cli_keep_off_terminal(const char *path);

/* Whether a path is "-" or a pipe, which can neither seek nor be read twice. */
bool cli_is_pipe(const char *path);

/* Standard output, unless that may be where this output goes. */
FILE *cli_report_stream(const char *output_path);

#endif
