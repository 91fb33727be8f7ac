#include "rows/request/words.h"

static const kjti_word NOTHING = {-1, -1, -1};

/* The spec's own name for one of the layout's columns, or NULL for a column of weights. */
static const char *own_name(const kjti_layout *layout, int64_t column)
{
    const kjt_spec *spec = layout->spec;
    const int64_t number = column - kjti_first_number(layout);
    if (number < 0)
        return column < spec->num_features ? spec->features[column].name : NULL;
    if (number >= layout->num_numbers)
        return kjt_spec_join_name(spec, number - layout->num_numbers);
    return number < spec->num_dense ? spec->dense[number].name : spec->labels[number - spec->num_dense].name;
}

static kjti_word *word_for(const kjti_words *words, const char *name)
{
    return &words->words[kjti_name_index_first(&words->index, name)];
}

/* The first num_named names are those of columns. */
static kjt_status link_readers(kjti_words *words, int64_t num_named, kjt_error *err)
{
    const kjti_layout *layout = &words->layout;
    for (int64_t i = layout->num_columns - 1; i >= 0; i--) {
        kjti_word *word = layout->columns[i].name ? word_for(words, layout->columns[i].name) : NULL;
        words->next_reader[i] = word ? word->first_reader : -1;
        if (word)
            word->first_reader = i;
    }
    kjti_span *distinct = kjti_arena_alloc(&words->arena, num_named, sizeof *distinct, err);
    if (!distinct)
        return KJT_ERR_NO_MEMORY;
    int64_t count = 0;
    for (int64_t i = 0; i < num_named; i++)
        if (words->words[i].first_reader >= 0)
            distinct[count++] = kjti_span_of(words->names[i]);
    return kjti_header_fill(&words->columns, distinct, count, err);
}

static kjt_status find_readers(kjti_words *words, const char *name, int64_t *first_reader, kjt_error *err)
{
    int64_t position = KJTI_MISSING;
    KJTI_TRY(kjti_header_find(&words->columns, name, &position, err));
    *first_reader = position >= 0 ? word_for(words, words->columns.given[position].data)->first_reader : -1;
    return KJT_OK;
}

static uint64_t joins_on(const kjt_spec *spec, kjti_column column)
{
    uint64_t joins = 0;
    for (int64_t j = 0; j < spec->num_joins; j++)
        joins |= (uint64_t)kjti_same_column(spec->joins[j].on, column) << j;
    return joins;
}

static uint64_t joins_among(const kjti_words *words, int64_t first_reader)
{
    uint64_t joins = 0;
    for (int64_t r = first_reader; r >= 0; r = words->next_reader[r])
        if (r >= kjti_key_of(&words->layout, 0) && r < kjti_exploded_column(&words->layout))
            joins |= UINT64_C(1) << (r - kjti_key_of(&words->layout, 0));
    return joins;
}

static kjt_status add_own_name(kjti_words *words, int64_t column, kjt_error *err)
{
    const kjti_layout *layout = &words->layout;
    const char *name = own_name(layout, column);
    kjti_word *word = word_for(words, name);
    if (word->first_reader < 0)
        KJTI_TRY(find_readers(words, name, &word->first_reader, err));
    if (column >= kjti_first_number(layout) + layout->spec->num_dense)
        return KJT_OK;
    const kjti_feature_spec *feature =
        column < kjti_first_number(layout) ? &layout->spec->features[column] : NULL;
    if (feature && feature->origin < KJTI_OF_JOIN && !feature->is_range)
        word->joins_of_feature = joins_on(layout->spec, feature->column);
    *(column < kjti_first_number(layout) ? &word->feature : &word->number) = column;
    const char *read = layout->columns[column].name;
    word->is_ambiguous |=
        read && word->first_reader >= 0 && word_for(words, read)->first_reader != word->first_reader;
    return KJT_OK;
}

/* A request may give a side table's column, unless the log has one of that name. It cannot give those of a
 * range, since the spec does not name them all. */
