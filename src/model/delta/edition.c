#include "model/delta/edition.h"

#include "core/pages.h"
#include "embedding/table_vocabulary.h"
#include "model/listing.h"
#include "spec/json.h"

struct kjti_blob {
    kjti_refcount references;
};

static const char *const RUN_NAMES[KJTI_VOCABULARY_RUNS] = {
    "head.",           "ids.",   "ids_overflow.", "recent.", "recent_overflow.", "older.",
    "older_overflow.", "slots.", "padding.",
};

void kjti_edition_free(kjti_edition *edition)
{
    for (int64_t i = 0; i < edition->num_items; i++)
        if (edition->items[i].blob && kjti_release(&edition->items[i].blob->references))
            kjt_free(edition->items[i].blob);
    kjti_name_index_free(&edition->index);
    json_decref(edition->metadata);
    kjt_spec_free(edition->spec);
    kjt_model_free(edition->first);
    kjti_arena_free(&edition->arena);
    *edition = (kjti_edition){0};
}

kjti_item *kjti_find_item(const kjti_edition *edition, const char *name)
{
    const int64_t at = kjti_name_index_find(&edition->index, name);
    return at < 0 ? NULL : &edition->items[at];
}

kjt_status kjti_find_table_item(const kjti_edition *edition, const kjti_model_spec *spec, int64_t table,
                                kjti_item_kind kind, kjti_item **item, kjt_error *err)
{
    kjti_arena arena = {0};
    const char *name =
        (kind == KJTI_TABLE_ITEM ? kjti_weight_name : kjti_vocabulary_name)(&arena, spec, table, err);
    *item = name ? kjti_find_item(edition, name) : NULL;
    kjti_arena_free(&arena);
    if (name && (!*item || (*item)->kind != kind))
        return kjti_fail(err, KJT_ERR_INVALID, "the models differ in their layout: only one has table '%s'",
                         spec->tables[table].name);
    return name ? KJT_OK : KJT_ERR_NO_MEMORY;
}

void kjti_read_section(const kjti_section *section, int64_t first, int64_t count, uint8_t *to)
{
    const kjti_rows *rows = &section->rows;
    if (rows->stride == section->size && rows->size == section->size) {
        kjti_copy(to, count > 0 ? rows->data + first * rows->stride : NULL, count * section->size);
        return;
    }
    for (int64_t row = first; row < first + count; row++, to += section->size) {
        kjti_copy(to, rows->data + row * rows->stride, rows->size);
        memset(to + rows->size, 0, (size_t)(section->size - rows->size));
    }
}

void kjti_begin_rows(const kjti_mapping *mapping, const kjti_rows *rows, int64_t first, int64_t count)
{
    if (mapping && first < rows->num_rows)
        kjti_read_ahead(rows->data + first * rows->stride,
                        kjti_min(2 * count, rows->num_rows - first) * rows->stride);
}

void kjti_end_rows(const kjti_mapping *mapping, const kjti_rows *rows, int64_t first, int64_t count)
{
    if (first < rows->num_rows)
        kjti_mapping_done_with(mapping, rows->data + first * rows->stride,
                               kjti_min(count, rows->num_rows - first) * rows->stride);
}

/* ---- Layouts ---- */

static json_t *table_json(const kjt_spec *spec, int64_t table)
{
    return json_array_get(json_object_get(spec->json, "tables"), (size_t)table);
}

static kjt_status compare_tables(const json_t *a, const json_t *b, const kjt_table_desc *table,
                                 kjt_error *err)
{
    static const char *const fields[] = {"embedding_dim", "data_type",   "row_layout",
                                         "row_stride",    "vocabulary",  "feature_names",
                                         "pooling",       "padding_idx", "num_embeddings"};
    /* A vocabulary's capacity may change. */
    for (size_t i = 0; i < sizeof fields / sizeof *fields - (table->vocabulary != NULL); i++) {
        const json_t *values[] = {json_object_get(a, fields[i]), json_object_get(b, fields[i])};
        if ((values[0] || values[1]) && !json_equal(values[0], values[1]))
            return kjti_fail(err, KJT_ERR_INVALID,
                             "the models differ in their layout: in the %s of table '%s'", fields[i],
                             table->name);
    }
    return KJT_OK;
}

