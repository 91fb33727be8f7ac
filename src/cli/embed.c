#include "cli/embedder.h"

static kjt_status pool(const cli_pooler *pooler, const kjt_tensor *batch, kjt_matrix out, int64_t *bad_ids,
                       kjt_error *err)
{
    KJTI_TRY(kjt_ebc_forward(kjt_model_ebc(pooler->context), batch, pooler->workspace, out, err));
    const kjt_array counts = kjt_workspace_bad_ids(pooler->workspace);
    for (int64_t i = 0; i < counts.count; i++)
        bad_ids[i] += kjt_int_at(counts, i) + kjt_int_at(kjt_workspace_unknown_ids(pooler->workspace), i);
    return KJT_OK;
}

static kjt_status run(char *const *operands, kjt_error *err)
{
    const kjt_file_desc file = cli_check_embedding(operands[1]);
    kjt_model *model = NULL;
    kjt_workspace *workspace = NULL;
    kjt_status status = cli_load_pooled_model(operands[0], &model, err);
    if (status == KJT_OK)
        status = kjt_workspace_create(cli_num_threads(), &workspace, err);
    if (status == KJT_OK)
        status = cli_embed_file(model, &file, &(cli_pooler){pool, workspace, model}, err);
    kjt_workspace_free(workspace);
    kjt_model_free(model);
    return status;
}

const cli_command cli_embed = {
    .name = "embed",
    .operands = {"MODEL", "FILE"},
    .summary = "look up a file's rows and write their pooled embeddings",
    .details = "Reads a file of rows through the model's spec and writes an fp32 matrix with a\n"
               "row for each sample. 'kjt inspect MODEL' shows which columns hold which feature.\n"
               "The bytes do not depend on --batch-size, --dedup or --threads.",
    .options = {cli_embed_options, cli_batch_options, cli_file_options, cli_model_options},
    .run = run,
};
