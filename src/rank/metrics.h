/* AUC, log loss and RMSE, from scores and labels that come a batch at a time. */
#ifndef KJTI_METRICS_H
#define KJTI_METRICS_H

#include <kjt/ranker.h>

#include "rank/support.h"

/* Zero it to start, and set is_binary. */
typedef struct kjti_tally {
    bool is_binary;
    int64_t rows;
    double loss;
    kjti_buffer ranked; /* for each row, its probability's bits and then its label */
} kjti_tally;

/* If the tally is binary, scores are probabilities, and labels must be 0 or 1. */
kjt_status kjti_tally_add(kjti_tally *tally, const float *scores, const float *labels, int64_t label_stride,
                          int64_t count, kjt_error *err);

/* Starts the tally afresh. */
kjt_metrics kjti_tally_finish(kjti_tally *tally);

/* Log loss or RMSE, whichever applies. */
static inline double kjti_loss_of(const kjt_metrics *metrics)
{
    return __builtin_isnan(metrics->rmse) ? metrics->log_loss : metrics->rmse;
}

/* Fails unless the reader's latest batch has 0 or 1 in that column of its labels. */
kjt_status kjti_require_binary(const kjt_reader *reader, int64_t label, kjt_error *err);

#endif
