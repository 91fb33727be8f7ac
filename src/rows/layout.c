#include "rows/layout.h"

#include "core/hash.h"

static int64_t without_labels(const kjt_spec *spec, int64_t position)
{
    int64_t before = 0;
    for (const kjti_number_spec *label = spec->labels; label < spec->labels + spec->num_labels; label++)
        before += !label->column.name && label->origin == KJTI_OF_ROW && label->column.position < position;
    return position - before;
}

static kjti_column in_row(kjti_column column, kjti_origin_of origin)
{
    return origin >= KJTI_OF_JOIN ? KJTI_NO_COLUMN : column;
}

/* Of those that are read: first the dense columns, and then the labels. */
static const kjti_number_spec *number_at(const kjti_layout *layout, int64_t index)
{
    const kjt_spec *spec = layout->spec;
    const int64_t num_dense = layout->flags & KJT_READ_DENSE ? spec->num_dense : 0;
    return index < num_dense ? &spec->dense[index] : &spec->labels[index - num_dense];
}

static void list_columns(const kjti_layout *layout)
{
    const kjt_spec *spec = layout->spec;
    kjti_column *columns = layout->columns;
    for (int64_t k = 0; k < spec->num_features; k++) {
        const kjti_feature_spec *feature = &spec->features[k];
        columns[k] = in_row(feature->column, feature->origin);
        columns[kjti_weights_of(layout, k)] = in_row(feature->weight_column, feature->origin);
        columns[kjti_last_of(layout, k)] = in_row(feature->last_column, feature->origin);
    }
    for (int64_t n = 0; n < layout->num_numbers; n++) {
        const kjti_number_spec *number = number_at(layout, n);
        columns[kjti_first_number(layout) + n] = in_row(number->column, number->origin);
    }
    for (int64_t j = 0; j < spec->num_joins; j++)
        columns[kjti_key_of(layout, j)] = spec->joins[j].on;
    columns[kjti_exploded_column(layout)] = spec->explode.column;
}

kjt_status kjti_layout_init(kjti_layout *layout, const kjt_spec *spec, uint64_t flags, kjt_error *err)
{
    const int64_t num_dense = flags & KJT_READ_DENSE ? spec->num_dense : 0;
    const int64_t num_labels = flags & KJT_READ_LABELS ? spec->num_labels : 0;
    *layout =
        (kjti_layout){spec, flags, .num_numbers = num_dense + num_labels, .decimal = '.', .row_noun = "line"};
    if (flags & KJT_READ_UNLABELED && num_labels > 0)
        return kjti_fail(err, KJT_ERR_INVALID, "labels cannot be read from a file that is --unlabeled");
    layout->num_columns = kjti_last_of(layout, spec->num_features);
    layout->columns = kjti_alloc(layout->num_columns, sizeof *layout->columns, err);
    layout->positions = kjti_alloc(layout->num_columns, sizeof *layout->positions, err);
    if (!layout->columns || !layout->positions)
        return KJT_ERR_NO_MEMORY;
    list_columns(layout);
    for (int64_t i = 0; i < layout->num_columns; i++) {
        const int64_t position = layout->columns[i].position;
        layout->positions[i] = flags & KJT_READ_UNLABELED ? without_labels(spec, position) : position;
    }
    return KJT_OK;
}

void kjti_layout_free(kjti_layout *layout)
{
    kjt_free(layout->positions);
    kjt_free(layout->columns);
}

/* ---- Placing ---- */

static kjt_status find(kjti_header *header, const char *name, const char *place, int64_t *position,
                       kjt_error *err)
{
    if (!name && *position >= header->count)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "the spec reads column %" PRId64 " (from 0), but %s has %" PRId64 " columns",
                         *position, place, header->count);
    if (!name)
        return KJT_OK;
    KJTI_TRY(kjti_header_find(header, name, position, err));
    return *position < 0 ? kjti_header_refuse(header, name, *position, place, "", err) : KJT_OK;
}

