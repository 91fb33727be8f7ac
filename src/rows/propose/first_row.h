/* Whether the first row of a delimited text names its columns. */
#ifndef KJTI_PROPOSE_FIRST_ROW_H
#define KJTI_PROPOSE_FIRST_ROW_H

#include "rows/propose/dialect.h"

typedef struct kjti_header_verdict {
    bool is_header;
    bool is_sure;
} kjti_header_verdict;

/* Compares the row at the cursor with those below it. */
kjt_status kjti_judge_first_row(kjti_table_shape *shape, kjti_cursor first, kjti_header_verdict *verdict,
                                kjt_error *err);

#endif
