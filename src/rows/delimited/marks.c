#include "rows/delimited/marks.h"

#include "rows/null_words.h"
#include "text/numbers.h"

enum {
    SURVEYED_ROWS = 1000
};

typedef enum evidence {
    NOTHING,
    DECIMAL_POINT,
    DECIMAL_COMMA,
    GROUPING_POINT, /* or a decimal one: 1.382 */
    SMALL_INTEGER,  /* from 1 to 999 */
    LARGE_INTEGER,
    OTHER_TEXT,
    NUM_KINDS,
} evidence;

typedef struct column {
    int16_t counts[NUM_KINDS];
} column;

static bool is_number(kjti_span cell, char mark)
{
    double number = 0;
    return kjti_parse_number(&(kjti_lexer){.decimal = mark}, cell, &number, NULL) == KJT_OK;
}

static evidence evidence_of(kjti_span cell)
{
    /* Of 1.234.567,5 only the last group counts. */
    const char *point = memrchr(cell.data, '.', (size_t)cell.size);
    if (point && cell.data + cell.size - point > 4 && point[4] == ',')
        return is_number(kjti_span_from(cell, point + 1 - cell.data), ',') ? DECIMAL_COMMA : OTHER_TEXT;
    const char mark = point ? '.' : ',';
    if (!is_number(cell, mark))
        return cell.size > 0 && kjti_null_word(cell) < 0 ? OTHER_TEXT : NOTHING;
    if (kjti_may_be_grouped(cell, mark))
        return point ? GROUPING_POINT : NOTHING;
    const int64_t digits = cell.size - (cell.data[0] == '-');
    if (!memchr(cell.data, mark, (size_t)cell.size))
        return digits > 3 ? LARGE_INTEGER : cell.data[0] != '0' ? SMALL_INTEGER : NOTHING;
    return point ? DECIMAL_POINT : DECIMAL_COMMA;
}

static kjt_status survey(kjti_preview *preview, kjti_cursor cursor, column *columns, int64_t width,
                         kjt_error *err)
{
    for (int64_t r = 0; r < SURVEYED_ROWS; r++) {
        kjti_record row;
        KJTI_TRY(kjti_peek_row(preview, &cursor, &row, err));
        if (row.count == 0)
            break;
        for (int64_t i = 0; i < kjti_min(row.count, width); i++)
            if (columns[i].counts[OTHER_TEXT] == 0)
                columns[i].counts[evidence_of(kjti_trim(row.cells[i]))]++;
    }
    return KJT_OK;
}

kjt_status kjti_points_may_group(kjti_preview *preview, kjti_cursor cursor, const kjti_column_use *uses,
                                 int64_t width, bool *may_group, kjt_error *err)
{
    column *columns = kjti_alloc_zeroed(width, sizeof *columns, err);
    const kjt_status status = columns ? survey(preview, cursor, columns, width, err) : KJT_ERR_NO_MEMORY;
    const kjti_separator *separator = &preview->splitter.separator;
    bool groups = false;
    bool points = false;
    for (int64_t i = 0; status == KJT_OK && i < width; i++) {
        const int16_t *counts = columns[i].counts;
        const kjti_column_use use = uses ? uses[i] : KJTI_READ;
        if (counts[OTHER_TEXT] || use == KJTI_READ_AS_COMMA_LIST)
            continue;
        /* Semicolons are what spreadsheets write where points group, so they need less evidence. */
        const bool counts_in_groups = !kjti_separator_is(separator, ',') && counts[GROUPING_POINT] >= 2 &&
                                      counts[SMALL_INTEGER] >= (kjti_separator_is(separator, ';') ? 1 : 3) &&
                                      !counts[LARGE_INTEGER];
        groups |= !counts[DECIMAL_POINT] && (counts[DECIMAL_COMMA] || counts_in_groups);
        points |= counts[DECIMAL_POINT] && use != KJTI_UNREAD;
    }
    kjt_free(columns);
    *may_group = groups && !points;
    return status;
}
