#include "cli/epochs.h"

#include <math.h>
#include <stdio.h>

#include "cli/input.h"
#include "cli/progress.h"
#include "cli/signals.h"
#include "core/clock.h"

/* A small log gets many quick trials. After the first, their epochs get a line no more often than this. */
static const double SECONDS_BETWEEN_LINES = 1;

cli_line cli_held_out_text(kjt_metrics metrics)
{
    cli_line line;
    if (isnan(metrics.log_loss))
        snprintf(line.text, sizeof line.text, "held-out RMSE %.5g", metrics.rmse);
    else if (isnan(metrics.auc))
        snprintf(line.text, sizeof line.text, "held-out log loss %.4f, and no AUC of one class",
                 metrics.log_loss);
    else
        snprintf(line.text, sizeof line.text, "held-out log loss %.4f, AUC %.4f", metrics.log_loss,
                 metrics.auc);
    return line;
}

static void print_line(const cli_line *line)
{
    cli_clear_progress();
    fprintf(stderr, "%s\n", line->text);
}

static void show_reading(const kjt_fit_desc *desc)
{
    const bool is_at_held_out = desc->valid && kjt_reader_count(desc->valid, KJT_SAMPLES_READ) > 0;
    cli_show_reader(is_at_held_out ? desc->valid : desc->rows);
}

static void begin(cli_epochs *epochs, const kjt_fit_state *state)
{
    const kjt_fit_desc *desc = epochs->desc;
    const kjt_spec *spec = desc->resume ? kjt_model_spec(desc->resume) : desc->spec;
    cli_defer_signals(); /* until now there was nothing to save */
    cli_note_reading(spec, desc->rows);
    if (desc->valid)
        cli_note_reading(spec, desc->valid);
    cli_clear_progress();
    fprintf(stderr, "training on %" PRId64 " rows, with %" PRId64 " held out\n", state->train_rows,
            state->held_out_rows);
    epochs->has_begun = true;
    epochs->network = state->network;
}

static double rows_a_second(const cli_epochs *epochs)
{
    return (double)epochs->epoch_rows / (kjti_seconds() - epochs->epoch_began);
}

static void show_batch(cli_epochs *epochs, const kjt_fit_state *state)
{
    epochs->epoch_rows = state->rows_done;
    cli_show_text("%s, epoch %" PRId64 ": %" PRId64 "%%, %.0f rows/s", kjt_network_name(state->network),
                  state->epoch, 100 * state->rows_done / state->train_rows, rows_a_second(epochs));
}

static void show_epoch(cli_epochs *epochs, const kjt_fit_state *state)
{
    cli_line line;
    char couples[48] = "";
    if (state->num_couples > 0)
        snprintf(couples, sizeof couples, " with %" PRId64 " couple%s", state->num_couples,
                 state->num_couples > 1 ? "s" : "");
    snprintf(line.text, sizeof line.text, "%s%s, l2 %.3g, epoch %" PRId64 ": %.0f rows/s, %.80s%s",
             kjt_network_name(state->network), couples, state->l2, state->epoch, rows_a_second(epochs),
             cli_held_out_text(state->held_out).text, state->is_best ? " *" : "");
    const double now = kjti_seconds();
    const bool is_due = state->trial <= 1 || now - epochs->last_printed >= SECONDS_BETWEEN_LINES;
    if (is_due) {
        print_line(&line);
        epochs->last_printed = now;
    }
    if (state->is_best) {
        epochs->network = state->network;
        epochs->unprinted_best = is_due ? (cli_line){""} : line;
    }
    epochs->epoch_began = now;
    epochs->epoch_rows = 0;
}

bool cli_follow_training(void *context, const kjt_fit_state *state)
{
    cli_epochs *epochs = context;
    if (!epochs->has_begun && (state->event == KJT_FIT_TRAINING || state->event == KJT_FIT_EPOCH))
        begin(epochs, state);
    switch (state->event) {
    case KJT_FIT_READING:
        show_reading(epochs->desc);
        epochs->epoch_began = kjti_seconds();
        break;
    case KJT_FIT_TRAINING: show_batch(epochs, state); break;
    case KJT_FIT_EPOCH: show_epoch(epochs, state); break;
    case KJT_FIT_WARNING: cli_note("warning: %s", state->warning); break;
    }
    if (cli_is_asked_to_stop() && !epochs->is_stopping) {
        epochs->is_stopping = true;
        cli_note("stopping, to save the best model so far; interrupt again to quit without it");
    }
    return !epochs->is_stopping;
}

void cli_finish_epochs(const cli_epochs *epochs)
{
    if (*epochs->unprinted_best.text)
        print_line(&epochs->unprinted_best);
}
