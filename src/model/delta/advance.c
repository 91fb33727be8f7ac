#include "model/delta/advance.h"

#include "model/delta/side_rows.h"
#include "rows/side_files.h"
#include "spec/json.h"

typedef struct step {
    const kjti_edition *before;
    const kjti_delta *delta;
    kjti_edition *after;
    int64_t num_patches; /* that have found their section */
} step;

/* ---- Rows ---- */

/* Its rows must rise, and include all that are new. */
static bool fits(const kjti_row_patch *patch, const kjti_section *section)
{
    const int64_t num_new = patch->num_rows - section->rows.num_rows;
    if (patch->size != section->size || num_new > patch->count ||
        patch->count != (patch->ids.type == KJT_NONE ? patch->num_rows : patch->ids.count))
        return false;
    int64_t last = -1;
    for (int64_t i = 0; i < patch->count; last = kjti_patched_row(patch, i++))
        if (kjti_patched_row(patch, i) <= last)
            return false;
    return last < patch->num_rows &&
           (num_new <= 0 || kjti_patched_row(patch, patch->count - num_new) == section->rows.num_rows);
}

static kjt_status take_patch(step *job, const kjti_section *old, kjti_section *section, kjt_error *err)
{
    *section = (kjti_section){section->name, old->rows, old->size, {old->rows.num_rows}};
    if (!kjti_delta_patch(job->delta, section->name, &section->patch))
        return KJT_OK;
    if (section->size == 0 || section->patch.num_rows < 0 || !fits(&section->patch, old))
        return kjti_bad_delta(err, "its rows of '%s' do not fit the model's", section->name);
    section->rows.num_rows = section->patch.num_rows;
    job->num_patches++;
    return KJT_OK;
}

static kjt_status patch_dense(step *job, const kjti_item *old, kjti_item *item, kjt_error *err)
{
    const kjti_section *section = item->sections;
    uint8_t *data = kjti_give_blob(item, err);
    if (!data)
        return KJT_ERR_NO_MEMORY;
    kjti_copy(data, old->tensor.data, kjti_min(old->tensor.size, item->tensor.size));
    for (int64_t i = 0; i < section->patch.count; i++)
        kjti_copy(data + kjti_patched_row(&section->patch, i) * section->size,
                  section->patch.rows + i * section->size, section->size);
    job->after->has_only_new_rows = false;
    return KJT_OK;
}

static kjt_status carry_over(step *job, const kjti_item *old, kjt_error *err)
{
    kjti_item *item = kjti_add_item(job->after, &old->tensor, old->kind, err);
    if (!item)
        return KJT_ERR_NO_MEMORY;
    item->index = old->index;
    const int64_t earlier_patches = job->num_patches;
    int64_t size = 0;
    for (int64_t s = 0; s < item->num_sections; s++) {
        KJTI_TRY(take_patch(job, &old->sections[s], &item->sections[s], err));
        size += item->sections[s].rows.num_rows * item->sections[s].size;
    }
    if (job->num_patches == earlier_patches) {
        kjti_share_blob(item, old);
        return KJT_OK;
    }
    const bool grows = item->kind != KJTI_TABLE_ITEM ||
                       kjt_spec_table(job->before->first->desc.spec, item->index)->vocabulary;
    const int64_t row_size = item->kind == KJTI_VOCABULARY_ITEM ? KJTI_CACHE_LINE : item->sections->size;
    if (item->tensor.rank != 2 || size % row_size != 0 || (size != old->tensor.size && !grows) ||
        (item->kind == KJTI_VOCABULARY_ITEM && item->sections->rows.num_rows != 1) ||
        (item->kind == KJTI_DENSE_ITEM && !kjti_is_matrix(&old->tensor)))
        return kjti_bad_delta(err, "it gives '%s' a size that it cannot have", item->tensor.name);
    item->tensor.size = size;
    *(int64_t *)item->tensor.shape = size / row_size;
    return item->kind == KJTI_DENSE_ITEM ? patch_dense(job, old, item, err) : KJT_OK;
}