kjt_status kjti_layout_place(kjti_layout *layout, const char *const *names, int64_t count, const char *place,
                             kjt_error *err)
{
    kjti_span *spans = kjti_alloc(count, sizeof *spans, err);
    for (int64_t i = 0; spans && i < count; i++)
        spans[i] = kjti_span_of(names[i]);
    kjti_header header = {0};
    kjt_status status = spans ? kjti_header_fill(&header, spans, count, err) : KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; status == KJT_OK && i < layout->num_columns; i++)
        status = find(&header, layout->columns[i].name, place, &layout->positions[i], err);
    if (status == KJT_OK)
        kjti_layout_note_order(layout, &header);
    kjti_header_free(&header);
    kjt_free(spans);
    layout->names = names;
    layout->num_names = count;
    return status == KJT_OK ? kjti_layout_check(layout, err) : status;
}

/* ---- Once placed ---- */

static kjt_status check_reader(const kjti_layout *layout, int64_t column, bool reads_item, const char *name,
                               kjt_error *err)
{
    const int64_t exploded = layout->positions[kjti_exploded_column(layout)];
    const int64_t first = layout->positions[column];
    if (first < 0 || exploded < first || exploded >= kjti_end_of_column(layout, column, INT64_MAX))
        return KJT_OK;
    if (column < layout->spec->num_features && layout->spec->features[column].is_range)
        return kjti_fail(err, KJT_ERR_FORMAT, "the \"columns\" of '%s' include that of \"explode\"", name);
    if (!reads_item)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "'%s' reads the column of \"explode\", so it must name it in the same way", name);
    return KJT_OK;
}

kjt_status kjti_layout_check(const kjti_layout *layout, kjt_error *err)
{
    const kjt_spec *spec = layout->spec;
    for (int64_t k = 0; k < spec->num_features; k++) {
        const int64_t last = layout->positions[kjti_last_of(layout, k)];
        if (last >= 0 && last < layout->positions[k])
            return kjti_fail(err, KJT_ERR_FORMAT,
                             "feature '%s': its \"last\" column comes before its \"first\"",
                             spec->features[k].name);
        KJTI_TRY(
            check_reader(layout, k, spec->features[k].origin == KJTI_OF_ITEM, spec->features[k].name, err));
    }
    for (int64_t n = 0; n < layout->num_numbers; n++) {
        const kjti_number_spec *number = number_at(layout, n);
        KJTI_TRY(check_reader(layout, kjti_first_number(layout) + n, number->origin == KJTI_OF_ITEM,
                              number->name, err));
    }
    for (int64_t j = 0; j < spec->num_joins; j++)
        KJTI_TRY(
            check_reader(layout, kjti_key_of(layout, j), spec->joins[j].on_item, spec->joins[j].name, err));
    return KJT_OK;
}

static bool reads_rest(const kjti_layout *layout, int64_t feature)
{
    return layout->spec->features[feature].is_range && layout->positions[feature] >= 0 &&
           !kjti_has_column(layout->columns[kjti_last_of(layout, feature)]);
}

void kjti_layout_note_order(kjti_layout *layout, const kjti_header *header)
{
    const char *const *folded = (const char *const *)header->names.data;
    layout->order = 1;
    for (int64_t i = 0; i < layout->num_columns; i++) {
        const int64_t first = layout->positions[i];
        int64_t end = kjti_end_of_column(layout, i, header->count);
        /* The rest of a row may be longer in another part. */
        if (i < layout->spec->num_features && reads_rest(layout, i))
            end = kjti_min(first + 1, end);
        for (int64_t position = first + (layout->columns[i].name != NULL); first >= 0 && position < end;
             position++)
            layout->order = kjti_hash(folded[position], (int64_t)strlen(folded[position]), layout->order);
    }
}

void kjti_layout_mark_read(const kjti_layout *layout, bool *is_read, int64_t count)
{
    memset(is_read, layout->reads_all, (size_t)count);
    for (int64_t i = 0; i < layout->num_columns; i++) {
        const int64_t first = layout->positions[i];
        const int64_t end = kjti_end_of_column(layout, i, count);
        for (int64_t position = first; position >= 0 && position < end; position++)
            is_read[position] = true;
    }
}

int64_t kjti_layout_least_width(const kjti_layout *layout)
{
    bool has_rest = false;
    int64_t width = 0;
    for (int64_t i = 0; i < layout->num_columns; i++) {
        const bool is_rest = i < layout->spec->num_features && reads_rest(layout, i);
        has_rest |= is_rest;
        width = kjti_max(width, layout->positions[i] + !is_rest);
    }
    return has_rest ? width : -1;
}
