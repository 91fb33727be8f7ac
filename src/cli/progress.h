/* One line of progress on standard error, if that is a terminal and the run has gone on for a while. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include "core/error.h"

/* Call these as often as you like: they draw a few times a second. A total of -1 is unknown. */
void cli_show_rows(int64_t rows, int64_t bytes_done, int64_t bytes_total);
/* A kjt_progress_fn whose context is a label, such as "writing". */
void cli_show_bytes(void *label, int64_t done, int64_t total);

/* Any text, with no estimate of the time left. */
void cli_show_text(const char *format, ...) KJTI_PRINTF(1);

/* Call this before printing a result. Messages and the end of a command do so themselves. */
void cli_clear_progress(void);

#endif
