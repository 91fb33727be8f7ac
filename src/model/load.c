/* A model from a file: one of ours, or a plain dump of a state_dict, which may be in shards. */
#include <stdlib.h>
#include <unistd.h>

#include "embedding/cold.h"
#include "embedding/table_vocabulary.h"
#include "model/damage.h"
#include "model/match.h"
#include "model/side_tensors.h"

enum {
    CHECKED_AT_ONCE =
        256 << 10 /* bytes of a mapped vocabulary, which takes no time that anyone would notice */
};

typedef struct model_loader {
    const kjt_load_options *options;
    const kjti_file_set *files;
    kjti_mapping *mapping; /* NULL when copying */
    kjt_spec *stored_spec; /* NULL in a dump */
    kjt_spec *spec;
    kjti_match match;
    kjt_table **tables;
    kjt_model *model;
    kjti_arena arena;
} model_loader;

static const char *find_metadata(const model_loader *loader, const char *key)
{
    return json_string_value(json_object_get(loader->files->whole.metadata, key));
}

/* ---- The spec ---- */

static kjt_status check_version(const char *version, kjt_error *err)
{
    if (!version || version[0] < '1' || version[strspn(version, "0123456789")] != '\0')
        return kjti_fail(err, KJT_ERR_FORMAT, "metadata '" KJTI_VERSION_KEY "' must be a version number");
    if (strtoull(version, NULL, 10) > KJTI_FORMAT_VERSION)
        return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                         "the file has format version %.20s, and kjt %s reads up to %d; it needs a newer kjt",
                         version, kjt_version(), KJTI_FORMAT_VERSION);
    return KJT_OK;
}

static kjt_status read_stored_spec(model_loader *loader, kjt_error *err)
{
    const char *version = find_metadata(loader, KJTI_VERSION_KEY);
    const char *json = find_metadata(loader, KJTI_SPEC_KEY);
    if (!version && !json)
        return KJT_OK;
    if (find_metadata(loader, KJTI_DELTA_KEY))
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "it is a delta and not a model; `kjt apply` folds it into its base");
    KJTI_TRY(check_version(version, err));
    if (!json)
        return kjti_fail(err, KJT_ERR_FORMAT, "metadata '" KJTI_SPEC_KEY "' is missing");
    const kjt_status status = kjt_spec_parse(json, (int64_t)strlen(json), &loader->stored_spec, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "the file's spec");
    return status;
}

/* Finds the tables, and makes a spec that says how they are really stored. */
static kjt_status settle_spec(model_loader *loader, kjt_error *err)
{
    KJTI_TRY(read_stored_spec(loader, err));
    const kjt_spec *given = loader->options->spec;
    const kjt_spec *source = loader->stored_spec ? loader->stored_spec : given;
    if (!source)
        return kjti_fail(err, KJT_ERR_NOT_FOUND,
                         "the file holds no spec; give one to load a plain state_dict");
    KJTI_TRY(kjti_match_tensors(&loader->files->whole, &source->model, !loader->stored_spec,
                                loader->options->prefix, &loader->arena, &loader->match, err));
    kjti_model_spec actual = source->model;
    actual.tables = loader->match.descs;
    if (given)
        KJTI_TRY(kjti_take_policies(&given->model, &actual, &loader->arena, err));
    return kjti_model_merge_spec(given ? given : source, &actual, &loader->spec, err);
}

/* ---- Tensors ---- */

static kjt_status fetch(const model_loader *loader, const kjti_stored *stored, kjti_arena *arena,
                        const void **data, kjt_error *err)
{
    return kjti_file_set_fetch(loader->files, loader->mapping, stored, arena, data, err);
}

