#include "model/delta/view.h"

#include "model/delta/file.h"

kjt_status kjti_list_patches(const kjti_edition *edition, kjti_table_patch *patches, kjt_error *err)
{
    const kjti_model_spec *spec = &edition->first->desc.spec->model;
    for (int64_t t = 0; t < spec->num_tables; t++) {
        kjti_item *item = NULL;
        KJTI_TRY(kjti_find_table_item(edition, spec, t, KJTI_TABLE_ITEM, &item, err));
        patches[t] = (kjti_table_patch){{item->sections->patch}};
        if (!spec->tables[t].vocabulary)
            continue;
        KJTI_TRY(kjti_find_table_item(edition, spec, t, KJTI_VOCABULARY_ITEM, &item, err));
        patches[t].head = item->sections[0].patch.count > 0 ? item->sections[0].patch.rows : NULL;
        patches[t].arrays[KJTI_LIVE_BUCKETS] = item->sections[1].patch;
        patches[t].arrays[KJTI_LIVE_OVERFLOW] = item->sections[2].patch;
    }
    return KJT_OK;
}

typedef struct viewer {
    const kjti_edition *edition;
    kjt_table **views;
    kjt_array *position_weights;
    bool *is_position_weights; /* for each item */
    kjti_arena arena;
} viewer;

static kjt_status find_position_weights(viewer *job, kjt_error *err)
{
    const kjti_model_spec *spec = &job->edition->spec->model;
    for (int64_t i = 0; i < spec->num_position_weights; i++) {
        const kjti_position_spec *wanted = &spec->position_weights[i];
        const char *name =
            kjti_arena_join(&job->arena, KJTI_POSITION_MODULE, KJTI_POSITION_WEIGHTS, wanted->feature, err);
        if (!name)
            return KJT_ERR_NO_MEMORY;
        const kjti_item *item = kjti_find_item(job->edition, name);
        if (!item || strcmp(item->tensor.dtype, "F32") != 0 ||
            item->tensor.size != wanted->max_length * (int64_t)sizeof(float))
            return kjti_bad_delta(err, "it leaves '%s' without its position weights", wanted->feature);
        job->position_weights[i] = kjt_f32(item->tensor.data, wanted->max_length);
        job->is_position_weights[item - job->edition->items] = true;
    }
    return KJT_OK;
}

static kjt_status attach_rest(viewer *job, kjt_model *model, kjt_error *err)
{
    const kjti_edition *edition = job->edition;
    const kjt_extra **extras = kjti_arena_alloc(&job->arena, edition->num_items, sizeof(kjt_extra *), err);
    if (!extras)
        return KJT_ERR_NO_MEMORY;
    kjt_model_desc rest = {.extras = extras};
    for (int64_t i = 0; i < edition->num_items; i++)
        if (edition->items[i].kind == KJTI_DENSE_ITEM && !job->is_position_weights[i])
            extras[rest.num_extras++] = &edition->items[i].tensor;
    KJTI_TRY(kjti_list_users_metadata(edition->metadata, &job->arena, &rest, err));
    return kjti_model_attach(model, &rest, err);
}

static kjt_status view(viewer *job, const kjti_live_table *tables, const kjti_table_patch *patches, int side,
                       kjt_model **model, kjt_error *err)
{
    const kjt_spec *spec = job->edition->spec;
    for (int64_t t = 0; t < spec->model.num_tables; t++) {
        kjti_item *item = NULL;
        KJTI_TRY(kjti_find_table_item(job->edition, &spec->model, t, KJTI_TABLE_ITEM, &item, err));
        KJTI_TRY(kjti_live_table_view(&tables[item->index], &spec->model.tables[t], &patches[item->index],
                                      side, &job->views[t], err));
    }
    KJTI_TRY(find_position_weights(job, err));
    KJTI_TRY(kjti_model_assemble(spec, job->views, job->position_weights, model, err));
    return attach_rest(job, *model, err);
}

kjt_status kjti_view_edition(const kjti_edition *edition, const kjti_live_table *tables,
                             const kjti_table_patch *patches, int side, kjt_model **model, kjt_error *err)
{
    const kjti_model_spec *spec = &edition->spec->model;
    viewer job = {edition};
    job.views = kjti_arena_zeroed(&job.arena, spec->num_tables, sizeof(kjt_table *), err);
    job.position_weights = kjti_arena_alloc(&job.arena, spec->num_position_weights, sizeof(kjt_array), err);
    job.is_position_weights = kjti_arena_zeroed(&job.arena, edition->num_items, sizeof(bool), err);
    const kjt_status status = job.views && job.position_weights && job.is_position_weights
                                  ? view(&job, tables, patches, side, model, err)
                                  : KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; job.views && t < spec->num_tables; t++)
        kjt_table_free(job.views[t]);
    kjti_arena_free(&job.arena);
    return status;
}
