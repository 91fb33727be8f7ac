/* Reading an input twice, though it may be a pipe. */
#ifndef CLI_SPOOL_H
#define CLI_SPOOL_H

#include <kjt/core.h>

/* Copies a pipe to a nameless file in TMPDIR, which lasts as long as the program, and changes *path to lead
 * there. Any other input stays as it is. For one input only. */
kjt_status cli_spool(const char **path, kjt_error *err);

/* Lets that input be read from its start again. */
void cli_rewind(void);

#endif
