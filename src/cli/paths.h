/* What a path on the command line stands for. */
#ifndef CLI_PATHS_H
#define CLI_PATHS_H

#include <stdbool.h>
#include <stdio.h>

/* Whether a path is "-", which stands for standard input or output. */
bool cli_is_standard(const char *path);

/* An input's path as messages give it. */
const char *cli_input_name(const char *path);

/* A usage error if binary output to this path would reach a terminal. */
void cli_keep_off_terminal(const char *path);

/* A usage error if several of these paths, which may be NULL, are "-". */
void cli_check_standard_inputs(const char *const *paths, int count);

/* Whether a path is "-" or a pipe, which can neither seek nor be read twice. */
bool cli_is_pipe(const char *path);

/* Standard output, unless that may be where this output goes. */
FILE *cli_report_stream(const char *output_path);

#endif
