#include <stdio.h>

#include <kjt/rank.h>

#include "core/hash.h"
#include "support/folder.h"
#include "support/reading.h"

/* Whether a user clicks on an item has no pattern, and neither alone tells anything. */
static const char *log_of_pairs(int64_t rows, int64_t ids)
{
    char *text = test_alloc(rows + 1, 24), *end = text;
    end += sprintf(end, "click,user,item\n");
    for (int64_t row = 0; row < rows; row++) {
        const int user = (int)random_below(ids), item = (int)random_below(ids);
        const bool likes = kjti_random_at((uint64_t)user << 32, (uint64_t)item) & 1;
        end += sprintf(end, "%d,%d,%d\n", likes != (random_below(10) == 0), user, item);
    }
    return text;
}

typedef struct job {
    kjt_fit_desc desc;
    const char *log;
    const char *path; /* or NULL */
    kjt_metrics metrics;
    int64_t couples;
    int64_t trials;
    int64_t epochs_left;
} job;

static bool follow(void *context, const kjt_fit_state *state)
{
    job *run = context;
    run->couples = state->num_couples > run->couples ? state->num_couples : run->couples;
    run->trials = state->trial;
    return state->event != KJT_FIT_EPOCH || --run->epochs_left != 0;
}

static job job_of(const char *log)
{
    const kjt_spec *spec =
        SPEC({"labels": [{"name": "click"}], "features": [{"name": "user"}, {"name": "item"}]});
    return (job){{sizeof(kjt_fit_desc), spec, .num_threads = 1, .progress = follow}, log};
}

static kjt_status run_job(void *context)
{
    job *run = context;
    kjt_fit_desc desc = run->desc;
    desc.progress_context = run;
    const kjt_file_desc file = {sizeof file, .data = run->log, .size = (int64_t)strlen(run->log),
                                .flags = KJT_READ_DENSE | KJT_READ_LABELS, .num_threads = 1};
    kjt_model *model = NULL;
    kjt_status status = kjt_reader_open(desc.spec, &file, &desc.rows, &err);
    if (status == KJT_OK)
        status = kjt_fit(&desc, &model, &run->metrics, &err);
    if (status == KJT_OK && run->path)
        status = kjt_model_save(model, run->path, NULL, &err);
    kjt_model_free(model);
    kjt_reader_free(desc.rows);
    return status;
}

TEST(defaults_find_a_signal_that_lies_only_in_pairs)
{
    job run = job_of(log_of_pairs(2500, 15));
    run.epochs_left = 80;
    OK(run_job(&run));
    ck_assert_int_eq(run.couples, 1);
    ck_assert_double_gt(run.metrics.auc, 0.85); /* knowing every pair gives 0.9 */
}

TEST(a_setting_that_is_given_leaves_one_trial)
{
    job run = job_of(log_of_pairs(1500, 5));
    run.desc.epochs = 2;
    OK(run_job(&run));
    ck_assert_int_eq(run.trials, 1);
    ck_assert_int_eq(run.couples, 0);
}

TEST_EACH(threads_do_not_change_the_model, KJT_NETWORK_DCN)
{
    enter_test_folder();
    job run = job_of(log_of_pairs(3000, 40));
    run.desc.network = (kjt_network)(_i + 1);
    run.desc.epochs = 1;
    run.desc.batch_size = 1024;
    run.path = "one";
    OK(run_job(&run));
    run.desc.num_threads = 3;
    run.path = "three";
    OK(run_job(&run));
    ck_assert(has_bytes("three", read_bytes("one")));
}

TEST(what_cannot_be_trained_is_refused)
{
    job run = job_of(log_of_pairs(100, 3));
    run.desc.dim = KJT_MAX_LAYER_WIDTH + 1;
    FAILS(run_job(&run), KJT_ERR_LIMIT, "8192");
    run.desc.dim = 0;
    run.desc.lr = 1e20;
    FAILS(run_job(&run), KJT_ERR_INVALID, "diverges");
    run.desc.spec = SPEC({"labels": [{"name": "click"}], "features": [{"name": "user"}],
        "tables": [{"name": "user", "num_embeddings": 3, "embedding_dim": 4, "kind": "sequence"}]});
    FAILS(run_job(&run), KJT_ERR_UNSUPPORTED, "only bags");
}
