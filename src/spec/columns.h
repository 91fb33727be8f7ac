/* How a spec names the columns of a file, which may be the log or a side table. */
#ifndef KJTI_COLUMNS_H
#define KJTI_COLUMNS_H

#include "spec/fields.h"

/* Reads "format", "header" and the dialect into file. A header that is not stated is as implied, unless that
 * is NULL. */
void kjti_read_file_fields(kjti_fields *fields, kjt_spec *file, const bool *implied_header);

/* A column of that file, or none if the field is absent and fallback is NULL. */
kjti_column kjti_read_column(kjti_fields *fields, const char *field, const char *fallback,
                             const kjt_spec *file);

/* A string that may be absent, but not empty. */
kjti_span kjti_read_delimiter(kjti_fields *fields, const char *field);

#endif
