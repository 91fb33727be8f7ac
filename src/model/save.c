/* Writing a model's file, a chunk at a time. */
#include "core/parallel.h"
#include "embedding/table_vocabulary.h"
#include "model/damage.h"
#include "model/listing.h"

enum {
    CHUNK_BYTES = 16 << 20,
    FETCHED_BYTES = 2 << 20, /* less, since they pass through several buffers */
};

typedef struct model_writer {
    const kjt_model *model;
    const kjti_save_plan *plan;
    kjti_listing file;
    bool records_again;
    kjti_sink *sink;
    kjti_tensor_writer *out;
    int64_t done;
    int64_t total;
    kjti_buffer chunk;
} model_writer;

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

/* Python lets another thread train meanwhile. The file then mixes two steps, but its checksums must still be
 * those of what it holds, so the bytes are read only once. */
static kjt_status write_copy(model_writer *writer, const void *bytes, int64_t size, kjt_error *err)
{
    if (writer->model->mapping)
        return write_bytes(writer, bytes, size, err);
    for (int64_t start = 0, part = 0; start < size; start += part) {
        part = kjti_min(size - start, FETCHED_BYTES - writer->done % FETCHED_BYTES);
        void *copy = kjti_buffer_reuse(&writer->chunk, part, 1, err);
        if (!copy)
            return KJT_ERR_NO_MEMORY;
        KJTI_TRY(write_bytes(writer, memcpy(copy, (const char *)bytes + start, (size_t)part), part, err));
    }
    return KJT_OK;
}

/* Padding is never read: it may hold anything, and the last row need not have any. */
static kjt_status write_rows(model_writer *writer, int64_t index, int64_t first, int64_t count,
                             kjt_error *err)
{
    const kjti_save_plan *plan = writer->plan;
    const kjt_table *table = writer->model->tables[index];
    const kjti_rows *from = &table->rows;
    const int64_t stride = plan->tables[index].row_stride;
    const uint8_t *source = from->data + first * from->stride;
    const bool converts = plan->convert && kjti_needs_conversion(&table->desc, &plan->tables[index]);
    if (!converts && from->stride == from->size && stride == from->size)
        return write_copy(writer, source, count * stride, err);

    char *rows = kjti_buffer_reuse(&writer->chunk, count, (size_t)stride, err);
    if (!rows)
        return KJT_ERR_NO_MEMORY;
    memset(rows, 0, (size_t)(count * stride));
    if (converts)
        KJTI_TRY(plan->convert(plan->convert_context, index, first, count, rows, err));
    for (int64_t row = 0; !converts && row < count; row++)
        kjti_copy(rows + row * stride, source + row * from->stride, from->size);
    kjti_mapping_done_with(writer->model->mapping, source, count * from->stride);
    return write_bytes(writer, rows, count * stride, err);
}

static kjt_status write_table(model_writer *writer, int64_t index, kjt_error *err)
{
    const kjt_table *table = writer->model->tables[index];
    const int64_t rows_at_once =
        kjti_ceil_div(CHUNK_BYTES, kjti_max(table->rows.stride, writer->plan->tables[index].row_stride));
    for (int64_t first = 0; first < table->rows.num_rows; first += rows_at_once) {
        const int64_t count = kjti_min(rows_at_once, table->rows.num_rows - first);
        kjti_read_rows_ahead(table, first, count);
        KJTI_TRY(write_rows(writer, index, first, count, err));
    }
    return KJT_OK;
}

static kjt_status write_fetched(model_writer *writer, const kjt_extra *tensor, int64_t index, kjt_error *err)
{
    const int64_t num_rows = tensor->shape[0];
    if (num_rows == 0)
        return KJT_OK;
    const int64_t row_size = tensor->size / num_rows;
    const int64_t rows_at_once =
        kjti_ceil_div(writer->plan->fetches_much ? CHUNK_BYTES : FETCHED_BYTES, row_size);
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
    const int64_t num_tables = kjt_spec_num_tables(writer->file.spec);
    const int64_t state = stored->index - writer->file.first_state;
    if (stored->index < num_tables)
        return writer->plan->fetch ? write_fetched(writer, &stored->tensor, stored->index, err)
                                   : write_table(writer, stored->index, err);
    if (stored->index < num_tables + writer->file.num_vocabularies) {
        const kjti_byte_run *runs = stored->tensor.data;
        for (int i = 0; i < KJTI_VOCABULARY_RUNS; i++)
            KJTI_TRY(write_bytes(writer, runs[i].data, runs[i].size, err));
        return KJT_OK;
    }
    if (writer->plan->fetch && state >= 0 && state < writer->plan->num_state)
        return write_fetched(writer, &stored->tensor, num_tables + state, err);
    return write_copy(writer, stored->tensor.data, stored->tensor.size, err);
}

