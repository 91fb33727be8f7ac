/* What is tried on a log, and which trial wins. */
#include <kjt/fit.h>

#include <math.h>

#include "rank/fit/epochs.h"
#include "rank/fit/knob.h"
#include "rank/fit/leaks.h"
#include "rank/fit/resuming.h"
#include "rank/fit/start.h"
#include "rank/stored.h"

enum {
    DEFAULT_MEMORY = 128 << 20,
    LEAST_MEMORY = 64 << 10,
    MOST_BATCH_SIZE = 1 << 20,
};

typedef struct fitting {
    kjt_fit_desc desc;
    kjti_reporter reporter;
    kjti_log log;
    kjti_trainer trainers[2];
    kjti_trainer *best;
} fitting;

/* ---- The description ---- */

static kjt_status check_numbers(kjt_fit_desc *desc, kjt_error *err)
{
    if (desc->network && !kjt_network_name(desc->network))
        return kjti_fail(err, KJT_ERR_INVALID, "there is no network %d", (int)desc->network);
    if (desc->epochs < 0 || desc->batch_size < 0 || desc->batch_size > MOST_BATCH_SIZE)
        return kjti_fail(err, KJT_ERR_INVALID, "epochs cannot be negative, and a batch has at most %d rows",
                         MOST_BATCH_SIZE);
    if (!(desc->lr >= 0 && desc->lr < 1e30) || !(desc->l2 < 1e30))
        return kjti_fail(err, KJT_ERR_INVALID, "lr and l2 must be finite, and lr cannot be negative");
    desc->memory = desc->memory ? desc->memory : DEFAULT_MEMORY;
    if (desc->memory < LEAST_MEMORY)
        return kjti_fail(err, KJT_ERR_INVALID, "the memory must be at least %d bytes", LEAST_MEMORY);
    return KJT_OK;
}

static kjt_status check_spec(const kjt_fit_desc *desc, int64_t *label, kjt_error *err)
{
    const kjt_spec *spec = desc->spec;
    *label = desc->label ? kjti_find_label(spec, desc->label) : 0;
    if (!kjt_spec_label(spec, 0))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the spec has no label; list one under \"labels\", or name its column with --label");
    if (*label < 0)
        return kjti_fail(err, KJT_ERR_NOT_FOUND, "the spec has no label '%s'; its first is '%s'", desc->label,
                         kjt_spec_label(spec, 0));
    if (!kjt_spec_feature(spec, 0))
        return kjti_fail(
            err, KJT_ERR_INVALID,
            "the spec has no features, and a model needs one; \"ids\": \"number\" makes one of a dense column");
    for (int64_t t = 0; t < kjt_spec_num_tables(spec); t++)
        if (kjt_spec_table_kind(spec, t) != KJT_KIND_BAG)
            return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                             "table '%s' is a sequence, but these networks read only bags",
                             kjt_spec_table(spec, t)->name);
    kjti_shape shape;
    return kjti_choose_shape(desc, desc->network ? desc->network : KJT_NETWORK_DEEPFM, &shape, err);
}

static kjt_status check_resumed(const kjt_fit_desc *desc, const kjti_shape *shape, kjt_error *err)
{
    const char *label = kjt_spec_label(kjt_model_spec(desc->resume), shape->label);
    if ((desc->network && desc->network != shape->kind) || (desc->label && strcmp(desc->label, label) != 0) ||
        desc->dim || desc->hidden.count || desc->cross_layers || desc->cross_rank)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "a resumed model keeps its network, %s, with its sizes and its label, '%s'",
                         kjt_network_name(shape->kind), label);
    return KJT_OK;
}

/* ---- Trials ---- */

static kjti_rates choose_rates(const fitting *fit, double l2)
{
    const int64_t rows = fit->log.train.count;
    int64_t batch_size = 32;
    while (batch_size < 2048 && batch_size * K(STEPS, 400) < rows)
        batch_size *= 2;
    batch_size = fit->desc.batch_size ? fit->desc.batch_size : batch_size;
    return (kjti_rates){fit->desc.lr ? fit->desc.lr : K(LR, 0.1), l2, batch_size,
                        kjti_min(kjti_max(rows / batch_size / 8, 1), 200)};
}

