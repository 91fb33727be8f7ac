#include "model/delta/write.h"

#include "model/delta/output.h"
#include "model/delta/side_rows.h"
#include "spec/json.h"

enum {
    CHUNK_BYTES = 1 << 20,
    MAPPED_BYTES = 16 << 20,
};

/* A tensor of the delta. Without a section, it has its data. */
typedef struct entry {
    kjt_extra tensor;
    const kjti_section *section;
    const uint64_t *marks;
    bool is_ids;
} entry;

static kjt_status add_entry(kjti_draft *draft, const char *prefix, entry added, kjt_error *err)
{
    added.tensor.name = kjti_arena_join(&draft->arena, prefix, added.tensor.name, "", err);
    if (!added.tensor.name)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(kjti_copy_outline(&draft->arena, &added.tensor, err));
    return kjti_buffer_append(&draft->entries, &added, sizeof added, err);
}

static kjt_status add_whole(kjti_draft *draft, const kjt_extra *tensor, kjt_error *err)
{
    return add_entry(draft, "", (entry){*tensor}, err);
}

static kjt_status note(kjti_draft *draft, const char *list, const char *name, json_t *value, kjt_error *err)
{
    return json_object_set_new(json_object_get(draft->contents, list), name, value) == 0
               ? KJT_OK
               : kjti_json_failure(err);
}

/* ---- Rows ---- */

static int64_t id_size(const kjti_section *section)
{
    return (int64_t)(section->rows.num_rows <= INT32_MAX ? sizeof(int32_t) : sizeof(int64_t));
}

static kjt_status add_patch(kjti_draft *draft, const kjti_section *section, const uint64_t *marks,
                            int64_t count, kjt_error *err)
{
    const int64_t shape[] = {count, section->size};
    const kjt_extra rows = {0, section->name, "U8", shape, 2, NULL, count * section->size};
    const kjt_extra ids = {
        0,    section->name,           id_size(section) == sizeof(int32_t) ? "I32" : "I64", shape, 1,
        NULL, count * id_size(section)};
    KJTI_TRY(note(draft, "rows", section->name, json_integer(section->rows.num_rows), err));
    KJTI_TRY(add_entry(draft, KJTI_DELTA_ROWS, (entry){rows, section, marks}, err));
    return count == section->rows.num_rows
               ? KJT_OK
               : add_entry(draft, KJTI_DELTA_IDS, (entry){ids, section, marks, true}, err);
}

static kjt_status add_sections(kjti_draft *draft, const kjti_item *old, const kjti_item *item,
                               kjti_mark_fn *mark, void *context, kjt_error *err)
{
    for (int64_t s = 0; s < item->num_sections; s++) {
        const kjti_section *section = &item->sections[s];
        const int64_t num_words = kjti_ceil_div(section->rows.num_rows, 64);
        uint64_t *marks = kjti_arena_zeroed(&draft->arena, num_words, sizeof *marks, err);
        if (!marks)
            return KJT_ERR_NO_MEMORY;
        mark(context, old, item, s, marks);
        int64_t count = 0;
        for (int64_t word = 0; word < num_words; word++)
            count += __builtin_popcountll(marks[word]);
        if (count == 0 && section->rows.num_rows == old->sections[s].rows.num_rows)
            continue;
        const bool is_whole_smaller = count * (section->size + id_size(section)) >= item->tensor.size;
        if (item->kind == KJTI_DENSE_ITEM && (is_whole_smaller || strlen(section->name) > KJT_MAX_NAME))
            return add_whole(draft, &item->tensor, err);
        KJTI_TRY(add_patch(draft, section, marks, count, err));
    }
    return KJT_OK;
}

static bool have_like_rows(const kjt_extra *a, const kjt_extra *b)
{
    const int64_t skipped = kjti_is_matrix(a) && kjti_is_matrix(b);
    return strcmp(a->dtype, b->dtype) == 0 && a->rank == b->rank &&
           kjti_same_bytes(a->shape + skipped, b->shape + skipped,
                           (a->rank - skipped) * (int64_t)sizeof *a->shape);
}

/* ---- Side tables ---- */

static kjt_status add_words(kjti_draft *draft, const char *prefix, const char *name, const kjti_buffer *words,
                            kjt_error *err)
{
    const int64_t count = words->size / (int64_t)sizeof(uint64_t);
    const void *copy = kjti_arena_copy(&draft->arena, words->data, words->size, 1, err);
    return copy ? add_entry(draft, prefix, (entry){{0, name, "I64", &count, 1, copy, words->size}}, err)
                : KJT_ERR_NO_MEMORY;
}

static kjt_status add_side_table(kjti_draft *draft, const kjti_item *old, const kjti_item *item, int64_t join,
                                 kjt_error *err)
{
    const kjt_extra *tensor = &item->tensor;
    if (old && old->tensor.size == tensor->size &&
        (old->tensor.data == tensor->data || kjti_same_bytes(old->tensor.data, tensor->data, tensor->size)))
        return KJT_OK;
    if (!old || !json_equal(draft->before->spec->json, draft->after->spec->json))
        return add_whole(draft, tensor, err);
    kjti_buffer rows = {0}, gone = {0};
    kjt_status status = kjti_compare_side_rows(&draft->before->spec->sides->tables[join],
                                               &draft->after->spec->sides->tables[join], &rows, &gone, err);
    if (status == KJT_OK)
        status = add_words(draft, KJTI_DELTA_ROWS, tensor->name, &rows, err);
    if (status == KJT_OK)
        status = add_words(draft, KJTI_DELTA_IDS, tensor->name, &gone, err);
    kjti_buffer_free(&rows);
    kjti_buffer_free(&gone);
    return status;
}

