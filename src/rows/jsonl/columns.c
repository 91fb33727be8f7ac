#include "rows/jsonl/columns.h"

#include "rows/header.h"
#include "text/ids.h"

enum {
    LEAST_SIZE_FOR_A_SLIP = 5,  /* shorter names often differ by one letter on purpose */
    MOST_COMPARISONS = 1 << 20, /* a misspelling that these miss is refused at the file's end */
};

static const char RARE_KEY_ADVICE[] = "; if the key is only rare, give it as null in the first row";

static const char **paths_of(const kjti_json_columns *columns)
{
    return (const char **)columns->survey.paths.data;
}

/* ---- Misspellings ---- */

/* A name in lower case, without punctuation. */
static kjti_span letters_of(kjti_span name, char room[KJT_MAX_NAME])
{
    int64_t size = 0;
    for (int64_t i = 0; i < name.size && size < KJT_MAX_NAME; i++)
        if (!strchr("_-. ", name.data[i]))
            room[size++] =
                (char)(name.data[i] >= 'A' && name.data[i] <= 'Z' ? name.data[i] | 0x20 : name.data[i]);
    return (kjti_span){room, size};
}

/* Whether they are equal but for one letter that is added or changed, or two that are swapped. Names that
 * differ in a digit are a series. */
static bool differ_by_a_slip(kjti_span a, kjti_span b)
{
    const bool long_enough = kjti_max(a.size, b.size) >= LEAST_SIZE_FOR_A_SLIP;
    while (a.size > 0 && b.size > 0 && a.data[0] == b.data[0]) {
        a = kjti_span_from(a, 1);
        b = kjti_span_from(b, 1);
    }
    while (a.size > 0 && b.size > 0 && a.data[a.size - 1] == b.data[b.size - 1]) {
        a.size--;
        b.size--;
    }
    if (a.size + b.size == 0)
        return true;
    if (!long_enough || (a.size > 0 && kjti_is_digit(*a.data)) || (b.size > 0 && kjti_is_digit(*b.data)))
        return false;
    if (a.size == 2 && b.size == 2)
        return a.data[0] == b.data[1] && a.data[1] == b.data[0];
    return a.size <= 1 && b.size <= 1;
}

static kjt_status refuse_near_misses(const kjti_json_columns *columns, kjt_error *err)
{
    char rooms[2][KJT_MAX_NAME];
    const int64_t most_names = kjti_ceil_div(MOST_COMPARISONS, kjti_max(columns->num_surveyed, 1));
    const int64_t end = kjti_min(columns->count, columns->num_surveyed + most_names);
    for (int64_t late = columns->num_surveyed; late < end; late++) {
        const kjti_span sought = letters_of(columns->names[late], rooms[0]);
        for (int64_t i = 0; i < columns->num_surveyed; i++)
            if (!columns->is_read[i] && differ_by_a_slip(sought, letters_of(columns->names[i], rooms[1])))
                return kjti_fail(err, KJT_ERR_FORMAT,
                                 "no column is named '%.100s' in the first rows, but one is named '%.100s'%s",
                                 paths_of(columns)[late], paths_of(columns)[i], RARE_KEY_ADVICE);
    }
    return KJT_OK;
}

kjt_status kjti_json_require_columns(const kjti_json_columns *columns, kjt_error *err)
{
    const kjti_header surveyed = {columns->names, columns->num_surveyed};
    for (int64_t i = columns->num_surveyed; i < columns->count && !columns->layout->is_part; i++)
        if (kjti_json_lacks(columns, i))
            return kjti_header_refuse(&surveyed, paths_of(columns)[i], KJTI_MISSING, "the file",
                                      RARE_KEY_ADVICE, err);
    return KJT_OK;
}

/* ---- Placing ---- */

/* Keeps the first of each among so many names, which wait after the surveyed ones. */
static kjt_status add_distinct(kjti_json_columns *columns, int64_t count, kjti_header *late, kjt_error *err)
{
    const kjti_span *names = columns->names + columns->num_surveyed;
    KJTI_TRY(kjti_header_fill(late, names, count, err));
    for (int64_t i = 0; i < count; i++) {
        if (kjti_name_index_first(&late->index, late->index.names[i]) != i)
            continue;
        KJTI_TRY(kjti_buffer_append(&columns->survey.paths, &names[i].data, sizeof names[i].data, err));
        columns->names[columns->count++] = names[i];
    }
    return KJT_OK;
}

static bool bounds_a_range(const kjti_layout *layout, int64_t column)
{
    return column < layout->spec->num_features ? layout->spec->features[column].is_range
                                               : column >= kjti_last_of(layout, 0);
}

