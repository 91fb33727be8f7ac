/* A recorded batch and its outputs, kept as the tensors that a file stores. */
#include "core/array.h"
#include "model/model.h"
#include "model/safetensors.h"
#include "spec/json.h"

/* The arrays of a batch. */
enum {
    VALUES,
    WEIGHTS,
    LENGTHS,
    STRIDES,
    INVERSE,
    NUM_ARRAYS
};

static const char *const array_names[NUM_ARRAYS] = {
    KJTI_RECORD "values",         KJTI_RECORD "weights",         KJTI_RECORD "lengths",
    KJTI_RECORD "stride_per_key", KJTI_RECORD "inverse_indices",
};

static const char *const dtypes[] = {[KJT_I32] = "I32", [KJT_I64] = "I64", [KJT_F32] = "F32"};

/* ---- Outputs: the pooled matrix, then the sequences ---- */

static int64_t first_sequence(const kjt_model *model)
{
    return model->desc.ebc ? 1 : 0;
}

static int64_t count_outputs(const kjt_model *model)
{
    return first_sequence(model) + (model->desc.ec ? kjt_ec_num_outputs(model->desc.ec) : 0);
}

static const char *output_name(const kjt_model *model, int64_t index, kjti_arena *arena, kjt_error *err)
{
    const int64_t sequence = index - first_sequence(model);
    if (sequence < 0)
        return KJTI_RECORD "pooled";
    return kjti_arena_join(arena, KJTI_RECORD, "sequences.", kjt_ec_output(model->desc.ec, sequence)->name,
                           err);
}

/* The outputs' shapes for the recorded batch, without data. */
static kjt_status shape_outputs(const kjt_model *model, kjti_arena *arena, kjt_matrix **outputs,
                                kjt_error *err)
{
    const kjt_tensor *batch = model->record.batch;
    kjt_matrix *shapes = kjti_arena_alloc(arena, count_outputs(model), sizeof *shapes, err);
    int64_t *rows = kjti_arena_alloc(arena, count_outputs(model), sizeof *rows, err);
    if (!shapes || !rows)
        return KJT_ERR_NO_MEMORY;
    if (model->desc.ebc)
        shapes[0] = kjt_matrix_f32(NULL, kjt_tensor_batch_size(batch), kjt_ebc_dim(model->desc.ebc));
    if (model->desc.ec) {
        KJTI_TRY(kjt_ec_count_rows(model->desc.ec, batch, KJT_EXPANDED, NULL, rows, err));
        for (int64_t i = 0; i < kjt_ec_num_outputs(model->desc.ec); i++)
            shapes[first_sequence(model) + i] =
                kjt_matrix_f32(NULL, rows[i], kjt_ec_output(model->desc.ec, i)->dim);
    }
    *outputs = shapes;
    return KJT_OK;
}

static kjt_status allocate_matrix(kjti_arena *arena, kjt_matrix *matrix, kjt_error *err)
{
    matrix->data = kjti_arena_alloc(arena, kjti_mul(matrix->rows, matrix->cols), sizeof(float), err);
    return matrix->data ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_status look_up(const kjt_model *model, bool pooled, bool sequences, kjt_workspace *workspace,
                          const kjt_matrix *outputs, kjt_error *err)
{
    const kjt_tensor *batch = model->record.batch;
    if (pooled && model->desc.ebc)
        KJTI_TRY(kjt_ebc_forward(model->desc.ebc, batch, workspace, outputs[0], err));
    if (sequences && model->desc.ec)
        KJTI_TRY(kjt_ec_forward(model->desc.ec, batch, KJT_EXPANDED, workspace,
                                outputs + first_sequence(model), err));
    return KJT_OK;
}

static kjt_status about_the_record(kjt_status status, kjt_error *err)
{
    if (status != KJT_OK)
        kjti_prefix_error(err, "recorded batch");
    return status;
}

kjt_status kjti_record_replay(const kjt_model *model, kjt_workspace *workspace, kjti_arena *arena,
                              kjt_matrix **outputs, kjt_error *err)
{
    *outputs =
        kjti_arena_copy(arena, model->record.outputs, model->record.num_outputs, sizeof **outputs, err);
    if (!*outputs)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < model->record.num_outputs; i++)
        KJTI_TRY(allocate_matrix(arena, &(*outputs)[i], err));
    return about_the_record(look_up(model, true, true, workspace, *outputs, err), err);
}

