/* For a library that builds on kjt and wants to behave as it does: the same allocator, errors and threads. */
#ifndef KJT_EXTEND_H
#define KJT_EXTEND_H

#include <kjt/workspace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* count uninitialised elements from kjt's allocator, for kjt_free; or NULL, with err set to
 * KJT_ERR_NO_MEMORY. */
void *kjt_allocate(int64_t count, size_t element_size, kjt_error *err);

/* Fills err, unless it is NULL. What is not printable in the message becomes '?'. */
void kjt_error_set(kjt_error *err, kjt_status status, const char *message);

/* Copies a struct that begins with struct_size into one of size bytes. Fields that it lacks become zero, and
 * it is refused if it sets any past that size. */
kjt_status kjt_struct_read(const void *given, void *copy, size_t size, kjt_error *err);

/* worker is below the workspace's thread count, and no two tasks that run at once share it. */
typedef void kjt_task_fn(void *context, int64_t task, int64_t worker);

/* Runs tasks [0, num_tasks) on the workspace's threads, and waits for them. */
void kjt_workspace_run(const kjt_workspace *workspace, int64_t num_tasks, kjt_task_fn *run, void *context);

#ifdef __cplusplus
}
#endif

#endif
