/* From a delimited file to embeddings and a trained model, with a look at each step: demo [FILE] */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <kjt/rank.h>

#include "click_log.h"

enum {
    SYNTHETIC_ROWS = 100000,
    BATCH_SIZE = 4096,
    MOST_EPOCHS = 3,
    SHOWN_SAMPLES = 3,
    SHOWN_ITEMS = 4, /* of any list that could be long */
};

static kjt_error err;

static void check(kjt_status status)
{
    if (status == KJT_OK)
        return;
    fflush(stdout);
    fprintf(stderr, "demo: %s\n", err.message);
    if (status == KJT_ERR_FORMAT)
        fprintf(stderr, "The demo guesses how to read a file. The kjt program takes a spec and options: "
                        "see docs/logs.md.\n");
    exit(EXIT_FAILURE);
}

static void *need(void *memory)
{
    if (memory)
        return memory;
    fprintf(stderr, "demo: out of memory\n");
    exit(EXIT_FAILURE);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* ---- A spec says how columns become ids, and a model adds tables to look them up in ---- */

static kjt_spec *parse(const char *json)
{
    kjt_spec *spec = NULL;
    check(kjt_spec_parse(json, (int64_t)strlen(json), &spec, &err));
    return spec;
}

static kjt_model *seeded_model(const char *json)
{
    kjt_spec *spec = parse(json);
    kjt_model *model = NULL;
    check(kjt_model_init(spec, 0, &model, &err));
    kjt_spec_free(spec);
    return model;
}

static kjt_model *model_for_file(const kjt_file_desc *file)
{
    char *json = NULL;
    check(kjt_spec_propose(file, &json, &err));
    kjt_model *model = seeded_model(json);
    kjt_free(json);
    return model;
}

/* ---- The first few samples ---- */

static void show_tensor(const kjt_tensor *tensor)
{
    char *text = NULL;
    check(kjt_tensor_to_string(tensor, SHOWN_ITEMS, &text, &err));
    printf("%s\n", text);
    kjt_free(text);
}

static void show_embeddings(const kjt_keyed *pooled)
{
    const int64_t num_keys = kjt_keyed_num_keys(pooled);
    for (int64_t k = 0; k < num_keys && k < SHOWN_ITEMS; k++) {
        const kjt_matrix block = kjt_keyed_at(pooled, k);
        printf("  %s, %" PRId64 " columns\n", kjt_keyed_key(pooled, k), block.cols);
        for (int64_t row = 0; row < block.rows; row++) {
            printf("   ");
            for (int64_t col = 0; col < block.cols && col < SHOWN_ITEMS; col++)
                printf(" %9.5f", ((const float *)block.data)[row * block.stride + col]);
            printf("%s\n", block.cols > SHOWN_ITEMS ? " ..." : "");
        }
    }
    if (num_keys > SHOWN_ITEMS)
        printf("  and %" PRId64 " more\n", num_keys - SHOWN_ITEMS);
}

static void show_first_samples(const kjt_model *model, const kjt_file_desc *file)
{
    kjt_reader *reader = NULL;
    kjt_tensor *batch = NULL, *deduped = NULL;
    kjt_keyed *pooled = NULL;
    check(kjt_reader_open(kjt_model_spec(model), file, &reader, &err));
    check(kjt_reader_next(reader, SHOWN_SAMPLES, &batch, &err));
    kjt_reader_free(reader);
    if (!batch) {
        fprintf(stderr, "demo: the file has no rows\n");
        exit(EXIT_FAILURE);
    }

    printf("\n1. The first rows as a keyed jagged tensor: for each feature, a bag of ids a sample.\n\n");
    show_tensor(batch);

    printf("2. Dedup stores equal bags once. Inverse indices say which bag each sample uses.\n\n");
    check(kjt_tensor_dedup(batch, &deduped, &err));
    show_tensor(deduped);

    printf("3. A lookup pools each bag's embeddings, and gives a row a sample.\n\n");
    check(kjt_ebc_lookup(kjt_model_ebc(model), deduped, NULL, &pooled, &err));
    show_embeddings(pooled);

    kjt_keyed_free(pooled);
    kjt_tensor_free(deduped);
    kjt_tensor_free(batch);
}

/* ---- The whole file, as it is and deduplicated ---- */

typedef struct totals {
    int64_t bags, ids, bytes;
    double making_seconds, lookup_seconds;
    float *pooled; /* the latest batch's */
} totals;

static void look_up(const kjt_ebc *ebc, const kjt_tensor *batch, kjt_workspace *workspace, totals *sum)
{
    const kjt_matrix out = kjt_matrix_f32(sum->pooled, kjt_tensor_batch_size(batch), kjt_ebc_dim(ebc));
    if (sum->bags == 0) /* so that starting threads and touching memory are not timed */
        check(kjt_ebc_forward(ebc, batch, workspace, out, &err));
    const double start = now();
    check(kjt_ebc_forward(ebc, batch, workspace, out, &err));
    sum->lookup_seconds += now() - start;
    sum->bags += kjt_tensor_num_bags(batch);
    sum->ids += kjt_tensor_values(batch).count;
    sum->bytes += kjt_tensor_size_in_bytes(batch);
}

/* Returns false at the end of the file. */
static bool run_batch(const kjt_ebc *ebc, kjt_reader *reader, kjt_workspace *workspace, totals *plain,
                      totals *dedup)
{
    kjt_tensor *batch = NULL, *deduped = NULL;
    const double start = now();
    check(kjt_reader_next(reader, BATCH_SIZE, &batch, &err));
    const double read = now();
    plain->making_seconds += read - start;
    if (!batch)
        return false;
    check(kjt_tensor_dedup(batch, &deduped, &err));
    dedup->making_seconds += now() - read;

    look_up(ebc, batch, workspace, plain);
    look_up(ebc, deduped, workspace, dedup);
    const size_t size = (size_t)(kjt_tensor_batch_size(batch) * kjt_ebc_dim(ebc)) * sizeof(float);
    if (memcmp(plain->pooled, dedup->pooled, size) != 0) {
        fprintf(stderr, "demo: dedup changed the embeddings, which is a fault in kjt\n");
        exit(EXIT_FAILURE);
    }
    kjt_tensor_free(deduped);
    kjt_tensor_free(batch);
    return true;
}

static void show_saving(const char *what, int64_t before, int64_t after)
{
    const double change = before ? 100 * (double)(after - before) / (double)before : 0;
    printf("  %-14s %12" PRId64 " %12" PRId64 " %+7.0f%%\n", what, before, after, change);
}

static void show_rate(const char *what, int64_t rows, double seconds)
{
    printf("  %-27s %12.0f rows/s\n", what, (double)rows / seconds);
}

static void run_whole_file(const kjt_model *model, const kjt_file_desc *file)
{
    const kjt_ebc *ebc = kjt_model_ebc(model);
    kjt_reader *reader = NULL;
    kjt_workspace *workspace = NULL;
    check(kjt_reader_open(kjt_model_spec(model), file, &reader, &err));
    check(kjt_workspace_create(0, &workspace, &err));
    totals plain = {.pooled = need(calloc(BATCH_SIZE * (size_t)kjt_ebc_dim(ebc), sizeof(float)))};
    totals dedup = {.pooled = need(calloc(BATCH_SIZE * (size_t)kjt_ebc_dim(ebc), sizeof(float)))};
    while (run_batch(ebc, reader, workspace, &plain, &dedup))
        continue;

    const int64_t rows = kjt_reader_count(reader, KJT_SAMPLES_READ);
    printf("\n4. All %" PRId64 " rows, in batches of %d. The embeddings are the same bytes both ways.\n\n",
           rows, BATCH_SIZE);
    if (kjt_reader_count(reader, KJT_PADDED_ROWS))
        printf("  %" PRId64 " short rows were padded with empty fields.\n\n",
               kjt_reader_count(reader, KJT_PADDED_ROWS));
    printf("  %-14s %12s %12s\n", "", "as read", "after dedup");
    show_saving("bags to pool", plain.bags, dedup.bags);
    show_saving("ids to look up", plain.ids, dedup.ids);
    show_saving("tensor bytes", plain.bytes, dedup.bytes);

    printf("\n5. Speed of this run. Instruction set: %s. Threads: %" PRId64 ".\n\n", kjt_isa(),
           kjt_workspace_num_threads(workspace));
    show_rate("read", rows, plain.making_seconds);
    show_rate("look up", rows, plain.lookup_seconds);
    show_rate("dedup", rows, dedup.making_seconds);
    show_rate("look up after dedup", rows, dedup.lookup_seconds);
    show_rate("read and look up", rows, plain.making_seconds + plain.lookup_seconds);

    free(dedup.pooled);
    free(plain.pooled);
    kjt_workspace_free(workspace);
    kjt_reader_free(reader);
}

/* ---- Training ---- */

static bool show_training(void *context, const kjt_fit_state *state)
{
    (void)context;
    if (state->event == KJT_FIT_WARNING)
        printf("  Warning: %s\n", state->warning);
    if (state->event == KJT_FIT_EPOCH && state->is_best)
        printf("  %s, epoch %" PRId64 ": held-out loss %.4f\n", kjt_network_name(state->network),
               state->epoch, isnan(state->held_out.rmse) ? state->held_out.log_loss : state->held_out.rmse);
    fflush(stdout);
    return true;
}

/* Vocabularies give each id a row of its own, so nobody has to guess a table's size. */
static kjt_spec *spec_for_training(const kjt_file_desc *file)
{
    const kjt_propose_options options = {.struct_size = sizeof options, .flags = KJT_PROPOSE_FOR_TRAINING};
    char *json = NULL, *reasons = NULL;
    check(kjt_spec_propose_with(file, &options, &json, &reasons, &err));
    printf("%s\n", reasons);
    kjt_spec *spec = parse(json);
    kjt_free(reasons);
    kjt_free(json);
    return spec;
}

static void fit_and_save(const kjt_spec *spec, kjt_file_desc file, const char *model_path)
{
    kjt_fit_desc fit = {
        .struct_size = sizeof fit, .spec = spec, .epochs = MOST_EPOCHS, .progress = show_training};
    file.flags |= KJT_READ_DENSE | KJT_READ_LABELS;
    check(kjt_reader_open(spec, &file, &fit.rows, &err));
    kjt_model *model = NULL;
    kjt_metrics held_out;
    if (kjt_fit(&fit, &model, &held_out, &err) == KJT_OK) {
        const bool is_binary = isnan(held_out.rmse);
        check(kjt_model_save(model, model_path, NULL, &err));
        printf("\nSaved %s, for 'kjt eval' and 'kjt predict'.\n", model_path);
        printf("On %" PRId64 " held-out rows, its %s is %.4f.\n", held_out.rows, is_binary ? "AUC" : "RMSE",
               is_binary ? held_out.auc : held_out.rmse);
    } else {
        printf("No model was trained: %s\n", err.message);
    }
    kjt_model_free(model);
    kjt_reader_free(fit.rows);
}

static void train(const kjt_file_desc *file, const char *model_path)
{
    printf(
        "\n6. Training, as 'kjt train' does, for at most %d epochs. It shows each that is the best so far.\n\n",
        MOST_EPOCHS);
    kjt_spec *spec = spec_for_training(file);
    if (kjt_spec_label_name(spec, 0))
        fit_and_save(spec, *file, model_path);
    else
        printf("No model was trained: no column looks like a label. 'kjt train --label COLUMN' names one.\n");
    kjt_spec_free(spec);
}

int main(int argc, char **argv)
{
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fprintf(stderr, "usage: demo [FILE]\nFILE is a CSV or TSV file, and not a pipe: it is read again.\n");
        return 2;
    }

    kjt_file_desc file = {.struct_size = sizeof file, .flags = KJT_READ_PAD_SHORT_ROWS};
    char *synthetic = NULL;
    kjt_model *model = NULL;
    if (argc == 2) {
        file.path = argv[1];
        model = model_for_file(&file);
        printf("Input: %s, read with the spec that 'kjt spec' proposes.\n", file.path);
    } else {
        file.data = synthetic = need(click_log_generate(SYNTHETIC_ROWS, &file.size));
        model = seeded_model(click_log_spec);
        printf("Input: a synthetic click log. To see a CSV or TSV file of your own, give its name.\n");
    }
    printf("Tables: seeded random numbers, until the last step trains some.\n");

    show_first_samples(model, &file);
    run_whole_file(model, &file);
    kjt_model_free(model);

    char model_path[PATH_MAX]; /* beside this program, and so not among the user's files */
    snprintf(model_path, sizeof model_path, "%s.safetensors", argv[0]);
    train(&file, model_path);

    free(synthetic);
    return EXIT_SUCCESS;
}
