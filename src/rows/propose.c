/* Guessing a spec from a file's first rows. */
#include <stdio.h>
#include <strings.h>

#include "rows/delimited/marks.h"
#include "rows/header.h"
#include "rows/profile.h"
#include "spec/json.h"
#include "text/numbers.h"

enum {
    PROFILED_ROWS = 1000,
    MAX_COLUMNS = 10000,
    MAX_COLUMN_NAME = 200,
    EMBEDDING_DIM = 16,
};

typedef struct column {
    char name[MAX_COLUMN_NAME + 16];
    bool by_name; /* the header names it, once */
    kjti_profile profile;
} column;

typedef struct survey {
    kjt_propose_options options;
    kjt_file_desc file;
    kjti_window window;
    kjti_preview preview;
    kjti_lexer lexer;
    kjti_header header;
    bool has_header;
    int64_t num_columns;
    column *columns;
    bool has_hex;
    bool has_label;
} survey;

/* ---- The file's shape ---- */

static kjt_status guess_separator(survey *s, kjt_error *err)
{
    const char *given = s->window.dialect.separator.text;
    const char *const *separators =
        *given ? (const char *[]){given, NULL} : (const char *[]){KJTI_SEPARATORS, NULL};
    const char *best = *given ? given : KJTI_NO_SEPARATOR;
    int64_t best_rows = 0;
    s->num_columns = 1;
    for (const char *const *separator = separators; *separator; separator++) {
        kjti_shape shape;
        s->preview.splitter.separator = kjti_separator_of(*separator);
        KJTI_TRY(kjti_measure(&s->preview, 1, &shape, err));
        /* Bars are more often inside lists than between columns. */
        const bool plausible = *given || **separator != '|' || 10 * shape.at_width >= 9 * shape.num_rows;
        if (shape.width > 1 && shape.at_width > best_rows && plausible) {
            best = *separator;
            best_rows = shape.at_width;
            s->num_columns = s->file.flags & KJT_READ_PAD_SHORT_ROWS ? shape.widest : shape.width;
        }
    }
    s->preview.splitter.separator = kjti_separator_of(best);
    return kjti_check_count(s->num_columns, MAX_COLUMNS, "the number of columns to propose a spec for", err);
}

/* Commas are decimal if more cells need that than need points. In a comma-separated file they are lists. */
static kjt_status guess_decimal(survey *s, kjt_error *err)
{
    static const kjti_lexer points = {.decimal = '.'};
    static const kjti_lexer commas = {.decimal = ',', .unsure_of_decimal = true};
    int64_t votes = 0;
    kjti_cursor cursor = s->preview.start;
    for (int64_t r = 0; r < PROFILED_ROWS && !kjti_separator_is(&s->preview.splitter.separator, ','); r++) {
        kjti_record row;
        KJTI_TRY(kjti_peek_row(&s->preview, &cursor, &row, err));
        for (int64_t i = 0; i < row.count; i++) {
            double value = 0;
            votes += (kjti_parse_number(&commas, kjti_trim(row.cells[i]), &value, NULL) == KJT_OK) -
                     (kjti_parse_number(&points, kjti_trim(row.cells[i]), &value, NULL) == KJT_OK);
        }
    }
    s->lexer.decimal = (char)(s->window.dialect.decimal ? s->window.dialect.decimal : votes > 0 ? ',' : '.');
    return KJT_OK;
}

/* Names are not numbers, and data nearly always has one. */
static bool looks_like_header(const survey *s, const kjti_record *row)
{
    for (int64_t i = 0; i < row->count; i++) {
        kjti_profile profile = {0};
        kjti_profile_add(&profile, &s->lexer, row->cells[i]);
        if (profile.cells.numbers + profile.cells.hex > 0)
            return false;
    }
    return true;
}

static bool looks_like_title(const survey *s, const kjti_record *row)
{
    return kjti_is_title(row, s->num_columns) ||
           (row->count < s->num_columns && !(s->file.flags & KJT_READ_PAD_SHORT_ROWS));
}

static kjt_status name_column(survey *s, const kjti_record *header, int64_t index, kjt_error *err)
{
    column *c = &s->columns[index];
    const kjti_span name =
        s->has_header && index < header->count ? kjti_trim(header->cells[index]) : kjti_span_of("");
    if (!kjti_is_utf8(name))
        return kjti_refuse_encoding(name, err);
    int64_t position = KJTI_MISSING;
    if (name.size > 0 && name.size <= MAX_COLUMN_NAME && !memchr(name.data, 0, (size_t)name.size)) {
        kjti_copy(c->name, name.data, name.size);
        KJTI_TRY(kjti_header_find(&s->header, c->name, &position, err));
    }
    c->by_name = position == index;
    if (c->by_name)
        return KJT_OK;
    size_t used = strlen(c->name);
    used += (size_t)snprintf(c->name + used, sizeof c->name - used, "%s%" PRId64, used ? "#" : "c", index);
    /* The made-up name must not be another column's. */
    for (; s->has_header && used <= MAX_COLUMN_NAME; c->name[used++] = '_') {
        KJTI_TRY(kjti_header_find(&s->header, c->name, &position, err));
        if (position == KJTI_MISSING)
            break;
    }
    return KJT_OK;
}

