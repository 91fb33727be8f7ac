#include "rows/jsonl/parser.h"

#include <stdlib.h>

#include "text/numbers.h"

enum {
    NO_COLUMN = -1,
    NEW_COLUMN = -2,                   /* a path that the first rows lack, when the rest of the row is read */
    VAGUE_COLUMN = -3,                 /* it matches several */
    MAX_ITEMS = KJT_MAX_ROW_BYTES / 2, /* in a row's lists. Only the gaps in arrays of objects can pass it */
    KEPT_KEYS = 1 << 18,               /* keys that are data would otherwise fill the memory */
    KEPT_KEY_BYTES = 1 << 24,
};

/* Each is the number of the latest object in which that happened to a column. */
typedef struct kjti_json_marks {
    int64_t given;
    int64_t has_cell; /* and not a text */
    int64_t spoilt;
} marks;

typedef struct scattered_item {
    int64_t column;
    int64_t index;
    kjti_value value;
} scattered_item;

/* Where a value lies. */
typedef struct place {
    int depth;
    int num_arrays;
    int64_t object;       /* the row, or the item of the innermost array */
    int64_t first_object; /* of the outermost array */
    int64_t index;        /* of the item */
} place;

static const kjti_span EMPTY = {"", 0};

void kjti_json_parser_free(kjti_json_parser *parser)
{
    kjti_header_free(&parser->header);
    kjti_json_keys_free(&parser->tree);
    kjti_arena_free(&parser->arena);
    kjti_buffer_free(&parser->items);
    kjti_buffer_free(&parser->scattered);
}

static bool succeeds(kjti_json_parser *p, kjt_status status)
{
    return (p->status = status) == KJT_OK;
}

static char *refuse_key(kjti_json_parser *p, int32_t key, const char *cause)
{
    char room[KJT_MAX_NAME + 1];
    const char *path = kjti_json_path(&p->tree, key, room);
    p->status = kjti_fail(p->err, KJT_ERR_FORMAT, "line %" PRId64 ", column '%.100s': %s", p->line,
                          path ? path : "?", cause);
    return NULL;
}

/* A cell that cannot be read. Returns at if reading goes on. */
static char *spoil(kjti_json_parser *p, char *at, int32_t key, const char *cause)
{
    const int32_t column = kjti_json_key_at(&p->tree, key)->column;
    if (!at || !p->columns->layout->reads_all)
        return at ? refuse_key(p, key, cause) : NULL;
    if (column >= 0)
        p->marks[column].spoilt = p->row_object;
    p->has_cells = true;
    return at;
}

/* ---- What a key means ---- */

