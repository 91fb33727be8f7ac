/* Stands in for the commands that need libkjt-rank, in a build without it. */
#include "cli/network.h"
#include "cli/options.h"

#define UNAVAILABLE(command)                                                                                 \
    {                                                                                                        \
        .name = (command), .summary = "(needs libkjt-rank, which this build lacks)",                         \
        .details = "This program was built without libkjt-rank; see docs/install.md.",                       \
        .lacks = "libkjt-rank"                                                                               \
    }

const cli_command cli_train = UNAVAILABLE("train");
const cli_command cli_eval = UNAVAILABLE("eval");
const cli_command cli_predict = UNAVAILABLE("predict");

/* The model's metadata, which inspect lists, still names it. */
void cli_print_network(const kjt_model *model)
{
    (void)model;
}

kjt_status cli_check_spec_option(const kjt_model *model, const char *path, kjt_error *err)
{
    (void)model;
    (void)path;
    (void)err;
    return KJT_OK;
}
