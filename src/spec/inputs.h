/* The half of a spec that describes its input: the format, features, dense columns and labels. */
#ifndef KJTI_INPUTS_H
#define KJTI_INPUTS_H

#include "spec/fields.h"

/* Reads it from a top object into fields->spec. */
void kjti_read_inputs(kjti_fields *fields);

#endif
