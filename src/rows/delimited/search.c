/* Each way to read the file is tried on its first rows, and the one that gives most samples wins. */
#include "rows/delimited/search.h"

#include <stdio.h>

#include "rows/delimited/marks.h"
#include "rows/header.h"

enum {
    MAX_TITLE_ROWS = 100,
    TRIAL_ROWS = 200,
};

/* One way to read the file. */
typedef struct reading {
    char separator;
    char decimal;
    bool fits; /* it has a header where the spec needs one, with all of its names */
    kjti_cursor above_header;
    kjti_cursor body;
    kjti_span header;
    bool tabular; /* most rows have several cells */
    bool reaches; /* rows are wide enough for every position */
    bool splits;  /* the spec has another use for the separator */
    int64_t width;
    int64_t good_rows;
} reading;

typedef struct search {
    const kjti_opening *opening;
    kjti_dialect stated;
    kjti_preview preview;
    kjti_layout *layout;
    kjti_grid *grid;
    kjti_header header;
    int64_t num_names;    /* columns that the spec names */
    int64_t needed_width; /* for those that it gives by position */
    /* Why the row that came closest is no header. */
    kjt_error near_miss;
    int64_t near_miss_score;
    bool saw_name;
    bool gave_up; /* before the file's end */
} search;

/* ---- Columns ---- */

static void note_near_miss(search *s, const kjti_record *row, int64_t column)
{
    char place[32];
    (void)snprintf(place, sizeof place, "line %" PRId64, row->line);
    (void)kjti_header_refuse(&s->header, s->layout->columns[column].name, s->layout->positions[column], place,
                             row->count == 1 ? "; if that is several columns, give --separator" : "",
                             &s->near_miss);
}

/* Looks for the named columns in a row, and places them. */
static kjt_status place_names(search *s, const kjti_record *row, int64_t usual_width, bool *all_found,
                              kjt_error *err)
{
    KJTI_TRY(kjti_header_fill(&s->header, row->cells, row->count, err));
    int64_t *positions = s->layout->positions;
    int64_t present = 0;
    int64_t first_lost = -1;
    for (int64_t i = 0; i < s->layout->num_columns; i++) {
        const char *name = s->layout->columns[i].name;
        if (!name)
            continue;
        KJTI_TRY(kjti_header_find(&s->header, name, &positions[i], err));
        present += positions[i] != KJTI_MISSING;
        if (positions[i] < 0 && first_lost < 0)
            first_lost = i;
    }
    *all_found = first_lost < 0;
    s->saw_name |= present > 0;
    /* With no name in sight, the first row of a table is the likeliest header. */
    const int64_t score = 1 + 2 * present + (usual_width > 1 && !kjti_is_title(row, usual_width));
    if (!*all_found && score > s->near_miss_score) {
        s->near_miss_score = score;
        note_near_miss(s, row, first_lost);
    }
    return KJT_OK;
}

/* The header is the first row that has every name, and preferably does not look like a title. */
static kjt_status find_header(search *s, int64_t usual_width, reading *r, kjt_error *err)
{
    kjti_cursor cursor = s->preview.start;
    for (int64_t i = 0; i <= MAX_TITLE_ROWS; i++) {
        const kjti_cursor before = cursor;
        kjti_record row;
        KJTI_TRY(kjti_peek_row(&s->preview, &cursor, &row, err));
        bool found = row.count > 0;
        if (!found)
            break;
        if (s->num_names > 0)
            KJTI_TRY(place_names(s, &row, usual_width, &found, err));
        const bool title = kjti_is_title(&row, usual_width);
        if (found && (!r->fits || !title)) {
            r->fits = true;
            r->above_header = before;
            r->body = cursor;
            r->header = row.text;
            r->width = row.count;
        }
        if (found && !title)
            break;
        s->gave_up |= i == MAX_TITLE_ROWS;
    }
    return KJT_OK;
}

/* Makes the splitter, the grid and the layout those of a reading. */
static kjt_status adopt(search *s, const reading *r, kjt_error *err)
{
    s->preview.splitter.separator = s->grid->separator = r->separator;
    s->layout->decimal = r->decimal;
    s->grid->width = kjti_max(r->width, s->needed_width);
    if (!s->layout->spec->header)
        return KJT_OK;
    kjti_cursor cursor = r->above_header;
    kjti_record row;
    bool found = false;
    KJTI_TRY(kjti_peek_row(&s->preview, &cursor, &row, err));
    s->grid->header_line = row.line;
    return place_names(s, &row, row.count, &found, err);
}

