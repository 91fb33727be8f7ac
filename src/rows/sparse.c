#include "rows/sparse.h"

#include "text/numbers.h"

enum {
    MAX_FIELD = 65535, /* that is read */
    SURVEYED_ROWS = 1000,
};

typedef struct entry {
    int64_t column;
    kjti_span id;
    kjti_span weight; /* no data: it is 1 */
} entry;

/* What one line has. */
typedef struct contents {
    kjti_span label;
    int64_t width;
    bool is_weighted;
    bool is_in_order;
    bool is_rising; /* so no column has two entries */
} contents;

static const kjti_lexer POINT = {.decimal = '.'};

/* ---- Words ---- */

static const char *skip_blanks(const char *at)
{
    while (kjti_is_blank(*at))
        at++;
    return at;
}

/* The text up to a blank, the line's end, or either of two characters. */
static inline kjti_span text_until(const char *start, unsigned char a, unsigned char b)
{
    for (const char *at = start;; at += 16) {
        const kjti_bytes16 bytes = kjti_load_bytes16(at);
        const int place = kjti_first_hit(
            (kjti_bytes16)((bytes == ' ') | (bytes == '\t') | (bytes == '\n') | (bytes == a) | (bytes == b)));
        if (place < 16)
            return (kjti_span){start, at + place - start};
    }
}

static const char *end_of(kjti_span text)
{
    return text.data + text.size;
}

static bool ends_row(const char *at)
{
    return *at == '\n' || *at == '#';
}

static bool has_colon(const char *word)
{
    return *end_of(text_until(word, ':', '#')) == ':';
}

static bool equals(kjti_span text, double wanted)
{
    double number = 0;
    return kjti_parse_number(&POINT, text, &number, NULL) == KJT_OK && number == wanted;
}

static kjt_status refuse(const kjti_sparse *file, const char *word, const char *cause, kjt_error *err)
{
    return kjti_fail(err, KJT_ERR_FORMAT, "line %" PRId64 ": '%.*s' %s", file->line.number,
                     KJTI_QUOTED(text_until(word, ' ', ' ')), cause);
}

/* ---- Lines ---- */

static kjt_status take_label(const kjti_sparse *file, const char **at, kjti_span *label, kjt_error *err)
{
    const char *word = *at;
    *label = text_until(word, ':', '#');
    const bool is_entry = *end_of(*label) == ':';
    if (file->plan.layout->flags & KJT_READ_UNLABELED) {
        if (!is_entry && (file->plan.has_fields || has_colon(skip_blanks(end_of(*label)))))
            return refuse(file, word, "looks like a label, but the file is --unlabeled", err);
        label->size = 0;
        return KJT_OK;
    }
    /* A row of a multi-label file that has none begins with a space. */
    if (is_entry && word == file->line.text)
        return refuse(file, word, "is no label; if the file has none, use --unlabeled", err);
    if (is_entry)
        label->size = 0;
    while (label->size > 0 && end_of(*label)[-1] == ',' && !has_colon(skip_blanks(end_of(*label))) &&
           !ends_row(skip_blanks(end_of(*label))))
        label->size = end_of(text_until(skip_blanks(end_of(*label)), ':', '#')) - word;
    *at = skip_blanks(end_of(*label));
    if (label->size > 1 && file->plan.reads_label && memchr(word, ',', (size_t)label->size))
        return refuse(file, word, "is several labels, but a label is one number", err);
    if (label->size > 1 && (*word == '-' || *word == '+') && equals(kjti_span_from(*label, 1), 1))
        *label = (kjti_span){*word == '-' ? "0" : "1", 1};
    return KJT_OK;
}

/* Returns the end of the word, or NULL if it is no entry. */
static inline const char *read_entry(const char *at, bool has_fields, entry *found)
{
    found->column = 1;
    if (has_fields) {
        const char *digits = at;
        int64_t field = 0;
        for (; kjti_is_digit(*at); at++)
            field = kjti_min(10 * field + (*at - '0'), INT32_MAX);
        if (at == digits || *at++ != ':')
            return NULL;
        found->column += field;
    }
    found->id = text_until(at, ':', ':');
    found->weight = (kjti_span){0};
    at = end_of(found->id);
    if (*at == ':') {
        const kjti_span weight = text_until(at + 1, ':', '#');
        at = weight.size > 0 && *end_of(weight) != ':' ? end_of(weight) : NULL;
        if (weight.size != 1 || *weight.data != '1')
            found->weight = weight;
    }
    return found->id.size > 0 ? at : NULL;
}

static kjt_status check_entry(const kjti_sparse *file, const char *word, entry *found, kjt_error *err)
{
    if (found->column > MAX_FIELD + 1)
        return refuse(file, word, "has a field above the limit of 65535", err);
    if (!found->weight.data || file->plan.layout->spec->has_weights || file->plan.layout->reads_all)
        return KJT_OK;
    if (!equals(found->weight, 1))
        return refuse(file, word,
                      "has a value other than 1, but the spec has no weights; give it \"weighted\": true",
                      err);
    found->weight = (kjti_span){0};
    return KJT_OK;
}