/* ---- Keeping a record ---- */

static kjt_status create_batch(const char *const *keys, int64_t num_keys, const kjt_array *arrays,
                               kjt_tensor **batch, kjt_error *err)
{
    const kjt_tensor_desc desc = {
        .struct_size = sizeof desc,
        .keys = keys,
        .num_keys = num_keys,
        .values = arrays[VALUES],
        .weights = arrays[WEIGHTS],
        .lengths = arrays[LENGTHS],
        .stride_per_key = arrays[STRIDES],
        .inverse_indices = arrays[INVERSE],
    };
    return kjt_tensor_create(&desc, batch, err);
}

static kjt_status add_tensor(kjt_model *model, const char *name, kjt_array array, const int64_t *shape,
                             int64_t rank, kjt_error *err)
{
    kjt_extra *tensor = &model->record.tensors[model->record.num_tensors++];
    *tensor = (kjt_extra){
        .struct_size = sizeof *tensor,
        .name = name,
        .dtype = dtypes[array.type],
        .shape = kjti_arena_copy(&model->arena, shape, rank, sizeof *shape, err),
        .rank = rank,
        .data = array.data,
        .size = array.count * kjti_type_size(array.type),
    };
    return tensor->shape ? KJT_OK : KJT_ERR_NO_MEMORY;
}

static kjt_array copy_array(kjti_arena *arena, kjt_array array, kjt_error *err)
{
    array.data = kjti_arena_copy(arena, array.data, array.count, (size_t)kjti_type_size(array.type), err);
    return array;
}

static kjt_array copy_structure(kjti_arena *arena, const kjt_tensor *batch, kjt_structure which,
                                kjt_error *err)
{
    int64_t *data = kjti_arena_alloc(arena, kjt_tensor_structure(batch, which, NULL), sizeof *data, err);
    return kjt_i64(data, kjt_tensor_structure(batch, which, data));
}

static kjt_status keep_batch(kjt_model *model, const kjt_tensor *batch, kjt_error *err)
{
    kjti_arena *arena = &model->arena;
    const int64_t num_keys = kjt_tensor_num_keys(batch);
    if (kjt_tensor_batch_size(batch) == 0)
        return kjti_fail(err, KJT_ERR_INVALID, "it has no samples, so it would show nothing");
    KJTI_TRY(kjti_check_type(kjt_tensor_values(batch).type, KJTI_INTEGERS, "values", err));
    const char **keys = kjti_arena_alloc(arena, num_keys, sizeof(char *), err);
    if (!keys)
        return KJT_ERR_NO_MEMORY;
    for (int64_t k = 0; k < num_keys; k++)
        keys[k] = kjt_tensor_at(batch, k).key;

    kjt_array arrays[NUM_ARRAYS] = {
        [VALUES] = copy_array(arena, kjt_tensor_values(batch), err),
        [LENGTHS] = copy_structure(arena, batch, KJT_LENGTHS, err),
    };
    if (kjt_tensor_weights(batch).type != KJT_NONE)
        arrays[WEIGHTS] = copy_array(arena, kjt_tensor_weights(batch), err);
    if (kjt_tensor_has_variable_stride(batch))
        arrays[STRIDES] = copy_structure(arena, batch, KJT_STRIDE_PER_KEY, err);
    if (kjt_tensor_has_inverse(batch))
        arrays[INVERSE] = copy_structure(arena, batch, KJT_INVERSE_INDICES, err);
    for (int i = 0; i < NUM_ARRAYS; i++) {
        if (arrays[i].type == KJT_NONE)
            continue;
        if (!arrays[i].data)
            return KJT_ERR_NO_MEMORY;
        const int64_t shape[] = {i == INVERSE ? num_keys : arrays[i].count, kjt_tensor_batch_size(batch)};
        KJTI_TRY(add_tensor(model, array_names[i], arrays[i], shape, i == INVERSE ? 2 : 1, err));
    }
    return create_batch(keys, num_keys, arrays, &model->record.batch, err);
}