/* ---- Trials ---- */

static kjt_status count_good_rows(search *s, const reading *r, int64_t *good, int64_t *bad, kjt_error *err)
{
    KJTI_TRY(adopt(s, r, err));
    kjti_cursor cursor = r->body;
    for (*good = *bad = 0; *good + *bad < TRIAL_ROWS;) {
        kjti_record row;
        KJTI_TRY(kjti_peek_row(&s->preview, &cursor, &row, err));
        if (row.count == 0)
            break;
        kjti_row sample;
        kjt_status status = kjti_row_of_record(s->grid, &row, &sample, NULL);
        if (status == KJT_OK)
            status = s->opening->try_row(s->opening, &sample);
        if (status == KJT_ERR_NO_MEMORY)
            return kjti_fail(err, status, "out of memory while reading the first rows");
        ++*(status == KJT_OK ? good : bad);
    }
    return KJT_OK;
}

/* Without a stated mark, commas are decimal if more rows read that way, not counting any like 1,234. */
static kjt_status try_rows(search *s, reading *r, kjt_error *err)
{
    int64_t bad = 0;
    KJTI_TRY(count_good_rows(s, r, &r->good_rows, &bad, err));
    if (bad == 0 || s->stated.decimal)
        return KJT_OK;
    reading commas = *r;
    commas.decimal = ',';
    s->layout->unsure_of_decimal = true;
    KJTI_TRY(count_good_rows(s, &commas, &commas.good_rows, &bad, err));
    s->layout->unsure_of_decimal = false;
    if (commas.good_rows > r->good_rows)
        *r = commas;
    return KJT_OK;
}

static bool has_other_use(const search *s, char separator)
{
    const kjt_spec *spec = s->layout->spec;
    for (int64_t k = 0; k < spec->num_features; k++)
        if (spec->features[k].list.split.size > 0 && spec->features[k].list.split.data[0] == separator)
            return true;
    return separator == s->stated.decimal;
}

static kjt_status try_separator(search *s, char separator, reading *r, kjt_error *err)
{
    s->preview.splitter.separator = separator;
    kjti_shape shape;
    KJTI_TRY(kjti_measure(&s->preview, 1, &shape, err));
    *r = (reading){
        .separator = separator,
        .decimal = (char)(s->stated.decimal ? s->stated.decimal : '.'),
        .body = s->preview.start,
        .tabular = shape.width > 1,
        .splits = has_other_use(s, separator),
    };
    if (s->layout->spec->header) {
        KJTI_TRY(find_header(s, shape.width, r, err));
    } else {
        /* Rows that are too short for the spec do not get to say how wide a row is. */
        const int64_t widest = shape.widest;
        KJTI_TRY(kjti_measure(&s->preview, s->needed_width, &shape, err));
        r->fits = true;
        r->width = shape.num_rows == 0 || s->grid->pad ? widest : shape.width;
    }
    r->reaches = r->width >= s->needed_width;
    return r->fits ? try_rows(s, r, err) : KJT_OK;
}

/* ---- Choosing ---- */

/* Positive if a is the better reading, and 0 if nothing tells them apart. */
static int64_t compare(const reading *a, const reading *b)
{
    if (a->fits != b->fits)
        return a->fits - b->fits;
    if (a->reaches != b->reaches)
        return a->reaches - b->reaches;
    if (a->good_rows != b->good_rows)
        return a->good_rows - b->good_rows;
    if (a->width > 1 && b->width > 1 && a->splits != b->splits)
        return b->splits - a->splits;
    /* If no row reads either way, the wider reading gives the more helpful error. */
    return a->good_rows == 0 ? a->width - b->width : 0;
}

static const char *separator_name(char separator)
{
    switch (separator) {
    case ',': return "a comma";
    case ';': return "a semicolon";
    case '|': return "a bar";
    case '\t': return "a tab";
    default: return "nothing";
    }
}

