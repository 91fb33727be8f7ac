#include <kjt/extend.h>

#include "core/error.h"
#include "core/parallel.h"
#include "embedding/workspace.h"

void *kjt_allocate(int64_t count, size_t element_size, kjt_error *err)
{
    return kjti_alloc(count < 0 ? INT64_MAX : count, element_size, err);
}

void kjt_error_set(kjt_error *err, kjt_status status, const char *message)
{
    kjti_set_error(err, status, "%s", message);
}

kjt_status kjt_struct_read(const void *given, void *copy, size_t size, kjt_error *err)
{
    return kjti_read_desc(given, copy, size, err);
}

void kjt_workspace_run(const kjt_workspace *workspace, int64_t num_tasks, kjt_task_fn *run, void *context)
{
    kjti_parallel_for(workspace ? workspace->num_threads : kjti_default_threads(), num_tasks, run, context);
}
