/* Making a spec, from JSON or from another one. */
#ifndef KJTI_PARSE_H
#define KJTI_PARSE_H

#include "spec/spec.h"

/* A spec with base's input half, or none if base is NULL, and this model half. The tables are read as
 * kjt_table_create reads them, apart from their data and seed. To change formats, pass a copy of base->model
 * whose tables have the new format, and a row_stride of 0. */
kjt_status kjti_spec_with_model(const kjt_spec *base, const kjti_model_spec *model, kjt_spec **spec,
                                kjt_error *err);

#endif
