/* From a file of rows to a matrix of pooled rows: what the embed commands of both programs do. */
#ifndef CLI_EMBEDDER_H
#define CLI_EMBEDDER_H

#include "cli/input.h"

extern const cli_option cli_embed_options[];

/* How batches are looked up. */
typedef struct cli_pooler {
    /* Fills out, and adds each output's bad or unknown ids to its counter. */
    kjt_status (*pool)(const struct cli_pooler *pooler, const kjt_tensor *batch, kjt_matrix out,
                       int64_t *bad_ids, kjt_error *err);
    kjt_workspace *workspace;
    void *context;
} cli_pooler;

/* cli_describe_file, and the other usage errors of embedding. Call this first. */
kjt_file_desc cli_check_embedding(const char *path);

bool cli_wants_stats(void);

/* cli_load_model for a model that has something to pool. Free it even after a failure. */
kjt_status cli_load_pooled_model(const char *path, kjt_model **model, kjt_error *err);

/* Writes the outputs that the options name. It reads no row of the model itself. */
kjt_status cli_embed_file(const kjt_model *model, const kjt_file_desc *file, const cli_pooler *pooler,
                          kjt_error *err);

#endif
