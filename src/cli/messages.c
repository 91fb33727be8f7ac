#include "cli/messages.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/progress.h"
#include "core/printable.h"

static const char *program_name;
static const char *command_name;

void cli_speak_as(const char *program, const char *command)
{
    program_name = program;
    command_name = command;
}

__attribute__((format(printf, 1, 0))) static void print_note(const char *format, va_list args)
{
    char message[2 * sizeof(kjt_error)];
    vsnprintf(message, sizeof message, format, args);
    kjti_make_printable(message);
    cli_clear_progress();
    fprintf(stderr, "%s: %s\n", program_name, message);
}

void cli_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_note(format, args);
    va_end(args);
}

void cli_fail(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_note(format, args);
    va_end(args);
    exit(EXIT_FAILURE);
}

void cli_usage_error(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_note(format, args);
    va_end(args);
    fprintf(stderr, "Try '%s%s%s --help'.\n", program_name, command_name ? " " : "",
            command_name ? command_name : "");
    exit(CLI_EXIT_USAGE);
}
