/* Deltas of a model that trains. The writer marks its tables' rows. Of the rest, only hashes are kept: one
 * for each row of a vocabulary, and one for each other tensor. */
#include <kjt/delta.h>

#include "embedding/table_vocabulary.h"
#include "model/delta/lineage.h"
#include "model/delta/write.h"

typedef struct item_state {
    uint64_t checksum;
    kjt_table *table; /* that has the marks now */
    uint64_t *hashes[KJTI_VOCABULARY_RUNS];
} item_state;

/* The model at one moment. Its data may have changed since, so it is not read. */
typedef struct moment {
    kjti_edition edition;
    item_state *states;
    uint64_t checksum;
} moment;

struct kjt_tracker {
    uint64_t flags;
    uint64_t root;
    moment last;
};

static item_state *state_of(const moment *at, const kjti_item *item)
{
    return &at->states[item - at->edition.items];
}

static void free_moment(moment *at)
{
    for (int64_t i = 0; at->states && i < at->edition.num_items; i++)
        kjt_table_free(at->states[i].table);
    kjti_edition_free(&at->edition);
}

static kjt_status hash_vocabulary(kjti_edition *edition, const kjti_item *item, item_state *state,
                                  kjt_error *err)
{
    for (int64_t s = 0; s < item->num_sections; s++) {
        const kjti_rows *rows = &item->sections[s].rows;
        if (!(state->hashes[s] = kjti_arena_alloc(&edition->arena, rows->num_rows, sizeof(uint64_t), err)))
            return KJT_ERR_NO_MEMORY;
        for (int64_t row = 0; row < rows->num_rows; row++)
            state->hashes[s][row] = kjti_hash(rows->data + row * rows->stride, rows->size, 0);
    }
    return KJT_OK;
}

static kjt_status prepare_table(kjt_table *table, item_state *state, kjt_error *err)
{
    kjti_retain(&table->references);
    state->table = table;
    const int64_t most_rows = table->growth ? table->growth->most_rows : table->rows.num_rows;
    return kjti_changes_reserve(&table->changes, &table->rows, most_rows, err);
}

/* All but the tables' checksums. */
static kjt_status take_moment(moment *now, const kjt_model *model, kjt_error *err)
{
    kjti_edition *edition = &now->edition;
    KJTI_TRY(kjti_require_not_live(model->tables[0], err));
    KJTI_TRY(kjti_edition_of(edition, model, false, err));
    if (!(now->states = kjti_arena_zeroed(&edition->arena, edition->num_items, sizeof *now->states, err)))
        return KJT_ERR_NO_MEMORY;
    for (const kjti_item *item = edition->items; item < edition->items + edition->num_items; item++) {
        item_state *state = state_of(now, item);
        if (item->kind == KJTI_TABLE_ITEM)
            KJTI_TRY(prepare_table(model->tables[item->index], state, err));
        else
            state->checksum = kjti_checksum_of_item(item, NULL);
        if (item->kind == KJTI_VOCABULARY_ITEM)
            KJTI_TRY(hash_vocabulary(edition, item, state, err));
    }
    return KJT_OK;
}

static uint64_t checksum_of(const moment *at)
{
    uint64_t sum = 0;
    for (int64_t i = 0; i < at->edition.num_items; i++)
        sum += kjti_share_of(&at->edition.items[i].tensor, at->states[i].checksum);
    return sum;
}

/* Makes it the base of the next delta. */
static void settle(kjt_tracker *tracker, moment *now)
{
    for (item_state *state = now->states; state < now->states + now->edition.num_items; state++)
        if (state->table)
            state->checksum = kjti_changes_settle(&state->table->changes, &state->table->rows);
    now->checksum = checksum_of(now);
    const moment earlier = tracker->last;
    tracker->last = *now;
    *now = earlier;
}

kjt_status kjt_tracker_create(const kjt_model *model, uint64_t flags, kjt_tracker **tracker, kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    KJTI_REQUIRE(tracker, err);
    KJTI_TRY(kjti_check_flags(flags, KJT_TRACK_DIRECT_WRITES, err));
    moment now = {0};
    kjt_status status = take_moment(&now, model, err);
    kjt_tracker *made = status == KJT_OK ? kjti_alloc_zeroed(1, sizeof *made, err) : NULL;
    if (made) {
        for (int64_t i = 0; i < now.edition.num_items; i++)
            if (now.states[i].table)
                kjti_changes_begin(&now.states[i].table->changes, made, now.edition.items[i].sections->size);
        settle(made, &now);
        made->flags = flags;
        made->root = made->last.checksum;
        *tracker = made;
    }
    free_moment(&now);
    return made || status != KJT_OK ? status : KJT_ERR_NO_MEMORY;
}

