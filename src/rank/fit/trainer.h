/* Tables and a network as they learn, a batch at a time, and the best that they have been. */
#ifndef KJTI_FIT_TRAINER_H
#define KJTI_FIT_TRAINER_H

#include <kjt/train.h>

#include "rank/fit/log.h"
#include "rank/fit/recipes.h"
#include "rank/metrics.h"
#include "rank/scoring.h"

/* Zero it to start. It must not move. */
typedef struct kjti_trainer {
    kjt_ebc *ebc;
    kjt_ebc *keeping; /* of its tables whose vocabularies never evict; or NULL */
    kjti_network network;
    kjti_recipe recipe;
    int64_t batch_size;
    kjti_scoring scoring;

    double lr;                /* as it is now */
    kjt_optimizer *optimizer; /* of the tables */
    int64_t steps;            /* of Adam, which has the network's values */
    float *moments[2];
    float *average; /* of the latest values. It is what is evaluated and kept */
    int64_t averaged_steps;
    float *gradients;
    kjti_buffer slopes;
    kjti_buffer logits; /* and then the slopes of the loss at them */
    float *curvatures;  /* of the couples' cells */
    double loss;        /* summed over the rows that it has trained on */

    kjti_buffer best; /* the values, the couples' weights, and then every table */
    kjt_metrics best_metrics;
    bool is_at_best;
    bool has_diverged;
    kjti_tally tally;
} kjti_trainer;

/* Set ebc, network and recipe first. Free the trainer even if this fails. */
kjt_status kjti_trainer_init(kjti_trainer *trainer, const kjt_fit_desc *desc, kjti_log *log, kjt_error *err);
void kjti_trainer_free(kjti_trainer *trainer);

/* Trains on the hand that the log has dealt. */
kjt_status kjti_trainer_step(kjti_trainer *trainer, const kjti_log *log, kjt_error *err);
kjt_status kjti_refuse_divergence(kjti_trainer *trainer, kjt_error *err);

/* Of the loss at each sample's logit. They last until the trainer's next call. */
kjt_status kjti_trainer_find_slopes(kjti_trainer *trainer, const kjti_hand *hand, const float **slopes,
                                    kjt_error *err);

/* Ends an epoch: the averaged values take over, and are judged on the deck. */
kjt_status kjti_trainer_evaluate(kjti_trainer *trainer, kjti_deck *deck, kjt_metrics *metrics,
                                 kjt_error *err);

/* No id may be admitted between these two. */
kjt_status kjti_trainer_keep_best(kjti_trainer *trainer, kjt_error *err);
kjt_status kjti_trainer_return_to_best(kjti_trainer *trainer, kjt_error *err);

#endif
