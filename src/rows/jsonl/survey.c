#include "rows/jsonl/survey.h"

#include "core/names.h"
#include "rows/jsonl/keys.h"
#include "rows/jsonl/scanner.h"

enum {
    SURVEYED_ROWS = 1000,
    SURVEYED_KEYS = 65536,
};

typedef struct surveyor {
    kjti_line line;
    kjti_json_scanner scanner;
    kjti_json_keys tree;
    kjt_status status;
    kjt_error *err;
} surveyor;

/* ---- Other kinds of JSON ---- */

static kjt_status take_filled_line(surveyor *s, kjti_cursor *cursor)
{
    do
        KJTI_TRY(kjti_take_line(cursor, &s->line, s->err));
    while (s->line.text && *kjti_json_skip_space(s->line.text) == '\n');
    return KJT_OK;
}

static const char *skip_white(const char *at, const char *end)
{
    while (at < end && (kjti_is_blank(*at) || *at == '\n' || *at == '\r'))
        at++;
    return at;
}

/* An array is often one line, which may be past the limit, so this looks only at how it begins. */
static kjt_status refuse_array(kjti_cursor cursor, kjt_error *err)
{
    const char *first = skip_white(cursor.next, cursor.end);
    const char *second = first < cursor.end && *first == '[' ? skip_white(first + 1, cursor.end) : cursor.end;
    if (second < cursor.end && (*second == '{' || *second == '[' || *second == ']'))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "this is one JSON array, not JSON lines; put one object on each line, as "
                         "jq -c '.[]' does, or pandas with to_json(orient=\"records\", lines=True)");
    return KJT_OK;
}

static kjt_status refuse_indented(surveyor *s, kjti_cursor cursor)
{
    KJTI_TRY(take_filled_line(s, &cursor));
    if (!s->line.text)
        return KJT_OK;
    const kjti_span first = kjti_trim((kjti_span){s->line.text, s->line.size});
    const char last = first.data[first.size - 1];
    if (first.data[0] != '{' || (last != '{' && last != '[' && last != ','))
        return KJT_OK;
    KJTI_TRY(take_filled_line(s, &cursor));
    if (s->line.text && *s->line.text != '{')
        return kjti_fail(s->err, KJT_ERR_FORMAT,
                         "this JSON spreads an object over several lines; put one object on each line, as "
                         "jq -c . does");
    return KJT_OK;
}

/* ---- Keys ---- */

// NOLINTNEXTLINE(misc-no-recursion): no deeper than KJTI_MAX_JSON_DEPTH
static char *note_value(surveyor *s, char *at, int32_t key, int depth)
{
    if (kjti_json_is_scalar(at)) {
        kjti_json_scalar scalar;
        if ((at = kjti_json_take_scalar(&s->scanner, at, &scalar)))
            kjti_json_key_at(&s->tree, key)->has_value |= scalar.kind != KJTI_JSON_NULL;
        return at;
    }
    const char close = *at == '{' ? '}' : ']';
    if (close == '}' && key != KJTI_JSON_ROW)
        kjti_json_key_at(&s->tree, key)->has_members = true;
    bool more = false;
    for (at = kjti_json_enter(&s->scanner, at, depth, &more); at && more;
         at = kjti_json_go_on(&s->scanner, at, close, &more)) {
        int32_t inner = key;
        if (close == '}') {
            kjti_span text;
            if (kjti_json_num_keys(&s->tree) == SURVEYED_KEYS ||
                !(at = kjti_json_take_key(&s->scanner, at, &text)))
                return NULL;
            if ((inner = kjti_json_find_key(&s->tree, key, text, s->err)) < 0) {
                s->status = KJT_ERR_NO_MEMORY;
                return NULL;
            }
        }
        at = note_value(s, at, inner, depth + 1);
    }
    return at;
}

/* A broken row gives the keys before its fault. Reading will report it. */
static kjt_status note_rows(surveyor *s, kjti_cursor cursor, kjti_json_survey *survey)
{
    for (int64_t i = 0; i < SURVEYED_ROWS && s->status == KJT_OK; i++) {
        const kjt_status status = take_filled_line(s, &cursor);
        if (status == KJT_ERR_LIMIT)
            break;
        KJTI_TRY(status);
        if (!s->line.text) {
            survey->is_whole = cursor.final && kjti_json_num_keys(&s->tree) < SURVEYED_KEYS;
            break;
        }
        char *at = kjti_json_skip_space(s->line.text);
        if (*at == '{')
            survey->num_rows += note_value(s, at, KJTI_JSON_ROW, 0) != NULL;
    }
    return s->status;
}

/* The key "a.b" and the key "b" inside "a" have one path. */
static kjt_status drop_repeats(kjti_buffer *paths, kjt_error *err)
{
    const char **names = (const char **)paths->data;
    const int64_t count = paths->size / (int64_t)sizeof *names;
    const char **copy = kjti_alloc(count, sizeof *copy, err);
    if (!copy)
        return KJT_ERR_NO_MEMORY;
    kjti_copy(copy, names, paths->size);
    kjti_name_index index = {0};
    const kjt_status status = kjti_name_index_init(&index, copy, count, err);
    paths->size = 0;
    for (int64_t i = 0; status == KJT_OK && i < count; i++)
        if (kjti_name_index_first(&index, copy[i]) == i)
            kjti_buffer_put(paths, &copy[i], sizeof *copy);
    kjti_name_index_free(&index);
    kjt_free(copy);
    return status;
}

static kjt_status list_paths(const kjti_json_keys *tree, kjti_arena *arena, kjti_buffer *paths,
                             kjt_error *err)
{
    for (int32_t i = 0; i < kjti_json_num_keys(tree); i++) {
        const kjti_json_key *key = kjti_json_key_at(tree, i);
        char room[KJT_MAX_NAME + 1];
        const char *path = kjti_json_path(tree, i, room);
        if (!path || (key->has_members && !key->has_value))
            continue;
        if (!(path = kjti_arena_join(arena, path, "", "", err)))
            return KJT_ERR_NO_MEMORY;
        KJTI_TRY(kjti_buffer_append(paths, &path, sizeof path, err));
    }
    return drop_repeats(paths, err);
}

static kjt_status run(surveyor *s, kjti_cursor cursor, kjti_arena *arena, kjti_json_survey *survey)
{
    KJTI_TRY(refuse_array(cursor, s->err));
    KJTI_TRY(refuse_indented(s, cursor));
    KJTI_TRY(note_rows(s, cursor, survey));
    return list_paths(&s->tree, arena, &survey->paths, s->err);
}

kjt_status kjti_survey_json(kjti_cursor cursor, kjti_arena *arena, kjti_json_survey *survey, kjt_error *err)
{
    surveyor s = {.err = err};
    const kjt_status status = run(&s, cursor, arena, survey);
    kjti_json_keys_free(&s.tree);
    kjti_buffer_free(&s.line.room);
    return status;
}
