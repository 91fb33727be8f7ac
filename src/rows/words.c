#include "rows/words.h"

static const kjti_word NOTHING = {-1, -1, -1};

/* The spec's own name for one of the layout's columns, or NULL for a column of weights. */
static const char *own_name(const kjti_layout *layout, int64_t column)
{
    const kjt_spec *spec = layout->spec;
    const int64_t number = column - kjti_first_number(layout);
    if (number < 0)
        return column < spec->num_features ? spec->features[column].name : NULL;
    if (number >= layout->num_numbers)
        return NULL;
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

static kjt_status add_own_name(kjti_words *words, int64_t column, kjt_error *err)
{
    const kjti_layout *layout = &words->layout;
    const char *name = own_name(layout, column);
    kjti_word *word = word_for(words, name);
    if (word->first_reader < 0)
        KJTI_TRY(find_readers(words, name, &word->first_reader, err));
    if (column >= kjti_first_number(layout) + layout->spec->num_dense)
        return KJT_OK;
    *(column < kjti_first_number(layout) ? &word->feature : &word->number) = column;
    const char *read = layout->columns[column].name;
    word->is_ambiguous |=
        read && word->first_reader >= 0 && word_for(words, read)->first_reader != word->first_reader;
    return KJT_OK;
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
    return KJT_OK;
}
