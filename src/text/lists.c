#include "text/lists.h"

static const char *find(kjti_span text, kjti_span sought)
{
    if (sought.size == 1)
        return memchr(text.data, sought.data[0], (size_t)text.size);
    return sought.size > 1 ? memmem(text.data, (size_t)text.size, sought.data, (size_t)sought.size) : NULL;
}

static bool has(kjti_span text, char c)
{
    return memchr(text.data, c, (size_t)text.size) != NULL;
}

static bool is_quote(char c)
{
    return c == '\'' || c == '"';
}

static bool is_space(char c)
{
    return kjti_is_blank(c) || c == '\n' || c == '\r';
}

/* Long lists are printed over several lines. */
static kjti_span trim_lines(kjti_span text)
{
    while (text.size > 0 && is_space(text.data[text.size - 1]))
        text.size--;
    while (text.size > 0 && is_space(text.data[0]))
        text = kjti_span_from(text, 1);
    return text;
}

/* ---- Brackets ---- */

static bool unwrap(kjti_span cell, const char *open, char close, kjti_span *inside)
{
    const int64_t size = (int64_t)strlen(open);
    if (cell.size <= size || !kjti_span_starts_with(cell, open) || cell.data[cell.size - 1] != close)
        return false;
    *inside = trim_lines((kjti_span){cell.data + size, cell.size - size - 1});
    return true;
}

/* Tuples, sets and R's vectors share their brackets with plain text, such as "(no genres listed)". */
static bool holds_literals(kjti_span inside, kjti_span split)
{
    if (inside.size == 0 || is_quote(inside.data[0]) || kjti_span_starts_with(inside, "np."))
        return true;
    for (int64_t i = 0; i < inside.size; i++) {
        const char c = inside.data[i];
        if (!kjti_is_digit(c) && !is_space(c) && !has(kjti_span_of("+-.,e"), c))
            return false;
    }
    return find(inside, split) != NULL;
}

kjti_list kjti_open_list(const kjti_list_syntax *syntax, kjti_span cell)
{
    kjti_list list = {syntax, kjti_trim(cell)};
    if (syntax->brackets && list.rest.size > 0) {
        const kjti_span whole = trim_lines(cell);
        kjti_span inside = {0};
        list.printed = unwrap(whole, "[", ']', &inside) ||
                       ((unwrap(whole, "(", ')', &inside) || unwrap(whole, "{", '}', &inside) ||
                         unwrap(whole, "c(", ')', &inside)) &&
                        holds_literals(inside, syntax->split));
        list.unclosed = kjti_span_starts_with(whole, "[") && !has(whole, ']');
        if (list.printed)
            list.rest = inside;
    }
    if (list.rest.size == 0)
        list.rest.data = NULL;
    return list;
}

/* ---- Items ---- */

static const char *find_space(kjti_span text)
{
    for (int64_t i = 0; i < text.size; i++)
        if (text.data[i] != '\t' && is_space(text.data[i]))
            return text.data + i;
    return NULL;
}

/* Takes the text up to the next split. A run of spaces is one split, as in a list that NumPy aligned. */
static kjti_span take_until_split(kjti_list *list)
{
    const kjti_span rest = list->rest;
    const kjti_span split = list->syntax->split;
    const bool by_spaces = split.size == 1 && split.data[0] == ' ';
    const char *stop = by_spaces && list->printed ? find_space(rest) : find(rest, split);
    if (!stop) {
        list->rest = (kjti_span){0};
        return rest;
    }
    list->rest = kjti_span_from(rest, stop - rest.data + split.size);
    if (by_spaces)
        list->rest = kjti_trim(list->rest);
    return (kjti_span){rest.data, stop - rest.data};
}

