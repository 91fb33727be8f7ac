/* A cross can be far larger than its rows. Where nothing reads its ids before the batch ends, they are only
 * counted until then, so that a batch with too many is refused before any is made. */
#ifndef KJTI_CROSSES_H
#define KJTI_CROSSES_H

#include "jagged/builder.h"
#include "spec/spec.h"

/* Marks those features' columns as only counted. */
void kjti_defer_crosses(const kjt_spec *spec, kjt_builder *builder);

/* Writes their ids into the tensor that the builder has just finished. */
void kjti_fill_crosses(const kjt_spec *spec, const kjt_builder *builder, int64_t num_threads,
                       kjt_tensor *tensor);

#endif