static kjt_status take_whole(step *job, const kjt_extra *tensor, kjt_error *err)
{
    kjti_edition *after = job->after;
    if (kjti_starts_with(tensor->name, KJTI_RECORD))
        after->record[after->record_size++] = tensor;
    if (kjti_starts_with(tensor->name, KJTI_RESERVED))
        return KJT_OK;
    kjti_item *item = kjti_add_item(after, tensor, KJTI_DENSE_ITEM, err);
    uint8_t *data = item ? kjti_give_blob(item, err) : NULL;
    if (!data)
        return KJT_ERR_NO_MEMORY;
    kjti_copy(data, tensor->data, tensor->size);
    after->has_only_new_rows = false;
    return KJT_OK;
}

/* ---- The spec, with its side tables ---- */

static bool is_words(const kjt_extra *tensor)
{
    return tensor && strcmp(tensor->dtype, "I64") == 0;
}

static kjti_side_table table_of_words(const kjt_spec *spec, int64_t join, const kjt_extra *tensor)
{
    return kjti_side_table_of(spec, &spec->joins[join], tensor->data,
                              tensor->size / (int64_t)sizeof(uint64_t));
}

static kjt_status merge_side_table(const step *job, int64_t join, const kjt_extra *rows,
                                   const kjt_extra *gone, kjt_error *err)
{
    const kjt_spec *spec = job->after->spec;
    const kjti_side_table *old = &job->before->spec->sides->tables[join];
    kjti_side_table patch = table_of_words(spec, join, rows);
    KJTI_TRY(kjti_index_side_table(&patch, &job->after->arena, err));
    uint64_t *words =
        kjti_arena_alloc(&spec->sides->arena, old->num_words + patch.num_words, sizeof *words, err);
    if (!words)
        return KJT_ERR_NO_MEMORY;
    const int64_t count =
        kjti_merge_side_rows(old, &patch, kjt_i64(gone->data, gone->size / (int64_t)sizeof *words), words);
    spec->sides->tables[join] = kjti_side_table_of(spec, &spec->joins[join], words, count);
    return KJT_OK;
}