/* Converted tables exist only in the new file, so it is loaded to find what they give for the batch. */
static kjt_status record_again(model_writer *writer, kjt_error *err)
{
    KJTI_TRY(kjti_sink_flush(writer->sink, err));
    kjt_model *written = NULL;
    KJTI_TRY(kjti_model_read(kjti_sink_file(writer->sink), &(kjt_load_options){0}, &written, err));
    kjt_matrix *outputs = NULL;
    const kjt_status status = kjti_record_replay(written, NULL, &writer->file.arena, &outputs, err);
    kjt_model_free(written);
    KJTI_TRY(status);

    const int64_t first_output = writer->file.num_tensors - writer->model->record.num_outputs;
    for (int64_t i = 0; i < writer->file.num_tensors; i++) {
        kjti_stored *stored = &writer->file.tensors[i];
        if (stored->index >= first_output)
            KJTI_TRY(kjti_safetensors_replace(writer->out, stored, outputs[stored->index - first_output].data,
                                              err));
    }
    return KJT_OK;
}

static kjt_status write_tensors(void *context, kjti_tensor_writer *out, kjt_error *err)
{
    model_writer *writer = context;
    const kjti_stored *last = &writer->file.tensors[writer->file.num_tensors - 1];
    writer->out = out;
    writer->done = writer->file.tensors[0].offset;
    writer->total = last->offset + last->tensor.size;
    for (const kjti_stored *stored = writer->file.tensors; stored <= last; stored++)
        KJTI_TRY(write_tensor(writer, stored, err));
    return writer->records_again ? record_again(writer, err) : KJT_OK;
}

static kjt_status write_file(model_writer *writer, const char *path, kjt_error *err)
{
    KJTI_TRY(kjti_require_not_live(writer->model->tables[0], err));
    KJTI_TRY(kjti_list_model(&writer->file, writer->model, writer->plan, err));
    KJTI_TRY(kjti_sink_open(path, &writer->sink, err));
    writer->records_again = writer->file.has_record && writer->plan->convert;
    if (writer->records_again && kjti_sink_file(writer->sink) < 0)
        return kjti_fail(
            err, KJT_ERR_INVALID,
            "new outputs for the recorded batch cannot go into a pipe or device, or be appended; name a file, or "
            "use --drop-record");
    const kjti_contents contents = {
        writer->file.tensors,     writer->file.num_tensors, writer->file.metadata, write_tensors, writer,
        writer->plan->num_threads};
    return kjti_safetensors_save(writer->sink, &contents, err);
}

kjt_status kjti_model_write(const kjt_model *model, const kjti_save_plan *plan, const char *path,
                            kjt_error *err)
{
    model_writer writer = {model, plan};
    const kjt_status status = write_file(&writer, path, err);
    kjti_listing_free(&writer.file);
    kjti_buffer_free(&writer.chunk);
    return kjti_sink_finish(writer.sink, status, err);
}

kjt_status kjti_table_over(const kjt_table_desc *stored, void *rows, int64_t count, kjt_table **table,
                           kjt_error *err)
{
    const kjt_table_desc desc = {
        .struct_size = sizeof desc,
        .name = stored->name,
        .num_embeddings = count,
        .embedding_dim = stored->embedding_dim,
        .format = stored->format,
        .layout = stored->layout,
        .row_stride = stored->row_stride,
        .data = rows,
        .flags = KJT_TABLE_WRITABLE,
    };
    return kjt_table_create(&desc, table, err);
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
