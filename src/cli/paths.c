#include "cli/paths.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/messages.h"
#include "files/destination.h"

bool cli_is_standard(const char *path)
{
    return strcmp(path, "-") == 0;
}

const char *cli_input_name(const char *path)
{
    return cli_is_standard(path) ? "standard input" : path;
}

bool cli_is_pipe(const char *path)
{
    struct stat file;
    return cli_is_standard(path) || (stat(path, &file) == 0 && S_ISFIFO(file.st_mode));
}

FILE *cli_report_stream(const char *output_path)
{
    kjti_destination output;
    kjti_destination standard;
    const bool shared = kjti_find_destination(output_path, &output) &&
                        kjti_find_destination("-", &standard) && kjti_destinations_clash(&output, &standard);
    return shared || cli_is_pipe(output_path) ? stderr : stdout;
}

void cli_keep_off_terminal(const char *path)
{
    kjti_destination destination;
    if (kjti_find_destination(path, &destination) && isatty(destination.descriptor))
        cli_usage_error("the output is binary, so send it to a file or a pipe and not to the terminal");
}

void cli_check_standard_inputs(const char *const *paths, int count)
{
    int num_standard = 0;
    for (int i = 0; i < count; i++)
        num_standard += paths[i] && cli_is_standard(paths[i]);
    if (num_standard > 1)
        cli_usage_error("only one input can be standard input");
}
