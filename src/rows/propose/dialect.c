#include "rows/propose/dialect.h"

#include "rows/delimited/marks.h"
#include "text/numbers.h"

enum {
    FIRST_ROWS = 200, /* from which a reader finds a dialect */
    SURVEYED_ROWS = 5000,
    MOST_BEFORE_HISTORY = 8,
    NUM_USUAL = sizeof(const char *[]){KJTI_SEPARATORS} / sizeof(const char *),
};

/* Of two that fit as well, the earlier wins. */
static const char *const SEPARATORS[] = {"\t", "\x01", "::", ";", ",", "|", " ", NULL};

/* ---- Histories ---- */

typedef enum spelling {
    OTHER,
    BIT,
    INTEGER,
    CODE, /* one word, with a digit */
    NUM_SPELLINGS,
} spelling;

static spelling spelling_of(kjti_span cell)
{
    uint64_t number = 0;
    cell = kjti_trim(cell);
    if (cell.size > 0 && kjti_read_few_digits(cell, &number))
        return number <= 1 ? BIT : INTEGER;
    bool has_digit = false;
    for (int64_t i = 0; i < cell.size; i++) {
        if (strchr(" \t,;|.", cell.data[i]))
            return OTHER;
        has_digit |= kjti_is_digit(cell.data[i]);
    }
    return has_digit ? CODE : OTHER;
}

/* Where rows of many lengths begin to hold nothing but ids of one kind, or 0 if they do not. */
static kjt_status find_history(kjti_preview *preview, int64_t *rest, kjt_error *err)
{
    int64_t seen[MOST_BEFORE_HISTORY + 1][NUM_SPELLINGS] = {0};
    int64_t tails[NUM_SPELLINGS] = {0};
    int64_t rows = 0;
    int64_t split_rows = 0;
    uint64_t widths = 0;
    kjti_cursor cursor = preview->start;
    for (kjti_record row = {.count = 1}; row.count > 0 && rows <= FIRST_ROWS; rows++) {
        KJTI_TRY(kjti_peek_row(preview, &cursor, &row, err));
        /* The first may be a header. */
        if (row.count == 0 || (rows == 0 && spelling_of(row.cells[row.count - 1]) == OTHER))
            continue;
        widths |= UINT64_C(1) << row.count % 64;
        split_rows += row.count > 1;
        tails[spelling_of(row.cells[row.count - 1])] += row.count > 1;
        for (int64_t i = 0; i < row.count; i++)
            seen[kjti_min(i, MOST_BEFORE_HISTORY)][spelling_of(row.cells[i])]++;
    }
    *rest = 0;
    if (__builtin_popcountll(widths) < (rows > 20 ? 3 : 2) || 2 * split_rows < rows - 2 ||
        20 * tails[OTHER] > split_rows)
        return KJT_OK;
    const bool of_codes = tails[CODE] > tails[INTEGER] + tails[BIT];
    for (*rest = MOST_BEFORE_HISTORY + 1; *rest > 1; --*rest) {
        const int64_t *cells = seen[*rest - 1];
        const int64_t all = cells[OTHER] + cells[BIT] + cells[INTEGER] + cells[CODE];
        const int64_t alike = of_codes ? cells[CODE] : cells[INTEGER] + cells[BIT];
        if (10 * alike < 9 * all || (cells[BIT] == all && all >= 10))
            break;
    }
    if (*rest >= MOST_BEFORE_HISTORY)
        *rest = 0;
    return KJT_OK;
}

/* ---- Separators ---- */

typedef struct candidate {
    const char *text;
    kjti_separator separator;
    kjti_shape shape;
    int64_t rest;
    int64_t score; /* 0: it does not make a table */
} candidate;

/* Spaces also lie between words, so they make a table only if each row has a number or a code. */
static kjt_status has_codes(kjti_preview *preview, bool *found, kjt_error *err)
{
    int64_t rows = 0;
    int64_t with_code = 0;
    kjti_cursor cursor = preview->start;
    for (kjti_record row = {.count = 1}; row.count > 0 && rows<FIRST_ROWS; rows += row.count> 0) {
        KJTI_TRY(kjti_peek_row(preview, &cursor, &row, err));
        bool any = false;
        for (int64_t i = 0; i < row.count; i++)
            any |= spelling_of(row.cells[i]) != OTHER;
        with_code += any;
    }
    *found = with_code > 0 && 10 * (with_code + 1) >= 9 * rows;
    return KJT_OK;
}

