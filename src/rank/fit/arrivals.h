/* The ids of tables that evict, in the log's order. Which ids such a table keeps depends on that order, and
 * training sees only shuffled rows. */
#ifndef KJTI_FIT_ARRIVALS_H
#define KJTI_FIT_ARRIVALS_H

#include <kjt/spec.h>
#include <kjt/vocabulary.h>

#include "rank/fit/deck.h"

enum {
    KJTI_ADMITTED_ROWS = 4096 /* of the log make one admission, which is what max_age counts */
};

static inline bool kjti_evicts(const kjt_table_desc *table)
{
    return table->vocabulary &&
           (table->vocabulary->eviction != KJT_EVICT_NONE || table->vocabulary->max_age > 0);
}

/* Zero it to start. It must not move. */
typedef struct kjti_arrivals {
    kjti_sample_form form; /* of the features that those tables read */
    kjti_deck deck;        /* a sample is a whole admission */
    const char **keys;
    struct kjti_arriving *features;
    kjt_jagged *views;
} kjti_arrivals;

/* Free them even if this fails. */
kjt_status kjti_arrivals_init(kjti_arrivals *arrivals, const kjt_spec *spec, int64_t memory, kjt_error *err);
void kjti_arrivals_free(kjti_arrivals *arrivals);

/* features has a view of each of the spec's. */
kjt_status kjti_arrivals_add(kjti_arrivals *arrivals, const kjt_jagged *features, int64_t sample,
                             kjt_error *err);
kjt_status kjti_arrivals_end_admission(kjti_arrivals *arrivals, kjt_error *err);

#endif
