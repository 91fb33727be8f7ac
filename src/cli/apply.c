#include "cli/input.h"
#include "cli/progress.h"
#include "core/memory.h"

static const char *output_path;

static const cli_option options[] = {
    {"output", 'o', "MODEL", .output = &output_path, .binary = true, .required = true,
     .help = "the file to write, which may be the model read"},
    {0},
};

static kjt_status run(char *const *operands, kjt_error *err)
{
    const char *const *deltas = (const char *const *)operands + 1;
    int64_t count = 0;
    for (; deltas[count]; count++)
        cli_keep_outputs_off(deltas[count]);
    const kjt_save_options save = {sizeof save, cli_show_bytes, "writing"};
    kjt_model *model = NULL;
    bool *skipped = kjti_alloc(count, sizeof *skipped, err);
    kjt_status status = skipped ? cli_load_model(operands[0], &model, err) : KJT_ERR_NO_MEMORY;
    if (status == KJT_OK)
        status = kjt_model_apply(model, deltas, count, output_path, &save, skipped, err);
    for (int64_t i = 0; status == KJT_OK && i < count; i++)
        if (skipped[i])
            cli_note("%s was already applied, and is passed over", deltas[i]);
    kjt_model_free(model);
    kjt_free(skipped);
    return status;
}

const cli_command cli_apply = {
    .name = "apply",
    .operands = {"MODEL", "DELTA..."},
    .summary = "fold a chain of deltas into a model",
    .details = "Applies the deltas in the order given, in one pass over the model, and checks the\n"
               "result against their checksums. Those that the model has already are passed over.",
    .options = {options, cli_model_options},
    .in_place = true,
    .run = run,
};
