#include <string.h>

#include "cli/collisions.h"
#include "files/sink.h"

static const char *output_path = "-";
static bool vocabulary;

static const cli_option options[] = {
    {"output", 'o', "SPEC", .output = &output_path, .help = "write here, not to standard output"},
    {"vocabulary", .flag = &vocabulary, .help = "give each id a row of its own, in place of buckets"},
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
    const kjt_propose_options proposing = {sizeof proposing, vocabulary ? KJT_PROPOSE_VOCABULARIES : 0};
    KJTI_TRY(kjt_spec_propose_with(&file, &proposing, &json, err));
    const kjt_status status = write_spec(json, err);
    kjt_error fault;
    if (status == KJT_OK && !vocabulary && !cli_is_standard(operands[0]) && !cli_is_pipe(operands[0]) &&
        cli_note_collisions(&file, json, &fault) != KJT_OK)
        cli_note("cannot count how many ids would collide: %s", fault.message);
    kjt_free(json);
    return status;
}

const cli_command cli_spec = {
    .name = "spec",
    .operands = {"FILE"},
    .summary = "propose a spec from a file's first rows",
    .details = "Proposes a spec from the first rows of a delimited file: which columns are\n"
               "features, how their text becomes ids, and a table for each. These are guesses,\n"
               "so read the spec and edit it. Unless FILE is a pipe, it also says how many ids\n"
               "of the first 200,000 rows would collide in their buckets.",
    .options = {options, cli_file_options},
    .run = run,
};
