#include <kjt/fit.h>

#include <math.h>

#include "rank/fit/admission.h"
#include "rank/fit/epochs.h"
#include "rank/fit/leaks.h"
#include "rank/fit/resuming.h"
#include "rank/fit/search.h"
#include "rank/fit/start.h"
#include "rank/fit/wishes.h"
#include "rank/stored.h"

enum {
    DEFAULT_MEMORY = 128 << 20,
    LEAST_MEMORY = 64 << 10,
    MOST_BATCH_SIZE = 1 << 20,
};

typedef struct fitting {
    kjt_fit_desc desc;
    kjti_search search;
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
    if (!kjt_spec_label_name(spec, 0))
        return kjti_fail(err, KJT_ERR_INVALID,
                         "the spec has no label; list one under \"labels\", or name its column with --label");
    if (*label < 0)
        return kjti_fail(err, KJT_ERR_NOT_FOUND, "the spec has no label '%s'; its first is '%s'", desc->label,
                         kjt_spec_label_name(spec, 0));
    if (!kjt_spec_feature_name(spec, 0))
        return kjti_fail(
            err, KJT_ERR_INVALID,
            "the spec has no features, and a model needs one; \"ids\": \"number\" with \"boundaries\" makes one "
            "of a dense column");
    KJTI_TRY(kjti_check_wishes(spec, err));
    kjti_shape shape;
    return kjti_choose_shape(desc, desc->network ? desc->network : KJT_NETWORK_DEEPFM, &shape, err);
}

static kjt_status check_resumed(const kjt_fit_desc *desc, const kjti_shape *shape, kjt_error *err)
{
    const char *label = kjt_spec_label_name(kjt_model_spec(desc->resume), shape->label);
    if ((desc->network && desc->network != shape->kind) || (desc->label && strcmp(desc->label, label) != 0) ||
        desc->dim || desc->hidden.count || desc->cross_layers || desc->cross_rank)
        return kjti_fail(err, KJT_ERR_INVALID,
                         "a resumed model keeps its network, %s, with its sizes and its label, '%s'",
                         kjt_network_name(shape->kind), label);
    return KJT_OK;
}

/* ---- The whole ---- */

static kjt_status run(fitting *fit, kjt_model **model, kjt_error *err)
{
    const kjt_fit_desc *desc = &fit->desc;
    kjti_search *search = &fit->search;
    int64_t label = 0;
    if (!desc->spec == !desc->resume)
        return kjti_fail(err, KJT_ERR_INVALID, "give a spec or a model to resume, and not both");
    KJTI_REQUIRE(desc->rows, err);
    KJTI_TRY(check_numbers(&fit->desc, err));
    search->reporter.desc = desc;
    if (desc->resume) {
        KJTI_TRY(kjti_take_model(search->trainers, desc->resume, err));
        KJTI_TRY(check_resumed(desc, &search->trainers->network.shape, err));
        label = search->trainers->network.shape.label;
    } else {
        KJTI_TRY(check_spec(desc, &label, err));
        kjti_warn_of_wishes(&search->reporter);
    }
    KJTI_TRY(kjti_log_read(&search->log, desc->resume ? kjt_model_spec(desc->resume) : desc->spec, label,
                           &search->reporter, err));
    if (!search->reporter.stopped)
        KJTI_TRY(kjti_warn_of_leaks(&search->log, &search->reporter, err));
    if (!search->reporter.stopped)
        KJTI_TRY((desc->resume ? kjti_train_on : kjti_try_recipes)(search, err));
    *model = NULL;
    if (!search->best)
        return KJT_OK;
    KJTI_TRY(kjti_warn_of_lost_ids(search->best, &search->log, &search->reporter, err));
    kjti_warn_if_useless(search->best, &search->log, &search->reporter);
    return kjti_model_of_trainer(search->best, &search->log, model, err);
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
        *metrics = fit->search.best ? fit->search.best->best_metrics : (kjt_metrics){0, NAN, NAN, NAN};
    kjti_search_free(&fit->search);
    kjt_free(fit);
    return status;
}
