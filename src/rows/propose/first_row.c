#include "rows/propose/first_row.h"

#include "core/hash.h"
#include "rows/null_words.h"
#include "rows/propose/hints.h"
#include "text/numbers.h"

enum {
    COMPARED_ROWS = 1000,
    LONGEST_NAME = 40,
    CONVINCING = 3,
    LIKE_THE_CODES = -2,
};

typedef struct look {
    bool is_empty, is_number, has_digit;
    int64_t size;
    uint64_t hash;
} look;

typedef struct column {
    look first;
    bool is_known_name;
    bool may_be_name;
    bool is_position; /* as pandas names columns that have no names */
    int64_t below, numbers, with_digits, repeats;
    int64_t shortest, longest;
} column;

static look look_of(kjti_span cell)
{
    double number = 0;
    cell = kjti_trim(cell);
    look seen = {cell.size == 0 || kjti_null_word(cell) >= 0, .size = cell.size,
                 .hash = kjti_hash(cell.data, cell.size, 0)};
    for (int64_t i = 0; i < cell.size; i++)
        seen.has_digit |= kjti_is_digit(cell.data[i]);
    for (const char *mark = ".,"; *mark && !seen.is_empty; mark++)
        seen.is_number |= kjti_parse_number(&(kjti_lexer){.decimal = *mark}, cell, &number, NULL) == KJT_OK;
    return seen;
}

static column begin_column(kjti_span cell, int64_t position)
{
    uint64_t number = 0;
    kjti_integer hex;
    cell = kjti_trim(cell);
    column c = {look_of(cell), .shortest = INT64_MAX};
    const bool is_hex = cell.size >= 8 && c.first.has_digit && kjti_parse_hex(cell, &hex, NULL) == KJT_OK;
    c.may_be_name = !c.first.is_number && !is_hex && cell.size <= LONGEST_NAME &&
                    !(cell.size && kjti_is_digit(*cell.data));
    c.is_known_name = c.may_be_name && cell.size > 1 && !c.first.has_digit && kjti_hints_of(cell);
    c.is_position = cell.size > 0 && kjti_read_few_digits(cell, &number) && number == (uint64_t)position;
    return c;
}

static void add_cell(column *c, kjti_span cell)
{
    const look seen = look_of(cell);
    if (seen.is_empty)
        return;
    c->below++;
    c->numbers += seen.is_number;
    c->with_digits += seen.has_digit;
    c->repeats += seen.hash == c->first.hash;
    c->shortest = kjti_min(c->shortest, seen.size);
    c->longest = kjti_max(c->longest, seen.size);
}

static bool is_name_over_numbers(const column *c)
{
    return c->may_be_name && !c->first.is_empty && c->below >= 10 && c->numbers == c->below;
}

/* Above zero for a header. */
static int vote_of(const column *c)
{
    if (c->first.is_empty)
        return 0;
    if (c->first.is_number)
        return c->below == 0 || 2 * c->numbers > c->below ? -CONVINCING : 0;
    if (c->below > 0 && 10 * c->numbers >= 9 * c->below)
        return c->is_known_name ? 4 * CONVINCING : c->may_be_name ? CONVINCING : 1;
    if (c->repeats > 0)
        return -CONVINCING;
    const bool has_codes = c->below > 0 && 10 * c->with_digits >= 9 * c->below;
    const bool is_usual_size = c->first.size >= c->shortest && c->first.size <= c->longest;
    if (has_codes && c->first.has_digit)
        return is_usual_size || !c->may_be_name ? LIKE_THE_CODES : 0;
    if (has_codes)
        return CONVINCING;
    return c->is_known_name && !(is_usual_size && c->shortest > 12) ? 1 : c->may_be_name ? 0 : -1;
}

static kjt_status compare_rows(kjti_preview *preview, kjti_cursor cursor, column *columns, int64_t *width,
                               kjt_error *err)
{
    kjti_record row;
    KJTI_TRY(kjti_peek_row(preview, &cursor, &row, err));
    const kjti_span first = row.text;
    *width = kjti_min(*width, row.count);
    for (int64_t i = 0; i < *width; i++)
        columns[i] = begin_column(row.cells[i], i);
    for (int64_t r = 0; r < COMPARED_ROWS && row.count > 0; r++) {
        KJTI_TRY(kjti_peek_row(preview, &cursor, &row, err));
        /* Files that were joined have the header again. */
        const bool is_again = *width > 1 && kjti_span_equal(row.text, first);
        for (int64_t i = 0; i < kjti_min(*width, row.count) && !is_again; i++)
            add_cell(&columns[i], row.cells[i]);
    }
    return KJT_OK;
}

kjt_status kjti_judge_first_row(kjti_table_shape *shape, kjti_cursor first, kjti_header_verdict *verdict,
                                kjt_error *err)
{
    int64_t width = shape->grid.width + shape->grid.is_ragged;
    column *columns = kjti_alloc(width, sizeof *columns, err);
    const kjt_status status =
        columns ? compare_rows(&shape->preview, first, columns, &width, err) : KJT_ERR_NO_MEMORY;
    int64_t votes = 0;
    bool are_positions = width >= 4 && !shape->grid.is_ragged;
    /* Names such as c1 look like codes, which then says nothing, however many there are. */
    bool has_name = false;
    for (int64_t i = 0; status == KJT_OK && i < width; i++)
        has_name |= is_name_over_numbers(&columns[i]);
    for (int64_t i = 0; status == KJT_OK && i < width; i++) {
        const int vote = vote_of(&columns[i]);
        votes += has_name && vote == LIKE_THE_CODES ? 0 : vote;
        are_positions &= columns[i].is_position;
    }
    kjt_free(columns);
    *verdict =
        (kjti_header_verdict){votes >= 0 || are_positions, (votes >= 2 || votes <= -2) && !are_positions};
    return status;
}
