#include "rank/fit/search.h"

#include <math.h>

#include "rank/fit/coupling.h"
#include "rank/fit/epochs.h"
#include "rank/fit/resuming.h"
#include "rank/fit/start.h"

enum {
    MOST_TRIED_FLOATS = 1 << 25, /* a second trial holds a second set of tables */
    MOST_DOTTED_FIELDS = 64,     /* for a dlrm that nobody asked for */
    MOST_L2_STEPS = 3,
    MOST_RETRIES = 5,
    LINEAR_EPOCHS = 3,
    VALUES_FOR_AN_ID = 1024, /* of a network, which take about as long to train on */
};

static const double L2_STEP = 3;
static const double RETRY_CUT = 0.25; /* of the rate */
static const double MOST_WORK = 1e9;  /* after which no trial begins: about half a minute */

void kjti_search_free(kjti_search *search)
{
    kjti_trainer_free(&search->trainers[0]);
    kjti_trainer_free(&search->trainers[1]);
    kjti_log_free(&search->log);
}

/* ---- One trial ---- */

static int64_t count_rows(const kjti_trainer *trainer)
{
    const kjt_collection_desc *all = kjt_ebc_describe(trainer->ebc);
    int64_t rows = 0;
    for (int64_t t = 0; t < all->num_tables; t++)
        rows += kjt_table_num_rows(all->tables[t]);
    return rows;
}

/* In units of one id of one sample. No clock is read, so that a run repeats. */
static double work_of_epoch(const kjti_trainer *trainer, const kjti_log *log)
{
    const kjti_network *network = &trainer->network;
    const int64_t for_each_sample =
        network->num_values / VALUES_FOR_AN_ID + network->num_fields + network->couples.count;
    double work = (double)(log->train.count * for_each_sample + count_rows(trainer));
    for (int64_t k = 0; k < log->form.num_keys; k++)
        work += log->bags[k].sum;
    return work;
}

/* It wins if its loss is below the rival. */
static kjt_status run_trial(kjti_search *search, kjti_trainer *trainer, int64_t epochs, double rival,
                            kjt_error *err)
{
    const kjt_fit_desc *desc = search->reporter.desc;
    kjt_fit_state *state = &search->reporter.state;
    trainer->network.shape.l2 = trainer->recipe.l2;
    KJTI_TRY(kjti_trainer_init(trainer, desc, &search->log, err));
    if (desc->resume)
        kjti_take_state(trainer, desc->resume);
    state->trial++;
    state->network = trainer->recipe.network;
    state->l2 = trainer->recipe.l2;
    state->num_couples = trainer->network.couples.count;
    KJTI_TRY(kjti_run_epochs(trainer, &search->log, epochs, rival, &search->reporter, err));
    if (kjti_best_loss(trainer) < rival)
        search->best = trainer;
    search->work += (double)state->epoch * work_of_epoch(trainer, &search->log);
    return KJT_OK;
}

static kjti_trainer *spare_trainer(kjti_search *search)
{
    return &search->trainers[search->best == search->trainers];
}

static kjt_status begin_afresh(kjti_search *search, kjti_trainer *trainer, kjti_recipe recipe, kjt_error *err)
{
    const kjt_fit_desc *desc = search->reporter.desc;
    kjti_trainer_free(trainer);
    trainer->recipe = recipe;
    KJTI_TRY(kjti_new_tables(desc, &search->log, &recipe, &trainer->ebc, err));
    KJTI_TRY(kjti_new_network(desc, &search->log, &recipe, trainer->ebc, &trainer->network, err));
    if (!recipe.has_couples)
        return KJT_OK;
    trainer->network.couples = search->couples;
    trainer->network.couples.weights = kjti_zeros(search->couples.num_cells, sizeof(float), err);
    return trainer->network.couples.weights ? KJT_OK : KJT_ERR_NO_MEMORY;
}

/* ---- The search ---- */

static bool may_try_more(const kjti_search *search)
{
    const kjt_fit_desc *desc = search->reporter.desc;
    return search->best && !search->reporter.stopped && !desc->epochs && !desc->lr && !desc->l2 &&
           search->work < MOST_WORK &&
           count_rows(search->best) * search->best->network.dim <= MOST_TRIED_FLOATS;
}

/* That a recipe must get below, to win. */
static double loss_to_beat(const kjti_search *search, kjti_recipe recipe)
{
    const double margin =
        (recipe.handicap - search->best->recipe.handicap) / (double)search->log.held_out.count;
    const double best = kjti_best_loss(search->best);
    return search->log.is_binary ? best - margin : best * exp(-margin);
}