/* The codes lie at the end of rows. Each row moves forward, to just after its scale and bias. */
static kjt_status join_split_rows(const model_loader *loader, const kjti_table_match *match,
                                  const kjt_table_desc *table, char *rows, kjt_error *err)
{
    kjti_arena arena = {0};
    const void *scales = NULL;
    const void *biases = NULL;
    kjt_status status = fetch(loader, match->scale, &arena, &scales, err);
    if (status == KJT_OK)
        status = fetch(loader, match->bias, &arena, &biases, err);
    const size_t half = sizeof(uint16_t);
    const size_t width = (size_t)table->row_stride - 2 * half;
    const char *codes = rows + (size_t)table->num_embeddings * 2 * half;
    for (int64_t i = 0; status == KJT_OK && i < table->num_embeddings; i++) {
        char *row = rows + i * table->row_stride;
        memmove(row + 2 * half, codes + (size_t)i * width, width);
        memcpy(row, (const uint16_t *)scales + i, half);
        memcpy(row + half, (const uint16_t *)biases + i, half);
    }
    kjti_arena_free(&arena);
    return status;
}

static kjt_status copy_table(const model_loader *loader, const kjti_table_match *match, kjt_table_desc desc,
                             kjt_table **table, kjt_error *err)
{
    const int64_t size = desc.num_embeddings * desc.row_stride;
    const kjti_lasting block = kjti_alloc_lasting(size, 1, err);
    char *rows = block.data;
    if (!rows)
        return KJT_ERR_NO_MEMORY;
    const kjti_stored *weight = match->weight;
    kjt_status status = kjti_file_set_read(loader->files, weight, rows + size - weight->tensor.size, err);
    if (status == KJT_OK && match->scale)
        status = join_split_rows(loader, match, &desc, rows, err);
    desc.data = rows;
    desc.flags |= loader->mapping ? 0 : KJT_TABLE_WRITABLE;
    if (status == KJT_OK)
        status = kjt_table_create(&desc, table, err);
    if (status == KJT_OK)
        (*table)->owned_rows = block;
    else
        kjti_free_lasting(block);
    return status;
}

/* A table that has the stored vocabulary where it lies, and no rows. */
static kjt_status view_vocabulary(const model_loader *loader, int64_t index, kjti_arena *arena,
                                  kjt_table **table, kjt_error *err)
{
    const kjti_table_match *match = &loader->match.tables[index];
    kjti_byte_run stored = {.size = match->vocabulary->tensor.size};
    if (loader->mapping && match->vocabulary->offset % (int64_t)sizeof(int64_t) != 0)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "its vocabulary is not aligned in the file, so it cannot be mapped");
    KJTI_TRY(fetch(loader, match->vocabulary, arena, &stored.data, err));
    KJTI_TRY(kjti_table_create_shape(&loader->spec->model.tables[index], table, err));
    KJTI_TRY(kjti_borrow_vocabulary(*table, stored, match->weight->tensor.shape[0], err));
    if (loader->mapping && (loader->mapping->prefaulted || stored.size <= CHECKED_AT_ONCE))
        KJTI_TRY(kjti_vocabulary_check((*table)->vocabulary, err));
    kjti_mapping_done_with(loader->mapping, stored.data, stored.size);
    return KJT_OK;
}

static kjt_status map_with_vocabulary(const model_loader *loader, int64_t index, kjt_error *err)
{
    KJTI_TRY(view_vocabulary(loader, index, NULL, &loader->tables[index], err));
    kjt_table *table = loader->tables[index];
    table->desc.data = table->rows.data =
        (const uint8_t *)loader->mapping->data + loader->match.tables[index].weight->offset;
    table->release = kjti_mapping_release;
    table->release_context = loader->mapping;
    kjti_retain(&loader->mapping->references);
    return KJT_OK;
}

static kjt_status own_vocabulary(const model_loader *loader, kjt_table *table, const kjt_table *stored,
                                 kjt_error *err)
{
    const int64_t capacity = table->vocabulary->capacity;
    if (loader->options->flags & KJTI_LOAD_ANY_CAPACITY)
        table->vocabulary->capacity = KJT_MAX_VOCABULARY;
    const kjt_status status = kjti_own_vocabulary(table, stored, err);
    table->vocabulary->capacity = capacity;
    return status;
}

