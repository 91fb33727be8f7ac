/* A command's arguments: declaring, reading and describing them. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <kjt/core.h>

/* The values of an option that may be given many times. */
typedef struct cli_paths {
    const char **paths;
    int capacity;
    int count;
} cli_paths;

enum {
    CLI_MAX_NUMBERS = 16
};

/* A list with commas. */
typedef struct cli_numbers {
    int64_t of[CLI_MAX_NUMBERS];
    int count;
} cli_numbers;

/* Set one of the pointers, which says where the value goes. What it points at is the default. */
typedef struct cli_option {
    const char *name; /* without dashes. NULL ends a list */
    char letter;
    const char *value; /* what the help calls the value; NULL for a flag */
    const char *help;
    bool required;

    bool *flag;
    const char **text;
    cli_paths *inputs;
    uint64_t *number;     /* from min to max */
    cli_numbers *numbers; /* each from min to max */
    uint64_t min, max;
    uint64_t *size; /* bytes, which may be given with a unit */
    double *real;   /* from 0 */
    bool positive;  /* but not 0 itself */
    int *choice;    /* an index into choices, which NULL ends */
    const char *const *choices;
    const char **output; /* a path to write, or "-". It may not be an input or another output */
    bool binary;         /* that output is not for a terminal */
    bool replaceable;    /* text is the path of an input that an output may replace */
} cli_option;

enum {
    CLI_MAX_OPERANDS = 2,
    CLI_MAX_OPTION_LISTS = 5,
};

typedef struct cli_command {
    const char *name;
    /* What the help calls them. All are required, and are inputs. The last repeats if it ends with "...". */
    const char *operands[CLI_MAX_OPERANDS];
    const char *summary; /* one line */
    const char *details;
    const cli_option *options[CLI_MAX_OPTION_LISTS];
    bool in_place;     /* an output may replace an operand */
    const char *lacks; /* a library that this build was made without, so that the command cannot run */
    /* On failure the frame prints the message and exits with 1. It also checks what went to stdout. */
    kjt_status (*run)(char *const *operands, kjt_error *err);
} cli_command;

/* Stores the options and returns the operands, or NULL if help was asked for. argv[0] is the command. */
char *const *cli_parse_arguments(const cli_command *command, int argc, char **argv);

/* For an input that no argument names: a usage error if an output of the parsed command leads to it. */
void cli_keep_outputs_off(const char *input);

void cli_print_command_help(const char *program_name, const cli_command *command);

#endif
