/* The ways to train that are tried on a log. docs/ranking.md says what each suits. Among few held-out rows
 * the bold rate often wins by chance, so it must lead by a margin that shrinks as they grow. */
#ifndef KJTI_FIT_RECIPES_H
#define KJTI_FIT_RECIPES_H

#include <kjt/fit.h>

typedef struct kjti_recipe {
    kjt_network network;
    bool has_couples;
    double lr;  /* of the tables, under Adagrad */
    double eps; /* a large one keeps the first steps of a rare id small */
    double l2;
    double layer_share; /* of lr, under Adam */
    double weight_decay;
    double first_range; /* of a row's values */
    double last_gain;   /* of the layer that gives the logit */
    double handicap;    /* in nats over all held-out rows: among few, a bolder recipe often wins by chance */

    /* What follows an epoch that gains nothing. */
    bool turns_back; /* to the best epoch */
    double lr_cut;
    int64_t patience; /* the trial ends after so many */
} kjti_recipe;

enum {
    KJTI_MOST_RECIPES = 5
};

/* Writes those that suit a network, or any if it is the default, with the likeliest first. Returns their
 * count. The description's lr and l2 overrule theirs. */
int64_t kjti_list_recipes(const kjt_fit_desc *desc, kjt_network network, int64_t rows, kjti_recipe *recipes);

#endif
