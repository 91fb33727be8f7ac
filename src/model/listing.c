#include "model/listing.h"

#include "embedding/table_vocabulary.h"
#include "model/side_tensors.h"
#include "spec/json.h"
#include "spec/parse.h"

static const kjti_model_spec *tables_of(const kjti_listing *listing)
{
    return &listing->model->desc.spec->model;
}

int kjti_version_for(const kjt_spec *spec)
{
    bool is_first = spec->num_joins == 0;
    for (int64_t i = 0; i < spec->model.num_tables; i++)
        is_first &= !spec->model.tables[i].vocabulary;
    return is_first ? KJTI_FIRST_VERSION : KJTI_FORMAT_VERSION;
}

/* ---- Metadata ---- */

static kjt_status set_metadata(kjti_listing *listing, const char *key, const char *value, kjt_error *err)
{
    if (!kjti_is_utf8(kjti_span_of(key)) || !kjti_is_utf8(kjti_span_of(value)))
        return kjti_fail(err, KJT_ERR_INVALID, "metadata '%s' is not UTF-8", key);
    return json_object_set_new(listing->metadata, key, json_string(value)) == 0 ? KJT_OK
                                                                                : kjti_json_failure(err);
}

static kjt_status set_spec(kjti_listing *listing, kjt_error *err)
{
    kjti_model_spec stored = *tables_of(listing);
    stored.tables = listing->plan->tables;
    KJTI_TRY(kjti_spec_with_model(listing->model->desc.spec, &stored, &listing->spec, err));
    char *json = NULL;
    kjt_status status = kjt_spec_to_json(listing->spec, &json, err);
    if (status == KJT_OK)
        status = set_metadata(listing, KJTI_SPEC_KEY, json, err);
    kjt_free(json);
    return status;
}

static kjt_status set_record_keys(kjti_listing *listing, kjt_error *err)
{
    const kjt_tensor *batch = listing->model->record.batch;
    for (int64_t k = 0; k < kjt_tensor_num_keys(batch); k++)
        if (!kjti_is_utf8(kjti_span_of(kjt_tensor_at(batch, k).key)))
            return kjti_fail(err, KJT_ERR_INVALID, "a key of the recorded batch is not UTF-8");
    json_t *keys = json_array();
    bool valid = true;
    for (int64_t k = 0; valid && k < kjt_tensor_num_keys(batch); k++)
        valid = json_array_append_new(keys, json_string(kjt_tensor_at(batch, k).key)) == 0;
    const size_t size = valid ? json_dumpb(keys, NULL, 0, 0) : 0;
    char *text = kjti_arena_zeroed(&listing->arena, (int64_t)size + 1, 1, err);
    valid = valid && size > 0 && text && json_dumpb(keys, text, size, 0) == size;
    json_decref(keys);
    return valid ? set_metadata(listing, KJTI_RECORD_KEYS_KEY, text, err) : kjti_json_failure(err);
}

static kjt_status make_metadata(kjti_listing *listing, kjt_error *err)
{
    const kjt_model_desc *model = &listing->model->desc;
    for (int64_t i = 0; i < tables_of(listing)->num_tables; i++)
        listing->num_vocabularies += tables_of(listing)->tables[i].vocabulary != NULL;
    listing->metadata =
        json_pack("{s:o}", KJTI_VERSION_KEY, json_sprintf("%d", kjti_version_for(model->spec)));
    if (!listing->metadata)
        return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while making the metadata");
    KJTI_TRY(set_spec(listing, err));
    const char *unicode = listing->model->lacks_unicode ? NULL : kjti_unicode_of(model->spec);
    if (unicode) /* unless the model's own metadata replaces it */
        KJTI_TRY(set_metadata(listing, KJTI_UNICODE_KEY, unicode, err));
    if (listing->plan->settings)
        KJTI_TRY(set_metadata(listing, KJTI_OPTIMIZER_KEY, listing->plan->settings, err));
    if (listing->has_record)
        KJTI_TRY(set_record_keys(listing, err));
    for (int64_t i = 0; i < model->num_metadata; i++)
        KJTI_TRY(set_metadata(listing, model->metadata_keys[i], model->metadata_values[i], err));
    return KJT_OK;
}

/* ---- Tensors ---- */

