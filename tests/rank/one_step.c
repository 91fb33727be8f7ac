/* usage: one_step MODEL LOG
 * Takes one step of training on the whole log, and prints as JSON the gradient of each of the network's
 * parameters, and the tables as they then are. tests/parity/test_networks.py compares them with PyTorch's.
 */
#include <stdio.h>

#include "rank/fit/resuming.h"

static void print_values(const char *name, const float *values, int64_t count, double scale)
{
    printf("\"%s\": [", name);
    for (int64_t i = 0; i < count; i++)
        printf(i ? ", %.9g" : "%.9g", scale * values[i]);
    printf("],\n");
}

static void print_results(const kjti_trainer *trainer)
{
    const kjti_network *network = &trainer->network;
    printf("{");
    /* Adam's first mean is a tenth of the gradient. */
    for (const kjti_parameter *each = network->parameters;
         each < network->parameters + network->num_parameters; each++)
        if (each->at >= network->first_trained)
            print_values(each->name, trainer->moments[0] + each->at, kjti_max(each->rows, 1) * each->cols,
                         10);
    const kjt_collection_desc *all = kjt_ebc_describe(trainer->ebc);
    for (int64_t t = 0; t < all->num_tables; t++) {
        const kjt_table_desc *table = kjt_table_describe(all->tables[t]);
        print_values(table->name, table->data, kjt_table_num_rows(all->tables[t]) * network->dim, 1);
    }
    printf("\"loss\": %.9g}\n", trainer->loss);
}

static kjt_status take_step(const kjt_model *model, const char *path, kjt_fit_desc *desc, kjti_log *log,
                            kjti_trainer *trainer, kjt_error *err)
{
    const kjt_file_desc file = {sizeof file, path, .flags = KJT_READ_DENSE | KJT_READ_LABELS};
    KJTI_TRY(kjt_reader_open(kjt_model_spec(model), &file, &desc->rows, err));
    KJTI_TRY(kjt_reader_open(kjt_model_spec(model), &file, &desc->valid, err));
    KJTI_TRY(kjti_log_read(log, kjt_model_spec(model), 0, &(kjti_reporter){desc}, err));
    KJTI_TRY(kjti_take_model(trainer, model, err));
    trainer->recipe = (kjti_recipe){.lr = 1, .eps = 1, .l2 = trainer->network.shape.l2};
    desc->batch_size = log->train.count;
    KJTI_TRY(kjti_trainer_init(trainer, desc, log, err));
    KJTI_TRY(kjti_deck_shuffle(&log->train, 0, err));
    KJTI_TRY(kjti_deck_deal(&log->train, desc->batch_size, NULL, err));
    return kjti_trainer_step(trainer, log, err);
}

int main(int argc, char **argv)
{
    static kjti_trainer trainer;
    kjti_log log = {0};
    kjt_fit_desc desc = {sizeof desc, .memory = 1 << 26};
    kjt_error err = {.message = "usage: one_step MODEL LOG"};
    const kjt_load_options writable = {sizeof writable, .flags = KJT_LOAD_COPY};
    kjt_model *model = NULL;
    const bool stepped = argc == 3 && kjt_model_load(argv[1], &writable, &model, &err) == KJT_OK &&
                         take_step(model, argv[2], &desc, &log, &trainer, &err) == KJT_OK;
    if (stepped)
        print_results(&trainer);
    else
        (void)fprintf(stderr, "%s\n", err.message);
    kjti_trainer_free(&trainer);
    kjti_log_free(&log);
    kjt_reader_free(desc.valid);
    kjt_reader_free(desc.rows);
    kjt_model_free(model);
    return !stepped;
}
