#include <string.h>

#include "cli/input.h"
#include "cli/paths.h"
#include "files/sink.h"

static const char *output_path = "-";
static const char *label;
static bool vocabulary, for_training, header, no_header;
static const char *joins[KJT_MAX_JOINS];
static cli_paths side_files = {joins, KJT_MAX_JOINS};

static const cli_option options[] = {
    {"output", 'o', "SPEC", .output = &output_path, .help = "write here, not to standard output"},
    {"header", .flag = &header, .help = "the first row names the columns"},
    {"no-header", .flag = &no_header, .help = "the first row is data"},
    {"label", .value = "COLUMN", .text = &label, .help = "its name or position from 0, or COLUMN=WORD"},
    {"vocabulary", .flag = &vocabulary, .help = "give each id a row of its own, in place of buckets"},
    {"for-training", .flag = &for_training, .help = "propose what train would, with vocabularies and bins"},
    {"join", .value = "FILE", .inputs = &side_files, .help = "a side file; give one --join for each"},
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
    if (header && no_header)
        cli_usage_error("give --header or --no-header, not both");
    const kjt_propose_options proposing = {
        .struct_size = sizeof proposing,
        .flags = (vocabulary ? KJT_PROPOSE_VOCABULARY : 0) | (header ? KJT_PROPOSE_HEADER : 0) |
                 (no_header ? KJT_PROPOSE_NO_HEADER : 0) | (for_training ? KJT_PROPOSE_FOR_TRAINING : 0),
        .label = label,
        .joins = joins,
        .num_joins = side_files.count,
        .spec_path = cli_is_pipe(output_path) ? NULL : output_path,
    };
    char *json = NULL;
    char *reasons = NULL;
    KJTI_TRY(kjt_spec_propose_with(&file, &proposing, &json, &reasons, err));
    const kjt_status status = write_spec(json, err);
    if (status == KJT_OK)
        fputs(reasons, stderr);
    kjt_free(json);
    kjt_free(reasons);
    return status;
}

const cli_command cli_spec = {
    .name = "spec",
    .operands = {"FILE"},
    .summary = "propose a spec from a file's rows",
    .details = "Proposes a spec for a file or a folder of parts: its format, its label, which\n"
               "columns are features, and a table for each. Standard error says what each\n"
               "column became and why, with '?' at each doubt. These are guesses, so read the\n"
               "spec and edit it.",
    .options = {options, cli_file_options},
    .run = run,
};
