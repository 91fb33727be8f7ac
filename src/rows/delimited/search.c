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
    kjti_separator separator;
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
    int64_t bad_rows;
    int64_t split_rows; /* that have several cells, if rows are of any length */
    bool is_even;       /* all rows are as wide */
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
    const char *advice = kjti_span_starts_with(row->text, "{\"")
                             ? "; for JSON lines, set \"format\" to jsonl, or give --input-format jsonl"
                         : row->count == 1 ? "; if that is several columns, give --separator"
                                           : "";
    (void)kjti_header_refuse(&s->header, s->layout->columns[column].name, s->layout->positions[column], place,
                             advice, &s->near_miss);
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
    if (s->layout->spec->header) {
        kjti_cursor cursor = r->above_header;
        kjti_record row;
        bool found = false;
        KJTI_TRY(kjti_peek_row(&s->preview, &cursor, &row, err));
        s->grid->header_line = row.line;
        KJTI_TRY(place_names(s, &row, row.count, &found, err));
    }
    s->grid->width =
        s->grid->is_ragged ? kjti_layout_least_width(s->layout) : kjti_max(r->width, s->needed_width);
    return KJT_OK;
}

/* ---- Trials ---- */

static kjt_status count_good_rows(search *s, reading *r, kjt_error *err)
{
    KJTI_TRY(adopt(s, r, err));
    kjti_cursor cursor = r->body;
    for (r->good_rows = r->bad_rows = 0; r->good_rows + r->bad_rows < TRIAL_ROWS;) {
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
        ++*(status == KJT_OK ? &r->good_rows : &r->bad_rows);
    }
    return KJT_OK;
}

/* Without a stated mark, commas are decimal if more rows read that way, not counting any like 1,234. */
static kjt_status try_rows(search *s, reading *r, kjt_error *err)
{
    KJTI_TRY(count_good_rows(s, r, err));
    if (r->bad_rows == 0 || s->stated.decimal)
        return KJT_OK;
    reading commas = *r;
    commas.decimal = ',';
    s->layout->unsure_of_decimal = true;
    KJTI_TRY(count_good_rows(s, &commas, err));
    s->layout->unsure_of_decimal = false;
    if (commas.good_rows > r->good_rows)
        *r = commas;
    return KJT_OK;
}

static bool has_other_use(const search *s, const kjti_separator *separator)
{
    const kjt_spec *spec = s->layout->spec;
    for (int64_t k = 0; k < spec->num_features; k++)
        if (kjti_span_starts_with(spec->features[k].list.split, separator->text))
            return true;
    return kjti_span_starts_with(spec->explode.list.split, separator->text) ||
           kjti_separator_is(separator, s->stated.decimal);
}

static kjt_status try_reading(search *s, kjti_separator separator, reading *r, kjt_error *err)
{
    const bool is_ragged = s->grid->is_ragged;
    s->preview.splitter.separator = separator;
    kjti_shape shape;
    KJTI_TRY(kjti_measure(&s->preview, 1, &shape, err));
    *r = (reading){
        .separator = separator,
        .decimal = (char)(s->stated.decimal ? s->stated.decimal : '.'),
        .body = s->preview.start,
        .tabular = is_ragged ? shape.num_split > 0 : shape.width > 1,
        .splits = has_other_use(s, &separator),
        .split_rows = is_ragged ? shape.num_split : 0,
        .is_even = shape.at_width == shape.num_rows,
    };
    const int64_t widest = shape.widest;
    if (s->layout->spec->header) {
        /* Above rows of any length, a short row is no title. */
        KJTI_TRY(find_header(s, is_ragged ? 1 : shape.width, r, err));
    } else {
        /* Rows that are too short for the spec do not get to say how wide a row is. */
        KJTI_TRY(kjti_measure(&s->preview, s->needed_width, &shape, err));
        r->fits = true;
        r->width = shape.num_rows == 0 || s->grid->pad ? widest : shape.width;
    }
    if (is_ragged)
        r->width = widest;
    r->reaches = r->width >= s->needed_width;
    return r->fits ? try_rows(s, r, err) : KJT_OK;
}

static bool reads_every_row(const reading *r)
{
    return r->fits && r->reaches && r->bad_rows == 0;
}

/* Two spaces have an empty cell between them, unless the rows read only if runs of spaces are merged. Rows of
 * any length read both ways, so there it takes a table that merging would make uneven. */
static kjt_status try_separator(search *s, kjti_separator separator, reading *r, kjt_error *err)
{
    KJTI_TRY(try_reading(s, separator, r, err));
    if (!kjti_separator_is(&separator, ' ') || (reads_every_row(r) && !s->grid->is_ragged))
        return KJT_OK;
    reading merged;
    separator.merges_runs = true;
    KJTI_TRY(try_reading(s, separator, &merged, err));
    if (!s->grid->is_ragged ? reads_every_row(&merged)
                            : merged.fits && !(reads_every_row(r) && r->is_even && !merged.is_even))
        *r = merged;
    return KJT_OK;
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
    if (a->split_rows != b->split_rows)
        return a->split_rows - b->split_rows;
    /* If no row reads either way, the wider reading gives the more helpful error. */
    return a->good_rows == 0 ? a->width - b->width : 0;
}

