/* The kjt program. Each command is defined in the file of its name. */
#include "cli/command.h"

extern const cli_command cli_spec, cli_batch, cli_init, cli_embed, cli_inspect, cli_quantize, cli_verify;
extern const cli_command cli_train, cli_eval, cli_predict, cli_diff, cli_apply;

int main(int argc, char **argv)
{
    static const cli_command *const commands[] = {
        &cli_train,   &cli_eval,     &cli_predict, &cli_spec, &cli_batch, &cli_init, &cli_embed,
        &cli_inspect, &cli_quantize, &cli_verify,  &cli_diff, &cli_apply, NULL,
    };
    static const cli_program program = {
        .name = "kjt",
        .summary = "Takes logs with sparse features to embeddings, trained models and scores.",
        .commands = commands,
    };
    return cli_main(&program, argc, argv);
}
