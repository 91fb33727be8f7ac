/* Saving a seeded model whose rows are drawn as they are written. */
#ifndef KJTI_SEEDED_H
#define KJTI_SEEDED_H

#include "model/model.h"

/* kjt_model_init, but only tables with a vocabulary get rows. The model can admit ids, and be passed to the
 * next. Fails if the other tables would not fit at path. */
kjt_status kjti_seeded_outline(const kjt_spec *spec, uint64_t seed, const char *path, kjt_model **outline,
                               kjt_error *err);

kjt_status kjti_save_seeded(const kjt_model *outline, const char *path, const kjt_save_options *options,
                            kjt_error *err);

#endif
