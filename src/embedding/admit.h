/* Admitting ids to several tables: all of them change, or none. */
#ifndef KJTI_ADMIT_H
#define KJTI_ADMIT_H

#include "embedding/collection.h"

typedef struct kjti_table_admission {
    kjt_table *table;
    kjti_admission admission; /* the caller sets its ids, uses and count */
    float *scratch;
} kjti_table_admission;

/* Lists a feature's stored ids that some sample has, in the order in which samples first have them. uses gets
 * the number of those samples, and may be NULL without inverse indices. per_bag has room for each stored bag,
 * likewise. Returns the count. */
int64_t kjti_list_ids(const kjt_jagged *input, int64_t *per_bag, int64_t *ids, int64_t *uses);

/* The first changes nothing, and the second cannot fail. The workspace must have no other use between. */
kjt_status kjti_prepare_admissions(kjti_table_admission *list, int64_t count, kjt_workspace *workspace,
                                   kjt_error *err);
void kjti_commit_admissions(kjti_table_admission *list, int64_t count, const kjt_workspace *workspace);

#endif
