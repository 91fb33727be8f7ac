/* A trainer writes a model and then deltas. A server in another process applies each as it appears, while
 * four threads look up. The two share only a folder.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <kjt/io.h>

enum {
    NUM_DELTAS = 20,
    NUM_READERS = 4,
    REGULAR = 7, /* a user who is in every batch */
};

static _Thread_local kjt_error err;

static void check(kjt_status status)
{
    if (status != KJT_OK) {
        fprintf(stderr, "live_updates: %s\n", err.message);
        exit(EXIT_FAILURE);
    }
}

typedef struct file_name {
    char text[32];
} file_name;

/* Step 0 is the base. */
static file_name file_of(int64_t step)
{
    file_name name;
    snprintf(name.text, sizeof name.text, "%04d.safetensors", (int)step);
    return name;
}

static kjt_tensor *batch_of(const int64_t *users, int32_t count)
{
    const kjt_tensor_desc desc = {
        .struct_size = sizeof desc,
        .keys = (const char *[]){"user"},
        .num_keys = 1,
        .values = kjt_i64(users, count),
        .lengths = kjt_i32(&count, 1),
        .flags = KJT_TENSOR_COPY,
    };
    kjt_tensor *batch = NULL;
    check(kjt_tensor_create(&desc, &batch, &err));
    return batch;
}

/* ---- The trainer ---- */

/* Each step meets a new user, and adds 1 to the rows that it reads. */
static void train_step(const kjt_model *model, kjt_optimizer *optimizer, int64_t step)
{
    kjt_tensor *batch = batch_of((int64_t[]){REGULAR, 1000 + step}, 2);
    check(kjt_ebc_admit(kjt_model_ebc(model), batch, NULL, &err));
    check(kjt_ebc_update(kjt_model_ebc(model), batch, NULL, kjt_matrix_f32((float[]){-1}, 1, 1), optimizer,
                         &err));
    kjt_tensor_free(batch);
}

static void train(void)
{
    static const char json[] =
        "{\"tables\": [{\"name\": \"user\", \"embedding_dim\": 1, \"weight_init_min\": 0,"
        " \"weight_init_max\": 0, \"vocabulary\": {\"unknown\": \"skip\"}}]}";
    kjt_spec *spec = NULL;
    kjt_model *model = NULL;
    check(kjt_spec_parse(json, sizeof json - 1, &spec, &err));
    check(kjt_model_init(spec, 0, &model, &err));
    kjt_table *table = kjt_model_table(model, 0);
    const kjt_optimizer_desc sgd = {.struct_size = sizeof sgd, .tables = &table, .num_tables = 1, .lr = 1};
    kjt_optimizer *optimizer = NULL;
    check(kjt_optimizer_create(&sgd, &optimizer, &err));

    kjt_tracker *tracker = NULL;
    check(kjt_model_save(model, file_of(0).text, NULL, &err));
    check(kjt_tracker_create(model, 0, &tracker, &err));
    for (int64_t step = 1; step <= NUM_DELTAS; step++) {
        train_step(model, optimizer, step);
        check(kjt_tracker_save_delta(tracker, model, file_of(step).text, NULL, &err));
    }
    kjt_tracker_free(tracker);
    kjt_optimizer_free(optimizer);
    kjt_model_free(model);
    kjt_spec_free(spec);
}

/* ---- The server ---- */

static atomic_long num_answers, num_wrong;

static void *answer(void *live)
{
    kjt_tensor *batch = batch_of((int64_t[]){REGULAR}, 1);
    kjt_workspace *workspace = NULL;
    check(kjt_workspace_create(1, &workspace, &err));
    for (int64_t seen = 0; seen < NUM_DELTAS; usleep(100)) {
        float row = 0;
        const kjt_snapshot *now = kjt_live_enter(live);
        check(kjt_ebc_forward(kjt_model_ebc(now->model), batch, workspace, kjt_matrix_f32(&row, 1, 1), &err));
        seen = now->num_deltas;
        kjt_live_leave(now);
        num_answers++;
        num_wrong += row != (float)seen;
    }
    kjt_workspace_free(workspace);
    kjt_tensor_free(batch);
    return NULL;
}

/* A file gets its name only when it is whole. */
static void wait_for(int64_t step)
{
    while (access(file_of(step).text, F_OK) != 0)
        usleep(1000);
}

static void serve(void)
{
    kjt_live *live = NULL;
    wait_for(0);
    check(kjt_live_open(file_of(0).text, NULL, &live, &err));
    pthread_t readers[NUM_READERS];
    for (int i = 0; i < NUM_READERS; i++)
        if (pthread_create(&readers[i], NULL, answer, live) != 0)
            exit(EXIT_FAILURE);
    for (int64_t step = 1; step <= NUM_DELTAS; step++) {
        wait_for(step);
        check(kjt_live_apply(live, file_of(step).text, &err));
    }
    for (int i = 0; i < NUM_READERS; i++)
        pthread_join(readers[i], NULL);
    kjt_live_free(live);
    printf("%ld answers during %d deltas, and %ld of them wrong\n", num_answers, NUM_DELTAS, num_wrong);
}

int main(void)
{
    char folder[] = "/tmp/live-updates-XXXXXX";
    const pid_t trainer = mkdtemp(folder) && chdir(folder) == 0 ? fork() : -1;
    if (trainer <= 0) {
        if (trainer == 0)
            train();
        return trainer == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    serve();
    int status = 0;
    waitpid(trainer, &status, 0);
    for (int64_t step = 0; step <= NUM_DELTAS; step++)
        remove(file_of(step).text);
    rmdir(folder);
    return status == 0 && num_wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
