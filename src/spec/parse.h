/* Making a spec, from JSON or from another one. */
#ifndef KJTI_PARSE_H
#define KJTI_PARSE_H

#include "spec/spec.h"

/* A spec with base's input half, or none if base is NULL, and this model half. The tables are read as
 * kjt_table_create reads them, apart from their data and seed. To change formats, pass a copy of base->model
 * whose tables have the new format, and a row_stride of 0. */
kjt_status kjti_spec_with_model(const kjt_spec *base, const kjti_model_spec *model, kjt_spec **spec,
                                kjt_error *err);

/* A spec like base that reads its log in this format and dialect. What is NULL stays as it was. */
kjt_status kjti_spec_with_format(const kjt_spec *base, const char *format, kjti_dialect_text dialect,
                                 kjt_spec **spec, kjt_error *err);

/* Gives a new spec the side tables of another, if its joins would read the same from the same files. */
void kjti_spec_take_sides(kjt_spec *spec, const kjt_spec *other);

#endif
