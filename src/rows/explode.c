#include "rows/explode.h"

kjt_status kjti_explode(kjti_exploder *exploder, const kjti_layout *layout, const kjti_row *row,
                        kjt_error *err)
{
    const int64_t position = layout->positions[kjti_exploded_column(layout)];
    const int64_t count = kjti_max(row->count, position + 1);
    kjti_cell *cells = kjti_buffer_reuse(&exploder->cells, count, sizeof *cells, err);
    if (!cells)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++)
        cells[i] = kjti_cell_at(row, i);
    exploder->row =
        (kjti_row){KJTI_SAMPLE_ROW, NULL, cells, count, row->line, .item_label = &exploder->label};
    exploder->items = (kjti_items){cells[position]};
    if (kjti_is_text_cell(&cells[position]))
        exploder->items.written = kjti_open_list(&layout->spec->explode.list, cells[position].value.text);
    return KJT_OK;
}

static bool has_more(const kjti_items *items)
{
    return kjti_is_text_cell(&items->cell) ? items->written.rest.data != NULL
                                           : items->next < kjti_count_items(&items->cell);
}

static kjt_status take_item(kjti_items *items, kjti_value *item, kjt_error *err)
{
    *item = (kjti_value){KJTI_TEXT};
    KJTI_TRY(kjti_is_text_cell(&items->cell) ? kjti_take_item(&items->written, &item->text, err)
                                             : kjti_read_item(&items->cell, items->next++, item, err));
    if (item->kind == KJTI_TEXT && (item->text = kjti_trim(item->text)).size == 0)
        item->kind = KJTI_NO_VALUE;
    return KJT_OK;
}

static kjti_value cut_label(kjti_span *item, kjti_span separator)
{
    kjti_span label;
    if (!kjti_cut_weight(item, separator, &label))
        return (kjti_value){KJTI_NO_VALUE};
    /* In N5--1, the second dash is a sign. */
    if (kjti_span_equal(separator, kjti_span_of("-")) && item->size > 0 &&
        item->data[item->size - 1] == '-') {
        label = (kjti_span){item->data + item->size, label.data + label.size - (item->data + item->size)};
        item->size--;
    }
    return kjti_text_value(label);
}

kjt_status kjti_next_item(kjti_exploder *exploder, const kjti_layout *layout, bool *found, kjt_error *err)
{
    kjti_value item = {KJTI_NO_VALUE};
    while (!kjti_has_value(&item) && has_more(&exploder->items)) {
        const kjt_status status = take_item(&exploder->items, &item, err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "%s %" PRId64 ", the column of \"explode\"", layout->row_noun,
                              exploder->row.line);
            return status;
        }
    }
    *found = kjti_has_value(&item);
    const kjti_span separator = layout->spec->explode.label_separator;
    const bool has_label =
        item.kind == KJTI_TEXT && separator.size > 0 && !(layout->flags & KJT_READ_UNLABELED);
    exploder->label = has_label ? kjti_value_cell(cut_label(&item.text, separator)) : (kjti_cell){0};
    ((kjti_cell *)exploder->cells.data)[layout->positions[kjti_exploded_column(layout)]] =
        kjti_value_cell(item);
    return KJT_OK;
}
