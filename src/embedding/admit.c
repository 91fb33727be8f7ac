#include "embedding/admit.h"

#include "core/error.h"
#include "core/parallel.h"
#include "embedding/growth.h"
#include "embedding/seed.h"
#include "embedding/writer.h"
#include "jagged/tensor.h"

int64_t kjti_list_ids(const kjt_jagged *input, int64_t *per_bag, int64_t *ids, int64_t *uses)
{
    if (!input->inverse) {
        for (int64_t i = 0; i < input->values.count; i++)
            ids[i] = kjt_int_at(input->values, i);
        for (int64_t i = 0; uses && i < input->values.count; i++)
            uses[i] = 1;
        return input->values.count;
    }
    memset(per_bag, 0, (size_t)input->num_bags * sizeof *per_bag);
    for (int64_t sample = 0; sample < input->num_samples; sample++)
        per_bag[input->inverse[sample]]++;
    int64_t count = 0;
    for (int64_t sample = 0; sample < input->num_samples; sample++) {
        const int64_t bag = input->inverse[sample];
        for (int64_t i = input->offsets[bag]; per_bag[bag] > 0 && i < input->offsets[bag + 1]; i++) {
            ids[count] = kjt_int_at(input->values, i);
            uses[count++] = per_bag[bag];
        }
        per_bag[bag] = 0;
    }
    return count;
}

/* ---- Preparing ---- */

static int64_t threads_for(const kjti_table_admission *list, int64_t count, const kjt_workspace *workspace)
{
    int64_t work = 0;
    for (int64_t t = 0; t < count; t++)
        work = kjti_add(work, kjti_mul(list[t].admission.count, 2 * (int64_t)KJTI_CACHE_LINE));
    return kjti_threads_for(workspace, work);
}

static void survey_table(void *context, int64_t index, int64_t worker)
{
    (void)worker;
    kjti_survey(&((kjti_table_admission *)context)[index].admission);
}

static kjt_status reserve_table(const kjti_table_admission *own, kjt_error *err)
{
    const kjti_table_part *part = &own->table->part;
    int64_t most_rows = 0;
    kjt_status status = kjti_reserve_admission(&own->admission, &most_rows, err);
    if (status == KJT_OK && part->table)
        status = kjti_reserve_rows(part->table, kjti_rows_in_part(part, most_rows), err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "table '%s'", own->table->desc.name);
    return status;
}

kjt_status kjti_prepare_admissions(kjti_table_admission *list, int64_t count, kjt_workspace *workspace,
                                   kjt_error *err)
{
    int64_t num_ids = 0;
    int64_t num_floats = 0;
    for (int64_t t = 0; t < count; t++) {
        if (list[t].table->part.table)
            KJTI_TRY(kjti_require_writable(list[t].table->part.table, err));
        num_ids += list[t].admission.count;
        num_floats += kjti_seed_scratch(&list[t].table->rows);
    }
    uint32_t *slots = kjti_scratch(workspace, KJTI_SCRATCH_TRANSLATED, num_ids, sizeof *slots, err);
    float *floats = kjti_scratch(workspace, KJTI_SCRATCH_WORKER_ROWS, num_floats, sizeof *floats, err);
    if (!slots || !floats)
        return KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; t < count; t++) {
        list[t].admission.vocabulary = list[t].table->vocabulary;
        list[t].admission.slots = slots;
        list[t].scratch = floats;
        slots += list[t].admission.count;
        floats += kjti_seed_scratch(&list[t].table->rows);
    }
    kjti_parallel_for(threads_for(list, count, workspace), count, survey_table, list);

    int64_t num_changes = 0;
    for (int64_t t = 0; t < count; t++)
        num_changes += list[t].admission.most_changes;
    kjti_row_change *changes =
        kjti_scratch(workspace, KJTI_SCRATCH_CHANGES, num_changes, sizeof *changes, err);
    if (!changes)
        return KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; t < count; t++) {
        list[t].admission.changes = changes;
        changes += list[t].admission.most_changes;
        KJTI_TRY(reserve_table(&list[t], err));
    }
    return KJT_OK;
}

/* ---- Committing ---- */

static void commit_table(void *context, int64_t index, int64_t worker)
{
    (void)worker;
    kjti_table_admission *own = (kjti_table_admission *)context + index;
    kjti_admission *admission = &own->admission;
    kjti_decide(admission);
    kjti_settle_rows(own->table);
    const kjti_table_part *part = &own->table->part;
    if (!part->table)
        return;
    const kjti_seeder seeder = kjti_seeder_of(own->table, own->scratch);
    int64_t count = 0;
    for (int64_t i = 0; i < admission->num_changes; i++) {
        const kjti_row_change change = admission->changes[i];
        const int64_t row = kjti_row_in_part(part, change.row);
        if (row < 0)
            continue;
        if (i < admission->num_freed)
            kjti_write_zeros(part->table, row);
        else
            kjti_seed_row_of_id(&seeder, change.id, row);
        admission->changes[count++] = (kjti_row_change){row, change.id};
    }
    if (count > 0)
        kjti_tell_followers(part->table, admission->changes, count);
}

void kjti_commit_admissions(kjti_table_admission *list, int64_t count, const kjt_workspace *workspace)
{
    kjti_parallel_for(threads_for(list, count, workspace), count, commit_table, list);
}

