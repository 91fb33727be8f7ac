#include "rows/lines.h"

#include "core/error.h"

static const char *find_line_end(const char *next, const char *end)
{
    for (; end - next >= 16; next += 16) {
        const kjti_bytes16 bytes = kjti_load_bytes16(next);
        const int place = kjti_first_hit((kjti_bytes16)((bytes == '\n') | (bytes == '\r')));
        if (place < 16)
            return next + place;
    }
    while (next < end && *next != '\n' && *next != '\r')
        next++;
    return next;
}

kjt_status kjti_take_line(kjti_cursor *cursor, kjti_line *line, kjt_error *err)
{
    line->text = NULL;
    if (cursor->next == cursor->end)
        return KJT_OK;
    const char *stop = find_line_end(cursor->next, cursor->end);
    if (stop - cursor->next > KJT_MAX_ROW_BYTES)
        return kjti_fail(err, KJT_ERR_LIMIT, "line %" PRId64 ": the row is longer than the limit of %d bytes",
                         cursor->line, KJT_MAX_ROW_BYTES);
    const int64_t left = cursor->end - stop;
    if (!cursor->final && (left == 0 || (left == 1 && *stop == '\r')))
        return KJT_OK;

    const kjti_span text = kjti_without_bom((kjti_span){cursor->next, stop - cursor->next});
    KJTI_TRY(kjti_buffer_reserve(&line->room, text.size + KJTI_LINE_PADDING, err));
    line->text = line->room.data;
    line->size = text.size;
    line->number = cursor->line++;
    kjti_copy(line->text, text.data, text.size);
    memset(line->text + text.size, '\n', KJTI_LINE_PADDING);
    cursor->next = stop + (left >= 2 && stop[0] == '\r' && stop[1] == '\n' ? 2 : left > 0);
    return KJT_OK;
}