/* Names the columns, and leaves the cursor at the first row of data. */
static kjt_status read_header(survey *s, kjti_cursor *cursor, kjt_error *err)
{
    kjti_record row;
    do
        KJTI_TRY(kjti_peek_row(&s->preview, cursor, &row, err));
    while (row.count > 0 && looks_like_title(s, &row));
    if (row.count == 0)
        return kjti_fail(err, KJT_ERR_FORMAT, "there are no rows: the file is empty, or leaves a quote open");
    s->has_header = looks_like_header(s, &row);
    if (!s->has_header)
        *cursor = s->preview.start;
    KJTI_TRY(kjti_header_fill(&s->header, row.cells, row.count, err));
    for (int64_t i = 0; i < s->num_columns; i++)
        KJTI_TRY(name_column(s, &row, i, err));
    return KJT_OK;
}

static kjt_status check_cell(kjti_span cell, bool points_may_group, kjt_error *err)
{
    static const kjti_lexer unsure = {.decimal = '.', .unsure_of_decimal = true};
    double number = 0;
    if (points_may_group && kjti_may_be_grouped(kjti_trim(cell), '.'))
        return kjti_parse_number(&unsure, kjti_trim(cell), &number, err);
    return kjti_is_utf8(cell) ? KJT_OK : kjti_refuse_encoding(cell, err);
}

static kjt_status profile_rows(survey *s, kjti_cursor cursor, kjt_error *err)
{
    /* In a comma-separated file, 1,5 is a list. */
    bool points_may_group = false;
    if (!s->window.dialect.decimal && !kjti_separator_is(&s->preview.splitter.separator, ','))
        KJTI_TRY(kjti_points_may_group(&s->preview, cursor, NULL, s->num_columns, &points_may_group, err));
    for (int64_t r = 0; r < PROFILED_ROWS; r++) {
        kjti_record row;
        KJTI_TRY(kjti_peek_row(&s->preview, &cursor, &row, err));
        for (int64_t i = 0; i < row.count && row.count <= s->num_columns; i++) {
            if (check_cell(row.cells[i], points_may_group, err) != KJT_OK) {
                kjti_prefix_error(err, "line %" PRId64 ", column '%s'", row.line, s->columns[i].name);
                return KJT_ERR_FORMAT;
            }
            kjti_profile_add(&s->columns[i].profile, &s->lexer, row.cells[i]);
        }
    }
    return KJT_OK;
}

/* ---- What each column is ---- */

static bool is_one_of(const char *name, const char *const *words)
{
    while (*words && strcasecmp(name, *words) != 0)
        words++;
    return *words != NULL;
}

static bool contains_one_of(const char *name, const char *const *words)
{
    while (*words && !strcasestr(name, *words))
        words++;
    return *words != NULL;
}

/* id, user_id, userId and userid, but not paid. */
static bool names_an_id(const char *name)
{
    static const char *const things[] = {"id", "uid", "user", "item", "userid", "itemid", "movieid", NULL};
    const char *end = name + strlen(name);
    return is_one_of(name, things) ||
           (end - name > 2 && strcasecmp(end - 2, "id") == 0 && (end[-2] == 'I' || strchr("_ -.", end[-3])));
}

static bool all_numbers(const kjti_token_profile *tokens)
{
    return tokens->count > 0 && tokens->numbers == tokens->count;
}

static bool all_integers(const kjti_token_profile *tokens)
{
    return tokens->count > 0 && tokens->integers == tokens->count;
}

static bool all_hex(const kjti_token_profile *tokens)
{
    return tokens->hex == tokens->count && tokens->integers < tokens->count;
}

/* Words of one pair. A lone letter, such as F, is more likely one of several categories. */
static bool all_booleans(const kjti_token_profile *tokens)
{
    const unsigned words = tokens->boolean_words;
    return tokens->count > 0 && tokens->booleans == tokens->count &&
           (words <= 3 || words == 3 << 2 || words == 3 << 4 || words == 3 << 6);
}