static kjt_status try_separator(kjti_preview *preview, bool is_given, candidate *c, kjt_error *err)
{
    preview->splitter.separator = c->separator;
    KJTI_TRY(kjti_measure(preview, 1, &c->shape, err));
    const kjti_shape *shape = &c->shape;
    const bool is_even = shape->width > 1 && 10 * shape->at_width >= 9 * shape->num_rows;
    if (!is_even && shape->num_split > 0)
        KJTI_TRY(find_history(preview, &c->rest, err));
    /* Bars and spaces are more often inside cells than between them. */
    const bool is_space = kjti_separator_is(&c->separator, ' ');
    bool is_likely = is_given || is_even || !(is_space || kjti_separator_is(&c->separator, '|'));
    if (is_space && is_likely && !is_given)
        KJTI_TRY(has_codes(preview, &is_likely, err));
    if (shape->width > 1 && is_likely)
        c->score = 1000 * shape->at_width / shape->num_rows / (is_space ? 2 : 1);
    if (c->rest > 0)
        c->score = is_space ? 450 : 850;
    return KJT_OK;
}

static kjt_status try_spaces(kjti_preview *preview, bool is_given, candidate *c, kjt_error *err)
{
    candidate merged = {c->text, c->separator};
    merged.separator.merges_runs = true;
    KJTI_TRY(try_separator(preview, is_given, &merged, err));
    if (merged.score >= c->score)
        *c = merged;
    return KJT_OK;
}

/* A spec leaves out a separator that a reader finds, so that it fits the same table in another dialect. */
static bool is_found_by_readers(const char *separator)
{
    static const char *const usual[] = {KJTI_SEPARATORS};
    for (int i = 0; i < NUM_USUAL; i++)
        if (strcmp(separator, usual[i]) == 0)
            return true;
    return false;
}

static kjt_status find_separator(const kjti_passages *passages, kjti_table_shape *shape,
                                 kjti_excerpt *excerpt, kjt_error *err)
{
    const char *given = passages->dialect.separator.text;
    const char *const *texts = *given ? (const char *[]){given, NULL} : SEPARATORS;
    candidate best = {NULL, kjti_separator_of(*given ? given : KJTI_NO_SEPARATOR), {.width = 1, .widest = 1}};
    int rivals = 0;
    for (const char *const *text = texts; *text; text++) {
        candidate c = {*text, kjti_separator_of(*text)};
        if (**text == passages->dialect.quote || **text == passages->dialect.escape)
            continue;
        KJTI_TRY(try_separator(&shape->preview, *given, &c, err));
        if (kjti_separator_is(&c.separator, ' '))
            KJTI_TRY(try_spaces(&shape->preview, *given, &c, err));
        rivals += is_found_by_readers(*text) && c.shape.width > 1;
        if (c.score > best.score)
            best = c;
    }
    const bool pads = excerpt->file.flags & KJT_READ_PAD_SHORT_ROWS;
    shape->preview.splitter.separator = best.separator;
    shape->rest = best.rest;
    shape->has_rival = rivals > 1;
    shape->grid = (kjti_grid){best.rest ? best.rest
                              : pads    ? best.shape.widest
                                        : best.shape.width,
                              .pad = true, .is_ragged = best.rest > 0, .separator = best.separator};
    excerpt->separator = *given ? excerpt->file.separator : best.text;
    if (best.text && (best.rest || !is_found_by_readers(best.text)))
        excerpt->file.separator = excerpt->separator;
    return KJT_OK;
}

/* ---- Quotes ---- */

typedef struct quoting {
    int64_t bad_rows;
    bool has_quoted; /* some cell begins with a quote */
    bool has_stray;  /* and some has one only further on, which a writer that quotes would not leave */
} quoting;

static kjt_status try_quoting(kjti_table_shape *shape, char quote, char escape, quoting *seen, kjt_error *err)
{
    kjti_splitter *splitter = &shape->preview.splitter;
    splitter->quote = shape->grid.quote = quote;
    splitter->escape = escape;
    *seen = (quoting){0};
    for (kjti_cursor cursor = shape->preview.start; cursor.next < cursor.end;) {
        kjti_record row;
        const kjt_status status = kjti_split_record(splitter, &cursor, &row, err);
        if (status == KJT_ERR_NO_MEMORY)
            return status;
        seen->bad_rows += status != KJT_OK;
        if (status != KJT_OK || row.count == 0)
            break;
        const bool fits =
            shape->grid.is_ragged || row.count == shape->grid.width || kjti_record_is_empty(&row);
        seen->bad_rows +=
            row.fault || !fits || (row.extra_lines > 0 && !escape && kjti_swallows_rows(&shape->grid, &row));
        for (int64_t i = 0; !quote && i < row.count; i++) {
            const kjti_span cell = kjti_trim(row.cells[i]);
            const char *first = memchr(cell.data, '"', (size_t)cell.size);
            seen->has_quoted |= first == cell.data;
            seen->has_stray |= first && first != cell.data;
        }
    }
    return KJT_OK;
}

