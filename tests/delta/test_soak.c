/* Deltas under reading threads. ./run check runs this under ThreadSanitizer.
 *
 * After n deltas, the rows of each table add up to n, and so does the extra tensor. A mix of two models shows
 * in those sums. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "delta/chain.h"

enum {
    NUM_READERS = 2,
    NUM_TABLES = 3,
    NUM_IDS = 96,
};

static const uint64_t WAYS[] = {0, KJT_LOAD_COPY};

typedef struct trainer {
    kjt_model *model;
    kjt_tracker *tracker;
    float count;
} trainer;

typedef struct readers {
    kjt_live *live;
    const kjt_tensor *all_ids;
    atomic_bool stop;
    _Atomic int64_t reads;
    _Atomic int64_t mixed;
    pthread_t threads[NUM_READERS];
} readers;

static trainer *begin_training(void)
{
    ck_assert_int_eq(setenv("TMPDIR", "/dev/shm", 1), 0); /* since saving syncs */
    enter_test_folder();
    const kjt_spec *spec =
        SPEC({"tables": [
        {"name": "a", "num_embeddings": 96, "embedding_dim": 1, "feature_names": ["id"], "weight_init_min": 0, "weight_init_max": 0},
        {"name": "b", "num_embeddings": 96, "embedding_dim": 1, "feature_names": ["id"], "weight_init_min": 0, "weight_init_max": 0},
        {"name": "c", "num_embeddings": 40, "embedding_dim": 1, "feature_names": ["id"], "weight_init_min": 0, "weight_init_max": 0,
         "vocabulary": {"eviction": "lru", "unknown": "skip"}}]});
    trainer *run = test_alloc(1, sizeof *run);
    kjt_model_desc desc = *kjt_model_describe(init_model(spec, 1));
    desc.extras = (const kjt_extra *[]){EXTRA("count", "F32", SHAPE(1), &run->count, sizeof run->count)};
    desc.num_extras = 1;
    run->model = create_model(&desc);
    save_model(run->model);
    run->tracker = track(run->model, 0);
    return run;
}

/* Check's assertions take a lock and write to a file, so the loops have none. */
static kjt_status write_delta(trainer *run)
{
    run->count++;
    kjt_status status = kjt_table_admit(kjt_model_table(run->model, 2),
                                        I64(random_below(NUM_IDS), random_below(NUM_IDS)), NULL, &err);
    for (int t = 0; t < NUM_TABLES; t++) {
        kjt_table *table = kjt_model_table(run->model, t);
        const int64_t num_rows = kjt_table_num_rows(table);
        float rows[NUM_IDS], sum = 0;
        status |= kjt_table_read_rows(table, 0, kjt_matrix_f32(rows, num_rows, 1), &err);
        const int64_t changed[] = {random_below(num_rows), random_below(num_rows)};
        rows[changed[0]] = (float)random_below(100);
        for (int64_t row = 0; row < num_rows; row++)
            sum += rows[row];
        rows[changed[1]] += run->count - sum;
        for (int i = 0; i < 2; i++)
            status |= kjt_table_write_rows(table, changed[i], kjt_matrix_f32(&rows[changed[i]], 1, 1), &err);
    }
    return status | kjt_tracker_save_delta(run->tracker, run->model, "delta", NULL, &err);
}

static bool is_whole(const kjt_snapshot *now, const kjt_tensor *all_ids, kjt_workspace *workspace)
{
    float sums[NUM_TABLES + 1];
    bool whole = kjt_ebc_forward(kjt_model_ebc(now->model), all_ids, workspace,
                                 kjt_matrix_f32(sums, 1, NUM_TABLES), NULL) == KJT_OK;
    sums[NUM_TABLES] = *(const float *)kjt_model_describe(now->model)->extras[0]->data;
    for (int i = 0; i < COUNT(sums); i++)
        whole &= sums[i] == (float)now->num_deltas;
    return whole;
}

