#include "cli/input.h"
#include "cli/progress.h"
#include "model/seeded.h"

static const char *output_path;
static const char *rows_path;
static uint64_t seed;

static const cli_option options[] = {
    {"output", 'o', "MODEL", .output = &output_path, .binary = true, .required = true,
     .help = "the safetensors file to write"},
    {"seed", .value = "N", .number = &seed, .max = UINT64_MAX,
     .help = "the same seed gives the same file (default 0)"},
    {"vocabulary-from", .value = "FILE", .text = &rows_path,
     .help = "admit this file's ids to the vocabularies"},
    {0},
};

static kjt_status admit(void *model, const kjt_tensor *batch, const kjt_reader *reader, kjt_error *err)
{
    (void)reader;
    if (kjt_model_ebc(model))
        KJTI_TRY(kjt_ebc_admit(kjt_model_ebc(model), batch, NULL, err));
    return kjt_model_ec(model) ? kjt_ec_admit(kjt_model_ec(model), batch, NULL, err) : KJT_OK;
}

static kjt_status fill_vocabularies(kjt_model *model, const kjt_file_desc *file, kjt_error *err)
{
    const kjt_spec *spec = kjt_model_spec(model);
    bool any = false;
    for (int64_t t = 0; t < kjt_spec_num_tables(spec); t++)
        any |= kjt_spec_table(spec, t)->vocabulary != NULL;
    if (!any)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "no table has a \"vocabulary\"; 'kjt spec --vocabulary' proposes some");
    KJTI_TRY(cli_read_batches(spec, file, admit, model, err));
    for (int64_t t = 0; t < kjt_spec_num_tables(spec); t++) {
        const kjt_table_desc *table = kjt_spec_table(spec, t);
        if (kjt_vocabulary_size(kjt_model_table(model, t)) == table->num_embeddings)
            cli_note("table '%s' is full, with %" PRId64
                     " id%s; a larger \"num_embeddings\" would keep any others",
                     table->name, table->num_embeddings, cli_plural(table->num_embeddings));
    }
    return KJT_OK;
}

static kjt_status run(char *const *operands, kjt_error *err)
{
    const kjt_save_options save = {sizeof save, .progress = cli_show_bytes, .progress_context = "writing"};
    const kjt_file_desc file = rows_path ? cli_describe_file(rows_path) : (kjt_file_desc){0};
    kjt_spec *spec = NULL;
    kjt_model *model = NULL;
    kjt_status status = cli_load_spec(operands[0], &spec, err);
    if (status == KJT_OK)
        status = kjti_seeded_outline(spec, seed, output_path, &model, err);
    if (status == KJT_OK && rows_path)
        status = fill_vocabularies(model, &file, err);
    if (status == KJT_OK)
        status = kjti_save_seeded(model, output_path, &save, err);
    kjt_model_free(model);
    kjt_spec_free(spec);
    return status;
}

const cli_command cli_init = {
    .name = "init",
    .operands = {"SPEC"},
    .summary = "make a model with seeded tables",
    .details = "Makes a model with the spec's tables, filled with seeded random numbers. The\n"
               "spec is stored in the model. Vocabularies start empty, or with a file's ids.",
    .options = {options, cli_file_options},
    .run = run,
};