/* ---- The draft ---- */

kjt_status kjti_draft_delta(kjti_draft *draft, const kjti_edition *before, const kjti_edition *after,
                            kjti_mark_fn *mark, void *context, kjt_error *err)
{
    *draft = (kjti_draft){before, after, .contents = json_pack("{s:{}, s:{}}", "rows", "removed")};
    if (!draft->contents)
        return kjti_json_failure(err);
    KJTI_TRY(kjti_check_layout(before, after->spec, err));
    int64_t join = 0;
    for (const kjti_item *item = after->items; item < after->items + after->num_items; item++) {
        const kjti_item *old = kjti_find_item(before, item->tensor.name);
        if (item->kind == KJTI_SIDE_ITEM)
            KJTI_TRY(add_side_table(draft, old, item, join++, err));
        else if (item->kind == KJTI_DENSE_ITEM && (!old || !have_like_rows(&old->tensor, &item->tensor)))
            KJTI_TRY(add_whole(draft, &item->tensor, err));
        else
            KJTI_TRY(add_sections(draft, old, item, mark, context, err));
    }
    for (const kjti_item *old = before->items; old < before->items + before->num_items; old++)
        if (old->kind == KJTI_DENSE_ITEM && !kjti_find_item(after, old->tensor.name))
            KJTI_TRY(note(draft, "removed", old->tensor.name, json_true(), err));
    for (int64_t i = 0; i < after->record_size; i++)
        KJTI_TRY(add_whole(draft, after->record[i], err));
    return KJT_OK;
}

void kjti_draft_free(kjti_draft *draft)
{
    json_decref(draft->contents);
    kjti_buffer_free(&draft->entries);
    kjti_arena_free(&draft->arena);
}

/* ---- Saving ---- */

static kjt_status write_marked(const kjti_draft *draft, const entry *marked, kjti_output *out, kjt_error *err)
{
    const kjti_section *section = marked->section;
    const kjti_rows *rows = &section->rows;
    const int64_t size = marked->is_ids ? id_size(section) : section->size;
    uint8_t *chunk = kjti_buffer_reuse(&out->chunk, CHUNK_BYTES + size, 1, err);
    if (!chunk)
        return KJT_ERR_NO_MEMORY;
    const int64_t words_mapped = kjti_ceil_div(MAPPED_BYTES, 64 * rows->stride);
    int64_t filled = 0;
    for (int64_t word = 0; 64 * word < rows->num_rows; word++) {
        for (uint64_t bits = marked->marks[word]; bits; bits &= bits - 1) {
            const int64_t row = 64 * word + __builtin_ctzll(bits);
            if (marked->is_ids)
                kjti_copy(chunk + filled, &row, size); /* its low bytes */
            else
                kjti_read_section(section, row, 1, chunk + filled);
            if ((filled += size) >= CHUNK_BYTES) {
                KJTI_TRY(kjti_output_write(out, chunk, filled, err));
                filled = 0;
            }
        }
        if (!marked->is_ids && (word + 1) % words_mapped == 0)
            kjti_end_rows(draft->after->first->mapping, rows, 64 * (word + 1 - words_mapped),
                          64 * words_mapped);
    }
    kjti_end_rows(draft->after->first->mapping, rows, 0, rows->num_rows);
    return kjti_output_write(out, chunk, filled, err);
}

static kjt_status write_entry(void *context, int64_t index, kjti_output *out, kjt_error *err)
{
    const kjti_draft *draft = context;
    const entry *own = (const entry *)draft->entries.data + index;
    return own->section ? write_marked(draft, own, out, err)
                        : kjti_output_write(out, own->tensor.data, own->tensor.size, err);
}

static kjt_status describe(kjti_draft *draft, kjti_output *out, kjt_error *err)
{
    const size_t size = json_dumpb(draft->contents, NULL, 0, JSON_COMPACT);
    char *contents = kjti_arena_zeroed(&draft->arena, (int64_t)size + 1, 1, err);
    if (!contents)
        return KJT_ERR_NO_MEMORY;
    /* These two come first, where kjti_is_delta looks. */
    if (json_dumpb(draft->contents, contents, size, JSON_COMPACT) == 0 ||
        !(out->metadata =
              json_pack("{s:s, s:s}", KJTI_VERSION_KEY, KJTI_DELTA_VERSION, KJTI_DELTA_KEY, contents)))
        return kjti_json_failure(err);
    const bool is_same_spec = json_equal(draft->before->spec->json, draft->after->spec->json);
    KJTI_TRY(kjti_output_metadata(out, draft->after, !is_same_spec, err));
    const entry *entries = (const entry *)draft->entries.data;
    for (int64_t i = 0; i < draft->entries.size / (int64_t)sizeof *entries; i++)
        KJTI_TRY(kjti_output_tensor(out, &entries[i].tensor, err));
    return KJT_OK;
}

kjt_status kjti_save_draft(kjti_draft *draft, kjti_link link, const char *path,
                           const kjt_save_options *options, kjt_error *err)
{
    const int64_t count = sizeof link / sizeof link.base;
    const void *copy = kjti_arena_copy(&draft->arena, &link, 1, sizeof link, err);
    if (!copy)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(add_whole(draft, &(kjt_extra){0, KJTI_DELTA_LINK, "U64", &count, 1, copy, sizeof link}, err));
    kjti_output out = {.write = write_entry, .context = draft};
    kjt_status status = describe(draft, &out, err);
    if (status == KJT_OK)
        status = kjti_output_save(&out, path, options, err);
    return kjti_output_finish(&out, status, err);
}