static bool is_label(const survey *s, const column *c)
{
    static const char *const names[] = {"label",    "target", "y",      "click",      "clicked",
                                        "is_click", "rating", "clicks", "conversion", NULL};
    const kjti_token_profile *cells = &c->profile.cells;
    if (!s->has_header)
        return c == s->columns && s->num_columns > 1 && all_numbers(cells) && cells->binary == cells->count &&
               cells->min < cells->max;
    return s->num_columns > 1 && all_numbers(cells) && is_one_of(c->name, names);
}

static bool is_dense(const survey *s, const column *c)
{
    static const char *const measures[] = {"time",  "duration", "width", "height", "length", "size",
                                           "count", "cnt",      "num_",  "_num",   "price",  "amount",
                                           "score", "total",    "_ms",   "_days",  "weight", NULL};
    const kjti_token_profile *cells = &c->profile.cells;
    if (!all_numbers(cells) || all_booleans(cells) || names_an_id(c->name))
        return false;
    /* Where categories are written in hex, as in Criteo's logs, the integers are counts. */
    return !all_integers(cells) || s->has_hex || contains_one_of(c->name, measures);
}

/* In a labelled log, a column that only numbers the rows tells a model nothing. */
static bool numbers_the_rows(const survey *s, const column *c)
{
    static const char *const names[] = {"id", "index", "row", NULL};
    const kjti_token_profile *cells = &c->profile.cells;
    const bool unnamed = s->has_header && c == s->columns && strcmp(c->name, "c0") == 0;
    return (unnamed || (s->has_label && is_one_of(c->name, names))) && all_integers(cells) &&
           cells->max - cells->min + 1 == (double)cells->count;
}

/* An index into KJTI_SPLITS, or -1. */
static int guess_split(const kjti_profile *profile, bool brackets)
{
    for (int i = 0; KJTI_SPLITS[i]; i++) {
        const kjti_token_profile *items = &profile->items[i];
        if (profile->lists[i] == 0)
            continue;
        /* Prose has commas and spaces too, but its pieces seldom repeat. */
        const bool common = 20 * profile->lists[i] >= profile->cells.count;
        const bool repeats = 2 * kjti_profile_distinct(items) <= items->count;
        if (brackets || all_integers(items) ||
            (common && (KJTI_SPLITS[i] == '|' || (KJTI_SPLITS[i] != ' ' && repeats))))
            return i;
    }
    return brackets ? (int)(strchr(KJTI_SPLITS, ',') - KJTI_SPLITS) : -1;
}

/* The first rows show only part of a vocabulary, so there is room to spare. */
static int64_t guess_buckets(const column *c, const kjti_token_profile *tokens)
{
    const int64_t distinct = kjti_profile_distinct(tokens);
    if (names_an_id(c->name) || distinct > 400)
        return 100000;
    return distinct > 50 ? 10000 : 1000;
}

/* ---- Writing ---- */

/* Adds a new value to an object, or to a list if name is NULL. Running out of memory is noted in failed. */
static json_t *put(json_t *container, const char *name, json_t *value, bool *failed)
{
    const bool done =
        (name ? json_object_set_new(container, name, value) : json_array_append_new(container, value)) == 0;
    *failed |= !done;
    return done ? value : NULL;
}

static json_t *put_column(json_t *top, const char *list, const survey *s, const column *c, bool *failed)
{
    json_t *object = put(json_object_get(top, list), NULL, json_pack("{ss}", "name", c->name), failed);
    if (!c->by_name)
        put(object, "column", json_integer(c - s->columns), failed);
    return object;
}

static void put_missing(json_t *object, const kjti_token_profile *tokens, bool *failed)
{
    json_t *list = tokens->null_words ? put(object, "missing", json_array(), failed) : NULL;
    for (unsigned i = 0; kjti_null_words[i]; i++)
        if (tokens->null_words >> i & 1)
            put(list, NULL, json_string(kjti_null_words[i]), failed);
}

static void put_feature(json_t *top, const survey *s, const column *c, bool *failed)
{
    const bool brackets = c->profile.bracketed > 0 && c->profile.bracketed == c->profile.cells.count;
    const int split = guess_split(&c->profile, brackets);
    const kjti_token_profile *tokens = split >= 0 ? &c->profile.items[split] : &c->profile.cells;
    const bool booleans = all_booleans(tokens);
    const char *ids = booleans ? "bool" : all_integers(tokens) ? "int" : all_hex(tokens) ? "hex" : "hash";
    const json_int_t buckets = booleans ? 2 : guess_buckets(c, tokens);

    json_t *feature = put_column(top, "features", s, c, failed);
    put(feature, "ids", json_string(ids), failed);
    const bool has_vocabulary = !booleans && (s->options.flags & KJT_PROPOSE_VOCABULARIES);
    if (!booleans && !has_vocabulary)
        put(feature, "buckets", json_integer(buckets), failed);
    if (split >= 0)
        put(feature, "split", json_stringn(&KJTI_SPLITS[split], 1), failed);
    if (brackets)
        put(feature, "brackets", json_true(), failed);
    /* Among words, NA may be Namibia. */
    if (strcmp(ids, "hash") != 0)
        put_missing(feature, tokens, failed);

    json_t *table = json_pack("{ss sI si s[s]}", "name", c->name, "num_embeddings", buckets, "embedding_dim",
                              EMBEDDING_DIM, "feature_names", c->name);
    table = put(json_object_get(top, "tables"), NULL, table, failed);
    if (has_vocabulary) {
        (void)json_object_del(table, "num_embeddings");
        put(table, "vocabulary", json_object(), failed);
    }
    if (split >= 0)
        put(table, "pooling", json_string("mean"), failed);
}