static kjt_status take_entries(kjti_sparse *file, const char *at, contents *row, kjt_error *err)
{
    const kjti_sparse_plan plan = file->plan;
    for (int64_t previous = 0; !ends_row(at); at = skip_blanks(at)) {
        const char *word = at;
        if (memcmp(word, "qid:", 4) == 0) {
            at = end_of(text_until(word, '#', '#'));
            continue;
        }
        KJTI_TRY(kjti_buffer_reserve(&file->entries, sizeof(entry), err));
        entry *found = (entry *)(file->entries.data + file->entries.size);
        if (!(at = read_entry(word, plan.has_fields, found)))
            return refuse(file, word,
                          plan.has_fields ? "is not FIELD:ID:VALUE, as libffm has it, with fields from 0"
                                          : "is not ID:VALUE, as libsvm has it; FIELD:ID:VALUE is \"libffm\"",
                          err);
        if (!(found->column < plan.width ? plan.is_read[found->column] : plan.reads_rest))
            continue;
        KJTI_TRY(check_entry(file, word, found, err));
        file->entries.size += (int64_t)sizeof(entry);
        row->width = kjti_max(row->width, found->column + 1);
        row->is_weighted |= found->weight.data != NULL;
        row->is_in_order &= found->column >= previous;
        row->is_rising &= found->column > previous;
        previous = found->column;
    }
    return KJT_OK;
}

/* ---- Rows ---- */

static kjt_status read_id(const void *entries, int64_t index, kjti_value *item, kjt_error *err)
{
    (void)err;
    *item = kjti_text_value(((const entry *)entries)[index].id);
    return KJT_OK;
}

static kjt_status read_weight(const void *entries, int64_t index, kjti_value *item, kjt_error *err)
{
    (void)err;
    const kjti_span weight = ((const entry *)entries)[index].weight;
    *item = weight.data ? kjti_text_value(weight) : kjti_integer_value(1);
    return KJT_OK;
}

static int64_t num_entries(const kjti_sparse *file)
{
    return file->entries.size / (int64_t)sizeof(entry);
}

static kjt_status yield_texts(kjti_sparse *file, const contents *found, kjti_row *row, kjt_error *err)
{
    const entry *entries = (const entry *)file->entries.data;
    kjti_span *texts = kjti_buffer_reuse(&file->texts, found->width, sizeof *texts, err);
    if (!texts)
        return KJT_ERR_NO_MEMORY;
    texts[0] = found->label;
    for (int64_t i = 1; i < found->width; i++)
        texts[i] = (kjti_span){"", 0};
    for (int64_t i = 0; i < num_entries(file); i++)
        texts[entries[i].column] = entries[i].id;
    row->texts = texts;
    return KJT_OK;
}

static kjt_status yield_cells(kjti_sparse *file, const contents *found, kjti_row *row, kjt_error *err)
{
    entry *entries = (entry *)file->entries.data;
    const int64_t count = num_entries(file);
    entry *grouped =
        found->is_in_order ? entries : kjti_buffer_reuse(&file->grouped, count, sizeof *grouped, err);
    kjti_cell *cells = kjti_buffer_reuse(&file->cells, found->width, sizeof *cells, err);
    if (!cells || (count > 0 && !grouped))
        return KJT_ERR_NO_MEMORY;
    cells[0] = kjti_value_cell(kjti_text_value(found->label));
    for (int64_t i = 1; i < found->width; i++)
        cells[i] = (kjti_cell){KJTI_CELL_LIST,
                               .list = {grouped, 0, 0, read_id, found->is_weighted ? read_weight : NULL}};
    if (found->width == 2)
        cells[1].list.count = count;
    for (int64_t i = 0; i < count && found->width > 2; i++)
        cells[entries[i].column].list.count++;
    /* Each list starts out at its end, and is filled from there. */
    for (int64_t i = 1, end = 0; i < found->width; i++) {
        end += cells[i].list.count;
        cells[i].list.first = found->is_in_order ? end - cells[i].list.count : end;
    }
    for (int64_t i = count - 1; i >= 0 && !found->is_in_order; i--)
        grouped[--cells[entries[i].column].list.first] = entries[i];
    row->cells = cells;
    return KJT_OK;
}

static kjt_status read_line(kjti_sparse *file, const char *at, kjti_row *row, kjt_error *err)
{
    contents found = {.width = file->plan.width, .is_in_order = true, .is_rising = true};
    file->entries.size = 0;
    KJTI_TRY(take_label(file, &at, &found.label, err));
    KJTI_TRY(take_entries(file, at, &found, err));
    row->count = found.width;
    const bool is_plain = file->plan.has_fields && found.is_rising && !found.is_weighted;
    return is_plain && !file->plan.splits_text ? yield_texts(file, &found, row, err)
                                               : yield_cells(file, &found, row, err);
}

