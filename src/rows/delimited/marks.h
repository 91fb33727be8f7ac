/* What a delimited file's first rows show of its decimal mark.
 *
 * It is the comma if more numbers read that way, not counting those like 1,234. 1.382 is refused as grouped
 * if there is no sure decimal point, and some column has decimal commas or looks like grouped counts.
 */
#ifndef KJTI_MARKS_H
#define KJTI_MARKS_H

#include "rows/delimited/preview.h"

/* What a reader does with a column. */
typedef enum kjti_column_use {
    KJTI_UNREAD,
    KJTI_READ,
    KJTI_READ_AS_COMMA_LIST,
} kjti_column_use;

/* Whether the point in 1.382 may group thousands. It may if some column, from the cursor on, has decimal
 * commas or has only numbers like 1.382 and 980; but not if one that is read has a sure decimal point. uses
 * has an entry for each of width columns, or is NULL if all are read. */
kjt_status kjti_points_may_group(kjti_preview *preview, kjti_cursor cursor, const kjti_column_use *uses,
                                 int64_t width, bool *may_group, kjt_error *err);

#endif
