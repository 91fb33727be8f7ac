/* Files of tensors in their byte form, one after another. */
#ifndef CLI_TENSORS_H
#define CLI_TENSORS_H

#include <kjt/bytes.h>

#include "files/sink.h"

kjt_status cli_write_tensor(kjti_sink *sink, const kjt_tensor *tensor, kjt_error *err);

bool cli_holds_tensors(const char *path);

/* Checks every tensor, and gives totals and the start of the first. Free the text with kjt_free. */
kjt_status cli_describe_tensors(const char *path, char **text, kjt_error *err);

#endif
