/* The delta between two models, by comparing their bytes. */
#include <kjt/delta.h>

#include "core/parallel.h"
#include "embedding/table.h"
#include "model/damage.h"
#include "model/delta/lineage.h"
#include "model/delta/write.h"

enum {
    BYTES_IN_TASK = 1 << 20,
    TASKS_IN_ROUND = 16, /* after which their pages are let go */
};

typedef struct comparison {
    const kjti_rows *rows[2];
    uint64_t *marks;
    int64_t rows_in_task; /* a multiple of 64 */
    int64_t first;
} comparison;

static void compare_rows(void *context, int64_t task, int64_t worker)
{
    (void)worker;
    const comparison *job = context;
    const kjti_rows *old = job->rows[0], *new = job->rows[1];
    const int64_t first = job->first + task * job->rows_in_task;
    for (int64_t row = first; row < kjti_min(first + job->rows_in_task, new->num_rows); row++)
        if (row >= old->num_rows ||
            !kjti_same_bytes(old->data + row * old->stride, new->data + row *new->stride, new->size))
            kjti_mark_row(job->marks, row);
}

static void mark_differences(void *context, const kjti_item *before, const kjti_item *after, int64_t section,
                             uint64_t *marks)
{
    const kjti_edition *editions = context;
    comparison job = {{&before->sections[section].rows, &after->sections[section].rows}};
    const int64_t num_rows = job.rows[1]->num_rows;
    job.marks = marks;
    job.rows_in_task = 64 * kjti_ceil_div(BYTES_IN_TASK, 64 * kjti_max(job.rows[1]->stride, 1));
    for (const int64_t round = TASKS_IN_ROUND * job.rows_in_task; job.first < num_rows; job.first += round) {
        const int64_t num_tasks = kjti_ceil_div(kjti_min(round, num_rows - job.first), job.rows_in_task);
        for (int i = 0; i < 2; i++)
            kjti_begin_rows(editions[i].first->mapping, job.rows[i], job.first, round);
        kjti_parallel_for(kjti_default_threads(), num_tasks, compare_rows, &job);
        for (int i = 0; i < 2; i++)
            kjti_end_rows(editions[i].first->mapping, job.rows[i], job.first, round);
    }
}

static kjt_status diff(const kjt_model *const *models, kjti_edition *editions, kjti_draft *draft,
                       const char *path, const kjt_save_options *options, kjt_error *err)
{
    kjti_lineage lineages[2];
    for (int i = 0; i < 2; i++) {
        KJTI_TRY(kjti_require_not_live(models[i]->tables[0], err));
        KJTI_TRY(kjti_edition_of(&editions[i], models[i], true, err));
    }
    KJTI_TRY(kjti_draft_delta(draft, &editions[0], &editions[1], mark_differences, editions, err));
    for (int i = 0; i < 2; i++) {
        const kjt_status status = kjti_check_origin(models[i], kjti_default_threads(), err);
        if (status != KJT_OK) {
            kjti_prefix_error(err, "the %s model", i == 0 ? "old" : "new");
            return status;
        }
        kjti_find_lineage(&editions[i], models[i]->mapping != NULL, &lineages[i]);
    }
    const kjti_link link = {kjti_latest(&lineages[0]), kjti_latest(&lineages[1]), lineages[0].of[0]};
    return kjti_save_draft(draft, link, path, options, err);
}

kjt_status kjt_model_diff(const kjt_model *base, const kjt_model *result, const char *path,
                          const kjt_save_options *options, kjt_error *err)
{
    KJTI_REQUIRE(base, err);
    KJTI_REQUIRE(result, err);
    kjti_edition editions[2] = {0};
    kjti_draft draft = {0};
    const kjt_status status = diff((const kjt_model *[]){base, result}, editions, &draft, path, options, err);
    kjti_draft_free(&draft);
    kjti_edition_free(&editions[1]);
    kjti_edition_free(&editions[0]);
    return status;
}
