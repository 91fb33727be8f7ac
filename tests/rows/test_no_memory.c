/* Each allocation of reading, proposing, specs and requests is refused in turn; and then each of jansson's.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <jansson.h>

#include "core/error.h"
#include "rows/parquet/places.h"
#include "support/folder.h"
#include "support/reading.h"

/* ---- Files ---- */

/* Each of a row's numbers is its index modulo 2, 7 and 5. */
static void write_rows(const char *path, const char *head, const char *row, int count)
{
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(head, file) >= 0);
    for (int i = 0; i < count; i++) {
        const int numbers[] = {i % 2, i % 7, i % 5};
        for (const char *at = row; *at; at++)
            (void)fputc(*at == '$' ? '0' + numbers[*++at - '0'] : *at, file);
    }
    ck_assert(fclose(file) == 0);
}

static void remove_parts(void *unused)
{
    (void)unused;
    ck_assert(remove("parts/0.csv") == 0 && remove("parts/1.csv") == 0);
}

static void write_files(void)
{
    enter_test_folder();
    ck_assert(mkdir("parts", 0700) == 0);
    static const char *const logs[] = {"log.csv", "parts/0.csv", "parts/1.csv"};
    for (int64_t i = 0; i < COUNT(logs); i++)
        write_rows(logs[i], "click,user_id,item_id,tags,time\n", "$0,u$1,$2,a$0|b$1,2024-01-1$1 1$2:00\n",
                   30);
    at_end_of_test(remove_parts, NULL);
    write_rows("log.jsonl", "",
               "{\"click\": $0, \"user\": {\"id\": $1}, \"seen\": [{\"id\": $2}, {\"id\": 9}]}\n", 30);
    write_rows("log.svm", "", "$0 1$1:0.5 2$2:1\n", 30);
    write_rows("log.ffm", "", "$0 1:$1:0.5 0:$2:1\n", 30);
    write_rows("latin1.txt", "a::b\n", "caf\xe9$1::\"x\\\"y\"\n", 5);
    write_rows("shown.csv", "user_id,shown\n", "u$1,$2-1 $1-0\n", 10);
    write_rows("items.csv", "item_id,genre,price\n", "$2,g$0,$1.5\n", 5);
    write_rows("items.jsonl", "", "{\"item_id\": $2, \"genre\": [\"g$0\", \"h\"]}\n", 5);
}

/* ---- Tasks ---- */

typedef struct task {
    kjt_status (*run)(const struct task *job, const kjt_spec *spec);
    const char *spec;
    const char *path; /* or a request's shared field */
    const char *side; /* or its samples' field, or a reader's decimal mark */
} task;

/* Of the latest task that made any. */
static char result[1 << 13];

static kjt_status keep_text(kjt_status status, char *text)
{
    if (status == KJT_OK)
        ck_assert_int_lt(snprintf(result, sizeof result, "%s", text), sizeof result);
    kjt_free(text);
    return status;
}

static kjt_status read_by(const task *job, const kjt_spec *spec)
{
    const kjt_file_desc file = {sizeof file, job->path, .flags = KJT_READ_DENSE | KJT_READ_LABELS,
                                .num_threads = 1, .decimal = job->side};
    return try_reading(spec, &file);
}

static kjt_status print_bare(const task *job, const kjt_spec *spec)
{
    (void)job;
    kjt_spec *bare = NULL;
    char *text = NULL;
    KJTI_TRY(kjt_spec_without_tables(spec, &bare, &err));
    const kjt_status status = kjt_spec_to_json(bare, &text, &err);
    kjt_spec_free(bare);
    return keep_text(status, text);
}

static kjt_status fill_request(const task *job, const kjt_spec *spec)
{
    const kjt_field shared = kjt_text_field("a", job->path);
    const kjt_column columns[] = {kjt_text_column("b", (const char *[]){job->side, NULL, job->side})};
    kjt_request *request = NULL;
    kjt_tensor *tensor = NULL;
    KJTI_TRY(kjt_request_create(spec, &request, &err));
    kjt_status status = kjt_request_share(request, &shared, 1, &err);
    if (status == KJT_OK)
        status = kjt_request_add_columns(request, columns, COUNT(columns), 3, &err);
    if (status == KJT_OK)
        status = kjt_request_finish(request, &tensor, &err);
    kjt_tensor_free(tensor);
    kjt_request_free(request);
    return status;
}

static kjt_status save(const task *job, const kjt_spec *spec)
{
    return kjt_model_init_file(spec, 1, job->path, NULL, &err);
}

static kjt_status load(const task *job, const kjt_spec *none)
{
    (void)none;
    kjt_model *model = NULL;
    char *text = NULL;
    KJTI_TRY(kjt_model_load(job->path, NULL, &model, &err));
    const kjt_status status = kjt_spec_to_json(kjt_model_spec(model), &text, &err);
    kjt_model_free(model);
    return keep_text(status, text);
}

static kjt_status propose(const task *job, const kjt_spec *none)
{
    (void)none;
    const kjt_file_desc file = {sizeof file, job->path, .num_threads = 1};
    const kjt_propose_options options = {sizeof options, KJT_PROPOSE_FOR_TRAINING, .joins = &job->side,
                                         .num_joins = job->side != NULL};
    char *text = NULL;
    char *reasons = NULL;
    const kjt_status status = kjt_spec_propose_with(&file, &options, &text, &reasons, &err);
    kjt_free(reasons);
    return keep_text(status, text);
}

/* ---- The table ---- */

/* clang-format off */
static const char LOG[] = JSON({"labels": [{"name": "click"}], "features": [
    {"name": "tags", "ids": "hash", "buckets": 9, "split": "|"}, {"name": "time", "ids": "time", "part": "day"}]});