/* How much of np.int64(5), np.str_('a') or b'a' comes before the value. */
static int64_t size_of_type(kjti_span item)
{
    if (item.size > 1 && (item.data[0] == 'b' || item.data[0] == 'u') && is_quote(item.data[1]))
        return 1;
    if (!kjti_span_starts_with(item, "np."))
        return 0;
    int64_t size = 3;
    while (size < item.size && (kjti_is_digit(item.data[size]) || item.data[size] == '_' ||
                                (item.data[size] >= 'a' && item.data[size] <= 'z')))
        size++;
    if (size == item.size || item.data[size] != '(')
        return 0;
    return size + 1 + kjti_span_starts_with(kjti_span_from(item, size + 1), "b'");
}

/* Takes a value in quotes, or in the brackets of its type. False, with the list as it was, if it is broken.
 */
static bool take_literal(kjti_list *list, int64_t type_size, kjti_span *item)
{
    const kjti_span rest = kjti_span_from(list->rest, type_size);
    const bool quoted = rest.size > 0 && is_quote(rest.data[0]);
    const char *close =
        memchr(rest.data + quoted, quoted ? rest.data[0] : ')', (size_t)kjti_max(rest.size - quoted, 0));
    if (!close)
        return false;
    const kjti_span value = {rest.data + quoted, close - rest.data - quoted};
    kjti_list after = *list;
    after.rest = kjti_span_from(rest, close - rest.data + quoted);
    const kjti_span tail = trim_lines(take_until_split(&after));
    if (has(value, '\\') || !kjti_span_equal(tail, kjti_span_of(type_size > 1 ? ")" : "")))
        return false;
    *list = after;
    *item = value;
    return true;
}

/* NumPy prints a whole float as "12.", and a boolean as "np.True_". */
static kjti_span without_numpy_marks(kjti_span item)
{
    if (kjti_span_equal(item, kjti_span_of("np.True_")) || kjti_span_equal(item, kjti_span_of("np.False_")))
        return (kjti_span){item.data + 3, item.size - 4};
    const int64_t first = kjti_span_starts_with(item, "-");
    int64_t end = first;
    while (end < item.size && kjti_is_digit(item.data[end]))
        end++;
    item.size -= end > first && end + 1 == item.size && item.data[end] == '.';
    return item;
}

static kjt_status refuse_shortened(kjt_error *err)
{
    return kjti_fail(
        err, KJT_ERR_FORMAT,
        "the list was cut short when it was saved; save it in full, for NumPy's arrays by tolist()");
}

kjt_status kjti_take_item(kjti_list *list, kjti_span *item, kjt_error *err)
{
    if (!list->syntax->brackets) {
        *item = take_until_split(list);
        return KJT_OK;
    }
    if (list->unclosed)
        return refuse_shortened(err);
    const kjti_span rest = list->rest = list->printed ? trim_lines(list->rest) : kjti_trim(list->rest);
    const int64_t type_size = list->printed ? size_of_type(rest) : 0;
    const bool quoted = rest.size > 0 && is_quote(rest.data[0]);
    if ((quoted || type_size > 0) && take_literal(list, type_size, item))
        return KJT_OK;
    if (quoted || type_size > 1)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the list item at %.*s is not one quoted string without backslash escapes",
                         KJTI_QUOTED(rest));
    *item = take_until_split(list);
    if (!list->printed)
        return KJT_OK;
    *item = without_numpy_marks(trim_lines(*item));
    return kjti_span_equal(*item, kjti_span_of("...")) || kjti_span_equal(*item, kjti_span_of("…")) ||
                   kjti_span_starts_with(*item, "… ")
               ? refuse_shortened(err)
               : KJT_OK;
}

bool kjti_cut_weight(kjti_span *item, kjti_span separator, kjti_span *weight)
{
    for (int64_t at = item->size - separator.size; at >= 0; at--) {
        if (memcmp(item->data + at, separator.data, (size_t)separator.size) == 0) {
            *weight = (kjti_span){item->data + at + separator.size, item->size - at - separator.size};
            item->size = at;
            return true;
        }
    }
    return false;
}
