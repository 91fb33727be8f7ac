#include "rank/fit/epochs.h"

#include <math.h>

#include "rank/fit/admission.h"

enum {
    MOST_EPOCHS = 200,
};

static const double LEAST_GAIN = 2e-4; /* as a share of the loss */

static double log_loss_of_guess(double guess, double mean)
{
    return -mean * log(guess) - (1 - mean) * log1p(-guess);
}

/* That of a constant prediction, as the trainer counts it. */
static double loss_of_guessing(const kjti_log *log)
{
    const double mean = kjti_mean_of(log, &log->labels);
    return log->is_binary ? log_loss_of_guess(mean, mean) : 1;
}

static kjt_status run_epoch(kjti_trainer *trainer, kjti_log *log, bool admits, kjti_reporter *reporter,
                            kjt_error *err)
{
    kjt_fit_state *state = &reporter->state;
    const kjti_hand *hand = &log->train.hand;
    KJTI_TRY(
        kjti_deck_shuffle(&log->train, kjti_random_at(reporter->desc->seed, (uint64_t)state->epoch), err));
    trainer->loss = 0;
    for (state->rows_done = 0; !reporter->stopped; kjti_report(reporter, KJT_FIT_TRAINING)) {
        KJTI_TRY(kjti_deck_deal(&log->train, trainer->batch_size, trainer->scoring.workspace, err));
        if (!hand->batch)
            break;
        if (admits)
            KJTI_TRY(kjti_admit_hand(trainer, log, err));
        KJTI_TRY(kjti_trainer_step(trainer, log, err));
        state->rows_done += hand->dense.rows;
    }
    const bool diverges = !reporter->stopped && !reporter->desc->resume &&
                          trainer->loss > 3 * loss_of_guessing(log) * (double)state->rows_done;
    return diverges ? kjti_refuse_divergence(trainer, err) : KJT_OK;
}

static kjt_status judge(kjti_trainer *trainer, kjti_log *log, double rival, kjti_reporter *reporter,
                        kjt_error *err)
{
    kjt_fit_state *state = &reporter->state;
    KJTI_TRY(kjti_trainer_evaluate(trainer, &log->held_out, &state->held_out, err));
    trainer->is_at_best = kjti_loss_of(&state->held_out) < kjti_best_loss(trainer);
    if (trainer->is_at_best)
        trainer->best_metrics = state->held_out;
    state->is_best = trainer->is_at_best && kjti_best_loss(trainer) < rival;
    kjti_report(reporter, KJT_FIT_EPOCH);
    return KJT_OK;
}

kjt_status kjti_run_epochs(kjti_trainer *trainer, kjti_log *log, int64_t epochs, double rival,
                           kjti_reporter *reporter, kjt_error *err)
{
    const kjt_fit_desc *desc = reporter->desc;
    kjt_fit_state *state = &reporter->state;
    const int64_t most_epochs = epochs ? epochs : MOST_EPOCHS;
    state->epoch = state->rows_done = 0;
    KJTI_TRY(kjti_admit_arrivals(trainer, log, err));
    if (desc->resume) {
        KJTI_TRY(kjti_admit_all(trainer, log, err));
        KJTI_TRY(judge(trainer, log, rival, reporter, err));
    }
    const kjti_recipe *recipe = &trainer->recipe;
    for (int64_t setbacks = 0;
         state->epoch < most_epochs && setbacks < recipe->patience && !reporter->stopped;) {
        const double best = kjti_best_loss(trainer);
        if (trainer->is_at_best)
            KJTI_TRY(kjti_trainer_keep_best(trainer, err));
        state->epoch++;
        /* Later epochs would count every id again. */
        KJTI_TRY(run_epoch(trainer, log, state->epoch == 1 && !desc->resume, reporter, err));
        KJTI_TRY(judge(trainer, log, rival, reporter, err));
        if (kjti_best_loss(trainer) < best * (1 - LEAST_GAIN))
            continue;
        setbacks++;
        if (recipe->turns_back)
            KJTI_TRY(kjti_trainer_return_to_best(trainer, err));
        trainer->lr *= recipe->lr_cut;
    }
    return trainer->best_metrics.rows > 0 ? kjti_trainer_return_to_best(trainer, err) : KJT_OK;
}

void kjti_warn_if_useless(const kjti_trainer *trainer, const kjti_log *log, kjti_reporter *reporter)
{
    const double count = (double)log->held_out.count;
    const double guess = kjti_mean_of(log, &log->labels);
    const double shift = log->held_out_labels.sum / count;
    const double mean = log->held_out_labels.first + shift;
    const double squares = log->held_out_labels.squares / count - shift * shift;
    const double guessed = trainer->network.shape.is_binary ? log_loss_of_guess(guess, mean)
                                                            : sqrt(squares + (mean - guess) * (mean - guess));
    if (!reporter->stopped && kjti_best_loss(trainer) >= guessed)
        kjti_warn(reporter, "on the held-out rows, the model does no better than the mean label would; "
                            "it needs more rows, or features that tell more");
}
