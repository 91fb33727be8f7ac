/* A model made ready to score, as the options ask. */
#ifndef CLI_SCORING_H
#define CLI_SCORING_H

#include <kjt/ranker.h>

typedef struct cli_scoring {
    kjt_model *model;
    kjt_ranker *ranker;
    kjt_scorer *scorer;
} cli_scoring;

/* Start from zero, and free it even if this fails. */
kjt_status cli_scoring_init(cli_scoring *scoring, const char *model_path, kjt_error *err);
void cli_scoring_free(cli_scoring *scoring);

#endif
