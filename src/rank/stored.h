/* A network in a model: its shape as metadata, and its parameters as extra tensors. docs/formats.md has them.
 */
#ifndef KJTI_RANK_STORED_H
#define KJTI_RANK_STORED_H

#include "rank/network.h"

#define KJTI_RANK "rank."
#define KJTI_NETWORK_KEY KJTI_RANK "network"

/* Free the network even if this fails. */
kjt_status kjti_network_load(kjti_network *network, const kjt_model *model, kjt_error *err);

/* An fp32 extra of the model that has this many values; or NULL. */
const float *kjti_find_floats(const kjt_model *model, const char *name, int64_t count);

kjt_status kjti_require_finite(const char *name, const void *floats, int64_t count, kjt_error *err);

/* The model that desc describes, with the network. desc may have extras of its own, and no metadata. */
kjt_status kjti_model_with_network(const kjt_model_desc *desc, const kjti_network *network, kjt_model **model,
                                   kjt_error *err);

/* The names of the spec's that this function gives. */
static inline int64_t kjti_count_names(const kjt_spec *spec,
                                       const char *(*name_at)(const kjt_spec *, int64_t))
{
    int64_t count = 0;
    while (name_at(spec, count))
        count++;
    return count;
}

/* Its index, or -1. */
static inline int64_t kjti_find_label(const kjt_spec *spec, const char *name)
{
    for (int64_t i = 0; kjt_spec_label_name(spec, i); i++)
        if (strcmp(kjt_spec_label_name(spec, i), name) == 0)
            return i;
    return -1;
}

#endif