/* Order counts within a kind, since it decides the order of outputs. */
kjt_status kjti_check_layout(const kjti_edition *edition, const kjt_spec *spec, kjt_error *err)
{
    const kjti_model_spec *tables = &spec->model;
    int64_t last[KJT_KIND_SEQUENCE + 1] = {-1, -1};
    for (int64_t t = 0; t < tables->num_tables; t++) {
        kjti_item *item = NULL;
        KJTI_TRY(kjti_find_table_item(edition, tables, t, KJTI_TABLE_ITEM, &item, err));
        int64_t own = last[tables->kinds[t]] + 1;
        while (own < edition->spec->model.num_tables && edition->spec->model.kinds[own] != tables->kinds[t])
            own++;
        if (own == edition->spec->model.num_tables ||
            strcmp(edition->spec->model.tables[own].name, tables->tables[t].name) != 0)
            return kjti_fail(err, KJT_ERR_INVALID,
                             "the models differ in their layout: in the place of table '%s'",
                             tables->tables[t].name);
        KJTI_TRY(
            compare_tables(table_json(edition->spec, own), table_json(spec, t), &tables->tables[t], err));
        last[tables->kinds[t]] = own;
    }
    if (tables->num_tables != edition->spec->model.num_tables ||
        tables->weighted != edition->spec->model.weighted)
        return kjti_fail(err, KJT_ERR_INVALID, "the models differ in their layout: only one %s",
                         tables->weighted != edition->spec->model.weighted ? "is weighted"
                                                                           : "has some of the tables");
    return KJT_OK;
}

/* ---- Building ---- */

static kjti_section section_of(const char *name, const void *data, int64_t num_rows, int64_t size)
{
    return (kjti_section){name, {data, num_rows, .stride = size, .size = size}, size};
}

kjti_item *kjti_add_item(kjti_edition *edition, const kjt_extra *tensor, kjti_item_kind kind, kjt_error *err)
{
    kjti_item *item = &edition->items[edition->num_items];
    *item = (kjti_item){*tensor, kind};
    item->tensor.struct_size = sizeof *tensor;
    item->num_sections = kind == KJTI_VOCABULARY_ITEM ? KJTI_VOCABULARY_RUNS : kind != KJTI_SIDE_ITEM;
    item->sections = kjti_arena_zeroed(&edition->arena, item->num_sections, sizeof *item->sections, err);
    if (!item->sections || kjti_copy_outline(&edition->arena, &item->tensor, err) != KJT_OK)
        return NULL;
    const char *name = item->tensor.name;
    const int64_t num_rows = kjti_is_matrix(tensor) ? tensor->shape[0] : tensor->size > 0;
    if (item->num_sections == 1)
        item->sections[0] = section_of(name, tensor->data, num_rows, tensor->size / kjti_max(num_rows, 1));
    for (int run = 0; kind == KJTI_VOCABULARY_ITEM && run < KJTI_VOCABULARY_RUNS; run++)
        if (!(item->sections[run].name = kjti_arena_join(&edition->arena, KJTI_VOCABULARY, RUN_NAMES[run],
                                                         name + strlen(KJTI_VOCABULARY), err)))
            return NULL;
    edition->num_items++;
    return item;
}

kjt_status kjti_index_items(kjti_edition *edition, kjt_error *err)
{
    const char **names = kjti_arena_alloc(&edition->arena, edition->num_items, sizeof *names, err);
    if (!names)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < edition->num_items; i++)
        names[i] = edition->items[i].tensor.name;
    KJTI_TRY(kjti_name_index_init(&edition->index, names, edition->num_items, err));
    if (edition->index.first_repeat != KJTI_MISSING)
        return kjti_fail(err, KJT_ERR_INVALID, "two tensors would be named '%s'",
                         names[edition->index.first_repeat]);
    return KJT_OK;
}