/* One that diverges has only lost. */
static kjt_status try_another(kjti_search *search, kjti_recipe recipe, kjt_error *err)
{
    const int64_t fields = search->log.form.num_keys;
    const bool has_unwanted_dots = recipe.network == KJT_NETWORK_DLRM && !search->reporter.desc->network &&
                                   (fields < 2 || fields > MOST_DOTTED_FIELDS);
    if (!may_try_more(search) || has_unwanted_dots || (recipe.has_couples && search->couples.count == 0))
        return KJT_OK;
    kjti_trainer *trainer = spare_trainer(search);
    KJTI_TRY(begin_afresh(search, trainer, recipe, err));
    const kjt_status status = run_trial(search, trainer, 0, loss_to_beat(search, recipe), err);
    return trainer->has_diverged ? KJT_OK : status;
}

/* From what a linear model gets wrong. A network that was asked for by its name or sizes gets none. */
static kjt_status find_couples(kjti_search *search, kjt_error *err)
{
    const kjt_fit_desc *desc = search->reporter.desc;
    kjti_log *log = &search->log;
    const int64_t rows = kjti_rows_for_couples(log);
    if (!may_try_more(search) || desc->network || desc->dim || desc->hidden.count || rows == 0)
        return KJT_OK;
    kjti_trainer *trainer = spare_trainer(search);
    kjti_recipe recipes[KJTI_MOST_RECIPES];
    (void)kjti_list_recipes(desc, KJT_NETWORK_LINEAR, log->train.count, recipes);
    KJTI_TRY(begin_afresh(search, trainer, recipes[0], err));
    const kjt_status status = run_trial(search, trainer, LINEAR_EPOCHS, -INFINITY, err);
    if (status != KJT_OK)
        return trainer->has_diverged ? KJT_OK : status;
    const float *slopes = NULL;
    KJTI_TRY(kjti_deck_shuffle(&log->train, 0, err));
    KJTI_TRY(kjti_deck_deal(&log->train, rows, NULL, err));
    KJTI_TRY(kjti_trainer_find_slopes(trainer, &log->train.hand, &slopes, err));
    return kjti_choose_couples(log, log->train.hand.batch, slopes, &search->couples, err);
}

/* Multiplies the best trial's l2 by factor for as long as that gains. */
static kjt_status walk_l2(kjti_search *search, double factor, kjt_error *err)
{
    const kjti_trainer *best = NULL;
    for (int steps = 0; steps < MOST_L2_STEPS && best != search->best; steps++) {
        best = search->best;
        kjti_recipe recipe = best->recipe;
        recipe.l2 *= factor;
        KJTI_TRY(try_another(search, recipe, err));
    }
    return KJT_OK;
}

/* If it diverges at a rate that nobody asked for, it begins again, with a lower rate in every recipe. */
static kjt_status try_first(kjti_search *search, kjti_recipe *recipes, int64_t count, kjt_error *err)
{
    const kjt_fit_desc *desc = search->reporter.desc;
    for (int retries = 0;; retries++) {
        KJTI_TRY(begin_afresh(search, search->trainers, recipes[0], err));
        const kjt_status status = run_trial(search, search->trainers, desc->epochs, INFINITY, err);
        if (!search->trainers->has_diverged || desc->lr || retries == MOST_RETRIES)
            return status;
        for (int64_t i = 0; i < count; i++)
            recipes[i].lr *= RETRY_CUT;
        search->reporter.state.trial = 0;
        kjti_warn(&search->reporter, "the loss diverged, so training begins again at a learning rate of %g",
                  recipes[0].lr);
    }
}

kjt_status kjti_try_recipes(kjti_search *search, kjt_error *err)
{
    const kjt_fit_desc *desc = search->reporter.desc;
    kjti_recipe recipes[KJTI_MOST_RECIPES];
    const int64_t count = kjti_list_recipes(desc, desc->network, search->log.train.count, recipes);
    KJTI_TRY(try_first(search, recipes, count, err));
    KJTI_TRY(find_couples(search, err));
    for (int64_t i = 1; i < count; i++)
        KJTI_TRY(try_another(search, recipes[i], err));
    if (!may_try_more(search))
        return KJT_OK;
    const double l2 = search->best->recipe.l2;
    KJTI_TRY(walk_l2(search, L2_STEP, err));
    return search->best->recipe.l2 == l2 ? walk_l2(search, 1 / L2_STEP, err) : KJT_OK;
}

kjt_status kjti_train_on(kjti_search *search, kjt_error *err)
{
    const kjt_fit_desc *desc = search->reporter.desc;
    kjti_trainer *trainer = search->trainers;
    const kjti_shape *shape = &trainer->network.shape;
    if (shape->is_binary && !search->log.is_binary)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the model is of a label that is 0 or 1, but this log has other values");
    kjti_recipe recipes[KJTI_MOST_RECIPES];
    (void)kjti_list_recipes(desc, shape->kind, search->log.train.count, recipes);
    trainer->recipe = recipes[0];
    trainer->recipe.l2 = desc->l2 ? trainer->recipe.l2 : shape->l2;
    return run_trial(search, trainer, desc->epochs, INFINITY, err);
}
