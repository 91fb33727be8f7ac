/* One admission to one vocabulary: deciding which ids get which rows. All that can fail comes first. */
#ifndef KJTI_ADMISSION_H
#define KJTI_ADMISSION_H

#include "embedding/vocabulary.h"

typedef struct kjti_row_change {
    int64_t row;
    int64_t id; /* whose row it becomes, unless it is freed */
} kjti_row_change;

typedef struct kjti_admission {
    kjti_vocabulary *vocabulary;
    const int64_t *ids;  /* in the order in which samples first have them */
    const int64_t *uses; /* how many samples have each, at least 1; or NULL for one */
    int64_t count;
    uint32_t *slots; /* room for count */

    /* Set by kjti_survey. */
    int64_t num_unknown;
    int64_t most_changes;

    /* Room for most_changes, which kjti_decide fills: first the rows that are freed, then those given to ids.
     * A row may be among both. */
    kjti_row_change *changes;
    int64_t num_freed;
    int64_t num_changes;
} kjti_admission;

/* The steps, in order. The first two change nothing. */
void kjti_survey(kjti_admission *admission);
/* Also gives the most rows that the table may then have. */
kjt_status kjti_reserve_admission(const kjti_admission *admission, int64_t *most_rows, kjt_error *err);
void kjti_decide(kjti_admission *admission);

#endif
