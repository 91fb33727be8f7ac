#include "cli/command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/progress.h"
#include "cli/signals.h"
#include "core/cpu.h"

static void print_help(const cli_program *program, FILE *stream)
{
    fprintf(stream, "usage: %s COMMAND [ARGUMENT]...\n\n%s\n\n", program->name, program->summary);
    for (const cli_command *const *command = program->commands; *command; command++)
        fprintf(stream, "  %-10s %s\n", (*command)->name, (*command)->summary);
    fprintf(stream, "\nEach command has --help. --version prints the version and the instruction set.\n");
}

static const cli_command *find_command(const cli_program *program, const char *name)
{
    for (const cli_command *const *command = program->commands; *command; command++)
        if (strcmp((*command)->name, name) == 0)
            return *command;
    cli_usage_error("there is no %s '%s'", *name == '-' ? "option" : "command", name);
}

static bool is_help_option(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

/* argv starts after the program's name. */
static kjt_status dispatch(const cli_program *program, int argc, char **argv, kjt_error *err)
{
    if (strcmp(argv[0], "--version") == 0) {
        printf("%s %s (%s)\n", program->name, kjt_version(), kjt_isa());
    } else if (is_help_option(argv[0]) || strcmp(argv[0], "help") == 0) {
        if (argc > 1)
            cli_print_command_help(program->name, find_command(program, argv[1]));
        else
            print_help(program, stdout);
    } else {
        const cli_command *command = find_command(program, argv[0]);
        cli_speak_as(program->name, command->name);
        if (command->lacks && !(argc > 1 && is_help_option(argv[1])))
            return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                             "'%s' needs %s, and this program was built without it; see docs/install.md",
                             command->name, command->lacks);
        char *const *operands = cli_parse_arguments(command, argc, argv);
        if (operands)
            return command->run(operands, err);
        cli_print_command_help(program->name, command);
    }
    return KJT_OK;
}

int cli_main(const cli_program *program, int argc, char **argv)
{
    cli_speak_as(program->name, NULL);
    if (argc < 2) {
        print_help(program, stderr);
        return CLI_EXIT_USAGE;
    }
    cli_handle_signals();
    const char *isa = getenv("KJT_ISA");
    if (isa && *isa && kjti_isa_named(isa) == KJTI_NUM_ISAS)
        cli_usage_error("KJT_ISA is '%s', but must be scalar, avx2, avx512 or neon", isa);

    kjt_error err;
    kjt_status status = dispatch(program, argc - 1, argv + 1, &err);
    cli_clear_progress();
    if (status == KJT_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = kjti_fail(&err, KJT_ERR_IO, "cannot write standard output: %s", strerror(errno));
    if (status != KJT_OK)
        cli_note("%s", err.message);
    if (status == KJT_OK)
        cli_end_if_stopped();
    return status == KJT_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
