#include "model/side_tensors.h"

#include "rows/side_files.h"

kjt_status kjti_list_side_tensors(const kjt_spec *spec, kjti_arena *arena, kjti_stored *tensors,
                                  int64_t *count, kjt_error *err)
{
    KJTI_TRY(kjti_prepare_sides(spec, 0, err));
    for (int64_t j = 0; j < spec->num_joins; j++) {
        const kjti_side_table *table = &spec->sides->tables[j];
        const kjt_extra tensor = {
            .name = kjti_arena_join(arena, KJTI_JOIN, spec->joins[j].name, "", err),
            .dtype = "I64",
            .shape = &table->num_words,
            .rank = 1,
            .data = table->words,
            .size = table->num_words * (int64_t)sizeof(uint64_t),
        };
        if (!tensor.name)
            return KJT_ERR_NO_MEMORY;
        tensors[(*count)++].tensor = tensor;
    }
    return KJT_OK;
}

static kjt_status load_table(const kjt_spec *spec, int64_t index, const kjti_file_set *files,
                             const kjti_mapping *mapping, kjt_error *err)
{
    const kjti_join_spec *join = &spec->joins[index];
    for (int64_t i = 0; i < files->whole.num_tensors; i++) {
        const kjti_stored *stored = &files->whole.tensors[i];
        const kjt_extra *tensor = &stored->tensor;
        if (!kjti_starts_with(tensor->name, KJTI_JOIN) ||
            strcmp(tensor->name + strlen(KJTI_JOIN), join->name) != 0 || strcmp(tensor->dtype, "I64") != 0 ||
            tensor->size == 0)
            continue;
        const void *words = NULL;
        KJTI_TRY(kjti_file_set_fetch(files, mapping, stored, &spec->sides->arena, &words, err));
        spec->sides->tables[index] =
            kjti_side_table_of(spec, join, words, tensor->size / (int64_t)sizeof(uint64_t));
        return KJT_OK;
    }
    return kjti_fail(err, KJT_ERR_FORMAT,
                     "the spec needs a tensor '" KJTI_JOIN "%s' of I64, but there is none", join->name);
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