static kjt_status find_quotes(const kjti_passages *passages, kjti_table_shape *shape, kjt_file_desc *file,
                              kjt_error *err)
{
    const kjti_separator *separator = &shape->grid.separator;
    /* Between commas or semicolons, writers quote. Elsewhere most do not, and a later quote would open a
     * field. */
    const bool seldom_quotes = !strchr(",;\n", separator->text[0]);
    const bool has_quotes = memchr(passages->start.data, '"', (size_t)passages->start.size);
    if (file->quote || file->escape)
        return KJT_OK;
    if (!has_quotes) {
        file->quote = seldom_quotes && passages->reach != KJTI_WHOLE_FILE ? "none" : NULL;
        return KJT_OK;
    }
    quoting doubled, escaped, plain;
    KJTI_TRY(try_quoting(shape, '"', 0, &doubled, err));
    KJTI_TRY(try_quoting(shape, 0, 0, &plain, err));
    escaped = doubled;
    if (doubled.bad_rows > 0 && memmem(passages->start.data, (size_t)passages->start.size, "\\\"", 2))
        KJTI_TRY(try_quoting(shape, '"', '\\', &escaped, err));
    const int64_t fewest = kjti_min(doubled.bad_rows, escaped.bad_rows);
    if (plain.bad_rows < fewest || (plain.bad_rows == fewest && seldom_quotes && plain.has_stray))
        file->quote = "none";
    else if (escaped.bad_rows < doubled.bad_rows)
        file->escape = "\\";
    return KJT_OK;
}

kjt_status kjti_find_dialect(const kjti_passages *passages, kjti_table_shape *shape, kjti_excerpt *excerpt,
                             kjt_error *err)
{
    kjti_dialect dialect = passages->dialect;
    kjti_splitter *splitter = &shape->preview.splitter;
    shape->preview = (kjti_preview){{.quote = dialect.quote, .escape = dialect.escape},
                                    kjti_cursor_over(&passages->start)};
    KJTI_TRY(find_separator(passages, shape, excerpt, err));
    if (!excerpt->separator && !excerpt->file.quote) {
        /* Stray quotes may have spoilt every row. */
        splitter->quote = 0;
        kjti_record row;
        kjti_cursor cursor = shape->preview.start;
        KJTI_TRY(kjti_peek_row(&shape->preview, &cursor, &row, err));
        if (row.count > 0 && memchr(row.text.data, '\t', (size_t)row.text.size))
            KJTI_TRY(find_separator(passages, shape, excerpt, err));
    }
    KJTI_TRY(find_quotes(passages, shape, &excerpt->file, err));
    KJTI_TRY(kjti_dialect_override(
        &dialect, (kjti_dialect_text){.quote = excerpt->file.quote, .escape = excerpt->file.escape}, err));
    splitter->quote = shape->grid.quote = dialect.quote;
    splitter->escape = dialect.escape;
    shape->grid.states_escape = dialect.escape;
    return KJT_OK;
}

/* ---- Decimal marks ---- */

/* Commas are decimal if more cells need that than need points. */
static kjt_status vote_on_decimal(kjti_preview *preview, kjti_cursor cursor, int64_t rows, bool *commas_win,
                                  kjt_error *err)
{
    static const kjti_lexer points = {.decimal = '.'};
    static const kjti_lexer commas = {.decimal = ',', .unsure_of_decimal = true};
    int64_t votes = 0;
    int64_t lists = 0; /* such as 1,5,7 */
    for (kjti_record row = {.count = 1}; row.count > 0 && rows > 0; rows--) {
        KJTI_TRY(kjti_peek_row(preview, &cursor, &row, err));
        for (int64_t i = 0; i < row.count; i++) {
            const kjti_span cell = kjti_trim(row.cells[i]);
            const char *comma = memchr(cell.data, ',', (size_t)cell.size);
            double value = 0;
            votes += (kjti_parse_number(&commas, cell, &value, NULL) == KJT_OK) -
                     (kjti_parse_number(&points, cell, &value, NULL) == KJT_OK);
            lists += comma && kjti_is_digit(*cell.data) &&
                     comma != memrchr(cell.data, ',', (size_t)cell.size) &&
                     !memchr(cell.data, ' ', (size_t)cell.size);
        }
    }
    *commas_win = votes > 20 * lists;
    return KJT_OK;
}

kjt_status kjti_find_decimal(const kjti_passages *passages, kjti_table_shape *shape, kjti_cursor body,
                             kjti_excerpt *excerpt, kjt_error *err)
{
    kjti_lexer *lexer = &excerpt->lexer;
    lexer->decimal = (char)(passages->dialect.decimal ? passages->dialect.decimal : '.');
    /* In a comma-separated file, 1,5 is a list. */
    if (passages->dialect.decimal || kjti_separator_is(&shape->grid.separator, ','))
        return KJT_OK;
    bool commas = false;
    bool at_once = false;
    KJTI_TRY(vote_on_decimal(&shape->preview, body, SURVEYED_ROWS, &commas, err));
    KJTI_TRY(vote_on_decimal(&shape->preview, body, FIRST_ROWS, &at_once, err));
    lexer->decimal = commas ? ',' : '.';
    if (commas && !at_once)
        excerpt->file.decimal = ",";
    return kjti_points_may_group(&shape->preview, body, NULL, shape->grid.width, &shape->points_may_group,
                                 err);
}