static void *read_on(void *context)
{
    readers *all = context;
    kjt_workspace *workspace = NULL;
    all->mixed += kjt_workspace_create(1, &workspace, NULL) != KJT_OK;
    for (int64_t reads = 1; !atomic_load_explicit(&all->stop, memory_order_relaxed); reads++) {
        const kjt_snapshot *now = kjt_live_enter(all->live);
        const bool whole = is_whole(now, all->all_ids, workspace);
        kjt_live_leave(now);
        atomic_fetch_add_explicit(whole ? &all->reads : &all->mixed, 1, memory_order_relaxed);
        if (reads % 8 == 0) /* or, with few cores, the writer would wait for a time slice at each delta */
            (void)usleep(50);
    }
    kjt_workspace_free(workspace);
    return NULL;
}

static readers *start_readers(uint64_t flags)
{
    readers *all = test_alloc(1, sizeof *all);
    int64_t *ids = test_alloc(NUM_IDS, sizeof *ids);
    for (int i = 0; i < NUM_IDS; i++)
        ids[i] = i;
    all->live = open_live("model.safetensors", flags);
    all->all_ids = TENSOR(.keys = NAMES("id"), .values = kjt_i64(ids, NUM_IDS), .lengths = I64(NUM_IDS));
    for (int i = 0; i < NUM_READERS; i++)
        ck_assert_int_eq(pthread_create(&all->threads[i], NULL, read_on, all), 0);
    return all;
}

static void stop_readers(readers *all)
{
    all->stop = true;
    for (int i = 0; i < NUM_READERS; i++)
        ck_assert_int_eq(pthread_join(all->threads[i], NULL), 0);
    ck_assert_int_eq(all->mixed, 0);
}

static int64_t resident_bytes(void)
{
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    ck_assert(file && fgets(text, sizeof text, file) && fclose(file) == 0);
    return strtoll(strchr(text, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
}

TEST_EACH(no_reader_sees_a_mix_and_memory_stays_flat, COUNT(WAYS))
{
    const int64_t num_deltas = SANITIZED ? 300 : 10000;
    trainer *run = begin_training();
    readers *all = start_readers(WAYS[_i]);
    kjt_status status = KJT_OK;
    int64_t allocated = 0, resident = 0;
    for (int64_t d = 0; d < num_deltas && status == KJT_OK; d++) {
        if ((status = write_delta(run)) == KJT_OK)
            status = kjt_live_apply(all->live, "delta", &err);
        if (d == num_deltas / 10) {
            allocated = bytes_live();
            resident = resident_bytes();
        }
    }
    OK(status);
    ck_assert_int_lt(bytes_live(), allocated + 16384);
    const int64_t growth = resident_bytes() - resident;
    ck_assert(growth < 4 << 20 || SANITIZED); /* sanitizers hold on to freed memory */
    stop_readers(all);
    ck_assert_int_gt(all->reads, num_deltas / 10);
}

static void *apply_delta(void *live)
{
    return kjt_live_apply(live, "delta", NULL) == KJT_OK ? live : NULL;
}

TEST_EACH(a_reader_that_stalls_holds_up_no_other, COUNT(WAYS))
{
    trainer *run = begin_training();
    readers *all = start_readers(WAYS[_i]);
    OK(write_delta(run));
    const kjt_snapshot *stalled = kjt_live_enter(all->live);
    pthread_t writer;
    ck_assert_int_eq(pthread_create(&writer, NULL, apply_delta, all->live), 0);
    for (int64_t seen = 0; seen == 0; (void)usleep(100)) {
        const kjt_snapshot *now = kjt_live_enter(all->live);
        seen = now->num_deltas;
        kjt_live_leave(now);
    }
    for (const int64_t reads = all->reads; all->reads < reads + 1000;)
        (void)usleep(100);
    ck_assert_int_eq(stalled->num_deltas, 0);
    ck_assert(is_whole(stalled, all->all_ids, NULL));
    kjt_live_leave(stalled);
    void *result = NULL;
    ck_assert(pthread_join(writer, &result) == 0 && result);
    stop_readers(all);
}
