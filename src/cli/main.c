/* The kjt program. Each command is defined in the file of its name. */
#include "cli/command.h"

extern const cli_command cli_spec, cli_batch, cli_init, cli_embed, cli_inspect, cli_quantize, cli_verify;

int main(int argc, char **argv)
{
    static const cli_command *const commands[] = {
        &cli_spec, &cli_batch, &cli_init, &cli_embed, &cli_inspect, &cli_quantize, &cli_verify, NULL,
    };
    static const cli_program program = {
        .name = "kjt",
        .summary = "Takes sparse features from logs to embeddings.",
        .commands = commands,
    };
    return cli_main(&program, argc, argv);
}
