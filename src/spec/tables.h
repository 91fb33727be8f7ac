/* The half of a spec that describes the model: tables, the weighted flag and position weights. */
#ifndef KJTI_TABLES_H
#define KJTI_TABLES_H

#include "spec/fields.h"

/* Reads it from a top object into fields->spec, whose inputs have been read. */
void kjti_read_model(kjti_fields *fields);

/* Writes it into a top object. */
kjt_status kjti_write_model(const kjti_model_spec *model, json_t *top, kjt_error *err);

#endif
