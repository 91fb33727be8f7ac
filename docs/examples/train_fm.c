/* A network of one's own around kjt's tables and optimizer; `kjt train` has five ready-made. This one is a
 * factorisation machine. It trains on a delimited file, and prints its held-out AUC after each epoch.
 *
 *     train_fm [SPEC FILE [THRESHOLD [CHECKPOINT]]]
 *
 * A row is positive if the spec's first label is at least THRESHOLD, by default 1. Every fifth row is held
 * out. With no arguments it learns the synthetic click log.
 *
 * The spec's tables share one dim. In each feature's pooled row, column 0 is a linear weight and the rest are
 * factors: the score is a bias, plus the weights, plus the dot products of all pairs of features' factors.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <kjt/io.h>

#include "click_log.h"

enum {
    EPOCHS = 8,
    BATCH_SIZE = 256,
    HOLD_OUT_EVERY = 5,
    SYNTHETIC_ROWS = 50000,
};

static const double LEARNING_RATE = 0.05;
static const float PENALTY = 0.04F; /* the loss gains half this times the squares of a sample's factors */
static const double LEAST_SYNTHETIC_AUC = 0.7;

static kjt_error err;

static void require(bool condition, const char *message)
{
    if (!condition) {
        fprintf(stderr, "train_fm: %s\n", message);
        exit(EXIT_FAILURE);
    }
}

static void must(kjt_status status)
{
    require(status == KJT_OK, err.message);
}

