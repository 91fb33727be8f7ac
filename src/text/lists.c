#include "text/lists.h"

kjti_list kjti_open_list(const kjti_list_syntax *syntax, kjti_span cell)
{
    cell = kjti_trim(cell);
    if (syntax->brackets && cell.size >= 2 && cell.data[0] == '[' && cell.data[cell.size - 1] == ']')
        cell = kjti_trim((kjti_span){cell.data + 1, cell.size - 2});
    return (kjti_list){syntax, cell.size > 0 ? cell : (kjti_span){0}};
}

static const char *find(kjti_span text, kjti_span sought)
{
    if (sought.size == 1)
        return memchr(text.data, sought.data[0], (size_t)text.size);
    return sought.size > 1 ? memmem(text.data, (size_t)text.size, sought.data, (size_t)sought.size) : NULL;
}

/* Takes the text up to the next split. A run of spaces is one split, as in a list that NumPy aligned. */
static kjti_span take_until_split(kjti_list *list)
{
    const kjti_span rest = list->rest;
    const kjti_span split = list->syntax->split;
    const char *stop = find(rest, split);
    if (!stop) {
        list->rest = (kjti_span){0};
        return rest;
    }
    list->rest = (kjti_span){stop + split.size, rest.size - (stop - rest.data) - split.size};
    if (split.size == 1 && split.data[0] == ' ')
        list->rest = kjti_trim(list->rest);
    return (kjti_span){rest.data, stop - rest.data};
}

kjt_status kjti_take_item(kjti_list *list, kjti_span *item, kjt_error *err)
{
    const kjti_span rest = list->syntax->brackets ? kjti_trim(list->rest) : (kjti_span){0};
    if (rest.size == 0 || (rest.data[0] != '\'' && rest.data[0] != '"')) {
        *item = take_until_split(list);
        return KJT_OK;
    }
    const char *close = memchr(rest.data + 1, rest.data[0], (size_t)rest.size - 1);
    if (close) {
        *item = (kjti_span){rest.data + 1, close - rest.data - 1};
        list->rest = (kjti_span){close + 1, rest.size - item->size - 2};
    }
    if (!close || memchr(item->data, '\\', (size_t)item->size) || kjti_trim(take_until_split(list)).size > 0)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the list item at %.*s is not one quoted string without backslash escapes",
                         KJTI_QUOTED(rest));
    return KJT_OK;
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
