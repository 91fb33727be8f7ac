#include "rows/arrow/fields.h"

enum {
    MAX_DEPTH = 16 /* of structs around a field that has a name */
};

/* ---- Listing ---- */

static bool is_struct(const struct ArrowSchema *schema)
{
    return schema->format && strcmp(schema->format, "+s") == 0;
}

typedef struct listing {
    kjti_buffer names;
    kjti_buffer paths;
    kjti_buffer schemas;
} listing;

/* The buffers move as they grow. */
static void point_at(kjti_arrow_fields *fields, const listing *found)
{
    fields->names = (const char **)found->names.data;
    fields->paths = (kjti_arrow_path *)found->paths.data;
    fields->count = found->paths.size / (int64_t)sizeof *fields->paths;
}

static kjt_status list_children(kjti_arrow_fields *fields, listing *found, const struct ArrowSchema *schema,
                                int64_t parent, kjt_error *err)
{
    const char **names = NULL;
    int64_t count = 0;
    KJTI_TRY(kjti_arrow_names(schema, &names, &count, err));
    if (!kjti_arena_adopt(&fields->arena, names, err))
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(kjti_check_count(fields->count + count, KJT_MAX_KEYS, "the number of Arrow fields", err));
    for (int64_t at = 0; at < count; at++) {
        const struct ArrowSchema *child = is_struct(schema) ? schema->children[at] : schema;
        if (parent >= 0)
            names[at] = kjti_arena_join(&fields->arena, fields->names[parent], ".", names[at], err);
        if (!names[at])
            return KJT_ERR_NO_MEMORY;
        KJTI_TRY(kjti_buffer_append(&found->schemas, &child, sizeof child, err));
        KJTI_TRY(
            kjti_buffer_append(&found->paths, &(kjti_arrow_path){parent, at}, sizeof(kjti_arrow_path), err));
    }
    KJTI_TRY(kjti_buffer_append(&found->names, names, count * (int64_t)sizeof *names, err));
    point_at(fields, found);
    return KJT_OK;
}

static kjt_status list_inner_fields(kjti_arrow_fields *fields, listing *found, kjt_error *err)
{
    for (int64_t depth = 0, i = 0; depth < MAX_DEPTH; depth++)
        for (const int64_t end = fields->count; i < end; i++) {
            const struct ArrowSchema *schema = ((const struct ArrowSchema **)found->schemas.data)[i];
            if (is_struct(schema))
                KJTI_TRY(list_children(fields, found, schema, i, err));
        }
    return KJT_OK;
}

static kjt_status keep_listing(kjti_arrow_fields *fields, const listing *found, kjt_error *err)
{
    kjti_arena *arena = &fields->arena;
    fields->names = kjti_arena_copy(arena, found->names.data, fields->count, sizeof *fields->names, err);
    fields->paths = kjti_arena_copy(arena, found->paths.data, fields->count, sizeof *fields->paths, err);
    fields->is_read = kjti_arena_zeroed(arena, fields->count, sizeof *fields->is_read, err);
    fields->list = kjti_arena_zeroed(arena, fields->count, sizeof *fields->list, err);
    if (!fields->names || !fields->paths || !fields->is_read || !fields->list)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < fields->count; i++)
        fields->list[i].schema = ((const struct ArrowSchema **)found->schemas.data)[i];
    return KJT_OK;
}

static kjt_status list_fields(kjti_arrow_fields *fields, const struct ArrowSchema *schema, bool inner_too,
                              kjt_error *err)
{
    listing found = {0};
    fields->count = 0;
    kjt_status status = list_children(fields, &found, schema, -1, err);
    if (status == KJT_OK && inner_too)
        status = list_inner_fields(fields, &found, err);
    if (status == KJT_OK)
        status = keep_listing(fields, &found, err);
    kjti_buffer_free(&found.schemas);
    kjti_buffer_free(&found.paths);
    kjti_buffer_free(&found.names);
    return status;
}

/* Inner fields have names, but no positions that a spec could give. */
static kjt_status check_positions(const kjti_arrow_fields *fields, const kjti_layout *layout, kjt_error *err)
{
    if (fields->count == 0 || fields->paths[fields->count - 1].parent < 0)
        return KJT_OK;
    if (kjti_layout_least_width(layout) >= 0)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "a spec that reads inside a struct must give each range of columns its \"last\"");
    for (int64_t i = 0; i < layout->num_columns; i++) {
        const int64_t position = layout->positions[i];
        if (!layout->columns[i].name && position >= 0 && fields->paths[position].parent >= 0)
            return kjti_fail(err, KJT_ERR_FORMAT,
                             "the spec reads column %" PRId64 " (from 0), but there are fewer", position);
    }
    return KJT_OK;
}