static kjt_status run_trial(fitting *fit, kjti_trainer *trainer, double l2, kjt_error *err)
{
    trainer->rates = choose_rates(fit, l2);
    KJTI_TRY(kjti_trainer_init(trainer, fit->desc.num_threads, err));
    if (fit->desc.resume)
        kjti_take_state(trainer, fit->desc.resume);
    fit->reporter.state.trial++;
    fit->reporter.state.network = trainer->network.shape.kind;
    fit->reporter.state.l2 = l2;
    const double rival = fit->best ? kjti_best_loss(fit->best) : INFINITY;
    KJTI_TRY(kjti_run_epochs(trainer, &fit->log, rival, &fit->reporter, err));
    if (kjti_best_loss(trainer) < rival)
        fit->best = trainer;
    return KJT_OK;
}

static kjt_status try_afresh(fitting *fit, kjt_network kind, double l2, kjt_error *err)
{
    kjti_trainer *trainer = &fit->trainers[fit->best == fit->trainers];
    kjti_trainer_free(trainer);
    KJTI_TRY(kjti_new_tables(&fit->desc, &fit->log, kind, &trainer->ebc, err));
    KJTI_TRY(kjti_new_network(&fit->desc, &fit->log, kind, trainer->ebc, &trainer->network, err));
    return run_trial(fit, trainer, l2, err);
}

static kjt_status search(fitting *fit, kjt_error *err)
{
    return try_afresh(fit, fit->desc.network ? fit->desc.network : KJT_NETWORK_DEEPFM,
                      fit->desc.l2 ? fmax(fit->desc.l2, 0) : 0.01, err);
}

static kjt_status resume(fitting *fit, kjt_error *err)
{
    kjti_trainer *trainer = fit->trainers;
    const kjti_shape *shape = &trainer->network.shape;
    if (shape->is_binary && !fit->log.is_binary)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the model is of a label that is 0 or 1, but this log has other values");
    return run_trial(fit, trainer, fit->desc.l2 ? fmax(fit->desc.l2, 0) : shape->l2, err);
}

static kjt_status run(fitting *fit, kjt_model **model, kjt_error *err)
{
    const kjt_fit_desc *desc = &fit->desc;
    int64_t label = 0;
    if (!desc->spec == !desc->resume)
        return kjti_fail(err, KJT_ERR_INVALID, "give a spec or a model to resume, and not both");
    KJTI_REQUIRE(desc->rows, err);
    KJTI_TRY(check_numbers(&fit->desc, err));
    if (desc->resume) {
        KJTI_TRY(kjti_take_model(fit->trainers, desc->resume, err));
        KJTI_TRY(check_resumed(desc, &fit->trainers->network.shape, err));
        label = fit->trainers->network.shape.label;
    } else {
        KJTI_TRY(check_spec(desc, &label, err));
    }
    fit->reporter.desc = desc;
    KJTI_TRY(kjti_log_read(&fit->log, desc->resume ? kjt_model_spec(desc->resume) : desc->spec, label,
                           &fit->reporter, err));
    if (!fit->reporter.stopped)
        KJTI_TRY(kjti_warn_of_leaks(&fit->log, &fit->reporter, err));
    if (!fit->reporter.stopped)
        KJTI_TRY((desc->resume ? resume : search)(fit, err));
    *model = NULL;
    if (!fit->best)
        return KJT_OK;
    fit->best->network.shape.l2 = fit->best->rates.l2;
    return kjti_model_of_trainer(fit->best, &fit->log, model, err);
}

kjt_status kjt_fit(const kjt_fit_desc *desc, kjt_model **model, kjt_metrics *metrics, kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    fitting *fit = kjti_zeros(1, sizeof *fit, err);
    if (!fit)
        return KJT_ERR_NO_MEMORY;
    kjt_status status = kjt_struct_read(desc, &fit->desc, sizeof fit->desc, err);
    if (status == KJT_OK)
        status = run(fit, model, err);
    if (status == KJT_OK && metrics)
        *metrics = fit->best ? fit->best->best_metrics : (kjt_metrics){0, NAN, NAN, NAN};
    kjti_trainer_free(&fit->trainers[0]);
    kjti_trainer_free(&fit->trainers[1]);
    kjti_log_free(&fit->log);
    kjt_free(fit);
    return status;
}
