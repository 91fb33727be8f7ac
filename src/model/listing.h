/* What a model's file holds: its metadata, and its tensors' names and shapes. */
#ifndef KJTI_LISTING_H
#define KJTI_LISTING_H

#include "model/model.h"

typedef struct kjti_listing {
    const kjt_model *model;
    const kjti_save_plan *plan;
    bool has_record;
    kjt_spec *spec; /* with the tables as they are stored */
    json_t *metadata;
    /* Tables, vocabularies, position weights, side tables, extras, an optimizer's state, the record. A table
     * has no data, and a vocabulary's is the list of its runs. */
    kjti_stored *tensors;
    int64_t num_tensors;
    int64_t num_vocabularies;
    int64_t first_state;
    kjti_arena arena;
} kjti_listing;

/* Free the listing even if this fails. */
kjt_status kjti_list_model(kjti_listing *listing, const kjt_model *model, const kjti_save_plan *plan,
                           kjt_error *err);
void kjti_listing_free(kjti_listing *listing);

/* The lowest format version that can hold a model. */
int kjti_version_for(const kjt_spec *spec);

#endif