kjt_status kjti_sparse_next(void *state, kjti_cursor *text, kjti_row *row, kjt_error *err)
{
    kjti_sparse *file = state;
    KJTI_TRY(kjti_take_line(text, &file->line, err));
    if (!file->line.text)
        return KJT_OK;
    row->line = file->line.number;
    const char *at = skip_blanks(file->line.text);
    if (ends_row(at)) {
        row->kind = KJTI_BLANK_ROW;
        return KJT_OK;
    }
    const kjt_status status = read_line(file, at, row, err);
    row->kind = status == KJT_OK ? KJTI_SAMPLE_ROW : status == KJT_ERR_FORMAT ? KJTI_BAD_ROW : KJTI_NO_ROW;
    return status;
}

/* ---- Opening ---- */

/* The columns keep their numbers even in a file without labels. */
static kjt_status place_column(kjti_sparse_plan *plan, kjti_layout *layout, int64_t index, kjt_error *err)
{
    const kjti_column column = layout->columns[index];
    const bool is_number = index >= kjti_first_number(layout) && index < kjti_key_of(layout, 0);
    const bool is_weight = index >= kjti_weights_of(layout, 0) && index < kjti_first_number(layout);
    const char *columns =
        plan->has_fields ? "in libffm, column 0 is the label, and column N + 1 the ids and weights of field N"
                         : "in libsvm, column 0 is the label, and column 1 the ids and their weights";
    if (column.name)
        return kjti_fail(err, KJT_ERR_FORMAT, "no column is named '%.100s': %s", column.name, columns);
    if (column.position > (plan->has_fields ? MAX_FIELD + 1 : 1))
        return kjti_fail(err, KJT_ERR_FORMAT, "there is no column %" PRId64 ": %s", column.position, columns);
    if ((is_number && column.position > 0) || (is_weight && column.position >= 0))
        return kjti_fail(err, KJT_ERR_FORMAT, "column %" PRId64 " cannot be %s: %s", column.position,
                         is_number ? "a dense column or a label" : "a \"weight_column\"", columns);
    layout->positions[index] = column.position;
    plan->width = kjti_max(plan->width, column.position + 1);
    plan->reads_label |= is_number && column.position == 0;
    return KJT_OK;
}

static kjt_status mark_read(kjti_sparse_plan *plan, int64_t width, kjt_error *err)
{
    kjt_free(plan->is_read);
    if (!(plan->is_read = kjti_alloc(width, sizeof *plan->is_read, err)))
        return KJT_ERR_NO_MEMORY;
    plan->width = width;
    kjti_layout_mark_read(plan->layout, plan->is_read, width);
    return KJT_OK;
}

/* Makes every row as wide as the widest of the first. */
static kjt_status widen_to_first_rows(kjti_sparse *file, kjti_cursor cursor, kjt_error *err)
{
    int64_t width = file->plan.width;
    kjti_row row = {KJTI_BLANK_ROW};
    for (int64_t i = 0; i < SURVEYED_ROWS && row.kind != KJTI_NO_ROW; i++) {
        row = (kjti_row){KJTI_NO_ROW};
        if (kjti_sparse_next(file, &cursor, &row, NULL) == KJT_ERR_NO_MEMORY)
            return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while reading the first rows");
        width = kjti_max(width, row.count);
    }
    return mark_read(&file->plan, width, err);
}

kjt_status kjti_sparse_open(kjti_sparse *file, kjti_opening *opening, bool has_fields, kjt_error *err)
{
    kjti_layout *layout = opening->layout;
    kjti_sparse_plan *plan = &file->plan;
    *plan = (kjti_sparse_plan){layout, has_fields, .width = 2};
    for (int64_t i = 0; i < layout->num_columns; i++)
        KJTI_TRY(place_column(plan, layout, i, err));
    for (int64_t k = 0; k < layout->spec->num_features; k++) {
        const kjti_feature_spec *feature = &layout->spec->features[k];
        plan->splits_text |= feature->list.split.size > 0 || feature->weight_separator.size > 0;
    }
    plan->reads_rest = layout->reads_all || kjti_layout_least_width(layout) >= 0;
    layout->decimal = '.';
    opening->rows_stand_alone = true;
    KJTI_TRY(mark_read(plan, plan->width, err));
    return layout->reads_all ? widen_to_first_rows(file, opening->window->cursor, err) : KJT_OK;
}

void kjti_sparse_copy(const void *state, void *copy)
{
    *(kjti_sparse *)copy = (kjti_sparse){((const kjti_sparse *)state)->plan, .is_copy = true};
}

void kjti_sparse_close(void *state)
{
    kjti_sparse *file = state;
    if (!file->is_copy)
        kjt_free(file->plan.is_read);
    kjti_buffer_free(&file->line.room);
    kjti_buffer_free(&file->entries);
    kjti_buffer_free(&file->grouped);
    kjti_buffer_free(&file->texts);
    kjti_buffer_free(&file->cells);
}
