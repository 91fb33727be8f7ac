#include <math.h>
#include <stdio.h>

#include "cli/input.h"
#include "cli/progress.h"
#include "cli/scoring.h"
#include "core/memory.h"

typedef struct strangers {
    const kjt_scorer *scorer;
    int64_t *counts; /* for each output, the ids that its vocabulary did not know */
} strangers;

static bool after_batch(void *context, const kjt_reader *reader)
{
    const strangers *found = context;
    const kjt_array unknown = kjt_scorer_unknown_ids(found->scorer);
    for (int64_t i = 0; i < unknown.count; i++)
        found->counts[i] += kjt_int_at(unknown, i);
    cli_show_reader(reader);
    return true;
}

/* Rare ids leave a few in any file. Many tell why the figures are worse than training's. */
static void note_strangers(const kjt_ebc *ebc, const int64_t *counts, int64_t rows)
{
    for (int64_t i = 0; i < kjt_ebc_num_outputs(ebc); i++)
        if (counts[i] > rows / 4)
            cli_note("the model does not know %" PRId64 " ids of '%s' in these %" PRId64 " samples",
                     counts[i], kjt_ebc_output(ebc, i)->name, rows);
}

static void print_metric(const char *name, double value)
{
    if (isfinite(value))
        printf(", \"%s\": %.12g", name, value);
    else
        printf(", \"%s\": null", name);
}

static void print_metrics(const kjt_ranker *ranker, kjt_metrics metrics)
{
    printf("{\"rows\": %" PRId64, metrics.rows);
    if (kjt_ranker_gives_probabilities(ranker)) {
        print_metric("auc", metrics.auc);
        print_metric("log_loss", metrics.log_loss);
    } else {
        print_metric("rmse", metrics.rmse);
    }
    printf("}\n");
}

static kjt_status evaluate(const cli_scoring *scoring, const kjt_file_desc *file, strangers found,
                           kjt_error *err)
{
    const kjt_spec *spec = kjt_model_spec(scoring->model);
    kjt_reader *reader = NULL;
    KJTI_TRY(kjt_reader_open(spec, file, &reader, err));
    kjt_metrics metrics;
    const kjt_status status =
        kjt_scorer_evaluate(scoring->scorer, reader, after_batch, &found, &metrics, err);
    cli_clear_progress();
    if (status == KJT_OK) {
        cli_note_reading(spec, reader);
        note_strangers(kjt_model_ebc(scoring->model), found.counts, metrics.rows);
        print_metrics(scoring->ranker, metrics);
    }
    kjt_reader_free(reader);
    return status;
}

static kjt_status run(char *const *operands, kjt_error *err)
{
    kjt_file_desc file = cli_describe_file(operands[1]);
    file.flags |= KJT_READ_DENSE | KJT_READ_LABELS;
    cli_scoring scoring = {0};
    kjt_status status = cli_scoring_init(&scoring, operands[0], err);
    int64_t *counts = NULL;
    if (status == KJT_OK) {
        counts = kjti_alloc_zeroed(kjt_ebc_num_outputs(kjt_model_ebc(scoring.model)), sizeof *counts, err);
        status =
            counts ? evaluate(&scoring, &file, (strangers){scoring.scorer, counts}, err) : KJT_ERR_NO_MEMORY;
    }
    kjt_free(counts);
    cli_scoring_free(&scoring);
    return status;
}

const cli_command cli_eval = {
    .name = "eval",
    .operands = {"MODEL", "FILE"},
    .summary = "measure a trained model on a file with labels",
    .details = "Scores every sample and prints one JSON object: rows, then auc and log_loss for\n"
               "a label that is 0 or 1, or else rmse. What is undefined, such as the AUC of\n"
               "rows of one class, is null.",
    .options = {cli_thread_options, cli_file_options, cli_model_options},
    .run = run,
};
