/* Finding a spec's tables among a file's tensors, and how their rows are stored. */
#ifndef KJTI_MATCH_H
#define KJTI_MATCH_H

#include "model/model.h"
#include "model/safetensors.h"

typedef struct kjti_table_match {
    const kjti_stored *weight;
    /* Both are set if the weight holds only codes, as in TorchRec's split form. */
    const kjti_stored *scale;
    const kjti_stored *bias;
    const kjti_stored *vocabulary; /* if the table has one */
} kjti_table_match;

typedef struct kjti_match {
    kjt_table_desc *descs; /* the spec's, with format, layout and row stride as they will be in memory */
    kjti_table_match *tables;
    const kjti_stored **position_weights;
    bool *used; /* for each of the file's tensors */
} kjti_match;

/* In a dump, names may follow any module path that starts with prefix, which may be NULL. In a file of ours
 * they are exact. The match lives in the arena. */
kjt_status kjti_match_tensors(const kjti_safetensors *file, const kjti_model_spec *spec, bool is_dump,
                              const char *prefix, kjti_arena *arena, kjti_match *match, kjt_error *err);

#endif