/* given may be NULL, to leave the output unfilled. */
static kjt_status keep_output(kjt_model *model, int64_t index, const kjt_matrix *given, kjt_error *err)
{
    kjt_matrix *output = &model->record.outputs[index];
    const char *name = output_name(model, index, &model->arena, err);
    if (!name)
        return KJT_ERR_NO_MEMORY;
    if (given)
        KJTI_TRY(kjti_check_shape(*given, output->rows, output->cols, name, err));
    KJTI_TRY(allocate_matrix(&model->arena, output, err));
    for (int64_t row = 0; given && row < output->rows; row++)
        kjti_copy((float *)output->data + row * output->cols,
                  (const float *)given->data + row * given->stride, output->cols * (int64_t)sizeof(float));
    const int64_t shape[] = {output->rows, output->cols};
    return add_tensor(model, name, kjt_f32(output->data, output->rows * output->cols), shape, 2, err);
}

static kjt_status keep_record(kjt_model *model, const kjt_tensor *batch, const kjt_matrix *pooled,
                              const kjt_matrix *sequences, kjt_error *err)
{
    kjti_record *record = &model->record;
    record->num_outputs = count_outputs(model);
    record->tensors =
        kjti_arena_alloc(&model->arena, NUM_ARRAYS + record->num_outputs, sizeof(kjt_extra), err);
    if (!record->tensors)
        return KJT_ERR_NO_MEMORY;
    KJTI_TRY(keep_batch(model, batch, err));
    KJTI_TRY(shape_outputs(model, &model->arena, &record->outputs, err));
    const int64_t first = first_sequence(model);
    for (int64_t i = 0; i < record->num_outputs; i++)
        KJTI_TRY(keep_output(model, i, i < first ? pooled : sequences ? &sequences[i - first] : NULL, err));
    KJTI_TRY(look_up(model, !pooled, !sequences, NULL, record->outputs, err));

    model->desc.recorded_batch = record->batch;
    if (model->desc.ebc)
        model->desc.recorded_pooled = record->outputs[0];
    if (model->desc.ec)
        model->desc.recorded_sequences = record->outputs + first;
    return KJT_OK;
}

kjt_status kjti_record_attach(kjt_model *model, const kjt_model_desc *desc, kjt_error *err)
{
    const kjt_matrix *pooled = desc->recorded_pooled.type != KJT_NONE ? &desc->recorded_pooled : NULL;
    if (pooled && !(desc->recorded_batch && desc->ebc))
        return kjti_fail(err, KJT_ERR_INVALID, "recorded_pooled needs a recorded_batch and an ebc");
    if (desc->recorded_sequences && !(desc->recorded_batch && desc->ec))
        return kjti_fail(err, KJT_ERR_INVALID, "recorded_sequences needs a recorded_batch and an ec");
    if (!desc->recorded_batch)
        return KJT_OK;
    return about_the_record(keep_record(model, desc->recorded_batch, pooled, desc->recorded_sequences, err),
                            err);
}

/* ---- A record in a file ---- */

typedef struct stored_record {
    const kjt_extra *const *tensors;
    kjti_name_index index;
    json_t *keys;
    kjt_tensor *batch;
    kjti_arena arena;
} stored_record;

static const kjt_extra *find_tensor(const stored_record *stored, const char *name)
{
    const int64_t position = kjti_name_index_find(&stored->index, name);
    return position >= 0 ? stored->tensors[position] : NULL;
}

