/* A model in memory: building it, and reading its parts. */
#include "model/model.h"

#include "embedding/table.h"
#include "model/safetensors.h"
#include "text/tokens.h"

kjt_model *kjt_model_retain(const kjt_model *model)
{
    kjti_retain(&model->references);
    return (kjt_model *)model;
}

void kjt_model_free(kjt_model *model)
{
    if (!model || !kjti_release(&model->references))
        return;
    kjt_ebc_free((kjt_ebc *)model->desc.ebc);
    kjt_ec_free((kjt_ec *)model->desc.ec);
    kjt_spec_free((kjt_spec *)model->desc.spec);
    kjt_tensor_free(model->record.batch);
    if (model->release)
        model->release(model->release_context);
    kjti_name_index_free(&model->extra_index);
    kjti_mapping_release(model->mapping);
    kjti_arena_free(&model->arena);
    kjt_free(model);
}

const kjt_model_desc *kjt_model_describe(const kjt_model *model)
{
    return &model->desc;
}

const kjt_spec *kjt_model_spec(const kjt_model *model)
{
    return model->desc.spec;
}

const kjt_ebc *kjt_model_ebc(const kjt_model *model)
{
    return model->desc.ebc;
}

const kjt_ec *kjt_model_ec(const kjt_model *model)
{
    return model->desc.ec;
}

kjt_table *kjt_model_table(const kjt_model *model, int64_t index)
{
    return index >= 0 && index < kjt_spec_num_tables(model->desc.spec) ? model->tables[index] : NULL;
}

kjt_status kjt_model_find_extra(const kjt_model *model, const char *name, const kjt_extra **extra,
                                kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    KJTI_REQUIRE(name, err);
    KJTI_REQUIRE(extra, err);
    const int64_t position =
        model->desc.num_extras > 0 ? kjti_name_index_find(&model->extra_index, name) : KJTI_MISSING;
    KJTI_TRY(kjti_require_found(position, "extra tensor", name, err));
    *extra = model->desc.extras[position];
    return KJT_OK;
}

const char *kjti_weight_name(kjti_arena *arena, const kjti_model_spec *spec, int64_t table, kjt_error *err)
{
    const char *module = spec->kinds[table] == KJT_KIND_BAG ? "embedding_bags." : "embeddings.";
    return kjti_arena_join(arena, module, spec->tables[table].name, ".weight", err);
}

const char *kjti_vocabulary_name(kjti_arena *arena, const kjti_model_spec *spec, int64_t table,
                                 kjt_error *err)
{
    const char *module = spec->kinds[table] == KJT_KIND_BAG ? "embedding_bags." : "embeddings.";
    return kjti_arena_join(arena, KJTI_VOCABULARY, module, spec->tables[table].name, err);
}

kjt_status kjti_set_row_stride(kjt_table_desc *table, int64_t alignment, kjt_error *err)
{
    kjt_table_desc packed = *table;
    packed.row_stride = 0;
    KJTI_TRY(kjti_table_resolve(&packed, err));
    table->row_stride = kjti_round_up(packed.row_stride, alignment);
    return KJT_OK;
}

/* ---- Tables and collections ---- */

/* The model's tables of one kind, in the arena. */
static kjt_status collect_tables(kjt_model *model, kjt_table_kind kind, kjt_collection_desc *desc,
                                 kjt_error *err)
{
    const kjti_model_spec *spec = &model->desc.spec->model;
    kjt_table **tables = kjti_arena_alloc(&model->arena, spec->num_tables, sizeof(kjt_table *), err);
    if (!tables)
        return KJT_ERR_NO_MEMORY;
    *desc = (kjt_collection_desc){.struct_size = sizeof *desc, .tables = tables};
    for (int64_t i = 0; i < spec->num_tables; i++)
        if (spec->kinds[i] == kind)
            tables[desc->num_tables++] = model->tables[i];
    return KJT_OK;
}

