#include "cli/scoring.h"

#include "cli/input.h"

kjt_status cli_scoring_init(cli_scoring *scoring, const char *model_path, kjt_error *err)
{
    KJTI_TRY(cli_load_model(model_path, &scoring->model, err));
    if (kjt_ranker_create(scoring->model, &scoring->ranker, err) != KJT_OK) {
        kjti_prefix_error(err, "%s", cli_input_name(model_path));
        return err->status;
    }
    return kjt_scorer_create(scoring->ranker, cli_num_threads(), &scoring->scorer, err);
}

void cli_scoring_free(cli_scoring *scoring)
{
    kjt_scorer_free(scoring->scorer);
    kjt_ranker_free(scoring->ranker);
    kjt_model_free(scoring->model);
}
