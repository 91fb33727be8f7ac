#include <stdio.h>
#include <string.h>

#include "cli/epochs.h"
#include "cli/input.h"
#include "cli/network.h"
#include "cli/progress.h"
#include "cli/spool.h"
#include "files/sink.h"

static const char *joins[KJT_MAX_JOINS];

static struct {
    const char *output, *spec, *label, *valid, *resume;
    bool header, no_header;
    cli_paths side_files;
    int network; /* among network_names */
    cli_numbers hidden;
    uint64_t dim, cross_layers, cross_rank, epochs, batch_size, seed, memory;
    double lr, l2;
} given = {.side_files = {joins, KJT_MAX_JOINS}, .network = -1, .l2 = -1};

/* In the order of kjt_network. */
static const char *const network_names[] = {"linear", "fm", "deepfm", "dlrm", "dcn", NULL};

static const cli_option options[] = {
    {"output", 'o', "MODEL", .output = &given.output, .binary = true, .required = true,
     .help = "the safetensors file to write"},
    {"spec", .value = "SPEC", .text = &given.spec, .help = "how columns become features (default: proposed)"},
    {"label", .value = "COLUMN", .text = &given.label,
     .help = "a name or position, or COLUMN=WORD; with --spec, its label"},
    {"join", .value = "FILE", .inputs = &given.side_files, .help = "a side file; give one --join for each"},
    {"header", .flag = &given.header, .help = "the first row names the columns"},
    {"no-header", .flag = &given.no_header, .help = "the first row is data"},
    {"valid", .value = "FILE", .text = &given.valid, .help = "rows to judge by (default: a share of FILE)"},
    {"resume", .value = "MODEL", .text = &given.resume, .replaceable = true,
     .help = "train this model on; it may be the output"},
    {"network", .value = "NAME", .choice = &given.network, .choices = network_names,
     .help = "linear, fm, deepfm, dlrm or dcn (default: chosen)"},
    {"dim", .value = "N", .number = &given.dim, .min = 1, .max = KJT_MAX_LAYER_WIDTH,
     .help = "columns of every table (default: the spec's widest, or 16)"},
    {"hidden", .value = "N,N", .numbers = &given.hidden, .min = 1, .max = KJT_MAX_LAYER_WIDTH,
     .help = "the widths of the hidden layers (default 64,32)"},
    {"cross-layers", .value = "N", .number = &given.cross_layers, .min = 1, .max = KJT_MAX_LAYERS,
     .help = "of dcn (default 2)"},
    {"cross-rank", .value = "N", .number = &given.cross_rank, .min = 1, .max = KJT_MAX_LAYER_WIDTH,
     .help = "of those layers (default 32)"},
    {"epochs", .value = "N", .number = &given.epochs, .min = 1, .max = KJT_MAX_COUNT,
     .help = "at most (default: while the held-out loss falls)"},
    {"batch-size", .value = "N", .number = &given.batch_size, .min = 1, .max = KJT_MAX_COUNT,
     .help = "samples in a step (default: by the size of FILE)"},
    {"lr", .value = "X", .real = &given.lr, .positive = true, .help = "the learning rate of the tables"},
    {"l2", .value = "X", .real = &given.l2,
     .help = "the penalty on embeddings, or 0 (default: searched for)"},
    {"seed", .value = "N", .number = &given.seed, .max = UINT64_MAX,
     .help = "the same seed gives the same model (default 0)"},
    {"memory", .value = "SIZE", .size = &given.memory,
     .help = "for rows, such as 2GB; TMPDIR has the rest (default 128MiB)"},
    {0},
};

static void check_options(const char *path)
{
    if (given.header && given.no_header)
        cli_usage_error("give --header or --no-header, not both");
    if (given.resume && !given.spec && given.side_files.count > 0)
        cli_usage_error(
            "a resumed model keeps its side tables; for new ones, give --spec a spec whose \"joins\" name "
            "their files, such as 'kjt spec FIRST_LOG --for-training --join FILE' proposes");
    if ((given.spec || given.resume) && (given.header || given.no_header || given.side_files.count > 0))
        cli_usage_error("--join, --header and --no-header are for proposing a spec, but %s gives one",
                        given.spec ? "--spec" : "--resume");
    const char *const inputs[] = {path, given.valid, given.spec, given.resume};
    cli_check_standard_inputs(inputs, sizeof inputs / sizeof *inputs);
}

/* ---- What training starts from ---- */