static kjt_status create_collections(kjt_model *model, const kjt_array *position_weights, kjt_error *err)
{
    const kjti_model_spec *spec = &model->desc.spec->model;
    kjt_collection_desc desc;
    KJTI_TRY(collect_tables(model, KJT_KIND_SEQUENCE, &desc, err));
    if (desc.num_tables > 0)
        KJTI_TRY(kjt_ec_create(&desc, (kjt_ec **)&model->desc.ec, err));

    KJTI_TRY(collect_tables(model, KJT_KIND_BAG, &desc, err));
    if (desc.num_tables == 0)
        return KJT_OK;
    const char **features = kjti_arena_alloc(&model->arena, spec->num_position_weights, sizeof(char *), err);
    if (!features)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < spec->num_position_weights; i++)
        features[i] = spec->position_weights[i].feature;
    desc.flags = spec->weighted ? KJT_COLLECTION_WEIGHTED : 0;
    desc.position_features = features;
    desc.position_weights = position_weights;
    desc.num_position_features = spec->num_position_weights;
    return kjt_ebc_create(&desc, (kjt_ebc **)&model->desc.ebc, err);
}

kjt_status kjti_model_assemble(const kjt_spec *spec, kjt_table *const *tables,
                               const kjt_array *position_weights, kjt_model **model, kjt_error *err)
{
    if (spec->model.num_tables == 0)
        return kjti_fail(err, KJT_ERR_INVALID, "there are no tables, and a model needs at least one");
    kjt_model *made = kjti_alloc(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    *made = (kjt_model){
        .references = 1,
        .desc = {.struct_size = sizeof made->desc, .spec = kjti_spec_retain(spec)},
    };
    made->tables = kjti_arena_copy(&made->arena, tables, spec->model.num_tables, sizeof(kjt_table *), err);
    const kjt_status status =
        made->tables ? create_collections(made, position_weights, err) : KJT_ERR_NO_MEMORY;
    if (status == KJT_OK)
        *model = made;
    else
        kjt_model_free(made);
    return status;
}

/* ---- Seeded models ---- */

const kjt_array *kjti_initial_position_weights(const kjti_model_spec *spec, kjti_arena *arena, kjt_error *err)
{
    kjt_array *weights = kjti_arena_alloc(arena, spec->num_position_weights, sizeof *weights, err);
    for (int64_t i = 0; weights && i < spec->num_position_weights; i++) {
        const int64_t length = spec->position_weights[i].max_length;
        float *ones = kjti_arena_alloc(arena, length, sizeof *ones, err);
        if (!ones)
            return NULL;
        for (int64_t position = 0; position < length; position++)
            ones[position] = 1;
        weights[i] = kjt_f32(ones, length);
    }
    return weights;
}

int64_t kjti_size_of_tables(const kjti_model_spec *model)
{
    int64_t bytes = 0;
    for (int64_t i = 0; i < model->num_tables; i++)
        if (!model->tables[i].vocabulary)
            bytes = kjti_add(bytes, kjti_mul(model->tables[i].num_embeddings, model->tables[i].row_stride));
    for (int64_t i = 0; i < model->num_position_weights; i++)
        bytes = kjti_add(bytes, model->position_weights[i].max_length * (int64_t)sizeof(float));
    return bytes;
}

kjt_status kjti_check_room_for_tables(const kjti_model_spec *model, kjt_error *err)
{
    return kjti_check_memory(kjti_size_of_tables(model), "the tables", err);
}

/* ---- Extras and metadata ---- */

static kjt_status copy_extra(kjti_arena *arena, const kjt_extra *given, bool copy_data, kjt_extra *extra,
                             kjt_error *err)
{
    KJTI_TRY(kjti_read_desc(given, extra, sizeof *extra, err));
    KJTI_REQUIRE(extra->name, err);
    KJTI_REQUIRE(extra->dtype, err);
    KJTI_TRY(kjti_check_count(extra->rank, KJT_MAX_EXTRA_RANK, "an extra tensor's rank", err));
    if (extra->rank > 0)
        KJTI_REQUIRE(extra->shape, err);
    KJTI_TRY(kjti_extra_check(extra, KJT_ERR_INVALID, err));
    if (extra->size > 0)
        KJTI_REQUIRE(extra->data, err);

    KJTI_TRY(kjti_copy_outline(arena, extra, err));
    if (copy_data)
        extra->data = kjti_arena_copy(arena, extra->data, extra->size, 1, err);
    return extra->data || !copy_data ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status index_distinct(kjti_name_index *index, const char *const *names, int64_t count,
                                 const char *what, kjt_error *err)
{
    KJTI_TRY(kjti_name_index_init(index, names, count, err));
    if (index->first_repeat != KJTI_MISSING)
        return kjti_fail(err, KJT_ERR_INVALID, "two %s are named '%s'", what, names[index->first_repeat]);
    return KJT_OK;
}

static kjt_status attach_extras(kjt_model *model, const kjt_model_desc *desc, kjt_error *err)
{
    const int64_t count = desc->num_extras;
    KJTI_TRY(kjti_check_count(count, KJT_MAX_KEYS, "the number of extra tensors", err));
    if (count == 0)
        return KJT_OK;
    KJTI_REQUIRE(desc->extras, err);
    kjt_extra *extras = kjti_arena_alloc(&model->arena, count, sizeof *extras, err);
    const kjt_extra **list = kjti_arena_alloc(&model->arena, count, sizeof(kjt_extra *), err);
    const char **names = kjti_arena_alloc(&model->arena, count, sizeof(char *), err);
    if (!extras || !list || !names)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < count; i++) {
        KJTI_TRY(
            copy_extra(&model->arena, desc->extras[i], desc->flags & KJT_MODEL_COPY_EXTRAS, &extras[i], err));
        list[i] = &extras[i];
        names[i] = extras[i].name;
    }
    model->desc.extras = list;
    model->desc.num_extras = count;
    return index_distinct(&model->extra_index, names, count, "extra tensors", err);
}

static kjt_status attach_metadata(kjt_model *model, const kjt_model_desc *desc, kjt_error *err)
{
    const int64_t count = desc->num_metadata;
    KJTI_TRY(kjti_check_names(desc->metadata_keys, count, "metadata_keys", err));
    for (int64_t i = 0; i < count; i++)
        if (!desc->metadata_values || !desc->metadata_values[i])
            return kjti_fail(err, KJT_ERR_INVALID, "the value of metadata '%s' is NULL",
                             desc->metadata_keys[i]);
    kjti_name_index index = {0};
    const kjt_status status = index_distinct(&index, desc->metadata_keys, count, "metadata entries", err);
    kjti_name_index_free(&index);
    KJTI_TRY(status);

    kjt_model_desc *own = &model->desc;
    own->metadata_keys =
        kjti_arena_adopt(&model->arena, kjti_copy_names(desc->metadata_keys, count, err), err);
    own->metadata_values =
        kjti_arena_adopt(&model->arena, kjti_copy_names(desc->metadata_values, count, err), err);
    own->num_metadata = count;
    return own->metadata_keys && own->metadata_values ? KJT_OK : KJT_ERR_NO_MEMORY;
}

kjt_status kjti_list_users_metadata(json_t *metadata, kjti_arena *arena, kjt_model_desc *desc, kjt_error *err)
{
    const char **keys = kjti_arena_alloc(arena, (int64_t)json_object_size(metadata), sizeof(char *), err);
    const char **values = kjti_arena_alloc(arena, (int64_t)json_object_size(metadata), sizeof(char *), err);
    if (!keys || !values)
        return KJT_ERR_NO_MEMORY;
    for (void *at = json_object_iter(metadata); at; at = json_object_iter_next(metadata, at)) {
        const char *key = json_object_iter_key(at);
        if (strcmp(key, KJTI_VERSION_KEY) == 0 || strcmp(key, KJTI_SPEC_KEY) == 0 ||
            strcmp(key, KJTI_RECORD_KEYS_KEY) == 0 || strcmp(key, KJTI_OPTIMIZER_KEY) == 0 ||
            strcmp(key, KJTI_LINEAGE_KEY) == 0)
            continue;
        const char *value = json_string_value(json_object_iter_value(at));
        if (strcmp(key, KJTI_UNICODE_KEY) == 0 && strcmp(value, kjti_unicode_version()) == 0)
            continue;
        keys[desc->num_metadata] = key;
        values[desc->num_metadata++] = value;
    }
    desc->metadata_keys = keys;
    desc->metadata_values = values;
    return KJT_OK;
}

kjt_status kjti_model_attach(kjt_model *model, const kjt_model_desc *desc, kjt_error *err)
{
    KJTI_TRY(attach_extras(model, desc, err));
    return attach_metadata(model, desc, err);
}
