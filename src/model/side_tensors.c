#include "model/side_tensors.h"

#include "rows/side_files.h"
#include "spec/sides.h"

enum {
    KEYS,
    OFFSETS,
    IDS,
    WEIGHTS,
    DENSE,
};

static const char *const suffixes[KJTI_TENSORS_OF_SIDE] = {".keys", ".offsets", ".ids", ".weights", ".dense"};

/* The elements of a table's tensor, which is left out if there are none. */
static int64_t count_of(const kjt_spec *spec, const kjti_side_table *table, int tensor)
{
    switch (tensor) {
    case KEYS: return table->num_keys;
    case OFFSETS: return kjti_add(kjti_mul(table->num_keys + 1, table->num_features), 1);
    case IDS: return table->num_ids;
    case WEIGHTS: return spec->has_weights ? table->num_ids : 0;
    default: return kjti_mul(table->num_keys + 1, table->num_dense);
    }
}

static const char *dtype_of(int tensor)
{
    return tensor < WEIGHTS ? "I64" : "F32";
}

kjt_status kjti_list_side_tensors(const kjt_spec *spec, kjti_arena *arena, kjti_stored *tensors,
                                  int64_t *count, kjt_error *err)
{
    KJTI_TRY(kjti_prepare_sides(spec, 0, err));
    for (int64_t j = 0; j < spec->num_joins; j++) {
        const kjti_side_table *table = &spec->sides->tables[j];
        const void *const data[] = {table->keys, table->offsets, table->ids, table->weights, table->dense};
        for (int i = 0; i < KJTI_TENSORS_OF_SIDE; i++) {
            const int64_t length = count_of(spec, table, i);
            const kjt_extra tensor = {
                .name = kjti_arena_join(arena, KJTI_JOIN, spec->joins[j].name, suffixes[i], err),
                .dtype = dtype_of(i),
                .shape = kjti_arena_copy(arena, &length, 1, sizeof length, err),
                .rank = 1,
                .data = data[i],
                .size = length * kjti_dtype_alignment(dtype_of(i)),
            };
            if (!tensor.name || !tensor.shape)
                return KJT_ERR_NO_MEMORY;
            if (length > 0)
                tensors[(*count)++].tensor = tensor;
        }
    }
    return KJT_OK;
}

/* NULL if there is none. */
static const kjti_stored *find(const kjti_safetensors *file, const char *join, int tensor)
{
    for (const kjti_stored *stored = file->tensors; stored < file->tensors + file->num_tensors; stored++) {
        const char *name = stored->tensor.name;
        if (kjti_starts_with(name, KJTI_JOIN) && kjti_starts_with(name += strlen(KJTI_JOIN), join) &&
            strcmp(name + strlen(join), suffixes[tensor]) == 0)
            return stored;
    }
    return NULL;
}

static int64_t length_of(const kjti_stored *stored)
{
    return stored && stored->tensor.rank == 1 ? stored->tensor.shape[0] : 0;
}

static kjt_status load_table(const kjt_spec *spec, int64_t index, const kjti_file_set *files,
                             const kjti_mapping *mapping, kjt_error *err)
{
    static const int64_t nothing = 0;
    const kjti_join_spec *join = &spec->joins[index];
    kjti_side_table table = {length_of(find(&files->whole, join->name, KEYS)), join->num_features,
                             join->num_dense, length_of(find(&files->whole, join->name, IDS))};
    const void *data[KJTI_TENSORS_OF_SIDE];
    for (int i = 0; i < KJTI_TENSORS_OF_SIDE; i++) {
        const kjti_stored *stored = find(&files->whole, join->name, i);
        const int64_t length = count_of(spec, &table, i);
        if (length_of(stored) != length ||
            (stored && (length == 0 || strcmp(stored->tensor.dtype, dtype_of(i)) != 0)))
            return kjti_fail(err, KJT_ERR_FORMAT,
                             "tensor '" KJTI_JOIN "%s%s' must be %" PRId64 " values of %s", join->name,
                             suffixes[i], length, dtype_of(i));
        data[i] = &nothing;
        if (stored)
            KJTI_TRY(kjti_file_set_fetch(files, mapping, stored, &spec->sides->arena, &data[i], err));
    }
    table.keys = data[KEYS];
    table.offsets = data[OFFSETS];
    table.ids = data[IDS];
    table.weights = spec->has_weights ? data[WEIGHTS] : NULL;
    table.dense = data[DENSE];
    spec->sides->tables[index] = table;
    return KJT_OK;
}

kjt_status kjti_load_side_tensors(const kjt_spec *spec, const kjti_file_set *files, kjti_mapping *mapping,
                                  kjt_error *err)
{
    if (spec->sides && mapping) {
        kjti_retain(&mapping->references);
        spec->sides->release = kjti_mapping_release;
        spec->sides->release_context = mapping;
    }
    for (int64_t j = 0; j < spec->num_joins; j++)
        KJTI_TRY(load_table(spec, j, files, mapping, err));
    return KJT_OK;
}