static const char *separator_name(const kjti_separator *separator)
{
    switch (separator->text[0]) {
    case ' ': return "a space";
    case ':': return "'::'";
    case ',': return "a comma";
    case ';': return "a semicolon";
    case '|': return "a bar";
    case '\t': return "a tab";
    default: return "nothing";
    }
}

/* Any text has spaces, so they count only where the spec needs columns that nothing else gives it. */
static bool may_be_spaces(const search *s, const reading *best, const reading *spaced)
{
    return best->width < 2 && !spaced->splits && (s->needed_width > 1 || s->num_names > 1);
}

/* For a table of which no row reads with a usual separator. */
static kjt_status try_rare_separators(search *s, reading *best, kjt_error *err)
{
    static const char *const separators[] = {KJTI_RARE_SEPARATORS, NULL};
    for (const char *const *text = separators; *text && best->good_rows == 0; text++) {
        reading r;
        if (**text == s->stated.quote || **text == s->stated.escape)
            continue;
        KJTI_TRY(try_separator(s, kjti_separator_of(*text), &r, err));
        if (r.fits && r.reaches && r.tabular && r.good_rows > r.bad_rows &&
            (**text != ' ' || may_be_spaces(s, best, &r)))
            *best = r;
    }
    return KJT_OK;
}

static kjt_status choose_reading(search *s, reading *best, kjt_error *err)
{
    if (s->stated.separator.size > 0)
        return try_separator(s, s->stated.separator, best, err);
    static const char *const of_tables[] = {KJTI_SEPARATORS, KJTI_NO_SEPARATOR, NULL};
    static const char *const of_ragged_rows[] = {KJTI_SEPARATORS, KJTI_RARE_SEPARATORS, KJTI_NO_SEPARATOR,
                                                 NULL};
    const char *rival = NULL;
    bool has_columns = false;
    *best = (reading){0};
    for (const char *const *text = s->grid->is_ragged ? of_ragged_rows : of_tables; *text; text++) {
        const bool one_column = **text == *KJTI_NO_SEPARATOR;
        if (**text == s->stated.quote || (one_column && has_columns))
            continue;
        reading r;
        KJTI_TRY(try_separator(s, kjti_separator_of(*text), &r, err));
        /* A few stray commas in one column of text do not make it a table. */
        if (!r.fits ||
            (!one_column && (r.width < 2 || (!r.tabular && s->num_names == 0 && s->needed_width < 2))))
            continue;
        if (one_column && s->grid->is_ragged && r.good_rows + r.bad_rows > 0)
            return kjti_fail(err, KJT_ERR_FORMAT,
                             "a feature reads the rest of the row, but the first rows do not show what "
                             "separates their fields; give --separator");
        has_columns |= r.tabular && (!r.splits || s->grid->is_ragged);
        const int64_t order = compare(&r, best);
        if (order > 0)
            *best = r;
        if (order >= 0)
            rival = order == 0 && r.good_rows > 0 ? separator_name(&r.separator) : NULL;
    }
    if (rival)
        return kjti_fail(
            err, KJT_ERR_FORMAT,
            "the rows fit the spec whether %s or %s separates their fields; choose with --separator",
            separator_name(&best->separator), rival);
    return s->grid->is_ragged ? KJT_OK : try_rare_separators(s, best, err);
}

static kjt_status doubt_points(search *s, const reading *r, kjt_error *err)
{
    kjti_layout *layout = s->layout;
    const int64_t width = kjti_max(r->width, s->needed_width);
    kjti_column_use *uses = kjti_alloc_zeroed(width, sizeof *uses, err);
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
        kjti_points_may_group(&s->preview, r->body, uses, width, &layout->unsure_of_decimal, err);
    kjt_free(uses);
    return status;
}

static kjt_status settle(search *s, kjti_span *header, kjt_error *err)
{
    for (int64_t i = 0; i < s->layout->num_columns; i++) {
        s->needed_width = kjti_max(s->needed_width, s->layout->positions[i] + 1);
        s->num_names += s->layout->columns[i].name != NULL;
        if (s->layout->columns[i].name)
            s->layout->positions[i] = 0; /* any place will do, to learn whether a range is open */
    }
    s->grid->is_ragged = kjti_layout_least_width(s->layout) >= 0;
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
    if (!best.reaches && s->layout->spec->header && !s->grid->is_ragged)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "line %" PRId64 ": the spec reads column %" PRId64
                         " (from 0), but the header has %" PRId64 " fields",
                         s->grid->header_line, s->needed_width - 1, best.width);
    if (s->layout->spec->header)
        kjti_layout_note_order(s->layout, &s->header);
    else if (!s->grid->is_ragged && !s->grid->pad && best.good_rows > 0)
        s->layout->width = best.width;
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