static const char NESTED[] = JSON({"format": "jsonl", "labels": [{"name": "click"}],
    "features": [{"name": "user.id"}, {"name": "seen.id"}]});
static const char LIBSVM[] = JSON({"format": "libsvm", "features": [{"name": "a", "column": 1}, {"name": "b", "column": 1}]});
static const char LIBFFM[] = JSON({"format": "libffm", "features": [{"name": "a", "column": 1}, {"name": "b", "column": 2}]});
static const char DIALECT[] = JSON({"encoding": "latin1", "separator": "::", "escape": "\\",
    "features": [{"name": "a", "columns": {"first": "a", "last": "b"}, "ids": "hash", "buckets": 9}]});
static const char PLAIN[] = JSON({"features": [{"name": "a"}, {"name": "b", "ids": "hash", "buckets": 9}]});
static const char EXPLODED[] = JSON({"explode": {"column": "shown", "split": " ", "label_separator": "-"},
    "joins": [{"name": "items", "file": "items.jsonl", "format": "jsonl", "on": "shown", "key": "item_id"}],
    "labels": [{"name": "shown"}],
    "features": [{"name": "shown"}, {"name": "genre", "from": "items", "ids": "hash", "buckets": 9}]});
static const char JOINED[] = JSON({"joins": [{"name": "items", "file": "items.csv", "on": "b", "key": "item_id"}],
    "dense": [{"name": "price", "from": "items"}],
    "features": [{"name": "a", "split": " "}, {"name": "genre", "from": "items", "ids": "hash", "buckets": 9}]});
static const char WEIGHTED_SIDE[] = JSON({"joins": [{"name": "items", "file": "items.csv", "on": "item_id"}],
    "features": [{"name": "genre", "from": "items", "ids": "hash", "buckets": 9, "weight_column": "price"}]});
static const char MODEL[] = JSON({
    "dense": [{"name": "price", "transform": "standardize", "mean": 45.123456789012344, "std": 0.1}],
    "features": [{"name": "a", "missing": ["a word that is longer than any before it"]}],
    "tables": [{"name": "a", "num_embeddings": 3, "embedding_dim": 2}]});
/* clang-format on */

static const task TASKS[] = {
    /* Those whose JSON is tried too come first. */
    {print_bare, MODEL},
    {save, MODEL, "saved"},
    {load, NULL, "model"},
    {propose, NULL, "log.csv", "items.csv"},

    {propose, NULL, "parts", "items.jsonl"},
    {propose, NULL, "log.jsonl"},
    {propose, NULL, "log.svm"},
    {propose, NULL, "log.ffm"},
    {propose, NULL, "shown.csv"},
    {read_by, LOG, "parts", "."},
    {read_by, WEIGHTED_SIDE, "log.csv"},
    {read_by, NESTED, "log.jsonl"},
    {read_by, LIBSVM, "log.svm"},
    {read_by, LIBFFM, "log.ffm"},
    {read_by, DIALECT, "latin1.txt"},
    {read_by, EXPLODED, "shown.csv"},
    {read_by, PLAIN, SEEDS "gzip"},
    {read_by, PLAIN, SEEDS "zstd"},
    {read_by, PLAIN, SEEDS "xz"},
    {read_by, PLAIN, SEEDS "bzip2"},
    {read_by, PLAIN, SEEDS "zip_streamed"},
    {fill_request, JOINED, "1 2", "3"},
    {fill_request, LIBFFM, "1:0.5 2", "3:2 4"},
#if KJTI_HAVE_PARQUET
    {propose, NULL, STORED "rows.parquet"},
#endif
};

static void prepare(const task *job)
{
    write_files();
    if (job->run == load)
        OK(save(job, spec_of(MODEL)));
}

static kjt_status attempt(void *context)
{
    const task *job = context;
    kjt_spec *spec = NULL;
    if (job->spec)
        KJTI_TRY(kjt_spec_parse(job->spec, (int64_t)strlen(job->spec), &spec, &err));
    const kjt_status status = job->run(job, spec);
    kjt_spec_free(spec);
    return status;
}

TEST_EACH(every_refused_allocation_is_reported, COUNT(TASKS))
{
    prepare(&TASKS[_i]);
    ck_assert_int_gt(refuse_each_allocation(attempt, (void *)&TASKS[_i]), 10);
}

/* ---- jansson, which kjt's allocator does not serve ---- */

static struct {
    int64_t count, first_refused, live;
    bool recovers;
} json_heap = {.first_refused = INT64_MAX};

static void *json_allocate(size_t size)
{
    const int64_t index = json_heap.count++;
    if (json_heap.recovers ? index == json_heap.first_refused : index >= json_heap.first_refused) {
        errno = ENOMEM;
        return NULL;
    }
    json_heap.live++;
    return malloc(size);
}

static void json_release(void *block)
{
    json_heap.live -= block != NULL;
    free(block);
}

TEST_EACH(json_is_whole_or_memory_is_blamed, 2 * 4)
{
    prepare(&TASKS[_i / 2]);
    json_set_alloc_funcs(json_allocate, json_release);
    json_heap.recovers = _i % 2;
    void *job = (void *)&TASKS[_i / 2];
    OK(attempt(job));
    const int64_t total = json_heap.count;
    ck_assert_int_gt(total, 100);
    const char *wanted = memcpy(test_alloc(sizeof result, 1), result, sizeof result);
    for (json_heap.first_refused = 0; json_heap.first_refused < total; json_heap.first_refused++) {
        json_heap.count = 0;
        const kjt_status status = attempt(job);
        if (status == KJT_OK)
            ck_assert_str_eq(result, wanted);
        else
            FAILS(status, KJT_ERR_NO_MEMORY, "memory");
        ck_assert_int_eq(json_heap.live, 0);
    }
}
