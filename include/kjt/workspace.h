/* What a lookup needs besides the model: scratch memory, a thread count and bad-id counters.
 *
 * A workspace belongs to one thread at a time and serves any collection. It keeps its memory, so a lookup
 * like a recent one, and no larger, allocates nothing; what one huge lookup took is given back. Calls that
 * take a workspace also accept NULL, and then use a temporary one with the default thread count.
 */
#ifndef KJT_WORKSPACE_H
#define KJT_WORKSPACE_H

#include <kjt/core.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KJT_MAX_THREADS 1024

typedef struct kjt_workspace kjt_workspace;

/* Sets the process's default thread count. It serves wherever a count is 0, and calls that have none, such as
 * a permute or dedup of megabytes. 0 restores OMP_NUM_THREADS, or else the CPUs that the process may use. Any
 * thread may call this at any time; workspaces and readers keep the count that they were made with. */
kjt_status kjt_set_default_threads(int64_t num_threads, kjt_error *err);

/* A call uses at most num_threads threads; 0 means the default. Small calls, and all calls in a forked child,
 * stay on the calling thread. Results never depend on the count.
 *
 * Waiting OpenMP threads spin, so a caller whose threads keep losing their cores works alone for up to two
 * seconds, unless it asks for more than the default. kjt changes none of the program's OpenMP settings.
 */
kjt_status kjt_workspace_create(int64_t num_threads, kjt_workspace **workspace, kjt_error *err);
void kjt_workspace_free(kjt_workspace *workspace);

int64_t kjt_workspace_num_threads(const kjt_workspace *workspace);

/* For each output of the last lookup, how many of its ids were outside the table, counted over samples and
 * not over stored bags. Empty after a lookup that failed. Valid until the next call on the workspace. */
kjt_array kjt_workspace_bad_ids(const kjt_workspace *workspace);

/* The same for ids that the table's vocabulary does not know. Those are not bad ids. */
kjt_array kjt_workspace_unknown_ids(const kjt_workspace *workspace);

#ifdef __cplusplus
}
#endif

#endif
