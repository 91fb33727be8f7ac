/* Checking that the parts of a folder are one table. */
#ifndef KJTI_AGREEMENT_H
#define KJTI_AGREEMENT_H

#include "rows/input.h"

/* What the parts so far have shown. Zero it to start. */
typedef struct kjti_agreement {
    int64_t width; /* as in kjti_layout */
    uint64_t order;
    bool *has_come; /* for each of a layout's columns */
} kjti_agreement;

/* For a part that has been opened: fails if its columns would mean something else than those before. */
kjt_status kjti_admit_part(kjti_agreement *agreement, const kjti_layout *layout, kjt_error *err);

/* For a part whose rows have all been read. */
kjt_status kjti_end_part(kjti_agreement *agreement, const kjti_input *input, kjt_error *err);

/* After the last: fails if no part had some column, which is then likely misspelt. */
kjt_status kjti_require_columns(const kjti_agreement *agreement, const kjti_layout *layout, kjt_error *err);

void kjti_agreement_free(kjti_agreement *agreement);

#endif
