#include "rows/delimited/marks.h"

#include "rows/profile.h"
#include "text/numbers.h"

enum {
    SURVEYED_ROWS = 1000,
    SURVEYED_COLUMNS = 10000,
};

/* What a column has shown. */
enum {
    DECIMAL_POINT = 1,
    DECIMAL_COMMA = 2,
    OTHER_TEXT = 4,
};

static bool is_number(kjti_span cell, char mark)
{
    double number = 0;
    return kjti_parse_number(&(kjti_lexer){.decimal = mark}, cell, &number, NULL) == KJT_OK;
}

static unsigned evidence_of(kjti_span cell)
{
    /* Of 1.234.567,5 only the last group counts. */
    const char *point = memrchr(cell.data, '.', (size_t)cell.size);
    if (point && cell.data + cell.size - point > 4 && point[4] == ',')
        return is_number(kjti_span_from(cell, point + 1 - cell.data), ',') ? DECIMAL_COMMA : OTHER_TEXT;
    const char mark = point ? '.' : ',';
    if (!is_number(cell, mark))
        return cell.size > 0 && kjti_null_word(cell) < 0 ? OTHER_TEXT : 0;
    if (!memchr(cell.data, mark, (size_t)cell.size) || kjti_may_be_grouped(cell, mark))
        return 0;
    return point ? DECIMAL_POINT : DECIMAL_COMMA;
}

kjt_status kjti_points_may_group(kjti_preview *preview, kjti_cursor cursor, const kjti_column_use *uses,
                                 int64_t width, bool *may_group, kjt_error *err)
{
    uint8_t shown[SURVEYED_COLUMNS] = {0};
    width = kjti_min(width, SURVEYED_COLUMNS);
    for (int64_t r = 0; r < SURVEYED_ROWS; r++) {
        kjti_record row;
        KJTI_TRY(kjti_peek_row(preview, &cursor, &row, err));
        if (row.count == 0)
            break;
        if (!memchr(row.text.data, ',', (size_t)row.text.size) &&
            !memchr(row.text.data, '.', (size_t)row.text.size))
            continue;
        for (int64_t i = 0; i < kjti_min(row.count, width); i++)
            if (!(shown[i] & OTHER_TEXT))
                shown[i] |= evidence_of(kjti_trim(row.cells[i]));
    }
    bool commas = false;
    bool points = false;
    for (int64_t i = 0; i < width; i++) {
        const kjti_column_use use = uses ? uses[i] : KJTI_READ;
        commas |= shown[i] == DECIMAL_COMMA && use != KJTI_READ_AS_COMMA_LIST;
        points |= shown[i] == DECIMAL_POINT && use != KJTI_UNREAD;
    }
    *may_group = commas && !points;
    return KJT_OK;
}
