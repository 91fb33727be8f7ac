/* Writing a model's file, a chunk at a time. */
#include "core/parallel.h"
#include "embedding/table_vocabulary.h"
#include "model/damage.h"
#include "model/model.h"
#include "model/side_tensors.h"
#include "spec/parse.h"

enum {
    CHUNK_BYTES = 16 << 20,
    FETCHED_BYTES = 2 << 20, /* less, since they pass through several buffers */
};

typedef struct model_writer {
    const kjt_model *model;
    const kjti_save_plan *plan;
    const kjti_model_spec *spec; /* the model's own */
    bool has_record;
    bool records_again;
    kjti_sink *sink;
    kjti_tensor_writer *out;
    json_t *metadata;
    /* Tables, vocabularies, position weights, side tables, extras, an optimizer's state, the record. */
    kjti_stored *tensors;
    int64_t num_tensors;
    int64_t num_vocabularies;
    int64_t first_state;
    int64_t done;
    int64_t total;
    kjti_buffer chunk;
    kjti_arena arena;
} model_writer;

/* ---- The header ---- */

static kjt_status set_metadata(model_writer *writer, const char *key, const char *value, kjt_error *err)
{
    if (json_object_set_new(writer->metadata, key, json_string(value)) != 0)
        return kjti_fail(err, KJT_ERR_INVALID, "metadata '%s' is not UTF-8", key);
    return KJT_OK;
}

static kjt_status set_spec(model_writer *writer, kjt_error *err)
{
    kjti_model_spec stored = *writer->spec;
    stored.tables = writer->plan->tables;
    kjt_spec *spec = NULL;
    KJTI_TRY(kjti_spec_with_model(writer->model->desc.spec, &stored, &spec, err));
    char *json = NULL;
    kjt_status status = kjt_spec_to_json(spec, &json, err);
    if (status == KJT_OK)
        status = set_metadata(writer, KJTI_SPEC_KEY, json, err);
    kjt_free(json);
    kjt_spec_free(spec);
    return status;
}

static kjt_status set_record_keys(model_writer *writer, kjt_error *err)
{
    const kjt_tensor *batch = writer->model->record.batch;
    json_t *keys = json_array();
    bool valid = true;
    for (int64_t k = 0; valid && k < kjt_tensor_num_keys(batch); k++)
        valid = json_array_append_new(keys, json_string(kjt_tensor_at(batch, k).key)) == 0;
    const size_t size = valid ? json_dumpb(keys, NULL, 0, 0) : 0;
    char *text = kjti_arena_zeroed(&writer->arena, (int64_t)size + 1, 1, err);
    valid = valid && text && json_dumpb(keys, text, size, 0) > 0;
    json_decref(keys);
    if (!text)
        return KJT_ERR_NO_MEMORY;
    return valid ? set_metadata(writer, KJTI_RECORD_KEYS_KEY, text, err)
                 : kjti_fail(err, KJT_ERR_INVALID, "a key of the recorded batch is not UTF-8");
}

static kjt_status make_metadata(model_writer *writer, kjt_error *err)
{
    const kjt_model_desc *model = &writer->model->desc;
    for (int64_t i = 0; i < writer->spec->num_tables; i++)
        writer->num_vocabularies += writer->spec->tables[i].vocabulary != NULL;
    const int version =
        writer->num_vocabularies + model->spec->num_joins > 0 ? KJTI_FORMAT_VERSION : KJTI_FIRST_VERSION;
    writer->metadata = json_pack("{s:o}", KJTI_VERSION_KEY, json_sprintf("%d", version));
    if (!writer->metadata)
        return kjti_fail(err, KJT_ERR_NO_MEMORY, "out of memory while making the metadata");
    KJTI_TRY(set_spec(writer, err));
    const char *unicode = kjti_unicode_of(model->spec);
    if (unicode) /* unless the model's own metadata replaces it */
        KJTI_TRY(set_metadata(writer, KJTI_UNICODE_KEY, unicode, err));
    if (writer->plan->settings)
        KJTI_TRY(set_metadata(writer, KJTI_OPTIMIZER_KEY, writer->plan->settings, err));
    if (writer->has_record)
        KJTI_TRY(set_record_keys(writer, err));
    for (int64_t i = 0; i < model->num_metadata; i++)
        KJTI_TRY(set_metadata(writer, model->metadata_keys[i], model->metadata_values[i], err));
    return KJT_OK;
}