static void *allocate(int64_t count, size_t size)
{
    void *memory = calloc((size_t)count + 1, size);
    require(memory, "out of memory");
    return memory;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* ---- The data, all in memory so that it can be shuffled ---- */

typedef struct dataset {
    kjt_tensor *features;
    bool *positive;
    int64_t *training; /* the samples in each part */
    int64_t num_training;
    int64_t *held_out;
    int64_t num_held_out;
} dataset;

static dataset read_dataset(const kjt_spec *spec, kjt_file_desc file, float threshold)
{
    dataset data = {0};
    kjt_reader *reader = NULL;
    file.flags = KJT_READ_LABELS;
    must(kjt_reader_open(spec, &file, &reader, &err));
    must(kjt_reader_next(reader, KJT_MAX_COUNT, &data.features, &err));
    require(data.features, "the file has no rows");
    const kjt_matrix labels = kjt_reader_labels(reader);
    require(labels.cols > 0, "the spec has no label");

    data.positive = allocate(labels.rows, sizeof(bool));
    data.training = allocate(labels.rows, sizeof(int64_t));
    data.held_out = allocate(labels.rows / HOLD_OUT_EVERY, sizeof(int64_t));
    int64_t held_out_positives = 0;
    for (int64_t sample = 0; sample < labels.rows; sample++) {
        data.positive[sample] = ((const float *)labels.data)[sample * labels.stride] >= threshold;
        if ((sample + 1) % HOLD_OUT_EVERY == 0) {
            data.held_out[data.num_held_out++] = sample;
            held_out_positives += data.positive[sample];
        } else {
            data.training[data.num_training++] = sample;
        }
    }
    kjt_reader_free(reader);
    require(held_out_positives > 0 && held_out_positives < data.num_held_out,
            "the held-out rows need both positive and negative labels; check the threshold");
    return data;
}

static void free_dataset(dataset *data)
{
    kjt_tensor_free(data->features);
    free(data->positive);
    free(data->training);
    free(data->held_out);
}

static void shuffle(int64_t *samples, int64_t count, int epoch)
{
    unsigned short random[3] = {0, (unsigned short)epoch, 1};
    for (int64_t last = count - 1; last > 0; last--) {
        const int64_t other = (int64_t)(erand48(random) * (double)(last + 1));
        const int64_t kept = samples[last];
        samples[last] = samples[other];
        samples[other] = kept;
    }
}

/* ---- The machine ---- */

typedef struct machine {
    kjt_model *model;
    const kjt_ebc *ebc;
    kjt_optimizer *optimizer;
    kjt_workspace *workspace;
    int64_t dim;
    int64_t width; /* of a sample's pooled row: dim for each feature */
    float *pooled; /* a batch of those, which training overwrites with their gradients */
    float *sums;   /* of one sample's factors, over its features */
    float bias;
    float bias_state; /* Adagrad's sum of squares */
} machine;

static machine create_machine(const kjt_spec *spec)
{
    machine fm = {0};
    must(kjt_model_init(spec, 1, &fm.model, &err));
    fm.ebc = kjt_model_ebc(fm.model);
    require(fm.ebc, "the spec has no pooled tables");
    fm.dim = kjt_ebc_output(fm.ebc, 0)->dim;
    fm.width = kjt_ebc_dim(fm.ebc);
    for (int64_t i = 0; i < kjt_ebc_num_outputs(fm.ebc); i++)
        require(kjt_ebc_output(fm.ebc, i)->dim == fm.dim, "all tables need the same embedding_dim");
    fm.pooled = allocate(BATCH_SIZE * fm.width, sizeof(float));
    fm.sums = allocate(fm.dim, sizeof(float));

    const kjt_optimizer_desc desc = {
        .struct_size = sizeof desc,
        .tables = kjt_ebc_describe(fm.ebc)->tables,
        .num_tables = kjt_ebc_describe(fm.ebc)->num_tables,
        .algorithm = KJT_ADAGRAD,
        .lr = LEARNING_RATE,
    };
    must(kjt_optimizer_create(&desc, &fm.optimizer, &err));
    must(kjt_workspace_create(1, &fm.workspace, &err)); /* these batches are too small to share out */
    return fm;
}

static void free_machine(machine *fm)
{
    kjt_workspace_free(fm->workspace);
    kjt_optimizer_free(fm->optimizer);
    kjt_model_free(fm->model);
    free(fm->pooled);
    free(fm->sums);
}

/* Fills pooled for the first batch of these samples, and returns that batch. Only training admits new ids. */
static kjt_tensor *look_up(machine *fm, const dataset *data, const int64_t *samples, int64_t count,
                           bool trains)
{
    const int64_t size = count < BATCH_SIZE ? count : BATCH_SIZE;
    kjt_tensor *batch = NULL;
    must(kjt_tensor_select_samples(data->features, kjt_i64(samples, size), &batch, &err));
    if (trains)
        must(kjt_ebc_admit(fm->ebc, batch, fm->workspace, &err));
    must(kjt_ebc_forward(fm->ebc, batch, fm->workspace, kjt_matrix_f32(fm->pooled, size, fm->width), &err));
    return batch;
}

/* Also fills sums. Each feature meets the sum of those before it, which covers every pair once. */
static float score(machine *fm, const float *pooled)
{
    float total = fm->bias;
    memset(fm->sums, 0, (size_t)fm->dim * sizeof(float));
    for (const float *feature = pooled; feature < pooled + fm->width; feature += fm->dim) {
        total += feature[0];
        for (int64_t k = 1; k < fm->dim; k++) {
            total += feature[k] * fm->sums[k];
            fm->sums[k] += feature[k];
        }
    }
    return total;
}

/* Replaces a sample's pooled row with the gradient of its log loss, and returns that of the bias. */
static float differentiate(machine *fm, float *pooled, bool positive)
{
    const float error = 1 / (1 + expf(-score(fm, pooled))) - (float)positive;
    for (float *feature = pooled; feature < pooled + fm->width; feature += fm->dim) {
        feature[0] = error;
        for (int64_t k = 1; k < fm->dim; k++)
            feature[k] = error * (fm->sums[k] - feature[k]) + PENALTY * feature[k];
    }
    return error;
}

static void train_epoch(machine *fm, const dataset *data)
{
    for (int64_t first = 0; first < data->num_training; first += BATCH_SIZE) {
        const int64_t *samples = data->training + first;
        kjt_tensor *batch = look_up(fm, data, samples, data->num_training - first, true);
        const int64_t size = kjt_tensor_batch_size(batch);
        float bias_gradient = 0;
        for (int64_t i = 0; i < size; i++)
            bias_gradient += differentiate(fm, fm->pooled + i * fm->width, data->positive[samples[i]]);
        must(kjt_ebc_update(fm->ebc, batch, fm->workspace, kjt_matrix_f32(fm->pooled, size, fm->width),
                            fm->optimizer, &err));
        kjt_tensor_free(batch);

        fm->bias_state += bias_gradient * bias_gradient;
        fm->bias -= (float)LEARNING_RATE * bias_gradient / (sqrtf(fm->bias_state) + 1e-8F);
    }
}

/* The result serves as any model does, and kjt_checkpoint_load would resume from it. */
static void save_checkpoint(const machine *fm, const char *path)
{
    const kjt_extra bias = {sizeof bias, "bias", "F32", .data = &fm->bias, .size = sizeof(float)};
    const kjt_extra state = {sizeof state, "bias_state", "F32", .data = &fm->bias_state,
                             .size = sizeof(float)};
    kjt_model_desc desc = *kjt_model_describe(fm->model);
    desc.extras = (const kjt_extra *const[]){&bias, &state};
    desc.num_extras = 2;
    kjt_model *whole = NULL;
    must(kjt_model_create(&desc, &whole, &err));
    must(kjt_checkpoint_save(whole, fm->optimizer, path, NULL, &err));
    kjt_model_free(whole);
}

/* ---- AUC: the chance that a positive sample outscores a negative one, with half for a tie ---- */

typedef struct scored {
    float score;
    bool positive;
} scored;

static int by_score(const void *a, const void *b)
{
    const float left = ((const scored *)a)->score;
    const float right = ((const scored *)b)->score;
    return (left > right) - (left < right);
}

static double area_under_curve(scored *samples, int64_t count)
{
    qsort(samples, (size_t)count, sizeof *samples, by_score);
    double wins = 0;
    double negatives_below = 0;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        double positives = 0;
        for (; end < count && by_score(&samples[end], &samples[first]) == 0; end++)
            positives += samples[end].positive;
        const double negatives = (double)(end - first) - positives;
        wins += positives * (negatives_below + negatives / 2);
        negatives_below += negatives;
    }
    return wins / (negatives_below * ((double)count - negatives_below));
}

