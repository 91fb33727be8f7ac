/* The parts of a spec that say where a sample's cells come from: "joins" and "explode". */
#ifndef KJTI_JOINS_H
#define KJTI_JOINS_H

#include "spec/fields.h"

/* Before the features and numbers. */
void kjti_read_sources(kjti_fields *fields);

/* Reads "from", and returns the file whose columns the object names. */
const kjt_spec *kjti_read_from(kjti_fields *fields, kjti_origin_of *origin);

/* The origin of what reads that column, given what kjti_read_from found. */
kjti_origin_of kjti_origin_of_column(const kjt_spec *spec, kjti_column column, kjti_origin_of from);

/* After them: gives each side table's spec its key, and the features and dense columns that read it. */
void kjti_deal_to_joins(kjti_fields *fields);

#endif
