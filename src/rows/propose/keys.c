#include "rows/propose/keys.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "rows/propose/writing.h"
#include "rows/window.h"
#include "spec/spec.h"

enum {
    MOST_CANDIDATES = 6,
    KEYS_AT_ONCE = 1 << 14,
};

/* All of one column of a side file, since one repeated key further on would fail the join. */
typedef struct key_list {
    kjti_buffer hashes; /* int64_t, rising */
    int64_t count;
    int64_t distinct;
} key_list;

typedef struct match {
    kjti_choice *key;
    const kjti_choice *on;
    bool by_name;
    bool many;
    double share; /* of the log's values that the side file has */
    double score;
} match;

/* ---- A side file's keys ---- */

static int compare_hashes(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static kjt_status read_batches(kjt_reader *reader, key_list *keys, kjt_error *err)
{
    for (;;) {
        kjt_tensor *batch = NULL;
        KJTI_TRY(kjt_reader_next(reader, KEYS_AT_ONCE, &batch, err));
        if (!batch)
            return KJT_OK;
        const kjt_array hashes = kjt_tensor_at(batch, 0).values;
        const int64_t count = hashes.count;
        const kjt_status status =
            kjti_buffer_append(&keys->hashes, hashes.data, count * (int64_t)sizeof(int64_t), err);
        kjt_tensor_free(batch);
        KJTI_TRY(status);
        keys->count += count;
    }
}

static kjt_status read_keys(const kjti_survey *side, const kjti_choice *column, key_list *keys,
                            kjt_error *err)
{
    const kjt_file_desc file = {sizeof file, side->excerpt.file.path,
                                .num_threads = side->excerpt.file.num_threads,
                                .flags = side->excerpt.num_short_rows > 0 ? KJT_READ_PAD_SHORT_ROWS : 0};
    kjt_spec *spec = NULL;
    kjt_reader *reader = NULL;
    keys->hashes.size = keys->count = keys->distinct = 0;
    kjt_status status = kjti_spec_of_key(side, column, &spec, err);
    if (status == KJT_OK)
        status = kjt_reader_open(spec, &file, &reader, err);
    if (status == KJT_OK)
        status = read_batches(reader, keys, err);
    kjt_reader_free(reader);
    kjt_spec_free(spec);
    int64_t *hashes = (int64_t *)keys->hashes.data;
    if (keys->count > 0)
        qsort(hashes, (size_t)keys->count, sizeof *hashes, compare_hashes);
    for (int64_t i = 0; i < keys->count; i++)
        keys->distinct += i == 0 || hashes[i] != hashes[i - 1];
    return status;
}

/* ---- Comparing ---- */

static bool may_be_key(const kjti_choice *c)
{
    const kjti_profile *values = &c->tokens;
    return (c->role == KJTI_AS_IMPRESSION || (c->role != KJTI_AS_LABEL && !kjti_is_list(c))) &&
           values->count > 0 && !values->bad_text.data && !c->heading->is_rounded && !c->holds_objects &&
           (!kjti_all_numbers(values) || kjti_all_integers(values) || c->hints & KJTI_SAYS_ID);
}

/* The id of movies.csv is the log's movie_id. */
static bool agree_by_name(const kjti_survey *side, const kjti_choice *key, const kjti_choice *on)
{
    if (!key->heading->by_name || !on->heading->by_name)
        return false;
    if (!kjti_names_agree(key->heading->name, "id"))
        return kjti_names_agree(key->heading->name, on->heading->name);
    char singular[sizeof side->name];
    (void)snprintf(singular, sizeof singular, "%.*s", (int)strlen(side->name) - 1, side->name);
    return kjti_names_agree(side->name, on->heading->name) || kjti_names_agree(singular, on->heading->name);
}

static kjt_status measure_share(kjti_survey *log, const key_list *keys, match *m, kjt_error *err)
{
    static const kjti_id_rule rule = KJTI_KEY_RULE;
    kjti_walk walk = kjti_walk_of(log, m->on);
    walk.step = (log->excerpt.num_rows / 20000) | 1;
    int64_t seen = 0;
    int64_t found = 0;
    for (kjti_span token; kjti_next_token(&walk, &token); seen++) {
        const kjti_value value = kjti_text_value(token);
        int64_t hash = 0;
        KJTI_TRY(kjti_id_of_value(&rule, &log->excerpt.lexer, &value, &hash, err));
        found += keys->count > 0 &&
                 bsearch(&hash, keys->hashes.data, (size_t)keys->count, sizeof hash, compare_hashes);
    }
    m->share = (double)found / (double)kjti_max(seen, 1);
    return KJT_OK;
}

static double ratio(double a, double b)
{
    return a > 0 && b > 0 ? fmin(a, b) / fmax(a, b) : 0;
}

/* Small integers are in any table that numbers its rows, so it takes more than finding them there. */
static double likeness(const kjti_survey *log, const kjti_survey *side, const key_list *keys, const match *m)
{
    const kjti_profile *ours = &m->on->tokens;
    const kjti_profile *theirs = &m->key->tokens;
    const double coverage = ratio((double)ours->distinct, (double)keys->distinct);
    if (!kjti_all_integers(ours) || !kjti_all_integers(theirs))
        return 0.8 + 0.2 * coverage;
    const bool may_go_higher = (log->excerpt.reach == KJTI_START_OF_FILE && ours->falls == 0) ||
                               (side->excerpt.reach == KJTI_START_OF_FILE && theirs->max < ours->max);
    return may_go_higher ? 0.8 : 0.9 * ratio(ours->max, theirs->max) + 0.1 * coverage;
}

static double score_of(const kjti_survey *surveys, int64_t count, const key_list *keys, const match *m)
{
    const double alike = likeness(surveys, &surveys[count - 1], keys, m);
    if (m->share == 0 || (!m->by_name && (m->share < 0.2 || alike < 0.1 || m->on->tokens.distinct < 2 ||
                                          m->on->role == KJTI_AS_DENSE || m->on->time.rule.pattern)))
        return 0;
    double score = m->by_name ? 2 + m->share : m->share * m->share * alike;
    for (int64_t i = 1; i < count - 1; i++)
        score *= surveys[i].on == m->on && !m->by_name ? 0.9 : 1;
    const bool is_like_a_key = m->key->position == 0 || m->key->hints & KJTI_SAYS_ID;
    if (m->by_name)
        return !m->many ? 2 * score : is_like_a_key ? score : score / 8;
    return score * (m->many ? 0.5 : 1) * (is_like_a_key ? 1 : 0.5) * (m->on->hints & KJTI_SAYS_ROW ? 0.3 : 1);
}

static bool is_candidate(const kjti_survey *log, const kjti_survey *side, const kjti_choice *key)
{
    bool is_named = false;
    KJTI_EACH_COLUMN(on, log)
    is_named |= agree_by_name(side, key, on);
    return may_be_key(key) &&
           (is_named || key->position < 2 || (key->hints & KJTI_SAYS_ID && kjti_is_unique(side, key)));
}

/* Tries the pairs whose names agree, or the others. best has the two likeliest so far. */
static kjt_status find_matches(kjti_survey *surveys, int64_t count, bool by_name, key_list *keys,
                               match best[2], kjt_error *err)
{
    const kjti_survey *side = &surveys[count - 1];
    int candidates = 0;
    KJTI_EACH_COLUMN(key, side)
    {
        if (!is_candidate(surveys, side, key) || ++candidates > MOST_CANDIDATES)
            continue;
        bool is_read = false;
        KJTI_EACH_COLUMN(on, surveys)
        {
            if (!may_be_key(on) || agree_by_name(side, key, on) != by_name)
                continue;
            if (!is_read)
                KJTI_TRY(read_keys(side, key, keys, err));
            is_read = true;
            match m = {key, on, by_name, keys->distinct < keys->count};
            KJTI_TRY(measure_share(surveys, keys, &m, err));
            m.score = score_of(surveys, count, keys, &m);
            best[1] = m.score > best[0].score ? best[0] : m.score > best[1].score ? m : best[1];
            best[0] = m.score > best[0].score ? m : best[0];
        }
    }
    return KJT_OK;
}

/* ---- Deciding ---- */

/* The file's name up to its first dot, unless an earlier join has that. */
static void name_join(const kjti_survey *surveys, kjti_survey *side)
{
    kjti_span path = kjti_span_of(side->excerpt.file.path);
    while (path.size > 1 && path.data[path.size - 1] == '/')
        path.size--;
    const char *slash = memrchr(path.data, '/', (size_t)path.size);
    kjti_span name = slash ? kjti_span_from(path, slash + 1 - path.data) : path;
    const char *dot = memchr(name.data, '.', (size_t)name.size);
    const kjti_span ending = dot ? kjti_span_from(name, dot + 1 - name.data) : kjti_span_of("");
    name.size = dot ? dot - name.data : name.size;
    /* In x.user and x.item, the ending is what tells them apart. */
    if (kjti_hints_of(ending) & KJTI_SAYS_ID)
        name = ending;
    if (name.size == 0 || name.size > 40 || !kjti_is_utf8(name))
        name = kjti_span_of("side");
    (void)snprintf(side->name, sizeof side->name, "%.*s", (int)name.size, name.data);
    for (const kjti_survey *earlier = surveys + 1; earlier < side; earlier++)
        if (strcmp(earlier->name, side->name) == 0)
            (void)snprintf(side->name, sizeof side->name, "%.*s_%d", (int)name.size, name.data,
                           (int)(side - surveys));
}

/* Rows that are gathered under one key are events, whose other ids and outcomes say little of that key. */
static void leave_out_events(const kjti_survey *log, kjti_survey *side)
{
    KJTI_EACH_COLUMN(c, side)
    KJTI_EACH_COLUMN(ours, log)
    if (!c->role && agree_by_name(side, c, ours) && (ours->hints & KJTI_SAYS_ID || ours == log->label))
        kjti_choose(c, KJTI_AS_NOTHING, "the log has a column of this name");
}

kjt_status kjti_choose_key(kjti_survey *surveys, int64_t count, kjt_error *err)
{
    kjti_survey *side = &surveys[count - 1];
    key_list keys = {0};
    match best[2] = {0};
    name_join(surveys, side);
    kjt_status status = find_matches(surveys, count, true, &keys, best, err);
    /* Values alone score at most 1, which is not even a close second to 2. */
    if (status == KJT_OK && best->score < 2)
        status = find_matches(surveys, count, false, &keys, best, err);
    kjti_buffer_free(&keys.hashes);
    KJTI_TRY(status);
    if (!best->key)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "%s: no column can be its key, since none has the values of a column of %s",
                         side->excerpt.file.path, kjti_file_name(surveys->excerpt.file.path));
    side->key = best->key;
    side->on = best->on;
    side->many = best->many;
    const char *how = best->by_name ? "by name" : "by its values";
    const char *repeats = best->many ? ", and repeated" : "";
    if (best[1].score > 0.7 * best->score)
        kjti_guess(side->key, KJTI_AS_NOTHING,
                   "%s%s; it has %.3g%% of '%.40s'; or edit \"on\" to '%.30s' and \"key\" to '%.30s'", how,
                   repeats, 100 * best->share, best->on->heading->name, best[1].on->heading->name,
                   best[1].key->heading->name);
    else
        kjti_choose(side->key, KJTI_AS_NOTHING, "%s%s; it has %.3g%% of '%.60s'", how, repeats,
                    100 * best->share, best->on->heading->name);
    if (side->many)
        leave_out_events(surveys, side);
    return KJT_OK;
}
