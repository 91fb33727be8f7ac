#ifndef KJTI_FUNCTIONAL_H
#define KJTI_FUNCTIONAL_H

#include <kjt/functional.h>

#include "embedding/lookup.h"

/* A lookup without a collection, and what it points at. */
typedef struct kjti_single_lookup {
    kjti_lookup lookup;
    kjti_rows rows;
    int64_t one_bag[2];
} kjti_single_lookup;

/* Each checks a caller's input, and an output or its gradient. */
kjt_status kjti_bind_ids(const kjt_table *table, kjt_array ids, kjt_workspace *workspace, kjt_matrix out,
                         kjti_role role, kjti_single_lookup *single, kjt_error *err);
kjt_status kjti_bind_bags(const kjt_table *table, const kjt_bags_desc *bags, kjt_workspace *workspace,
                          kjt_matrix out, kjti_role role, kjti_single_lookup *single, kjt_error *err);

#endif