static kjt_status propose(kjt_file_desc *file, kjt_spec **spec, kjt_error *err)
{
    const kjt_propose_options proposing = {
        .struct_size = sizeof proposing,
        .flags = KJT_PROPOSE_FOR_TRAINING | (given.header ? KJT_PROPOSE_HEADER : 0) |
                 (given.no_header ? KJT_PROPOSE_NO_HEADER : 0),
        .label = given.label,
        .joins = joins,
        .num_joins = given.side_files.count,
    };
    char *json = NULL;
    char *reasons = NULL;
    KJTI_TRY(cli_spool(&file->path, err));
    KJTI_TRY(kjt_spec_propose_with(file, &proposing, &json, &reasons, err));
    cli_rewind();
    cli_clear_progress();
    fputs(reasons, stderr);
    const kjt_status status = kjt_spec_parse(json, (int64_t)strlen(json), spec, err);
    kjt_free(json);
    kjt_free(reasons);
    if (status == KJT_OK && !kjt_spec_label_name(*spec, 0))
        return kjti_fail(
            err, KJT_ERR_INVALID,
            "%s: no column looks like a label, so there is nothing to learn; name one that holds "
            "numbers, or true and false, with --label COLUMN, or one of words with --label COLUMN=WORD",
            cli_input_name(file->path));
    return status;
}

/* ---- Training ---- */

static kjt_fit_desc describe_training(const kjt_spec *spec, kjt_model *resumed)
{
    return (kjt_fit_desc){
        .struct_size = sizeof(kjt_fit_desc),
        .spec = spec,
        .resume = resumed,
        .label = given.spec || given.resume ? given.label : NULL, /* a proposal has only the one */
        .network = (kjt_network)(KJT_NETWORK_LINEAR + given.network),
        .dim = (int64_t)given.dim,
        .hidden = given.hidden.count > 0 ? kjt_i64(given.hidden.of, given.hidden.count) : (kjt_array){0},
        .cross_layers = (int64_t)given.cross_layers,
        .cross_rank = (int64_t)given.cross_rank,
        .epochs = (int64_t)given.epochs,
        .batch_size = (int64_t)given.batch_size,
        .lr = given.lr,
        /* For the library, zero is the default and a negative number is none. */
        .l2 = given.l2 < 0    ? 0
              : given.l2 == 0 ? -1
                              : given.l2,
        .seed = given.seed,
        .num_threads = cli_num_threads(),
        .memory = (int64_t)given.memory,
    };
}

static kjt_status save(const kjt_model *model, kjt_network network, kjt_metrics held_out, kjt_error *err)
{
    const kjt_save_options saving = {sizeof saving, .progress = cli_show_bytes,
                                     .progress_context = "writing"};
    FILE *report = cli_report_stream(given.output);
    KJTI_TRY(kjt_model_save(model, given.output, &saving, err));
    cli_clear_progress();
    fprintf(report, "saved the %s model: %s\n", kjt_network_name(network), cli_held_out_text(held_out).text);
    return KJT_OK;
}

static kjt_status fit_and_save(kjt_fit_desc desc, kjt_error *err)
{
    cli_epochs epochs = {&desc};
    desc.progress = cli_follow_training;
    desc.progress_context = &epochs;
    kjt_model *model = NULL;
    kjt_metrics held_out;
    KJTI_TRY(kjt_fit(&desc, &model, &held_out, err));
    if (!model) {
        cli_note("nothing was learnt yet, so no model is saved");
        return KJT_OK;
    }
    cli_finish_epochs(&epochs);
    const kjt_status status = save(model, epochs.network, held_out, err);
    kjt_model_free(model);
    return status;
}

static kjt_status train_on(kjt_file_desc file, kjt_fit_desc desc, kjt_error *err)
{
    const kjt_spec *spec = desc.resume ? kjt_model_spec(desc.resume) : desc.spec;
    file.flags |= KJT_READ_DENSE | KJT_READ_LABELS;
    kjt_status status = kjt_reader_open(spec, &file, &desc.rows, err);
    file.path = given.valid;
    if (status == KJT_OK && given.valid)
        status = kjt_reader_open(spec, &file, &desc.valid, err);
    if (status == KJT_OK)
        status = fit_and_save(desc, err);
    kjt_reader_free(desc.valid);
    kjt_reader_free(desc.rows);
    return status;
}

static kjt_status run(char *const *operands, kjt_error *err)
{
    kjt_file_desc file = cli_describe_file(operands[0]);
    check_options(file.path);
    KJTI_TRY(kjti_check_writable(given.output, err));
    kjt_spec *spec = NULL;
    kjt_model *resumed = NULL;
    kjt_status status = given.resume
                            ? cli_load_model_as(given.resume, given.spec, KJT_LOAD_COPY, &resumed, err)
                        : given.spec ? cli_load_spec(given.spec, &spec, err)
                                     : propose(&file, &spec, err);
    if (status == KJT_OK && resumed)
        status = cli_require_network(resumed, given.resume, err);
    if (status == KJT_OK)
        status = train_on(file, describe_training(spec, resumed), err);
    kjt_model_free(resumed);
    kjt_spec_free(spec);
    return status;
}

const cli_command cli_train = {
    .name = "train",
    .operands = {"FILE"},
    .summary = "learn a model from a log",
    .details = "Trains a network on a file or a folder of parts, and saves the epoch that does\n"
               "best on held-out rows. Without --spec it proposes one, and says what each column\n"
               "became. Ctrl-C ends the training and saves the best model so far.",
    .options = {options, cli_thread_options, cli_file_options},
    .run = run,
};
