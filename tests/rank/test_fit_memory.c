/* Every allocation of a training is refused in turn. That takes a whole run for each, so the logs are tiny.
 */
#include <stdio.h>
#include <stdlib.h>

#include <kjt/rank.h>

#include "support/folder.h"
#include "support/reading.h"

static const char *const PLAIN =
    JSON({"labels": [{"name": "click"}], "features": [{"name": "user"}, {"name": "item"}]});
static const char *const NUMERIC =
    JSON({"labels": [{"name": "price"}], "dense": [{"name": "click"}], "features": [{"name": "user"}]});
static const char *const JOINED =
    JSON({"labels": [{"name": "click"}], "dense": [{"name": "price"}],
    "joins": [{"name": "items", "file": "items.csv", "on": "item"}],
    "features": [{"name": "user"}, {"name": "shelf", "from": "items"}],
    "tables": [{"name": "user", "num_embeddings": 2, "embedding_dim": 2, "vocabulary": {"eviction": "lfu"}},
               {"name": "shelf", "embedding_dim": 2, "vocabulary": {"min_count": 2}}]});
static const char *const LONG_BAGS =
    JSON({"labels": [{"name": "click"}], "features": [{"name": "seen", "split": "|"}],
    "tables": [{"name": "seen", "embedding_dim": 1, "vocabulary": {"max_age": 1}}]});

typedef struct fit_case {
    const char *const *spec;
    kjt_network network;
    int64_t epochs;
    bool has_valid;
    bool resumes;
    int64_t bag; /* long enough, and the rows spill to a file */
} fit_case;

static const fit_case CASES[] = {
    {&NUMERIC, KJT_NETWORK_LINEAR, 2},
    {&JOINED, KJT_NETWORK_FM, 1, .has_valid = true},
    {&NUMERIC, KJT_NETWORK_DEEPFM, 1},
    {&NUMERIC, KJT_NETWORK_DLRM, 1},
    {&PLAIN, KJT_NETWORK_DCN, 2},
    {&JOINED, KJT_NETWORK_LINEAR, 1, .has_valid = true, .resumes = true},
    {&LONG_BAGS, KJT_NETWORK_LINEAR, 1, .bag = 300},
    {&NUMERIC, KJT_NETWORK_LINEAR}, /* a search */
};

typedef struct job {
    const fit_case *of;
    const kjt_spec *spec;
    kjt_file_desc file;
    bool resumes;
} job;

static kjt_file_desc log_for(const fit_case *of)
{
    const int64_t rows = 30;
    char *text = test_alloc(rows + 1, (size_t)(32 + 2 * of->bag)), *end = text;
    end += sprintf(end, "click,user,item,price,seen\n");
    for (int64_t row = 0; row < rows; row++) {
        const int user = (int)random_below(4), item = (int)random_below(4);
        end += sprintf(end, "%d,%d,%d,%d,0", (user + item) % 2, user, item, (int)random_below(9));
        for (int64_t i = 0; i < of->bag; i++)
            end += sprintf(end, "|%d", user);
        *end++ = '\n';
    }
    return *TEXT(text, .flags = KJT_READ_DENSE | KJT_READ_LABELS, .num_threads = 1);
}

static kjt_status fit(const job *run, kjt_model **model)
{
    kjt_fit_desc desc = {sizeof desc,
                         run->resumes ? NULL : run->spec,
                         .network = run->of->network,
                         .epochs = run->of->epochs,
                         .num_threads = 1,
                         .memory = 64 << 10};
    const int64_t width = 4;
    desc.hidden = kjt_i64(&width, desc.network >= KJT_NETWORK_DEEPFM);
    kjt_status status = KJT_OK;
    if (run->resumes)
        THEN(kjt_model_load("model", &(kjt_load_options){sizeof(kjt_load_options), .flags = KJT_LOAD_COPY},
                            &desc.resume, &err));
    const kjt_spec *spec = desc.resume ? kjt_model_spec(desc.resume) : run->spec;
    THEN(kjt_reader_open(spec, &run->file, &desc.rows, &err));
    if (run->of->has_valid)
        THEN(kjt_reader_open(spec, &run->file, &desc.valid, &err));
    THEN(kjt_fit(&desc, model, NULL, &err));
    kjt_reader_free(desc.valid);
    kjt_reader_free(desc.rows);
    kjt_model_free(desc.resume);
    return status;
}

static kjt_status try_fit(void *run)
{
    kjt_model *model = NULL;
    const kjt_status status = fit(run, &model);
    ck_assert((status == KJT_OK) == (model != NULL));
    kjt_model_free(model);
    return status;
}

TEST_EACH(each_allocation_may_fail, COUNT(CASES))
{
    enter_test_folder();
    setenv("TMPDIR", ".", 1);
    const char items[] = "item,shelf\n0,5\n1,5\n2,6\n";
    write_bytes("items.csv", items, sizeof items - 1);
    job run = {&CASES[_i], spec_of(*CASES[_i].spec), log_for(&CASES[_i])};
    kjt_model *first = NULL;
    OK(fit(&run, &first));
    OK(kjt_model_save(first, "model", NULL, &err));
    kjt_model_free(first);
    run.resumes = run.of->resumes;
    ck_assert_int_gt(refuse_each_allocation(try_fit, &run), 50);
}