static kjt_status choose_reading(search *s, reading *best, kjt_error *err)
{
    if (s->stated.separator)
        return try_separator(s, s->stated.separator, best, err);
    static const char separators[] = KJTI_SEPARATORS "\n"; /* KJTI_NO_SEPARATOR comes last */
    char rival = 0;
    bool has_columns = false;
    *best = (reading){0};
    for (const char *separator = separators; *separator; separator++) {
        const bool one_column = *separator == KJTI_NO_SEPARATOR;
        if (*separator == s->stated.quote || (one_column && has_columns))
            continue;
        reading r;
        KJTI_TRY(try_separator(s, *separator, &r, err));
        /* A few stray commas in one column of text do not make it a table. */
        if (!r.fits ||
            (!one_column && (r.width < 2 || (!r.tabular && s->num_names == 0 && s->needed_width < 2))))
            continue;
        has_columns |= r.tabular && !r.splits;
        const int64_t order = compare(&r, best);
        if (order > 0)
            *best = r;
        if (order >= 0)
            rival = (char)(order == 0 && r.good_rows > 0 ? r.separator : 0);
    }
    if (rival)
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "the rows fit the spec whether %s or %s separates their fields; choose with --separator",
            separator_name(best->separator), separator_name(rival));
    return KJT_OK;
}

static kjt_status doubt_points(search *s, const reading *r, kjt_error *err)
{
    kjti_layout *layout = s->layout;
    kjti_column_use *uses = kjti_alloc_zeroed(s->grid->width, sizeof *uses, err);
    if (!uses)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < layout->num_columns; i++) {
        const int64_t position = layout->positions[i];
        const int64_t num_features = layout->spec->num_features;
        if (position < 0 || uses[position] == KJTI_READ_AS_COMMA_LIST)
            continue;
        const bool is_list = i < kjti_first_number(layout) &&
                             kjti_span_starts_with(layout->spec->features[i % num_features].list.split, ",");
        uses[position] = is_list ? KJTI_READ_AS_COMMA_LIST : KJTI_READ;
    }
    const kjt_status status =
        kjti_points_may_group(&s->preview, r->body, uses, s->grid->width, &layout->unsure_of_decimal, err);
    kjt_free(uses);
    return status;
}

static kjt_status settle(search *s, kjti_span *header, kjt_error *err)
{
    for (int64_t i = 0; i < s->layout->num_columns; i++) {
        s->needed_width = kjti_max(s->needed_width, s->layout->positions[i] + 1);
        s->num_names += s->layout->columns[i].name != NULL;
    }
    reading best;
    KJTI_TRY(choose_reading(s, &best, err));
    if (!best.fits && s->gave_up && !s->saw_name)
        return kjti_fail(err, KJT_ERR_FORMAT, "%s; a header may follow at most %d rows of title",
                         s->near_miss.message, MAX_TITLE_ROWS);
    if (!best.fits && s->near_miss_score > 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "%s", s->near_miss.message);
    if (!best.fits)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "there is no header: the file is empty, or leaves a quote open");
    KJTI_TRY(adopt(s, &best, err));
    if (!best.reaches && s->layout->spec->header)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "line %" PRId64 ": the spec reads column %" PRId64
                         " (from 0), but the header has %" PRId64 " fields",
                         s->grid->header_line, s->needed_width - 1, best.width);
    if (s->opening->window->paused && best.good_rows == 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "no row has come yet");
    if (!s->stated.decimal && best.decimal == '.')
        KJTI_TRY(doubt_points(s, &best, err));
    s->opening->window->cursor = best.body;
    *header = best.header;
    return KJT_OK;
}

kjt_status kjti_search_first_rows(const kjti_opening *opening, kjti_grid *grid, kjti_span *header,
                                  kjt_error *err)
{
    kjti_layout *layout = opening->layout;
    *grid = (kjti_grid){
        .pad = layout->flags & KJT_READ_PAD_SHORT_ROWS,
        .num_labels = layout->spec->num_labels,
        .quote = opening->window->dialect.quote,
        .states_escape = opening->window->dialect.escape,
    };
    search s = {opening, opening->window->dialect, kjti_preview_of(opening->window), layout, grid};
    const kjt_status status = settle(&s, header, err);
    kjti_splitter_free(&s.preview.splitter);
    kjti_header_free(&s.header);
    return status;
}