static double held_out_auc(machine *fm, const dataset *data)
{
    scored *samples = allocate(data->num_held_out, sizeof *samples);
    for (int64_t i = 0; i < data->num_held_out; i++) {
        if (i % BATCH_SIZE == 0)
            kjt_tensor_free(look_up(fm, data, data->held_out + i, data->num_held_out - i, false));
        samples[i] =
            (scored){score(fm, fm->pooled + i % BATCH_SIZE * fm->width), data->positive[data->held_out[i]]};
    }
    const double auc = area_under_curve(samples, data->num_held_out);
    free(samples);
    return auc;
}

/* ---- The program ---- */

/* Returns the last AUC. checkpoint may be NULL. */
static double train(const kjt_spec *spec, kjt_file_desc file, float threshold, const char *checkpoint)
{
    dataset data = read_dataset(spec, file, threshold);
    machine fm = create_machine(spec);
    printf("%lld rows to train on, %lld held out\n", (long long)data.num_training,
           (long long)data.num_held_out);
    double auc = 0;
    double seconds = 0;
    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
        const double start = now();
        shuffle(data.training, data.num_training, epoch);
        train_epoch(&fm, &data);
        seconds += now() - start;
        auc = held_out_auc(&fm, &data);
        printf("epoch %d: held-out AUC %.4f after %.3f s of training\n", epoch, auc, seconds);
        fflush(stdout);
        if (checkpoint)
            save_checkpoint(&fm, checkpoint);
    }
    free_machine(&fm);
    free_dataset(&data);
    return auc;
}

int main(int argc, char **argv)
{
    char *rest = NULL;
    const float threshold = argc > 3 ? strtof(argv[3], &rest) : 1;
    if (argc == 2 || argc > 5 || (rest && (rest == argv[3] || *rest))) {
        fprintf(stderr, "usage: train_fm [SPEC FILE [THRESHOLD [CHECKPOINT]]]\n");
        return 2;
    }
    kjt_spec *spec = NULL;
    kjt_file_desc file = {.struct_size = sizeof file};
    if (argc > 2) {
        must(kjt_spec_load(argv[1], &spec, &err));
        file.path = argv[2];
        train(spec, file, threshold, argc > 4 ? argv[4] : NULL);
    } else {
        must(kjt_spec_parse(click_log_spec, (int64_t)strlen(click_log_spec), &spec, &err));
        char *log = click_log_generate(SYNTHETIC_ROWS, &file.size);
        require(log, "out of memory");
        file.data = log;
        require(train(spec, file, threshold, NULL) > LEAST_SYNTHETIC_AUC, "the log was not learnt");
        free(log);
    }
    kjt_spec_free(spec);
    return EXIT_SUCCESS;
}
