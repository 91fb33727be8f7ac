#include "model/parts.h"

#include <unistd.h>

kjt_status kjti_outline_create(const kjt_spec *spec, kjt_table *const *tables, const kjt_model *like,
                               kjt_model **outline, kjt_error *err)
{
    if (like) {
        const kjt_ebc *ebc = like->desc.ebc;
        return kjti_model_assemble(spec, tables, ebc ? kjt_ebc_describe(ebc)->position_weights : NULL,
                                   outline, err);
    }
    kjti_arena arena = {0};
    const kjt_array *weights = kjti_initial_position_weights(&spec->model, &arena, err);
    const kjt_status status =
        weights ? kjti_model_assemble(spec, tables, weights, outline, err) : KJT_ERR_NO_MEMORY;
    kjti_arena_free(&arena);
    return status;
}

/* ---- Loading ---- */

static kjt_status map_checkpoint(kjti_safetensors *header, int file, kjti_mapped_checkpoint *mapped,
                                 kjt_error *err)
{
    const char *json = NULL;
    KJTI_TRY(kjti_checkpoint_open(header, file, &json, err));
    KJTI_TRY(kjti_settings_parse(json, &mapped->arena, &mapped->settings, err));
    KJTI_TRY(kjti_model_read(file, &(kjt_load_options){0}, &mapped->model, err));
    mapped->state = kjti_arena_alloc(&mapped->arena, header->num_tensors, sizeof *mapped->state, err);
    if (!mapped->state)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < header->num_tensors; i++) {
        const kjti_stored *stored = &header->tensors[i];
        kjt_extra tensor = stored->tensor;
        if (!kjti_starts_with(tensor.name, KJTI_OPTIMIZER_STATE))
            continue;
        KJTI_TRY(kjti_copy_outline(&mapped->arena, &tensor, err));
        tensor.data = mapped->model->mapping->data + stored->offset;
        mapped->state[mapped->num_state++] = tensor;
    }
    return KJT_OK;
}

kjt_status kjti_checkpoint_map(const char *path, kjti_mapped_checkpoint *mapped, kjt_error *err)
{
    int file = -1;
    KJTI_TRY(kjti_model_open(path, &file, err));
    kjti_safetensors header = {0};
    const kjt_status status = map_checkpoint(&header, file, mapped, err);
    if (status != KJT_OK)
        kjti_prefix_error(err, "%s", path);
    kjti_safetensors_close(&header);
    (void)close(file);
    return status;
}

void kjti_checkpoint_unmap(kjti_mapped_checkpoint *mapped)
{
    kjt_model_free(mapped->model);
    kjti_arena_free(&mapped->arena);
}

kjt_status kjti_checkpoint_find(kjti_mapped_checkpoint *mapped, const char *table, int64_t slot,
                                int64_t num_rows, int64_t dim, const uint8_t **state, kjt_error *err)
{
    kjt_extra wanted;
    KJTI_TRY(kjti_state_tensor(&mapped->arena, table, mapped->settings.desc.algorithm, slot,
                               kjt_matrix_f32(NULL, num_rows, dim), &wanted, err));
    for (int64_t i = 0; i < mapped->num_state; i++) {
        if (strcmp(mapped->state[i].name, wanted.name) == 0) {
            *state = mapped->state[i].data;
            return kjti_check_state_tensor(&mapped->state[i], &wanted, err);
        }
    }
    return kjti_fail(err, KJT_ERR_FORMAT, "the optimizer needs a tensor '%s', but there is none",
                     wanted.name);
}

/* ---- Saving ---- */

typedef struct saver {
    const kjti_parts *parts;
    kjt_model *model;
    kjti_save_plan plan;
    kjti_row_block *state_owners; /* the table and slot of each tensor of state */
    kjti_arena arena;
} saver;

static kjt_status fetch(void *context, int64_t index, int64_t first_row, int64_t count, void *rows,
                        kjt_error *err)
{
    const saver *job = context;
    const int64_t state = index - kjt_spec_num_tables(job->model->desc.spec);
    kjti_row_block block = state < 0 ? (kjti_row_block){index, KJTI_WEIGHTS} : job->state_owners[state];
    block.first_row = first_row;
    block.count = count;
    const int64_t stride = state < 0 ? job->plan.tables[index].row_stride
                                     : job->plan.state[state].shape[1] * (int64_t)sizeof(float);
    return job->parts->fetch(job->parts->context, block, rows, stride, err);
}

static kjt_status plan_optimizer(saver *job, const kjti_settings *settings, kjt_error *err)
{
    const kjt_optimizer_desc *desc = &settings->desc;
    const int64_t most = desc->num_tables * KJTI_STATE_SLOTS;
    kjt_extra *state = kjti_arena_alloc(&job->arena, most, sizeof *state, err);
    job->state_owners = kjti_arena_alloc(&job->arena, most, sizeof *job->state_owners, err);
    if (!state || !job->state_owners)
        return KJT_ERR_NO_MEMORY;
    job->plan.state = state;
    for (int64_t t = 0, trained = 0; trained < desc->num_tables; t++) {
        const kjt_table_desc *table = &job->plan.tables[t];
        if (strcmp(table->name, settings->table_names[trained]) != 0)
            continue;
        trained++;
        for (int64_t slot = 0; slot < KJTI_STATE_SLOTS; slot++) {
            const int64_t dim = kjti_state_dim(desc->algorithm, slot, table->embedding_dim);
            if (dim == 0)
                continue;
            job->state_owners[job->plan.num_state] = (kjti_row_block){t, slot};
            KJTI_TRY(kjti_state_tensor(&job->arena, table->name, desc->algorithm, slot,
                                       kjt_matrix_f32(NULL, kjt_table_num_rows(job->model->tables[t]), dim),
                                       &state[job->plan.num_state++], err));
        }
    }
    return kjti_settings_to_json(settings, &job->arena, &job->plan.settings, err);
}

static kjt_status attach_rest(saver *job, kjt_error *err)
{
    const kjt_model *outline = job->parts->outline;
    KJTI_TRY(kjti_outline_create(outline->desc.spec, outline->tables, outline, &job->model, err));
    kjt_model_desc given = {0};
    if (job->parts->rest)
        KJTI_TRY(kjti_read_desc(job->parts->rest, &given, sizeof given, err));
    given.flags = 0;
    return kjti_model_attach_given(job->model, &given, err);
}

static kjt_status save(saver *job, const char *path, const kjt_save_options *options, kjt_error *err)
{
    kjt_save_options given = {0};
    if (options)
        KJTI_TRY(kjti_read_desc(options, &given, sizeof given, err));
    KJTI_TRY(attach_rest(job, err));
    job->plan = (kjti_save_plan){.fetch = fetch,
                                 .convert_context = job,
                                 .progress = given.progress,
                                 .progress_context = given.progress_context};
    KJTI_TRY(kjti_save_plan_init(&job->plan, job->model, &job->arena, err));
    if (job->parts->optimizer)
        KJTI_TRY(plan_optimizer(job, job->parts->optimizer, err));
    return kjti_model_write(job->model, &job->plan, path, err);
}

kjt_status kjti_parts_save(const kjti_parts *parts, const char *path, const kjt_save_options *options,
                           kjt_error *err)
{
    saver job = {.parts = parts};
    const kjt_status status = save(&job, path, options, err);
    kjt_model_free(job.model);
    kjti_arena_free(&job.arena);
    return status;
}
