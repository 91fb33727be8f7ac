/* Tables and a network as they learn, a batch at a time, and the best that they have been. */
#ifndef KJTI_FIT_TRAINER_H
#define KJTI_FIT_TRAINER_H

#include <kjt/train.h>

#include "rank/fit/log.h"
#include "rank/metrics.h"
#include "rank/scoring.h"

typedef struct kjti_rates {
    double lr;
    double l2;
    int64_t batch_size;
    int64_t averaged_steps;
} kjti_rates;

/* Zero it to start. It must not move. */
typedef struct kjti_trainer {
    kjt_ebc *ebc;
    kjti_network network;
    kjti_rates rates;
    kjti_scoring scoring;

    kjt_optimizer *optimizer; /* of the tables */
    int64_t steps;            /* of Adam, which has the network's values */
    float *moments[2];
    float *average; /* of the latest values. It is what is evaluated and kept */
    float *gradients;
    kjti_buffer slopes;
    double loss; /* summed over the rows that it has trained on */

    kjti_buffer best; /* the values, and then every table */
    kjt_metrics best_metrics;
    bool is_at_best;
    kjti_tally tally;
} kjti_trainer;

/* Set ebc, network and rates first. Free the trainer even if this fails. */
kjt_status kjti_trainer_init(kjti_trainer *trainer, int64_t num_threads, kjt_error *err);
void kjti_trainer_free(kjti_trainer *trainer);

kjt_status kjti_trainer_step(kjti_trainer *trainer, const kjti_hand *hand, kjt_error *err);
kjt_status kjti_refuse_divergence(const kjti_trainer *trainer, kjt_error *err);

/* Ends an epoch: the averaged values take over, and are judged on the deck. */
kjt_status kjti_trainer_evaluate(kjti_trainer *trainer, kjti_deck *deck, kjt_metrics *metrics,
                                 kjt_error *err);

/* No id may be admitted between these two. */
kjt_status kjti_trainer_keep_best(kjti_trainer *trainer, kjt_error *err);
kjt_status kjti_trainer_return_to_best(kjti_trainer *trainer, kjt_error *err);

#endif