void kjt_tracker_free(kjt_tracker *tracker)
{
    if (!tracker)
        return;
    for (int64_t i = 0; i < tracker->last.edition.num_items; i++) {
        kjt_table *table = tracker->last.states[i].table;
        if (table && table->changes.owner == tracker)
            kjti_changes_end(&table->changes);
    }
    free_moment(&tracker->last);
    kjt_free(tracker);
}

/* ---- A delta ---- */

typedef struct comparison {
    kjt_tracker *tracker;
    moment now;
    kjti_draft draft;
} comparison;

static void mark_table(const kjt_tracker *tracker, item_state *old, item_state *new, uint64_t *marks)
{
    kjt_table *table = new->table;
    const bool has_moved = old->table != table;
    if (has_moved) {
        kjti_changes_move(&old->table->changes, &table->changes);
        kjt_table_free(old->table);
        kjti_retain(&table->references);
        old->table = table;
    }
    const bool is_borrowed = !table->owned_rows.data && !table->growth;
    const bool rereads = has_moved || is_borrowed || (tracker->flags & KJT_TRACK_DIRECT_WRITES);
    new->checksum = kjti_changes_find(&table->changes, &table->rows, rereads, marks);
}

static void mark_changes(void *context, const kjti_item *before, const kjti_item *after, int64_t section,
                         uint64_t *marks)
{
    const comparison *job = context;
    item_state *old = state_of(&job->tracker->last, before);
    item_state *new = state_of(&job->now, after);
    if (after->kind == KJTI_TABLE_ITEM) {
        mark_table(job->tracker, old, new, marks);
        return;
    }
    const int64_t earlier_rows = before->sections[section].rows.num_rows;
    const bool differs = old->checksum != new->checksum || before->tensor.size != after->tensor.size;
    for (int64_t row = 0; differs && row < after->sections[section].rows.num_rows; row++)
        if (after->kind == KJTI_DENSE_ITEM || row >= earlier_rows ||
            old->hashes[section][row] != new->hashes[section][row])
            kjti_mark_row(marks, row);
}

static kjt_status check_tables(const comparison *job, kjt_error *err)
{
    const moment *last = &job->tracker->last;
    for (const kjti_item *item = last->edition.items; item < last->edition.items + last->edition.num_items;
         item++) {
        const kjt_table *table = state_of(last, item)->table;
        const kjti_item *now = kjti_find_item(&job->now.edition, item->tensor.name);
        kjt_table *successor = table && now ? state_of(&job->now, now)->table : NULL;
        if (table && table->changes.owner != job->tracker)
            return kjti_fail(err, KJT_ERR_INVALID, "table '%s' has been given to a later tracker",
                             table->desc.name);
        if (!successor || successor == table)
            continue;
        if (successor->changes.owner == job->tracker)
            return kjti_fail(err, KJT_ERR_INVALID, "table '%s' has taken another's place",
                             successor->desc.name);
        KJTI_TRY(
            kjti_region_grow(&successor->changes.blocks, kjti_size_of_marks(table->changes.num_rows), err));
    }
    return KJT_OK;
}

static kjt_status save_delta(comparison *job, const kjt_model *model, const char *path,
                             const kjt_save_options *options, kjt_error *err)
{
    kjt_tracker *tracker = job->tracker;
    KJTI_TRY(take_moment(&job->now, model, err));
    KJTI_TRY(kjti_check_layout(&tracker->last.edition, job->now.edition.spec, err));
    KJTI_TRY(check_tables(job, err));
    KJTI_TRY(
        kjti_draft_delta(&job->draft, &tracker->last.edition, &job->now.edition, mark_changes, job, err));
    const kjti_link link = {tracker->last.checksum, checksum_of(&job->now), tracker->root};
    KJTI_TRY(kjti_save_draft(&job->draft, link, path, options, err));
    settle(tracker, &job->now);
    return KJT_OK;
}

kjt_status kjt_tracker_save_delta(kjt_tracker *tracker, const kjt_model *model, const char *path,
                                  const kjt_save_options *options, kjt_error *err)
{
    KJTI_REQUIRE(tracker, err);
    KJTI_REQUIRE(model, err);
    comparison job = {tracker};
    const kjt_status status = save_delta(&job, model, path, options, err);
    kjti_draft_free(&job.draft);
    free_moment(&job.now);
    return status;
}
