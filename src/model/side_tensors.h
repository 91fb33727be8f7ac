/* Side tables in a model's file. docs/formats.md describes their tensors. */
#ifndef KJTI_SIDE_TENSORS_H
#define KJTI_SIDE_TENSORS_H

#include "model/file_set.h"
#include "model/model.h"

/* Appends a tensor for each of the spec's side tables to a list, after reading their files if need be. */
kjt_status kjti_list_side_tensors(const kjt_spec *spec, kjti_arena *arena, kjti_stored *tensors,
                                  int64_t *count, kjt_error *err);

/* Gives a spec that nothing else uses yet the side tables of its file: in the mapping, or copied if that is
 * NULL. */
kjt_status kjti_load_side_tensors(const kjt_spec *spec, const kjti_file_set *files, kjti_mapping *mapping,
                                  kjt_error *err);

#endif