/* A column that has a dot in its own name wins, so structs are entered only if the columns will not do. */
static kjt_status place_columns(kjti_arrow_fields *fields, const struct ArrowSchema *schema,
                                kjti_layout *layout, const char *place, kjt_error *err)
{
    KJTI_TRY(list_fields(fields, schema, layout->reads_all, err));
    const kjt_status status = kjti_layout_place(layout, fields->names, fields->count, place, err);
    if (status != KJT_ERR_FORMAT)
        return status;
    KJTI_TRY(list_fields(fields, schema, true, err));
    KJTI_TRY(kjti_layout_place(layout, fields->names, fields->count, place, err));
    return check_positions(fields, layout, err);
}

/* ---- Opening ---- */

static kjt_status open_field(kjti_arrow_fields *fields, int64_t index, const struct ArrowSchema *schema,
                             const struct ArrowArray *array, kjt_error *err)
{
    kjti_arrow_field *field = &fields->list[index];
    const kjti_arrow_path path = fields->paths[index];
    if (path.parent >= 0) {
        schema = fields->list[path.parent].schema;
        array = fields->list[path.parent].array;
    }
    if (is_struct(schema) && path.at >= schema->n_children)
        return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' is not in the batches", fields->names[index]);
    if (field->is_passed) {
        KJTI_TRY(kjti_arrow_pass(schema, array, path.at, &field->column, err));
        field->schema = schema->children[path.at];
        field->array = array ? array->children[path.at] : NULL;
    }
    if (!fields->is_read[index])
        return KJT_OK;
    KJTI_TRY(kjti_arrow_open_cells(schema, array, path.at, fields->names[index], &field->column, err));
    if (field->column.vectors.kind)
        return kjti_fail(err, KJT_ERR_FORMAT, "column '%s' holds lists of lists, not ids",
                         fields->names[index]);
    return KJT_OK;
}

kjt_status kjti_arrow_fields_open(kjti_arrow_fields *fields, const struct ArrowSchema *schema,
                                  const struct ArrowArray *batch, kjt_error *err)
{
    for (int64_t i = 0; i < fields->count; i++)
        if (fields->is_read[i] || fields->list[i].is_passed)
            KJTI_TRY(open_field(fields, i, schema, batch, err));
    return KJT_OK;
}

/* ---- Choosing ---- */

static kjt_status choose_field(kjti_arrow_fields *fields, int64_t index, const struct ArrowSchema *schema,
                               bool reads_all, kjt_error *err)
{
    if (!fields->is_read[index]) {
        fields->is_read[index] = reads_all;
        if (reads_all && open_field(fields, index, schema, NULL, NULL) != KJT_OK)
            fields->is_read[index] = false;
        return KJT_OK;
    }
    const kjt_status status = open_field(fields, index, schema, NULL, err);
    const struct ArrowSchema *own = fields->list[index].schema;
    if (status == KJT_ERR_UNSUPPORTED && is_struct(own))
        return kjti_fail(
            err, status,
            "column '%s' is a struct, but not of a value and a 'weight'; name one of its fields, as "
            "in '%s.FIELD'",
            fields->names[index], fields->names[index]);
    return status;
}

kjt_status kjti_arrow_fields_find(kjti_arrow_fields *fields, const struct ArrowSchema *schema,
                                  kjti_layout *layout, const char *place, kjt_error *err)
{
    KJTI_TRY(place_columns(fields, schema, layout, place, err));
    kjti_layout of_spec = *layout;
    of_spec.reads_all = false;
    kjti_layout_mark_read(&of_spec, fields->is_read, fields->count);
    for (int64_t i = 0; i < fields->count; i++)
        KJTI_TRY(choose_field(fields, i, schema, layout->reads_all, err));
    for (int64_t i = fields->count - 1; i >= 0 && fields->paths[i].parent >= 0; i--)
        fields->list[fields->paths[i].parent].is_passed |= fields->is_read[i] || fields->list[i].is_passed;
    return KJT_OK;
}

void kjti_arrow_fields_free(kjti_arrow_fields *fields)
{
    kjti_arena_free(&fields->arena);
}

static bool is_inside_what_is_read(const kjti_arrow_fields *fields, int64_t field)
{
    while (field >= 0 && !fields->is_read[field])
        field = fields->paths[field].parent;
    return field >= 0;
}

void kjti_arrow_fields_narrow(kjti_arrow_fields *fields)
{
    for (int64_t i = 0, num_kept = 0; i < fields->count; i++) {
        if (fields->paths[i].at == 0)
            num_kept = 0;
        fields->paths[i].at = num_kept;
        num_kept += fields->list[i].is_passed || is_inside_what_is_read(fields, i);
    }
}

/* ---- Rows ---- */

kjt_status kjti_arrow_field_row(const kjti_arrow_fields *fields, int64_t field, int64_t *row, kjt_error *err)
{
    int64_t around[MAX_DEPTH];
    int depth = 0;
    while ((field = fields->paths[field].parent) >= 0)
        around[depth++] = field;
    while (depth > 0 && *row >= 0)
        KJTI_TRY(kjti_arrow_find_list(&fields->list[around[--depth]].column, *row, row, err));
    return KJT_OK;
}
