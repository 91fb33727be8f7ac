#include "rows/delimited/preview.h"

#include "core/error.h"

enum {
    MEASURED_ROWS = 200
};

kjt_status kjti_peek_row(kjti_preview *preview, kjti_cursor *cursor, kjti_record *row, kjt_error *err)
{
    kjt_error failure;
    do {
        const kjt_status status = kjti_split_record(&preview->splitter, cursor, row, &failure);
        /* A later row may pass a limit only under the wrong separator. If not, reading will report it. */
        if (status == KJT_ERR_LIMIT && cursor->next != preview->start.next)
            row->count = 0;
        else if (status != KJT_OK)
            return kjti_fail(err, status, "%s", failure.message);
    } while (row->count > 0 && (row->fault || kjti_record_is_empty(row)));
    return KJT_OK;
}

kjt_status kjti_measure(kjti_preview *preview, int64_t min_width, kjti_shape *shape, kjt_error *err)
{
    int64_t widths[MEASURED_ROWS] = {0};
    *shape = (kjti_shape){0};
    kjti_cursor cursor = preview->start;
    for (int64_t seen = 0; seen < MEASURED_ROWS; seen++) {
        kjti_record row;
        KJTI_TRY(kjti_peek_row(preview, &cursor, &row, err));
        if (row.count == 0)
            break;
        if (row.count < min_width)
            continue;
        widths[shape->num_rows++] = row.count;
        int64_t alike = 0;
        for (int64_t i = 0; i < shape->num_rows; i++)
            alike += widths[i] == row.count;
        /* On a tie, the earlier width wins, unless it is that of a title. */
        if (alike > shape->at_width || (alike == shape->at_width && shape->width == 1)) {
            shape->width = row.count;
            shape->at_width = alike;
        }
        shape->num_split += row.count > 1;
        shape->widest = kjti_max(shape->widest, row.count);
    }
    return KJT_OK;
}

bool kjti_is_title(const kjti_record *row, int64_t width)
{
    int64_t filled = 0;
    for (int64_t i = 0; i < row->count; i++)
        filled += kjti_trim(row->cells[i]).size > 0;
    /* pandas leaves the first name of a header empty, but not the last. */
    return 2 * filled <= width && (row->count < width || kjti_trim(row->cells[row->count - 1]).size == 0);
}
