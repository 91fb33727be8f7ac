#include "embedding/workspace.h"

#include "core/error.h"
#include "core/parallel.h"

static void init(kjt_workspace *workspace, int64_t num_threads)
{
    *workspace = (kjt_workspace){
        .num_threads = num_threads ? num_threads : kjti_default_threads(),
        .isa = kjti_isa_in_use(),
        .least_task = 128 << 10,
        .least_streamed = 4 << 20,
        .bad_ids = kjt_i64(NULL, 0),
    };
}

static void free_scratch(kjt_workspace *workspace)
{
    for (int use = 0; use < KJTI_NUM_SCRATCH_USES; use++)
        kjti_buffer_free(&workspace->scratch[use]);
}

kjt_status kjt_workspace_create(int64_t num_threads, kjt_workspace **workspace, kjt_error *err)
{
    KJTI_REQUIRE(workspace, err);
    KJTI_TRY(kjti_check_count(num_threads, KJT_MAX_THREADS, "num_threads", err));
    kjt_workspace *made = kjti_alloc(1, sizeof *made, err);
    if (!made)
        return KJT_ERR_NO_MEMORY;
    init(made, num_threads);
    *workspace = made;
    return KJT_OK;
}

void kjt_workspace_free(kjt_workspace *workspace)
{
    if (workspace)
        free_scratch(workspace);
    kjt_free(workspace);
}

int64_t kjt_workspace_num_threads(const kjt_workspace *workspace)
{
    return workspace->num_threads;
}

kjt_array kjt_workspace_bad_ids(const kjt_workspace *workspace)
{
    return workspace->bad_ids;
}

kjt_array kjt_workspace_unknown_ids(const kjt_workspace *workspace)
{
    const kjt_array bad_ids = workspace->bad_ids;
    return bad_ids.count > 0 ? kjt_i64((const int64_t *)bad_ids.data + bad_ids.count, bad_ids.count)
                             : bad_ids;
}

static kjti_buffer *scratch_at(void *workspace, int64_t use)
{
    return &((kjt_workspace *)workspace)->scratch[use];
}

kjt_workspace *kjti_workspace_begin(kjt_workspace *workspace, kjt_workspace *temporary)
{
    if (!workspace) {
        init(temporary, 0);
        return temporary;
    }
    workspace->bad_ids = kjt_i64(NULL, 0);
    kjti_trim_scratch(&workspace->trimmer, workspace, KJTI_NUM_BATCH_USES, scratch_at);
    return workspace;
}

kjt_status kjti_workspace_end(kjt_workspace *workspace, kjt_workspace *temporary, kjt_status status)
{
    if (workspace == temporary)
        free_scratch(temporary);
    return status;
}