static kjt_status list_table(model_writer *writer, int64_t index, kjt_error *err)
{
    const kjt_table_desc *table = &writer->plan->tables[index];
    const int64_t num_rows = kjt_table_num_rows(writer->model->tables[index]);
    const int64_t shape[] = {num_rows,
                             kjti_is_quantised(table->format) ? table->row_stride : table->embedding_dim};
    const kjt_extra tensor = {
        .name = kjti_weight_name(&writer->arena, writer->spec, index, err),
        .dtype = kjti_weight_dtype(table->format),
        .shape = kjti_arena_copy(&writer->arena, shape, 2, sizeof *shape, err),
        .rank = 2,
        .size = num_rows * table->row_stride,
    };
    writer->tensors[writer->num_tensors++].tensor = tensor;
    return tensor.name && tensor.shape ? KJT_OK : KJT_ERR_NO_MEMORY;
}

/* Its data is the list of its runs. */
static kjt_status list_vocabulary(model_writer *writer, int64_t index, kjt_error *err)
{
    kjti_vocabulary_bytes *bytes = kjti_arena_alloc(&writer->arena, 1, sizeof *bytes, err);
    if (!bytes)
        return KJT_ERR_NO_MEMORY;
    kjti_vocabulary_to_bytes(writer->model->tables[index]->vocabulary, bytes);
    const int64_t shape[] = {bytes->size / KJTI_CACHE_LINE, KJTI_CACHE_LINE / sizeof(int64_t)};
    const kjt_extra tensor = {
        .name = kjti_vocabulary_name(&writer->arena, writer->spec, index, err),
        .dtype = "I64",
        .shape = kjti_arena_copy(&writer->arena, shape, 2, sizeof *shape, err),
        .rank = 2,
        .data = bytes->runs,
        .size = bytes->size,
    };
    writer->tensors[writer->num_tensors++].tensor = tensor;
    return tensor.name && tensor.shape ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status list_position_weights(model_writer *writer, int64_t index, kjt_error *err)
{
    const kjt_collection_desc *ebc = kjt_ebc_describe(writer->model->desc.ebc);
    const kjt_array *weights = &ebc->position_weights[index];
    const kjt_extra tensor = {
        .name = kjti_arena_join(&writer->arena, KJTI_POSITION_MODULE, KJTI_POSITION_WEIGHTS,
                                ebc->position_features[index], err),
        .dtype = "F32",
        .shape = &weights->count,
        .rank = 1,
        .data = weights->data,
        .size = weights->count * (int64_t)sizeof(float),
    };
    writer->tensors[writer->num_tensors++].tensor = tensor;
    return tensor.name ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status list_tensors(model_writer *writer, kjt_error *err)
{
    const kjt_model *model = writer->model;
    const int64_t most = writer->spec->num_tables + writer->num_vocabularies +
                         writer->spec->num_position_weights + model->desc.num_extras +
                         writer->plan->num_state + model->record.num_tensors + model->desc.spec->num_joins;
    writer->tensors = kjti_arena_zeroed(&writer->arena, most, sizeof *writer->tensors, err);
    if (!writer->tensors)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < writer->spec->num_tables; i++)
        KJTI_TRY(list_table(writer, i, err));
    for (int64_t i = 0; i < writer->spec->num_tables; i++)
        if (writer->spec->tables[i].vocabulary)
            KJTI_TRY(list_vocabulary(writer, i, err));
    for (int64_t i = 0; i < writer->spec->num_position_weights; i++)
        KJTI_TRY(list_position_weights(writer, i, err));
    KJTI_TRY(
        kjti_list_side_tensors(model->desc.spec, &writer->arena, writer->tensors, &writer->num_tensors, err));
    for (int64_t i = 0; i < model->desc.num_extras; i++)
        writer->tensors[writer->num_tensors++].tensor = *model->desc.extras[i];
    writer->first_state = writer->num_tensors;
    for (int64_t i = 0; i < writer->plan->num_state; i++)
        writer->tensors[writer->num_tensors++].tensor = writer->plan->state[i];
    for (int64_t i = 0; writer->has_record && i < model->record.num_tensors; i++)
        writer->tensors[writer->num_tensors++].tensor = model->record.tensors[i];
    return KJT_OK;
}

/* ---- The data ---- */

/* Chunks end on round places in the file, so that the page cache can hold it in huge pages. */
static kjt_status write_bytes(model_writer *writer, const void *bytes, int64_t size, kjt_error *err)
{
    for (int64_t start = 0, chunk_size = 0; start < size; start += chunk_size) {
        const char *chunk = (const char *)bytes + start;
        chunk_size = kjti_min(size - start, CHUNK_BYTES - writer->done % CHUNK_BYTES);
        KJTI_TRY(kjti_safetensors_write(writer->out, chunk, chunk_size, err));
        kjti_mapping_done_with(writer->model->mapping, chunk, chunk_size);
        writer->done += chunk_size;
        if (writer->plan->progress && !kjti_is_rehearsal(writer->out))
            writer->plan->progress(writer->plan->progress_context, writer->done, writer->total);
    }
    return KJT_OK;
}

static kjt_status write_table(model_writer *writer, int64_t index, kjt_error *err)
{
    const kjti_save_plan *plan = writer->plan;
    const kjt_table_desc *from = kjt_table_describe(writer->model->tables[index]);
    const kjt_table_desc *to = &plan->tables[index];
    const int64_t num_rows = kjt_table_num_rows(writer->model->tables[index]);
    const bool converts = plan->convert && kjti_needs_conversion(from, to);
    kjt_table_desc packed = *from;
    KJTI_TRY(kjti_set_row_stride(&packed, 1, err));
    if (!converts && from->row_stride == packed.row_stride && to->row_stride == packed.row_stride)
        return write_bytes(writer, from->data, num_rows * to->row_stride, err);

    /* Padding is never read: it may hold anything, and the last row need not have any. */
    const int64_t rows_at_once = kjti_ceil_div(CHUNK_BYTES, kjti_max(from->row_stride, to->row_stride));
    for (int64_t first = 0; first < num_rows; first += rows_at_once) {
        const int64_t count = kjti_min(rows_at_once, num_rows - first);
        const char *source = (const char *)from->data + first * from->row_stride;
        char *rows = kjti_buffer_reuse(&writer->chunk, count, (size_t)to->row_stride, err);
        if (!rows)
            return KJT_ERR_NO_MEMORY;
        memset(rows, 0, (size_t)(count * to->row_stride));
        if (converts)
            KJTI_TRY(plan->convert(plan->convert_context, index, first, count, rows, err));
        for (int64_t row = 0; !converts && row < count; row++)
            kjti_copy(rows + row * to->row_stride, source + row * from->row_stride, packed.row_stride);
        kjti_mapping_done_with(writer->model->mapping, source, count * from->row_stride);
        KJTI_TRY(write_bytes(writer, rows, count * to->row_stride, err));
    }
    return KJT_OK;
}

static kjt_status write_fetched(model_writer *writer, const kjt_extra *tensor, int64_t index, kjt_error *err)
{
    const int64_t num_rows = tensor->shape[0];
    if (num_rows == 0)
        return KJT_OK;
    const int64_t row_size = tensor->size / num_rows;
    const int64_t rows_at_once = kjti_ceil_div(FETCHED_BYTES, row_size);
    for (int64_t first = 0; first < num_rows; first += rows_at_once) {
        const int64_t count = kjti_min(rows_at_once, num_rows - first);
        char *rows = kjti_buffer_reuse(&writer->chunk, count, (size_t)row_size, err);
        if (!rows)
            return KJT_ERR_NO_MEMORY;
        memset(rows, 0, (size_t)(count * row_size));
        KJTI_TRY(writer->plan->fetch(writer->plan->convert_context, index, first, count, rows, err));
        KJTI_TRY(write_bytes(writer, rows, count * row_size, err));
    }
    return KJT_OK;
}

static kjt_status write_tensor(model_writer *writer, const kjti_stored *stored, kjt_error *err)
{
    const int64_t num_tables = writer->spec->num_tables;
    const int64_t state = stored->index - writer->first_state;
    if (stored->index < num_tables)
        return writer->plan->fetch ? write_fetched(writer, &stored->tensor, stored->index, err)
                                   : write_table(writer, stored->index, err);
    if (stored->index < num_tables + writer->num_vocabularies) {
        const kjti_byte_run *runs = stored->tensor.data;
        for (int i = 0; i < KJTI_VOCABULARY_RUNS; i++)
            KJTI_TRY(write_bytes(writer, runs[i].data, runs[i].size, err));
        return KJT_OK;
    }
    if (writer->plan->fetch && state >= 0 && state < writer->plan->num_state)
        return write_fetched(writer, &stored->tensor, num_tables + state, err);
    return write_bytes(writer, stored->tensor.data, stored->tensor.size, err);
}

/* Converted tables exist only in the new file, so it is loaded to find what they give for the batch. */
static kjt_status record_again(model_writer *writer, kjt_error *err)
{
    KJTI_TRY(kjti_sink_flush(writer->sink, err));
    kjt_model *written = NULL;
    KJTI_TRY(kjti_model_read(kjti_sink_file(writer->sink), &(kjt_load_options){0}, &written, err));
    kjt_matrix *outputs = NULL;
    const kjt_status status = kjti_record_replay(written, NULL, &writer->arena, &outputs, err);
    kjt_model_free(written);
    KJTI_TRY(status);

    const int64_t first_output = writer->num_tensors - writer->model->record.num_outputs;
    for (int64_t i = 0; i < writer->num_tensors; i++) {
        kjti_stored *stored = &writer->tensors[i];
        if (stored->index >= first_output)
            KJTI_TRY(kjti_safetensors_replace(writer->out, stored, outputs[stored->index - first_output].data,
                                              err));
    }
    return KJT_OK;
}

static kjt_status write_tensors(void *context, kjti_tensor_writer *out, kjt_error *err)
{
    model_writer *writer = context;
    const kjti_stored *last = &writer->tensors[writer->num_tensors - 1];
    writer->out = out;
    writer->done = writer->tensors[0].offset;
    writer->total = last->offset + last->tensor.size;
    for (const kjti_stored *stored = writer->tensors; stored <= last; stored++)
        KJTI_TRY(write_tensor(writer, stored, err));
    return writer->records_again ? record_again(writer, err) : KJT_OK;
}

static kjt_status write_file(model_writer *writer, const char *path, kjt_error *err)
{
    KJTI_TRY(make_metadata(writer, err));
    KJTI_TRY(list_tensors(writer, err));
    KJTI_TRY(kjti_sink_open(path, &writer->sink, err));
    writer->records_again = writer->has_record && writer->plan->convert;
    if (writer->records_again && kjti_sink_file(writer->sink) < 0)
        return kjti_fail(
            err, KJT_ERR_INVALID,
            "new outputs for the recorded batch cannot go into a pipe or device, or be appended; name a file, or "
            "use --drop-record");
    const kjti_contents contents = {writer->tensors,  writer->num_tensors,
                                    writer->metadata, write_tensors,
                                    writer,           writer->plan->num_threads};
    return kjti_safetensors_save(writer->sink, &contents, err);
}

kjt_status kjti_model_write(const kjt_model *model, const kjti_save_plan *plan, const char *path,
                            kjt_error *err)
{
    model_writer writer = {
        .model = model,
        .plan = plan,
        .spec = &model->desc.spec->model,
        .has_record = model->record.batch && !plan->drop_record,
    };
    const kjt_status status = write_file(&writer, path, err);
    json_decref(writer.metadata);
    kjti_buffer_free(&writer.chunk);
    kjti_arena_free(&writer.arena);
    return kjti_sink_finish(writer.sink, status, err);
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

kjt_status kjt_model_save(const kjt_model *model, const char *path, const kjt_save_options *options,
                          kjt_error *err)
{
    KJTI_REQUIRE(model, err);
    kjt_save_options given = {0};
    if (options)
        KJTI_TRY(kjti_read_desc(options, &given, sizeof given, err));
    KJTI_TRY(kjti_check_origin(model, kjti_default_threads(), err));
    kjti_arena arena = {0};
    kjti_save_plan plan = {.progress = given.progress, .progress_context = given.progress_context};
    kjt_status status = kjti_save_plan_init(&plan, model, &arena, err);
    if (status == KJT_OK)
        status = kjti_model_write(model, &plan, path, err);
    kjti_arena_free(&arena);
    return status;
}
