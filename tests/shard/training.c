#include "shard/training.h"

twins make_twins(model_kind kind, int layout, const kjt_optimizer_desc *settings, const char *frozen)
{
    const kjt_spec *spec = spec_of(kind);
    kjt_model *model = seeded_model(spec, 3);
    kjt_plan_options *options = layout_options(spec, layout);
    options->optimizer = settings;
    kjt_optimizer_desc desc = *settings;
    kjt_table **tables = test_alloc(kjt_spec_num_tables(spec), sizeof(kjt_table *));
    desc.tables = tables;
    for (int64_t t = 0; t < kjt_spec_num_tables(spec); t++) {
        const kjt_table_desc *table = kjt_spec_table(spec, t);
        if (table->format == KJT_ROW_INT4 || (frozen && strcmp(table->name, frozen) == 0))
            ((kjt_table_hint *)options->hints[t])->flags = KJT_HINT_FROZEN;
        else
            tables[desc.num_tables++] = kjt_model_table(model, t);
    }
    return (twins){SHARDED(.model = model, .options = options), model, make_optimizer(&desc)};
}

static kjt_matrix rows_of(kjt_matrix matrix, int64_t first, int64_t count)
{
    return kjt_matrix_f32((float *)matrix.data + first * matrix.cols, count, matrix.cols);
}

static void backward_bags(twins pair, kjt_tensor **batches, const kjt_tensor *joined,
                          kjt_workspace *workspace)
{
    const kjt_matrix gradient = random_matrix(kjt_tensor_batch_size(joined), kjt_sharded_dim(pair.sharded));
    OK(kjt_ebc_backward(kjt_model_ebc(pair.model), joined, NULL, gradient, pair.optimizer, &err));
    int64_t first = 0;
    for (int rank = 0; rank < this_rank(); rank++)
        first += kjt_tensor_batch_size(batches[rank]);
    const kjt_tensor *own = batches[this_rank()];
    OK(kjt_sharded_ebc_backward(pair.sharded, own, workspace,
                                rows_of(gradient, first, kjt_tensor_batch_size(own)), &err));
}

/* In either form, the joined batch has each rank's rows after those of the rank before. */
static void backward_sequences(twins pair, kjt_tensor **batches, const kjt_tensor *joined,
                               kjt_workspace *workspace)
{
    const kjt_sequence_form form = random_below(2) ? KJT_COMPACT : KJT_EXPANDED;
    kjt_matrix *gradients = blank_sequences(pair.sharded, joined, form);
    kjt_matrix *own = blank_sequences(pair.sharded, batches[this_rank()], form);
    for (int64_t i = 0; i < kjt_sharded_num_outputs(pair.sharded, KJT_KIND_SEQUENCE); i++) {
        gradients[i] = random_matrix(gradients[i].rows, gradients[i].cols);
        int64_t first = 0;
        for (int rank = 0; rank < this_rank(); rank++)
            first += blank_sequences(pair.sharded, batches[rank], form)[i].rows;
        own[i] = rows_of(gradients[i], first, own[i].rows);
    }
    OK(kjt_ec_backward(kjt_model_ec(pair.model), joined, form, NULL, gradients, pair.optimizer, &err));
    OK(kjt_sharded_ec_backward(pair.sharded, batches[this_rank()], form, workspace, own, &err));
}

void backward_both(twins pair, bool inverse)
{
    kjt_tensor **batches = random_batches(inverse);
    const kjt_tensor *joined = joined_batch(batches);
    kjt_workspace *workspace = random_below(4) ? NULL : eager_workspace(2);
    backward_bags(pair, batches, joined, workspace);
    if (kjt_model_ec(pair.model))
        backward_sequences(pair, batches, joined, workspace);
}

void step_both(twins pair)
{
    OK(kjt_optimizer_step(pair.optimizer, NULL, &err));
    OK(kjt_sharded_step(pair.sharded, NULL, &err));
}

static void expect_same_state(const kjt_optimizer *got, const kjt_optimizer *wanted, float tolerance)
{
    kjt_optimizer_desc settings = *kjt_optimizer_describe(got);
    settings.tables = kjt_optimizer_describe(wanted)->tables;
    ck_assert_mem_eq(&settings, kjt_optimizer_describe(wanted), sizeof settings);
    for (int64_t t = 0; t < settings.num_tables; t++)
        for (int64_t slot = 0; slot < 2; slot++)
            NEAR(flat(kjt_optimizer_state(got, t, slot)), flat(kjt_optimizer_state(wanted, t, slot)),
                 tolerance);
}

double expect_same_checkpoint(twins pair, const char *path, float tolerance)
{
    OK(kjt_sharded_save(pair.sharded, path, NULL, NULL, &err));
    kjt_model *saved = NULL;
    kjt_optimizer *optimizer = NULL;
    OK(kjt_checkpoint_load(path, &saved, &optimizer, &err));
    expect_same_state(optimizer, pair.optimizer, tolerance);
    int64_t count = 0;
    int64_t differing = 0;
    for (int64_t t = 0; kjt_model_table(saved, t); t++) {
        const kjt_array got = table_rows(kjt_model_table(saved, t));
        const kjt_array wanted = table_rows(kjt_model_table(pair.model, t));
        NEAR(got, wanted, tolerance);
        for (int64_t i = 0; i < got.count; i++, count++)
            differing += ((const float *)got.data)[i] != ((const float *)wanted.data)[i];
    }
    kjt_optimizer_free(optimizer);
    kjt_model_free(saved);
    return (double)differing / (double)count;
}