static void put_columns(json_t *top, survey *s, bool *failed)
{
    for (const column *c = s->columns; c < s->columns + s->num_columns; c++) {
        s->has_hex |= all_hex(&c->profile.cells) && !names_an_id(c->name);
        s->has_label |= is_label(s, c);
    }
    for (const column *c = s->columns; c < s->columns + s->num_columns; c++) {
        const kjti_token_profile *cells = &c->profile.cells;
        if (numbers_the_rows(s, c) || (s->has_header && !c->by_name && cells->count == 0))
            continue;
        if (is_label(s, c)) {
            put_missing(put_column(top, "labels", s, c, failed), cells, failed);
        } else if (is_dense(s, c)) {
            json_t *dense = put_column(top, "dense", s, c, failed);
            if (all_integers(cells) &&
                (s->has_hex || (cells->min >= 0 && cells->max >= 100 && cells->max >= 10 * cells->min)))
                put(dense, "transform", json_string("log"), failed);
            put_missing(dense, cells, failed);
        } else {
            put_feature(top, s, c, failed);
        }
    }
}

static kjt_status write_proposal(survey *s, const kjt_file_desc *file, char **json, kjt_error *err)
{
    /* Only what the caller stated is written, so that the spec fits the same table in another dialect. */
    json_t *top =
        json_pack("{sb ss* ss* ss* ss* ss* s[] s[] s[] s[]}", "header", s->has_header, "separator",
                  file->separator, "quote", file->quote, "escape", file->escape, "decimal", file->decimal,
                  "encoding", file->encoding, "labels", "dense", "features", "tables");
    bool failed = false;
    put_columns(top, s, &failed);
    for (const char *const *list = (const char *const[]){"labels", "dense", NULL}; *list; list++)
        if (json_array_size(json_object_get(top, *list)) == 0)
            (void)json_object_del(top, *list);
    const kjt_status status = failed || !top ? kjti_json_failure(err) : kjti_json_to_text(top, json, err);
    json_decref(top);
    return status;
}

static kjt_status propose(survey *s, const kjt_file_desc *file, char **json, kjt_error *err)
{
    KJTI_TRY(kjti_read_file_desc(file, &s->file, err));
    KJTI_TRY(kjti_window_open(&s->window, &s->file, (kjti_dialect){.quote = '"', .encoding = "UTF-8"}, err));
    KJTI_TRY(kjti_window_read_first_rows(&s->window, false, err));
    s->preview = kjti_preview_of(&s->window);
    KJTI_TRY(guess_separator(s, err));
    KJTI_TRY(guess_decimal(s, err));
    s->columns = kjti_alloc_zeroed(s->num_columns, sizeof *s->columns, err);
    if (!s->columns)
        return KJT_ERR_NO_MEMORY;
    kjti_cursor cursor = s->preview.start;
    KJTI_TRY(read_header(s, &cursor, err));
    KJTI_TRY(profile_rows(s, cursor, err));
    return write_proposal(s, &s->file, json, err);
}

kjt_status kjt_spec_propose_with(const kjt_file_desc *file, const kjt_propose_options *options, char **json,
                                 kjt_error *err)
{
    KJTI_REQUIRE(json, err);
    survey s = {0};
    if (options)
        KJTI_TRY(kjti_read_desc(options, &s.options, sizeof s.options, err));
    KJTI_TRY(kjti_check_flags(s.options.flags, KJT_PROPOSE_VOCABULARIES, err));
    const kjt_status status = kjti_window_blame(&s.window, propose(&s, file, json, err), err);
    kjt_free(s.columns);
    kjti_header_free(&s.header);
    kjti_splitter_free(&s.preview.splitter);
    kjti_window_free(&s.window);
    return status;
}

kjt_status kjt_spec_propose(const kjt_file_desc *file, char **json, kjt_error *err)
{
    return kjt_spec_propose_with(file, NULL, json, err);
}
