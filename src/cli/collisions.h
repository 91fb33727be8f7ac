/* How many of a file's ids the proposed buckets would put on one row with another. */
#ifndef CLI_COLLISIONS_H
#define CLI_COLLISIONS_H

#include "cli/input.h"

/* Notes each feature that has any. bucketed is the proposal for the file, which this reads again. */
kjt_status cli_note_collisions(const kjt_file_desc *file, const char *bucketed, kjt_error *err);

#endif
