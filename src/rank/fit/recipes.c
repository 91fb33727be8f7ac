#include "rank/fit/recipes.h"

#include <math.h>

enum {
    FEW_ROWS = 5000,
    MANY_ROWS = 200000,
};

static const kjti_recipe STEADY = {
    .network = KJT_NETWORK_DEEPFM,
    .lr = 0.1,
    .eps = 0.1,
    .l2 = 0.01,
    .layer_share = 0.02,
    .weight_decay = 0.1,
    .first_range = 0.02,
    .last_gain = 0.3,
    .turns_back = true,
    .lr_cut = 0.5,
    .patience = 3,
};

/* A large log has ids enough for small steps, which leave less noise in the rare ones. */
static kjti_recipe steady(int64_t rows)
{
    const double share = fmin(fmax(sqrt(MANY_ROWS / (double)rows), 0.3), 1);
    kjti_recipe recipe = STEADY;
    recipe.lr *= share;
    recipe.layer_share /= share;
    return recipe;
}

/* A small or noisy log is learnt by heart within one steady epoch. */
static kjti_recipe gentle(void)
{
    kjti_recipe recipe = STEADY;
    recipe.lr = 0.05;
    recipe.eps = 1;
    recipe.l2 = 0.06;
    return recipe;
}

/* Where only pairs of ids tell anything, the loss stays flat until their vectors have grown. */
static const kjti_recipe BOLD = {
    .network = KJT_NETWORK_DLRM,
    .lr = 0.2,
    .eps = 0.1,
    .l2 = 0.01,
    .layer_share = 0.03,
    .weight_decay = 0.01,
    .first_range = 0.05,
    .last_gain = 1,
    .handicap = 2,
    .lr_cut = 0.7,
    .patience = 4,
};

static kjti_recipe with_couples(kjti_recipe recipe)
{
    recipe.has_couples = true;
    return recipe;
}

int64_t kjti_list_recipes(const kjt_fit_desc *desc, kjt_network network, int64_t rows, kjti_recipe *recipes)
{
    int64_t count = 0;
    if (network == KJT_NETWORK_DLRM)
        recipes[count++] = BOLD;
    recipes[count++] = rows < FEW_ROWS ? gentle() : steady(rows);
    if (!network)
        recipes[count++] = with_couples(gentle());
    recipes[count++] = rows < FEW_ROWS ? STEADY : gentle();
    if (network != KJT_NETWORK_DLRM && network != KJT_NETWORK_LINEAR)
        recipes[count++] = BOLD;
    if (!network)
        recipes[count++] = with_couples(BOLD);
    for (int64_t i = 0; i < count; i++) {
        recipes[i].network = network ? network : recipes[i].network;
        recipes[i].lr = desc->lr ? desc->lr : recipes[i].lr;
        recipes[i].l2 = desc->l2 ? fmax(desc->l2, 0) : recipes[i].l2;
    }
    return count;
}