static int by_spelling(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

typedef struct beginning {
    const char *path;
    size_t size;
    char next;
} beginning;

static int by_beginning(const void *sought, const void *item)
{
    const beginning *start = sought;
    const char *name = *(const char *const *)item;
    const int order = strncmp(start->path, name, start->size);
    return order ? order : (uint8_t)start->next - (uint8_t)name[start->size];
}

/* Whether a column that is read has the path that the header has just sought, and then that character. */
static bool is_read_with(const kjti_json_parser *p, char next)
{
    const beginning start = {p->header.sought.data, (size_t)p->header.sought.size - 1, next};
    return bsearch(&start, p->read_names, (size_t)p->columns->num_read, sizeof *p->read_names, by_beginning);
}

static kjt_status learn_key(kjti_json_parser *p, int32_t index)
{
    const kjti_json_columns *columns = p->columns;
    kjti_json_key *key = kjti_json_key_at(&p->tree, index);
    char room[KJT_MAX_NAME + 1];
    const char *path = kjti_json_path(&p->tree, index, room);
    int64_t position = KJTI_MISSING;
    if (path)
        KJTI_TRY(kjti_header_find(&p->header, path, &position, p->err));
    key->is_known = true;
    key->has_members = columns->layout->reads_all || columns->reads_rest || (path && is_read_with(p, '.'));
    key->column = NO_COLUMN;
    if (position >= 0 && columns->is_read[position]) {
        key->column = (int32_t)position;
        columns->has_come[position] = true;
    } else if (position == KJTI_AMBIGUOUS && is_read_with(p, 0)) {
        key->column = VAGUE_COLUMN;
    } else if (position == KJTI_MISSING && columns->reads_rest) {
        key->column = NEW_COLUMN;
    }
    return KJT_OK;
}

/* ---- Cells ---- */

/* A number is left as text, which gives the same id, unless that would be read as hex. */
static kjti_value value_of(const kjti_json_parser *p, int64_t column, kjti_json_scalar scalar)
{
    if (scalar.kind != KJTI_JSON_NUMBER || !p->columns->is_hex[column])
        return kjti_text_value(scalar.text);
    const kjti_lexer lexer = {.decimal = '.'};
    kjti_integer integer;
    double number = __builtin_inf();
    if (kjti_parse_integer(&lexer, scalar.text, &integer, NULL) == KJT_OK)
        return integer.negative ? kjti_integer_value((int64_t)-integer.magnitude)
                                : kjti_unsigned_value(integer.magnitude);
    (void)kjti_parse_number(&lexer, scalar.text, &number, NULL);
    return kjti_float_value(number, false);
}

static kjt_status read_item(const void *context, int64_t index, kjti_value *item, kjt_error *err)
{
    (void)err;
    *item = ((const kjti_value *)((const kjti_buffer *)context)->data)[index];
    return KJT_OK;
}

static int64_t num_items(const kjti_json_parser *p)
{
    return p->items.size / (int64_t)sizeof(kjti_value);
}

static void set_cell(kjti_json_parser *p, int64_t column, kjti_cell cell)
{
    p->cells[column] = cell;
    p->marks[column].has_cell = p->row_object;
    p->has_cells = true;
}

static void set_list(kjti_json_parser *p, int64_t column, int64_t first)
{
    set_cell(p, column,
             (kjti_cell){KJTI_CELL_LIST, .list = {&p->items, first, num_items(p) - first, read_item}});
}

/* Each object of an array gives one item to a list, with or without a value, so that ids and weights pair up.
 */
static kjt_status gather(kjti_json_parser *p, int64_t length)
{
    const scattered_item *item = (const scattered_item *)p->scattered.data;
    const int64_t size = length * (int64_t)sizeof(kjti_value);
    for (; p->scattered.size > 0; p->scattered.size -= (int64_t)sizeof *item, item++) {
        if (p->marks[item->column].has_cell != p->row_object) {
            const int64_t first = num_items(p);
            if (first + length > MAX_ITEMS)
                return kjti_fail(p->err, KJT_ERR_FORMAT,
                                 "line %" PRId64 ": the row's lists have more than the limit of %d items",
                                 p->line, MAX_ITEMS);
            KJTI_TRY(kjti_buffer_reserve(&p->items, size, p->err));
            memset(p->items.data + p->items.size, 0, (size_t)size);
            p->items.size += size;
            set_list(p, item->column, first);
        }
        ((kjti_value *)p->items.data)[p->cells[item->column].list.first + item->index] = item->value;
    }
    return KJT_OK;
}

/* ---- Values ---- */

static const char HALF_PAIR[] =
    "a string has an escape that is half of a surrogate pair, and so no character";
static const char NESTED_ARRAYS[] = "it has arrays inside an array, but a list is flat";
static const char OBJECT[] = "it holds an object; name one of its keys, after a dot";
static const char REPEATED[] = "the key is repeated";

static char *take_object(kjti_json_parser *p, char *at, int32_t parent, place where);

static char *check_unread_scalar(kjti_json_parser *p, char *at, int32_t key, kjti_json_scalar scalar)
{
    const int32_t column = kjti_json_key_at(&p->tree, key)->column;
    if (!at || column == NO_COLUMN || scalar.kind == KJTI_JSON_NULL)
        return at;
    return spoil(
        p, at, key,
        column == NEW_COLUMN
            ? "a feature reads the rest of the row, but this key has no place in it; give it as null "
              "in the first row"
            : "the key differs only in case from several in the first rows");
}

// NOLINTBEGIN(misc-no-recursion): no deeper than KJTI_MAX_JSON_DEPTH

static char *take_inner_object(kjti_json_parser *p, char *at, int32_t index, place where)
{
    const kjti_json_key *key = kjti_json_key_at(&p->tree, index);
    if (key->column >= 0 && !spoil(p, at, index, OBJECT))
        return NULL;
    return key->has_members ? take_object(p, at, index, where)
                            : kjti_json_skip_value(&p->scanner, at, where.depth);
}

static char *take_item(kjti_json_parser *p, char *at, int32_t key, int32_t column)
{
    kjti_json_scalar scalar;
    at = kjti_json_take_scalar(&p->scanner, at, &scalar);
    if (!at || column < 0)
        return check_unread_scalar(p, at, key, scalar);
    if (scalar.kind == KJTI_JSON_HALF_PAIR)
        return spoil(p, at, key, HALF_PAIR);
    if (!succeeds(p, kjti_buffer_reserve(&p->items, sizeof(kjti_value), p->err)))
        return NULL;
    *(kjti_value *)(p->items.data + p->items.size) = value_of(p, column, scalar);
    p->items.size += (int64_t)sizeof(kjti_value);
    return at;
}

static char *take_array(kjti_json_parser *p, char *at, int32_t key, place outside)
{
    const int32_t column = kjti_json_key_at(&p->tree, key)->column;
    const bool is_outermost = outside.num_arrays == 0;
    if (column >= 0 && !is_outermost && !spoil(p, at, key, NESTED_ARRAYS))
        return NULL;
    place inside = {outside.depth + 1, outside.num_arrays + 1,
                    .first_object = is_outermost ? p->num_objects + 1 : outside.first_object};
    const int64_t first = num_items(p);
    int64_t length = 0;
    bool more = false;
    for (at = kjti_json_enter(&p->scanner, at, outside.depth, &more); at && more;
         at = kjti_json_go_on(&p->scanner, at, ']', &more), length++) {
        inside.object = ++p->num_objects;
        inside.index = length;
        at = *at == '{'   ? take_inner_object(p, at, key, inside)
             : *at == '[' ? take_array(p, at, key, inside)
                          : take_item(p, at, key, column);
    }
    if (!at || !is_outermost)
        return at;
    if (column >= 0 && num_items(p) > first)
        set_list(p, column, first);
    return succeeds(p, gather(p, length)) ? at : NULL;
}

static inline char *take_scalar(kjti_json_parser *p, char *at, int32_t key, int32_t column,
                                const place *where)
{
    kjti_json_scalar scalar;
    at = kjti_json_take_scalar(&p->scanner, at, &scalar);
    if (!at || column < 0)
        return column == NO_COLUMN ? at : check_unread_scalar(p, at, key, scalar);
    if (scalar.kind == KJTI_JSON_HALF_PAIR || where->num_arrays > 1)
        return spoil(p, at, key, where->num_arrays > 1 ? NESTED_ARRAYS : HALF_PAIR);
    if (where->num_arrays == 1) {
        const scattered_item item = {column, where->index, value_of(p, column, scalar)};
        return succeeds(p, kjti_buffer_append(&p->scattered, &item, sizeof item, p->err)) ? at : NULL;
    }
    p->texts[column] = scalar.text;
    if (p->columns->is_hex[column] && scalar.kind == KJTI_JSON_NUMBER)
        set_cell(p, column, kjti_value_cell(value_of(p, column, scalar)));
    return at;
}

/* Notes that a key has come. It may have done so before only in an earlier object of the same array. */
static inline bool comes_again(const kjti_json_parser *p, int64_t *last_object, const place *where)
{
    const int64_t last = *last_object;
    *last_object = where->object;
    return last >= p->row_object && (last < where->first_object || last >= where->object);
}

static char *take_object(kjti_json_parser *p, char *at, int32_t parent, place where)
{
    bool more = false;
    for (at = kjti_json_enter(&p->scanner, at, where.depth++, &more); at && more;
         at = kjti_json_go_on(&p->scanner, at, '}', &more)) {
        kjti_span text;
        if (!(at = kjti_json_take_key(&p->scanner, at, &text)))
            return NULL;
        const int32_t index = kjti_json_find_key(&p->tree, parent, text, p->err);
        if (index < 0) {
            p->status = KJT_ERR_NO_MEMORY;
            return NULL;
        }
        kjti_json_key *key = kjti_json_key_at(&p->tree, index);
        if (!key->is_known && !succeeds(p, learn_key(p, index)))
            return NULL;
        const bool is_read = key->column != NO_COLUMN || key->has_members;
        if (is_read &&
            comes_again(p, key->column >= 0 ? &p->marks[key->column].given : &key->last_object, &where))
            at = spoil(p, kjti_json_skip_value(&p->scanner, at, where.depth), index, REPEATED);
        else if (kjti_json_is_scalar(at))
            at = take_scalar(p, at, index, key->column, &where);
        else if (!is_read)
            at = kjti_json_skip_value(&p->scanner, at, where.depth);
        else
            at = *at == '{' ? take_inner_object(p, at, index, where) : take_array(p, at, index, where);
    }
    return at;
}

// NOLINTEND(misc-no-recursion)

/* ---- Rows ---- */

static kjt_status prepare(kjti_json_parser *p, kjt_error *err)
{
    const int64_t count = p->columns->count;
    KJTI_TRY(kjti_header_fill(&p->header, p->columns->names, count, err));
    const int64_t num_read = p->columns->num_read;
    if (!(p->read_names = kjti_arena_alloc(&p->arena, num_read, sizeof *p->read_names, err)) ||
        !(p->marks = kjti_arena_zeroed(&p->arena, count, sizeof *p->marks, err)) ||
        !(p->cells = kjti_arena_zeroed(&p->arena, count, sizeof *p->cells, err)) ||
        !(p->texts = kjti_arena_alloc(&p->arena, count, sizeof *p->texts, err)))
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++)
        p->texts[i] = EMPTY;
    for (int64_t i = 0; i < num_read; i++)
        p->read_names[i] = p->header.index.names[p->columns->read[i]];
    qsort(p->read_names, (size_t)num_read, sizeof *p->read_names, by_spelling);
    return KJT_OK;
}