static kjt_status view_array(const kjt_extra *tensor, kjt_array *array, kjt_error *err)
{
    for (kjt_type type = KJT_I32; type <= KJT_F32; type++) {
        if (strcmp(tensor->dtype, dtypes[type]) == 0) {
            *array = (kjt_array){tensor->data, tensor->size / kjti_type_size(type), type, 0};
            return KJT_OK;
        }
    }
    return kjti_fail(err, KJT_ERR_FORMAT, "tensor '%s' is %s, not I32, I64 or F32", tensor->name,
                     tensor->dtype);
}

static kjt_status load_batch(stored_record *stored, kjt_error *err)
{
    const int64_t num_keys = (int64_t)json_array_size(stored->keys);
    const char **keys = kjti_arena_alloc(&stored->arena, num_keys, sizeof(char *), err);
    if (!keys)
        return KJT_ERR_NO_MEMORY;
    bool valid = json_is_array(stored->keys);
    for (int64_t k = 0; valid && k < num_keys; k++) {
        keys[k] = json_string_value(json_array_get(stored->keys, (size_t)k));
        valid = keys[k] != NULL;
    }
    if (!valid)
        return kjti_fail(err, KJT_ERR_FORMAT,
                         "metadata '" KJTI_RECORD_KEYS_KEY "' must be a JSON list of strings");

    kjt_array arrays[NUM_ARRAYS] = {0};
    for (int i = 0; i < NUM_ARRAYS; i++) {
        const kjt_extra *tensor = find_tensor(stored, array_names[i]);
        if (tensor)
            KJTI_TRY(view_array(tensor, &arrays[i], err));
        else if (i == VALUES || i == LENGTHS)
            return kjti_fail(err, KJT_ERR_FORMAT, "tensor '%s' is missing", array_names[i]);
    }
    return create_batch(keys, num_keys, arrays, &stored->batch, err);
}

static kjt_status load_record(kjt_model *model, stored_record *stored, int64_t num_tensors, kjt_error *err)
{
    const char **names = kjti_arena_alloc(&stored->arena, num_tensors, sizeof(char *), err);
    kjt_matrix *outputs = kjti_arena_alloc(&stored->arena, count_outputs(model), sizeof *outputs, err);
    if (!names || !outputs)
        return KJT_ERR_NO_MEMORY;
    for (int64_t i = 0; i < num_tensors; i++)
        names[i] = stored->tensors[i]->name;
    KJTI_TRY(kjti_name_index_init(&stored->index, names, num_tensors, err));
    KJTI_TRY(load_batch(stored, err));

    for (int64_t i = 0; i < count_outputs(model); i++) {
        const char *name = output_name(model, i, &stored->arena, err);
        if (!name)
            return KJT_ERR_NO_MEMORY;
        const kjt_extra *tensor = find_tensor(stored, name);
        if (!tensor)
            return kjti_fail(err, KJT_ERR_FORMAT, "tensor '%s' is missing", name);
        if (tensor->rank != 2 || strcmp(tensor->dtype, "F32") != 0)
            return kjti_fail(err, KJT_ERR_FORMAT, "tensor '%s' is %s of %s, not a matrix of F32", name,
                             kjti_shape_to_text(tensor).text, tensor->dtype);
        outputs[i] = kjt_matrix_f32((float *)tensor->data, tensor->shape[0], tensor->shape[1]);
    }
    return keep_record(model, stored->batch, outputs, outputs + first_sequence(model), err);
}

kjt_status kjti_record_load(kjt_model *model, const char *keys, const kjt_extra *const *tensors,
                            int64_t num_tensors, kjt_error *err)
{
    if (!keys && num_tensors == 0)
        return KJT_OK;
    stored_record stored = {.tensors = tensors};
    if (keys)
        KJTI_TRY(kjti_json_decode(keys, (int64_t)strlen(keys), &stored.keys, &(json_error_t){0}, err));
    const kjt_status status = load_record(model, &stored, num_tensors, err);
    kjt_tensor_free(stored.batch);
    json_decref(stored.keys);
    kjti_name_index_free(&stored.index);
    kjti_arena_free(&stored.arena);
    return about_the_record(status, err);
}