static kjt_status fill_side_table(const step *job, int64_t join, const char *name, bool is_same_spec,
                                  kjt_error *err)
{
    const kjt_spec *spec = job->after->spec;
    const kjt_extra *rows = kjti_delta_tensor(job->delta, KJTI_DELTA_ROWS, name);
    const kjt_extra *gone = kjti_delta_tensor(job->delta, KJTI_DELTA_IDS, name);
    if (is_same_spec && is_words(rows) && is_words(gone))
        return merge_side_table(job, join, rows, gone, err);
    const kjti_item *old = kjti_find_item(job->before, name);
    const kjt_extra *whole = kjti_delta_tensor(job->delta, "", name);
    whole = whole || !old ? whole : &old->tensor;
    if (rows || !is_words(whole))
        return kjti_bad_delta(err, "it lacks the side table '%s'", spec->joins[join].name);
    kjti_side_table *table = &spec->sides->tables[join];
    *table = table_of_words(spec, join, whole);
    table->words =
        kjti_arena_copy(&spec->sides->arena, table->words, table->num_words, sizeof *table->words, err);
    return table->words ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static bool changes_side_tables(const kjti_delta *delta)
{
    for (const kjti_stored *each = delta->file.tensors; each < delta->file.tensors + delta->file.num_tensors;
         each++)
        if (kjti_starts_with(each->tensor.name, KJTI_JOIN) ||
            kjti_starts_with(each->tensor.name, KJTI_DELTA_ROWS KJTI_JOIN))
            return true;
    return false;
}

/* Side tables never change, so new ones need a spec of their own. */
static kjt_status choose_spec(const step *job, const char *given, kjt_error *err)
{
    kjti_edition *after = job->after;
    if (!given && !changes_side_tables(job->delta)) {
        after->spec = kjti_spec_retain(job->before->spec);
        return KJT_OK;
    }
    after->has_only_new_rows = false;
    char *own = NULL;
    if (!given)
        KJTI_TRY(kjti_spec_text(job->before->spec, &own, err));
    const char *text = given ? given : own;
    const kjt_status status = kjt_spec_parse(text, (int64_t)strlen(text), &after->spec, err);
    kjt_free(own);
    KJTI_TRY(status);
    return kjti_check_layout(job->before, after->spec, err);
}

static kjt_status take_spec(const step *job, kjt_error *err)
{
    kjti_edition *after = job->after;
    const char *given = json_string_value(json_object_get(job->delta->file.metadata, KJTI_SPEC_KEY));
    KJTI_TRY(choose_spec(job, given, err));
    for (int64_t j = 0; j < after->spec->num_joins; j++) {
        const char *name = kjti_arena_join(&after->arena, KJTI_JOIN, after->spec->joins[j].name, "", err);
        if (!name)
            return KJT_ERR_NO_MEMORY;
        if (after->spec != job->before->spec)
            KJTI_TRY(fill_side_table(job, j, name, !given, err));
        const kjti_side_table *table = &after->spec->sides->tables[j];
        const kjt_extra tensor = {0,
                                  name,
                                  "I64",
                                  &table->num_words,
                                  1,
                                  table->words,
                                  table->num_words * (int64_t)sizeof *table->words};
        if (!kjti_add_item(after, &tensor, KJTI_SIDE_ITEM, err))
            return KJT_ERR_NO_MEMORY;
    }
    return kjti_prepare_sides(after->spec, 1, err);
}

/* ---- The whole ---- */

static kjt_status take_metadata(const step *job, kjt_error *err)
{
    json_t *metadata = job->after->metadata = json_deep_copy(job->delta->file.metadata);
    if (!metadata)
        return kjti_json_failure(err);
    (void)json_object_del(metadata, KJTI_VERSION_KEY);
    (void)json_object_del(metadata, KJTI_SPEC_KEY);
    (void)json_object_del(metadata, KJTI_DELTA_KEY);
    job->after->has_only_new_rows = json_equal(metadata, job->before->metadata);
    return KJT_OK;
}

kjt_status kjti_advance_edition(const kjti_edition *before, const kjti_delta *delta, kjti_edition *after,
                                kjt_error *err)
{
    step job = {before, delta, after};
    const int64_t num_given = delta->file.num_tensors;
    *after = (kjti_edition){kjt_model_retain(before->first)};
    after->items = kjti_arena_alloc(&after->arena, before->num_items + num_given + KJT_MAX_JOINS,
                                    sizeof *after->items, err);
    after->record = kjti_arena_alloc(&after->arena, num_given, sizeof(kjt_extra *), err);
    if (!after->items || !after->record)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(take_metadata(&job, err));
    for (const kjti_item *old = before->items; old < before->items + before->num_items; old++) {
        const char *name = old->tensor.name;
        const bool goes = old->kind == KJTI_DENSE_ITEM &&
                          (json_object_get(delta->removed, name) || kjti_delta_tensor(delta, "", name));
        after->has_only_new_rows &= !goes;
        if (!goes && old->kind != KJTI_SIDE_ITEM)
            KJTI_TRY(carry_over(&job, old, err));
    }
    if (job.num_patches != (int64_t)json_object_size(delta->num_rows))
        return kjti_bad_delta(err, "it has rows for a tensor that the model lacks");
    for (int64_t i = 0; i < num_given; i++)
        KJTI_TRY(take_whole(&job, &delta->file.tensors[i].tensor, err));
    KJTI_TRY(take_spec(&job, err));
    return kjti_index_items(after, err);
}
