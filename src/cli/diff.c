#include "cli/input.h"
#include "cli/network.h"
#include "cli/progress.h"

static const char *output_path;

static const cli_option options[] = {
    {"output", 'o', "DELTA", .output = &output_path, .binary = true, .required = true,
     .help = "the file to write"},
    {0},
};

static kjt_status run(char *const *operands, kjt_error *err)
{
    const kjt_save_options save = {sizeof save, cli_show_bytes, "writing"};
    kjt_model *old = NULL, *new = NULL;
    kjt_status status = cli_load_model(operands[0], &old, err);
    if (status == KJT_OK)
        status = cli_load_model(operands[1], &new, err);
    if (status == KJT_OK)
        status = cli_check_spec_option(new, operands[1], err);
    if (status == KJT_OK)
        status = kjt_model_diff(old, new, output_path, &save, err);
    kjt_model_free(new);
    kjt_model_free(old);
    return status;
}

const cli_command cli_diff = {
    .name = "diff",
    .operands = {"OLD", "NEW"},
    .summary = "write the delta between two models",
    .details = "The models' tables must have the same names, shapes and formats. The delta holds\n"
               "the rows, vocabularies, side rows and other tensors that differ. 'kjt inspect'\n"
               "lists them, and 'kjt apply' or a live model takes it.",
    .options = {options, cli_model_options},
    .run = run,
};