static kjt_status name_side_columns(kjti_words *words, kjt_error *err)
{
    kjti_layout *layout = &words->layout;
    const kjt_spec *spec = layout->spec;
    int64_t count = 0;
    for (int64_t k = 0; k < spec->num_features; k++)
        if (spec->features[k].is_range)
            layout->columns[k] = layout->columns[kjti_last_of(layout, k)] = KJTI_NO_COLUMN;
    for (int64_t i = 0; i < layout->num_columns; i++)
        if (layout->columns[i].name)
            words->names[count++] = layout->columns[i].name;
    kjti_name_index in_log = {0};
    const kjt_status status = kjti_name_index_init(&in_log, words->names, count, err);
    for (int64_t i = 0; status == KJT_OK && i < kjti_first_number(layout) + spec->num_dense; i++) {
        const kjti_feature_spec *feature =
            i < kjti_first_number(layout) ? &spec->features[i % spec->num_features] : NULL;
        const kjti_column column = !feature ? spec->dense[i - kjti_first_number(layout)].column
                                   : i < spec->num_features ? feature->column
                                                            : feature->weight_column;
        if (column.name && !(feature && feature->is_range) && kjti_name_index_first(&in_log, column.name) < 0)
            layout->columns[i] = column;
    }
    kjti_name_index_free(&in_log);
    return status;
}

/* A join's name stands for its key, unless something else has that name. */
static void link_joins(kjti_words *words, int64_t num_words)
{
    const kjt_spec *spec = words->layout.spec;
    for (int64_t i = 0; i < num_words; i++)
        words->words[i].joins = joins_among(words, words->words[i].first_reader);
    for (int64_t j = 0; j < spec->num_joins; j++) {
        kjti_word *word = word_for(words, spec->joins[j].name);
        if (word->feature < 0 && word->number < 0 && word->first_reader < 0)
            word->joins |= UINT64_C(1) << j;
    }
}

kjt_status kjti_words_init(kjti_words *words, const kjt_spec *spec, kjt_error *err)
{
    const kjti_layout *layout = &words->layout;
    KJTI_TRY(kjti_layout_init(&words->layout, spec, KJT_READ_DENSE | KJT_READ_LABELS, err));
    words->next_reader =
        kjti_arena_alloc(&words->arena, layout->num_columns, sizeof *words->next_reader, err);
    words->names = kjti_arena_alloc(&words->arena, 2 * layout->num_columns, sizeof *words->names, err);
    words->words = kjti_arena_alloc(&words->arena, 2 * layout->num_columns, sizeof *words->words, err);
    if (!words->next_reader || !words->names || !words->words)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(name_side_columns(words, err));

    int64_t count = 0;
    for (int64_t i = 0; i < layout->num_columns; i++)
        if (layout->columns[i].name)
            words->names[count++] = layout->columns[i].name;
    const int64_t num_named = count;
    for (int64_t i = 0; i < layout->num_columns; i++)
        if (own_name(layout, i))
            words->names[count++] = own_name(layout, i);
    for (int64_t i = 0; i < count; i++)
        words->words[i] = NOTHING;
    KJTI_TRY(kjti_name_index_init(&words->index, words->names, count, err));
    KJTI_TRY(link_readers(words, num_named, err));
    for (int64_t i = 0; i < layout->num_columns; i++)
        if (own_name(layout, i))
            KJTI_TRY(add_own_name(words, i, err));
    link_joins(words, count);
    return KJT_OK;
}

void kjti_words_free(kjti_words *words)
{
    kjti_header_free(&words->columns);
    kjti_name_index_free(&words->index);
    kjti_arena_free(&words->arena);
    kjti_layout_free(&words->layout);
}

kjt_status kjti_words_find(kjti_words *words, const char *name, kjti_word *word, kjt_error *err)
{
    const int64_t exact = kjti_name_index_first(&words->index, name);
    *word = exact >= 0 ? words->words[exact] : NOTHING;
    if (exact >= 0)
        return KJT_OK;
    KJTI_TRY(find_readers(words, name, &word->first_reader, err));
    if (word->first_reader < 0)
        return kjti_fail(err, KJT_ERR_NOT_FOUND,
                         "the spec has no feature or dense column of that name, and reads no such column");
    word->joins = joins_among(words, word->first_reader);
    return KJT_OK;
}