static void begin_row(kjti_json_parser *p, int64_t line, kjt_error *err)
{
    if (kjti_json_num_keys(&p->tree) > KEPT_KEYS || p->tree.texts.size > KEPT_KEY_BYTES)
        kjti_json_keys_free(&p->tree);
    for (int64_t i = 0; i < p->columns->num_read; i++)
        p->texts[p->columns->read[i]] = EMPTY;
    p->row_object = ++p->num_objects;
    p->items.size = p->scattered.size = 0;
    p->has_cells = false;
    p->line = line;
    p->status = KJT_OK;
    p->err = err;
}

static void make_cells_of_texts(kjti_json_parser *p)
{
    for (int64_t i = 0; i < p->columns->num_read; i++) {
        const int64_t column = p->columns->read[i];
        if (p->marks[column].spoilt == p->row_object)
            p->cells[column] = kjti_value_cell(kjti_text_value(EMPTY));
        else if (p->marks[column].has_cell != p->row_object)
            p->cells[column] = kjti_value_cell(kjti_text_value(p->texts[column]));
    }
}

kjt_status kjti_json_parse_row(kjti_json_parser *parser, const kjti_line *line, kjti_row *row, kjt_error *err)
{
    if (!parser->texts)
        KJTI_TRY(prepare(parser, err));
    begin_row(parser, line->number, err);
    const place top = {.object = parser->row_object, .first_object = parser->row_object};
    char *at = kjti_json_skip_space(line->text);
    at = *at == '{' ? take_object(parser, at, KJTI_JSON_ROW, top)
                    : kjti_json_fail(
                          &parser->scanner, at,
                          "a row of JSON lines must be an object (for another format, give --input-format)");
    if (at && *at != '\n')
        at = kjti_json_fail(&parser->scanner, at, "text follows the row's object");
    if (!at)
        return parser->status != KJT_OK ? parser->status : kjti_json_refuse(&parser->scanner, line, err);
    row->count = parser->columns->count;
    if (parser->has_cells) {
        make_cells_of_texts(parser);
        row->cells = parser->cells;
    } else {
        row->texts = parser->texts;
    }
    return KJT_OK;
}