static kjt_status copy_with_vocabulary(const model_loader *loader, int64_t index, kjt_error *err)
{
    kjti_arena arena = {0};
    kjt_table *stored = NULL;
    kjt_table **table = &loader->tables[index];
    kjt_status status = view_vocabulary(loader, index, &arena, &stored, err);
    if (status == KJT_OK)
        status = kjti_table_create_shape(&stored->desc, table, err);
    if (status == KJT_OK)
        status = own_vocabulary(loader, *table, stored, err);
    kjt_table_free(stored);
    kjti_arena_free(&arena);
    KJTI_TRY(status);
    return kjti_file_set_read(loader->files, loader->match.tables[index].weight, (*table)->growth->rows.data,
                              err);
}

static kjt_status load_table(const model_loader *loader, int64_t index, kjt_error *err)
{
    const kjti_table_match *match = &loader->match.tables[index];
    kjt_table_desc desc = loader->spec->model.tables[index];
    if (desc.vocabulary) {
        const kjt_status status =
            (loader->mapping ? map_with_vocabulary : copy_with_vocabulary)(loader, index, err);
        if (status != KJT_OK)
            kjti_prefix_error(err, "table '%s'", desc.name);
        return status;
    }
    if (!loader->mapping || match->scale)
        return copy_table(loader, match, desc, &loader->tables[index], err);
    desc.data = loader->mapping->data + match->weight->offset;
    desc.release = kjti_mapping_release;
    desc.release_context = loader->mapping;
    KJTI_TRY(kjt_table_create(&desc, &loader->tables[index], err));
    kjti_retain(&loader->mapping->references);
    return KJT_OK;
}

static kjt_status load_collections(model_loader *loader, kjt_error *err)
{
    const kjti_model_spec *spec = &loader->spec->model;
    loader->tables = kjti_arena_zeroed(&loader->arena, spec->num_tables, sizeof(kjt_table *), err);
    kjt_array *weights = kjti_arena_alloc(&loader->arena, spec->num_position_weights, sizeof *weights, err);
    if (!loader->tables || !weights)
        return KJT_ERR_NO_MEMORY;
    if (!loader->mapping)
        KJTI_TRY(kjti_check_room_for_tables(spec, err));
    for (int64_t i = 0; i < spec->num_tables; i++) {
        KJTI_TRY(load_table(loader, i, err));
        if (loader->tables[i]->release == kjti_mapping_release && !loader->mapping->prefaulted)
            kjti_mark_mapped(loader->tables[i]);
    }
    for (int64_t i = 0; i < spec->num_position_weights; i++) {
        weights[i] = kjt_f32(NULL, spec->position_weights[i].max_length);
        KJTI_TRY(fetch(loader, loader->match.position_weights[i], &loader->arena, &weights[i].data, err));
    }
    return kjti_model_assemble(loader->spec, loader->tables, weights, &loader->model, err);
}

/* The tensors that no table took: those of the record, or all the others but side tables and an optimizer's
 * state. */
static kjt_status list_leftovers(model_loader *loader, bool of_record, const kjt_extra *const **list,
                                 int64_t *count, kjt_error *err)
{
    const kjt_extra **found =
        kjti_arena_alloc(&loader->arena, loader->files->whole.num_tensors, sizeof(kjt_extra *), err);
    if (!found)
        return KJT_ERR_NO_MEMORY;
    *list = found;
    for (int64_t i = 0; i < loader->files->whole.num_tensors; i++) {
        kjti_stored *stored = &loader->files->whole.tensors[i];
        if (loader->match.used[i] || kjti_starts_with(stored->tensor.name, KJTI_OPTIMIZER_STATE) ||
            kjti_starts_with(stored->tensor.name, KJTI_JOIN) ||
            kjti_starts_with(stored->tensor.name, KJTI_RECORD) != of_record)
            continue;
        KJTI_TRY(fetch(loader, stored, of_record ? &loader->arena : &loader->model->arena,
                       &stored->tensor.data, err));
        found[(*count)++] = &stored->tensor;
    }
    return KJT_OK;
}

/* ---- Loading ---- */

