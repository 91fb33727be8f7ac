/* The log, once it has been read: rows to train on, rows held out, and what the former are like. */
#ifndef KJTI_FIT_LOG_H
#define KJTI_FIT_LOG_H

#include <kjt/fit.h>

#include "rank/fit/arrivals.h"

typedef struct kjti_moments {
    double first; /* is taken from every value, so that a large mean does not drown the spread */
    double sum;
    double squares;
} kjti_moments;

/* Zero it to start. It must not move. */
typedef struct kjti_log {
    const kjt_spec *spec;
    int64_t label;
    const char **keys;
    kjti_sample_form form;
    kjti_deck train;
    kjti_deck held_out;
    kjti_arrivals arrivals; /* of the rows to train on */

    bool is_binary;           /* all labels of the log are 0 or 1 */
    int64_t rows_by_class[2]; /* with a label other than 1, and with 1 */
    kjti_moments labels;
    kjti_moments held_out_labels;
    kjti_moments *dense;
    kjti_moments *bags; /* for each key: the sum of lengths, and that of squared weights */
    kjt_jagged *views;
} kjti_log;

/* What a call tells its caller, and whether that has asked it to stop. */
typedef struct kjti_reporter {
    const kjt_fit_desc *desc;
    kjt_fit_state state;
    bool stopped;
} kjti_reporter;

static inline void kjti_report(kjti_reporter *reporter, kjt_fit_event event)
{
    reporter->state.event = event;
    if (reporter->desc->progress &&
        !reporter->desc->progress(reporter->desc->progress_context, &reporter->state))
        reporter->stopped = true;
}

void kjti_warn(kjti_reporter *reporter, const char *format, ...) KJTI_PRINTF(2);

/* Reads the description's readers, and fails if there is too little to learn from. Free the log even then. */
kjt_status kjti_log_read(kjti_log *log, const kjt_spec *spec, int64_t label, kjti_reporter *reporter,
                         kjt_error *err);
void kjti_log_free(kjti_log *log);

static inline double kjti_mean_of(const kjti_log *log, const kjti_moments *moments)
{
    return moments->first + moments->sum / (double)log->train.count;
}

static inline double kjti_std_of(const kjti_log *log, const kjti_moments *moments)
{
    const double shift = moments->sum / (double)log->train.count;
    return __builtin_sqrt(__builtin_fmax(moments->squares / (double)log->train.count - shift * shift, 0));
}

#endif