uint8_t *kjti_give_blob(kjti_item *item, kjt_error *err)
{
    if (!(item->blob = kjti_alloc(kjti_add(KJTI_CACHE_LINE, item->tensor.size), 1, err)))
        return NULL;
    atomic_init(&item->blob->references, 1);
    uint8_t *data = (uint8_t *)item->blob + KJTI_CACHE_LINE;
    item->tensor.data = item->sections[0].rows.data = data;
    return data;
}

void kjti_share_blob(kjti_item *item, const kjti_item *with)
{
    if ((item->blob = with->blob))
        kjti_retain(&item->blob->references);
}

/* ---- Of a model ---- */

static kjt_status point_at_runs(kjti_edition *edition, kjti_item *item, const kjti_byte_run *runs,
                                kjt_error *err)
{
    const void *head = kjti_arena_copy(&edition->arena, runs[0].data, runs[0].size, 1, err);
    item->sections[0] = section_of(item->sections[0].name, head, 1, runs[0].size);
    for (int run = 1; run < KJTI_VOCABULARY_RUNS; run++) {
        const int64_t size = (int64_t)(run <= 2 * KJTI_NUM_MAPS ? sizeof(kjti_bucket) : sizeof(kjti_tenant));
        item->sections[run] =
            section_of(item->sections[run].name, runs[run].data, runs[run].size / size, size);
    }
    item->tensor.data = NULL;
    return head ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status take_tensors(kjti_edition *edition, const kjti_listing *listing, kjt_error *err)
{
    const kjt_model *model = listing->model;
    const int64_t num_tables = listing->spec->model.num_tables;
    edition->items = kjti_arena_alloc(&edition->arena, listing->first_state, sizeof *edition->items, err);
    edition->record = kjti_arena_alloc(&edition->arena, model->record.num_tensors, sizeof(kjt_extra *), err);
    if (!edition->items || !edition->record)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < listing->first_state; i++) {
        const kjt_extra *tensor = &listing->tensors[i].tensor;
        const kjti_item_kind kind = i < num_tables                               ? KJTI_TABLE_ITEM
                                    : i < num_tables + listing->num_vocabularies ? KJTI_VOCABULARY_ITEM
                                    : kjti_starts_with(tensor->name, KJTI_JOIN)  ? KJTI_SIDE_ITEM
                                                                                 : KJTI_DENSE_ITEM;
        kjti_item *item = kjti_add_item(edition, tensor, kind, err);
        if (!item)
            return KJT_ERR_NO_MEMORY;
        if (kind == KJTI_TABLE_ITEM) {
            item->index = i;
            item->sections[0].rows = model->tables[i]->rows;
            item->sections[0].size = listing->spec->model.tables[i].row_stride;
        } else if (kind == KJTI_VOCABULARY_ITEM) {
            KJTI_TRY(point_at_runs(edition, item, tensor->data, err));
        }
    }
    for (int64_t i = 0; listing->has_record && i < model->record.num_tensors; i++)
        edition->record[edition->record_size++] = &model->record.tensors[i];
    return kjti_index_items(edition, err);
}

kjt_status kjti_edition_of(kjti_edition *edition, const kjt_model *model, bool with_record, kjt_error *err)
{
    *edition = (kjti_edition){kjt_model_retain(model)};
    kjti_save_plan plan = {.drop_record = !with_record};
    KJTI_TRY(kjti_save_plan_init(&plan, model, &edition->arena, err));
    kjti_listing listing;
    kjt_status status = kjti_list_model(&listing, model, &plan, err);
    if (status == KJT_OK) {
        edition->spec = kjti_spec_retain(listing.spec);
        edition->metadata = json_incref(listing.metadata);
        (void)json_object_del(edition->metadata, KJTI_VERSION_KEY);
        (void)json_object_del(edition->metadata, KJTI_SPEC_KEY);
        status = take_tensors(edition, &listing, err);
    }
    kjti_listing_free(&listing);
    return status;
}
