/* Learning a table and its position weights together, from a gradient that the program holds itself. */
#include <stdio.h>
#include <stdlib.h>

#include <kjt/kjt.h>

enum {
    NUM_ITEMS = 4,
    NUM_SAMPLES = 6,
    HISTORY_LENGTH = 2,
    NUM_STEPS = 300
};

/* Each score is the first item's number and a quarter of the second's. */
static const int64_t histories[NUM_SAMPLES * HISTORY_LENGTH] = {1, 2, 2, 1, 3, 0, 0, 3, 1, 3, 2, 0};
static const int64_t lengths[NUM_SAMPLES] = {2, 2, 2, 2, 2, 2};
static const float wanted[NUM_SAMPLES] = {1.5F, 2.25F, 3, 0.75F, 1.75F, 2};

static const char *const features[] = {"history"};
static kjt_error err;

static void must(kjt_status status)
{
    if (status != KJT_OK) {
        fprintf(stderr, "position_weights: %s\n", err.message);
        exit(EXIT_FAILURE);
    }
}

/* Leaves the gradient of the squared error in gradient, and returns that error. */
static float find_gradient(kjt_table *table, const float *weights, const kjt_tensor *batch,
                           kjt_gradient *gradient)
{
    /* A collection copies its position weights, and only shares the table. */
    const kjt_array by_position = kjt_f32(weights, HISTORY_LENGTH);
    const kjt_collection_desc desc = {sizeof desc,
                                      &table,
                                      1,
                                      .position_features = features,
                                      .position_weights = &by_position,
                                      .num_position_features = 1};
    kjt_ebc *ebc = NULL;
    must(kjt_ebc_create(&desc, &ebc, &err));

    float scores[NUM_SAMPLES];
    const kjt_matrix matrix = kjt_matrix_f32(scores, NUM_SAMPLES, 1);
    must(kjt_ebc_forward(ebc, batch, NULL, matrix, &err));
    float loss = 0;
    for (int i = 0; i < NUM_SAMPLES; i++) {
        scores[i] -= wanted[i];
        loss += scores[i] * scores[i] / 2;
    }
    kjt_gradient_clear(gradient);
    must(kjt_gradient_add_ebc(gradient, ebc, batch, NULL, matrix, &err));
    kjt_ebc_free(ebc);
    return loss;
}

int main(void)
{
    const double lr = 0.05;
    kjt_table *table = NULL;
    must(kjt_table_create(&(kjt_table_desc){sizeof(kjt_table_desc), "history", NUM_ITEMS, 1}, &table, &err));
    kjt_tensor *batch = NULL;
    must(kjt_tensor_create(
        &(kjt_tensor_desc){sizeof(kjt_tensor_desc), .keys = features, .num_keys = 1,
                           .values = kjt_i64(histories, sizeof histories / sizeof *histories),
                           .lengths = kjt_i64(lengths, NUM_SAMPLES)},
        &batch, &err));
    kjt_gradient *gradient = NULL;
    must(kjt_gradient_create(&(kjt_gradient_desc){sizeof(kjt_gradient_desc), &table, 1, features, 1},
                             &gradient, &err));
    kjt_optimizer *optimizer = NULL;
    must(kjt_optimizer_create(&(kjt_optimizer_desc){sizeof(kjt_optimizer_desc), &table, 1, .lr = lr},
                              &optimizer, &err));

    float weights[HISTORY_LENGTH] = {1, 1};
    float loss = 0;
    for (int step = 0; step < NUM_STEPS; step++) {
        loss = find_gradient(table, weights, batch, gradient);
        must(kjt_optimizer_step_from(optimizer, gradient, NULL, &err));
        const float *slopes = kjt_gradient_position_weights(gradient, 0).data;
        for (int i = 0; i < HISTORY_LENGTH; i++)
            weights[i] -= (float)lr * slopes[i];
    }
    const float ratio = weights[1] / weights[0];
    printf("the loss is %.6f, and the second item counts %.2f times the first\n", loss, ratio);

    kjt_optimizer_free(optimizer);
    kjt_gradient_free(gradient);
    kjt_tensor_free(batch);
    kjt_table_free(table);
    return ratio > 0.24F && ratio < 0.26F ? EXIT_SUCCESS : EXIT_FAILURE;
}