static kjt_status admit(kjti_table_admission *list, int64_t count, kjt_workspace *workspace, kjt_error *err)
{
    KJTI_TRY(kjti_prepare_admissions(list, count, workspace, err));
    kjti_commit_admissions(list, count, workspace);
    return KJT_OK;
}

/* ---- Collections ---- */

typedef struct bound_batch {
    const kjti_collection *collection;
    const kjt_tensor *batch;
    const int64_t *keys; /* for each of the collection's features */
} bound_batch;

/* NULL if the table admits nothing, or the collection is a selection without that feature. */
static const kjti_feature *feature_of(const bound_batch *bound, const kjt_table *table, int64_t index)
{
    const int64_t feature =
        table->vocabulary ? kjti_name_index_find(&bound->collection->feature_index, table->features[index])
                          : -1;
    return feature >= 0 ? &bound->batch->features[bound->keys[feature]] : NULL;
}

typedef struct id_room {
    int64_t *per_bag;
    int64_t *ids;
    int64_t *uses; /* NULL without inverse indices */
} id_room;

static kjt_status make_room(const bound_batch *bound, kjt_workspace *workspace, id_room *room, kjt_error *err)
{
    const kjt_collection_desc *desc = &bound->collection->desc;
    int64_t num_ids = 0;
    int64_t most_bags = 0;
    for (int64_t t = 0; t < desc->num_tables; t++) {
        for (int64_t f = 0; f < desc->tables[t]->desc.num_features; f++) {
            const kjti_feature *feature = feature_of(bound, desc->tables[t], f);
            if (!feature)
                continue;
            KJTI_TRY(kjti_require_ids(bound->batch, feature, err));
            num_ids = kjti_add(num_ids, feature->num_entries);
            most_bags = kjti_max(most_bags, feature->indirect ? feature->num_bags : 0);
        }
    }
    const bool counts = bound->batch->has_inverse;
    int64_t *words = kjti_scratch(workspace, KJTI_SCRATCH_POOLED,
                                  kjti_add(kjti_mul(num_ids, 1 + counts), most_bags), sizeof *words, err);
    if (!words)
        return KJT_ERR_NO_MEMORY;
    *room = (id_room){words, words + most_bags, counts ? words + most_bags + num_ids : NULL};
    return KJT_OK;
}

/* Returns whether the batch has any feature for the table. */
static bool list_table(const bound_batch *bound, kjt_table *table, id_room *room, kjti_table_admission *own)
{
    *own = (kjti_table_admission){table, {.ids = room->ids, .uses = room->uses}};
    bool any = false;
    for (int64_t f = 0; f < table->desc.num_features; f++) {
        const kjti_feature *feature = feature_of(bound, table, f);
        if (!feature)
            continue;
        const kjt_jagged input = kjti_feature_view(bound->batch, feature);
        const int64_t count = kjti_list_ids(&input, room->per_bag, room->ids, room->uses);
        own->admission.count += count;
        room->ids += count;
        room->uses = room->uses ? room->uses + count : NULL;
        any = true;
    }
    return any;
}

static kjt_status admit_batch(const kjti_collection *collection, const kjt_tensor *batch,
                              kjt_workspace *workspace, kjt_error *err)
{
    bound_batch bound = {collection, batch};
    id_room room;
    KJTI_TRY(kjti_find_features(collection, batch, workspace, &bound.keys, err));
    KJTI_TRY(make_room(&bound, workspace, &room, err));
    kjti_table_admission *list =
        kjti_scratch(workspace, KJTI_SCRATCH_LOOKUPS, collection->desc.num_tables, sizeof *list, err);
    if (!list)
        return KJT_ERR_NO_MEMORY;
    int64_t count = 0;
    for (int64_t t = 0; t < collection->desc.num_tables; t++)
        count += list_table(&bound, collection->desc.tables[t], &room, &list[count]);
    return admit(list, count, workspace, err);
}

kjt_status kjt_ebc_admit(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace,
                         kjt_error *err)
{
    KJTI_REQUIRE(ebc, err);
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    return kjti_workspace_end(workspace, &temporary, admit_batch(&ebc->collection, batch, workspace, err));
}

kjt_status kjt_ec_admit(const kjt_ec *ec, const kjt_tensor *batch, kjt_workspace *workspace, kjt_error *err)
{
    KJTI_REQUIRE(ec, err);
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    return kjti_workspace_end(workspace, &temporary, admit_batch(&ec->collection, batch, workspace, err));
}

static kjt_status admit_ids(kjt_table *table, kjt_array ids, kjt_workspace *workspace, kjt_error *err)
{
    KJTI_TRY(kjti_require_vocabulary(table, err));
    KJTI_TRY(kjti_check_array(ids, KJTI_INTEGERS, "ids", err));
    int64_t *listed = kjti_scratch(workspace, KJTI_SCRATCH_POOLED, ids.count, sizeof *listed, err);
    if (!listed)
        return KJT_ERR_NO_MEMORY;
    kjti_table_admission own = {table, {.ids = listed}};
    own.admission.count = kjti_list_ids(&(kjt_jagged){.values = ids}, NULL, listed, NULL);
    return admit(&own, 1, workspace, err);
}

kjt_status kjt_table_admit(kjt_table *table, kjt_array ids, kjt_workspace *workspace, kjt_error *err)
{
    kjt_workspace temporary;
    workspace = kjti_workspace_begin(workspace, &temporary);
    return kjti_workspace_end(workspace, &temporary, admit_ids(table, ids, workspace, err));
}