/* Only the first rows can give a column a place in the order. */
static kjt_status add_late_names(kjti_json_columns *columns, kjti_header *surveyed, kjti_header *late,
                                 kjt_error *err)
{
    const kjti_layout *layout = columns->layout;
    const bool has_rows = columns->survey.num_rows > 0;
    int64_t num_late = 0;
    KJTI_TRY(kjti_header_fill(surveyed, columns->names, columns->num_surveyed, err));
    for (int64_t i = 0; i < layout->num_columns; i++) {
        const char *name = layout->columns[i].name;
        int64_t position = layout->positions[i];
        if (!name && position >= columns->num_surveyed)
            return kjti_fail(err, KJT_ERR_FORMAT,
                             "the spec reads column %" PRId64 " (from 0), but the first rows have %" PRId64
                             " keys",
                             position, columns->num_surveyed);
        if (!name)
            continue;
        KJTI_TRY(kjti_header_find(surveyed, name, &position, err));
        if (position != KJTI_MISSING)
            continue;
        if (has_rows && bounds_a_range(layout, i))
            return kjti_header_refuse(surveyed, name, position, "the start of the file", RARE_KEY_ADVICE,
                                      err);
        columns->names[columns->num_surveyed + num_late++] = kjti_span_of(name);
    }
    return num_late > 0 ? add_distinct(columns, num_late, late, err) : KJT_OK;
}

static kjt_status list_names(kjti_json_columns *columns, kjt_error *err)
{
    columns->count = columns->num_surveyed = columns->survey.paths.size / (int64_t)sizeof(const char *);
    columns->names = kjti_arena_alloc(&columns->arena, columns->count + columns->layout->num_columns,
                                      sizeof *columns->names, err);
    if (!columns->names)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < columns->count; i++)
        columns->names[i] = kjti_span_of(paths_of(columns)[i]);
    kjti_header surveyed = {0};
    kjti_header late = {0};
    const kjt_status status = add_late_names(columns, &surveyed, &late, err);
    kjti_header_free(&surveyed);
    kjti_header_free(&late);
    return status;
}

static void mark_hex(kjti_json_columns *columns)
{
    const kjti_layout *layout = columns->layout;
    for (int64_t k = 0; k < layout->spec->num_features; k++) {
        const kjti_feature_spec *feature = &layout->spec->features[k];
        const int64_t first = layout->positions[k];
        const int64_t last = feature->is_range ? layout->positions[kjti_last_of(layout, k)] : first;
        if (feature->ids.kind == KJTI_IDS_HEX && first >= 0)
            for (int64_t i = first; i <= (last < 0 ? columns->count - 1 : last); i++)
                columns->is_hex[i] = true;
    }
}

static kjt_status mark_uses(kjti_json_columns *columns, kjt_error *err)
{
    const int64_t count = columns->count;
    if (!(columns->is_read = kjti_arena_alloc(&columns->arena, count, sizeof(bool), err)) ||
        !(columns->is_hex = kjti_arena_zeroed(&columns->arena, count, sizeof(bool), err)) ||
        !(columns->has_come = kjti_arena_zeroed(&columns->arena, count, sizeof(atomic_bool), err)) ||
        !(columns->read = kjti_arena_alloc(&columns->arena, count, sizeof(int64_t), err)))
        return KJT_ERR_NO_MEMORY;
    kjti_layout_mark_read(columns->layout, columns->is_read, count);
    for (int64_t i = 0; i < count; i++)
        if (columns->is_read[i])
            columns->read[columns->num_read++] = i;
    mark_hex(columns);
    columns->reads_rest = kjti_layout_least_width(columns->layout) >= 0;
    return KJT_OK;
}

kjt_status kjti_json_columns_init(kjti_json_columns *columns, const kjti_opening *opening, kjt_error *err)
{
    const kjti_json_survey *survey = &columns->survey;
    columns->layout = opening->layout;
    KJTI_TRY(kjti_survey_json(opening->window->cursor, &columns->arena, &columns->survey, err));
    if (survey->num_rows == 0 && opening->window->paused)
        return kjti_fail(err, KJT_ERR_FORMAT, "no row has come yet");
    /* With no row that could be read, there is nothing to hold against the spec. */
    if (survey->num_rows == 0 && survey->is_whole)
        return KJT_OK;
    KJTI_TRY(list_names(columns, err));
    KJTI_TRY(kjti_layout_place(opening->layout, paths_of(columns), columns->count, "the first rows", err));
    KJTI_TRY(mark_uses(columns, err));
    KJTI_TRY(refuse_near_misses(columns, err));
    return survey->is_whole ? kjti_json_require_columns(columns, err) : KJT_OK;
}

void kjti_json_columns_free(kjti_json_columns *columns)
{
    kjti_buffer_free(&columns->survey.paths);
    kjti_arena_free(&columns->arena);
}
