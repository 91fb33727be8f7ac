#include <string.h>

#include "cli/input.h"
#include "files/sink.h"

static const char *output_path = "-";

static const cli_option options[] = {
    {"output", 'o', "SPEC", .output = &output_path, .help = "write here, not to standard output"},
    {0},
};

static kjt_status write_spec(const char *json, kjt_error *err)
{
    kjti_sink *sink = NULL;
    KJTI_TRY(kjti_sink_open(output_path, &sink, err));
    kjt_status status = kjti_sink_write(sink, json, (int64_t)strlen(json), err);
    return kjti_sink_finish(sink, status, err);
}

static kjt_status run(char *const *operands, kjt_error *err)
{
    const kjt_file_desc file = cli_describe_file(operands[0]);
    char *json = NULL;
    KJTI_TRY(kjt_spec_propose(&file, &json, err));
    const kjt_status status = write_spec(json, err);
    kjt_free(json);
    return status;
}

const cli_command cli_spec = {
    .name = "spec",
    .operands = {"FILE"},
    .summary = "propose a spec from a file's first rows",
    .details = "Proposes a spec from the first rows of a delimited file: which columns are\n"
               "features, how their text becomes ids, and a table for each. These are guesses,\n"
               "so read the spec and edit it.",
    .options = {options, cli_file_options},
    .run = run,
};