static kjt_status list_table(kjti_listing *listing, int64_t index, kjt_error *err)
{
    const kjt_table_desc *table = &listing->plan->tables[index];
    const int64_t num_rows = kjt_table_num_rows(listing->model->tables[index]);
    const int64_t shape[] = {num_rows,
                             kjti_is_quantised(table->format) ? table->row_stride : table->embedding_dim};
    const kjt_extra tensor = {
        .name = kjti_weight_name(&listing->arena, tables_of(listing), index, err),
        .dtype = kjti_weight_dtype(table->format),
        .shape = kjti_arena_copy(&listing->arena, shape, 2, sizeof *shape, err),
        .rank = 2,
        .size = num_rows * table->row_stride,
    };
    listing->tensors[listing->num_tensors++].tensor = tensor;
    return tensor.name && tensor.shape ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status list_vocabulary(kjti_listing *listing, int64_t index, kjt_error *err)
{
    kjti_vocabulary_bytes *bytes = kjti_arena_alloc(&listing->arena, 1, sizeof *bytes, err);
    if (!bytes)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(kjti_check_vocabulary(listing->model->tables[index], err));
    kjti_vocabulary_to_bytes(listing->model->tables[index]->vocabulary, bytes);
    const int64_t shape[] = {bytes->size / KJTI_CACHE_LINE, KJTI_CACHE_LINE / sizeof(int64_t)};
    const kjt_extra tensor = {
        .name = kjti_vocabulary_name(&listing->arena, tables_of(listing), index, err),
        .dtype = "I64",
        .shape = kjti_arena_copy(&listing->arena, shape, 2, sizeof *shape, err),
        .rank = 2,
        .data = bytes->runs,
        .size = bytes->size,
    };
    listing->tensors[listing->num_tensors++].tensor = tensor;
    return tensor.name && tensor.shape ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status list_position_weights(kjti_listing *listing, int64_t index, kjt_error *err)
{
    const kjt_collection_desc *ebc = kjt_ebc_describe(listing->model->desc.ebc);
    const kjt_array *weights = &ebc->position_weights[index];
    const kjt_extra tensor = {
        .name = kjti_arena_join(&listing->arena, KJTI_POSITION_MODULE, KJTI_POSITION_WEIGHTS,
                                ebc->position_features[index], err),
        .dtype = "F32",
        .shape = &weights->count,
        .rank = 1,
        .data = weights->data,
        .size = weights->count * (int64_t)sizeof(float),
    };
    listing->tensors[listing->num_tensors++].tensor = tensor;
    return tensor.name ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status list_tensors(kjti_listing *listing, kjt_error *err)
{
    const kjt_model *model = listing->model;
    const int64_t most = tables_of(listing)->num_tables + listing->num_vocabularies +
                         tables_of(listing)->num_position_weights + model->desc.num_extras +
                         listing->plan->num_state + model->record.num_tensors + model->desc.spec->num_joins;
    listing->tensors = kjti_arena_zeroed(&listing->arena, most, sizeof *listing->tensors, err);
    if (!listing->tensors)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < tables_of(listing)->num_tables; i++)
        KJTI_TRY(list_table(listing, i, err));
    for (int64_t i = 0; i < tables_of(listing)->num_tables; i++)
        if (tables_of(listing)->tables[i].vocabulary)
            KJTI_TRY(list_vocabulary(listing, i, err));
    for (int64_t i = 0; i < tables_of(listing)->num_position_weights; i++)
        KJTI_TRY(list_position_weights(listing, i, err));
    KJTI_TRY(kjti_list_side_tensors(model->desc.spec, &listing->arena, listing->tensors,
                                    &listing->num_tensors, err));
    for (int64_t i = 0; i < model->desc.num_extras; i++)
        listing->tensors[listing->num_tensors++].tensor = *model->desc.extras[i];
    listing->first_state = listing->num_tensors;
    for (int64_t i = 0; i < listing->plan->num_state; i++)
        listing->tensors[listing->num_tensors++].tensor = listing->plan->state[i];
    for (int64_t i = 0; listing->has_record && i < model->record.num_tensors; i++)
        listing->tensors[listing->num_tensors++].tensor = model->record.tensors[i];
    return KJT_OK;
}

kjt_status kjti_list_model(kjti_listing *listing, const kjt_model *model, const kjti_save_plan *plan,
                           kjt_error *err)
{
    *listing = (kjti_listing){model, plan, model->record.batch && !plan->drop_record};
    KJTI_TRY(make_metadata(listing, err));
    return list_tensors(listing, err);
}

void kjti_listing_free(kjti_listing *listing)
{
    kjt_spec_free(listing->spec);
    json_decref(listing->metadata);
    kjti_arena_free(&listing->arena);
}

kjt_status kjti_save_plan_init(kjti_save_plan *plan, const kjt_model *model, kjti_arena *arena,
                               kjt_error *err)
{
    const kjti_model_spec *spec = &model->desc.spec->model;
    plan->tables = kjti_arena_copy(arena, spec->tables, spec->num_tables, sizeof *spec->tables, err);
    if (!plan->tables)
        return KJT_ERR_NO_MEMORY;
    /* Float rows lose their padding, so that any reader of safetensors sees a plain matrix. */
    for (int64_t i = 0; i < spec->num_tables; i++)
        if (!kjti_is_quantised(plan->tables[i].format))
            KJTI_TRY(kjti_set_row_stride(&plan->tables[i], 1, err));
    return KJT_OK;
}