static kjt_status load(model_loader *loader, kjt_error *err)
{
    const uint64_t flags = loader->options->flags;
    KJTI_TRY(settle_spec(loader, err));
    if (!(flags & KJT_LOAD_COPY))
        KJTI_TRY(kjti_mapping_create(loader->files->parts, loader->files->count, flags & KJT_LOAD_PREFAULT,
                                     &loader->mapping, err));
    KJTI_TRY(load_collections(loader, err));
    if (!loader->options->spec)
        KJTI_TRY(kjti_load_side_tensors(loader->spec, loader->files, loader->mapping, err));

    kjt_model_desc rest = {0};
    KJTI_TRY(list_leftovers(loader, false, &rest.extras, &rest.num_extras, err));
    KJTI_TRY(kjti_list_users_metadata(loader->files->whole.metadata, &loader->arena, &rest, err));
    KJTI_TRY(kjti_model_attach(loader->model, &rest, err));
    KJTI_TRY(kjti_remember_checksums(loader->model, loader->files, err));
    loader->model->from_checkpoint = find_metadata(loader, KJTI_OPTIMIZER_KEY) != NULL;
    loader->model->has_own_spec = !loader->options->spec;
    loader->model->lacks_unicode = loader->model->has_own_spec && !find_metadata(loader, KJTI_UNICODE_KEY);
    const char *lineage = find_metadata(loader, KJTI_LINEAGE_KEY);
    if (lineage && !(loader->model->lineage = kjti_arena_join(&loader->model->arena, lineage, "", "", err)))
        return KJT_ERR_NO_MEMORY;

    const kjt_extra *const *record = NULL;
    int64_t record_size = 0;
    KJTI_TRY(list_leftovers(loader, true, &record, &record_size, err));
    return kjti_record_load(loader->model, find_metadata(loader, KJTI_RECORD_KEYS_KEY), record, record_size,
                            err);
}

static kjt_status read_files(const kjti_file_set *files, const kjt_load_options *options, kjt_model **model,
                             kjt_error *err)
{
    model_loader loader = {.options = options, .files = files};
    const kjt_status status = load(&loader, err);
    for (int64_t i = 0; loader.tables && i < loader.spec->model.num_tables; i++)
        kjt_table_free(loader.tables[i]);
    if (status == KJT_OK) {
        loader.model->mapping = loader.mapping;
        *model = loader.model;
    } else {
        kjt_model_free(loader.model);
        kjti_mapping_release(loader.mapping);
    }
    kjt_spec_free(loader.spec);
    kjt_spec_free(loader.stored_spec);
    kjti_arena_free(&loader.arena);
    return status;
}

kjt_status kjti_model_read(int file, const kjt_load_options *options, kjt_model **model, kjt_error *err)
{
    kjti_file_set files = {0};
    kjt_status status = kjti_file_set_of(&files, file, err);
    if (status == KJT_OK)
        status = read_files(&files, options, model, err);
    kjti_file_set_close(&files);
    return status;
}

static kjt_status read_shards(const char *path, const kjt_load_options *options, kjt_model **model,
                              kjt_error *err)
{
    kjti_file_set files = {0};
    kjt_status status = kjti_file_set_open_index(&files, path, err);
    if (status == KJT_OK)
        status = read_files(&files, options, model, err);
    kjti_file_set_close(&files);
    if (status != KJT_OK)
        kjti_prefix_error(err, "%s", path);
    return status;
}

kjt_status kjti_model_load(const char *path, const kjt_load_options *options, uint64_t own_flags,
                           kjt_model **model, kjt_error *err)
{
    KJTI_REQUIRE(path, err);
    KJTI_REQUIRE(model, err);
    kjt_load_options given = {0};
    if (options)
        KJTI_TRY(kjti_read_desc(options, &given, sizeof given, err));
    KJTI_TRY(kjti_check_flags(given.flags, KJT_LOAD_PREFAULT | KJT_LOAD_COPY, err));
    given.flags |= own_flags;
    if (kjti_names_index(path))
        return read_shards(path, &given, model, err);

    int file = -1;
    KJTI_TRY(kjti_model_open(path, &file, err));
    const kjt_status status = kjti_model_read(file, &given, model, err);
    (void)close(file);
    if (status != KJT_OK)
        kjti_prefix_error(err, "%s", path);
    return status;
}

kjt_status kjt_model_load(const char *path, const kjt_load_options *options, kjt_model **model,
                          kjt_error *err)
{
    return kjti_model_load(path, options, 0, model, err);
}
