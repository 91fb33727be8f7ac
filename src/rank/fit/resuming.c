#include "rank/fit/resuming.h"

#include <stdio.h>

#include "rank/stored.h"

enum {
    RECORDED_ROWS = 16
};

/* Row-wise Adagrad's sums. Without them, a resumed run would begin with steps that undo what rows have
 * learnt. */
typedef struct table_state {
    kjt_extra extra;
    char name[KJT_MAX_NAME + 32];
    int64_t rows;
} table_state;

static const kjt_extra *describe_state(const kjti_trainer *trainer, int64_t table, table_state *state)
{
    const kjt_matrix sums = kjt_optimizer_state(trainer->optimizer, table, 0);
    (void)snprintf(state->name, sizeof state->name, KJTI_RANK "adagrad.%s",
                   kjt_table_describe(kjt_ebc_describe(trainer->ebc)->tables[table])->name);
    state->rows = sums.rows;
    state->extra = (kjt_extra){sizeof state->extra,
                               state->name,
                               "F32",
                               &state->rows,
                               1,
                               sums.data,
                               sums.rows * (int64_t)sizeof(float)};
    return &state->extra;
}

kjt_status kjti_model_of_trainer(const kjti_trainer *trainer, kjti_log *log, kjt_model **model,
                                 kjt_error *err)
{
    KJTI_TRY(kjti_deck_shuffle(&log->held_out, 0, err));
    KJTI_TRY(kjti_deck_deal(&log->held_out, RECORDED_ROWS, err));
    const int64_t count = kjt_ebc_describe(trainer->ebc)->num_tables;
    table_state *states = kjt_allocate(count, sizeof *states, err);
    const kjt_extra **extras = kjt_allocate(count, sizeof(kjt_extra *), err);
    kjt_spec *spec = NULL;
    kjt_status status = states && extras ? kjt_spec_without_tables(log->spec, &spec, err) : KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; status == KJT_OK && t < count; t++)
        extras[t] = describe_state(trainer, t, &states[t]);
    const kjt_model_desc desc = {
        sizeof desc, trainer->ebc, NULL, spec, extras, count, .recorded_batch = log->held_out.hand.batch};
    if (status == KJT_OK)
        status = kjti_model_with_network(&desc, &trainer->network, model, err);
    kjt_spec_free(spec);
    kjt_free(extras);
    kjt_free(states);
    return status;
}

kjt_status kjti_take_model(kjti_trainer *trainer, const kjt_model *model, kjt_error *err)
{
    KJTI_TRY(kjti_network_load(&trainer->network, model, err));
    if (trainer->network.shape.is_torchrecs || trainer->network.shape.label < 0)
        return kjti_fail(err, KJT_ERR_UNSUPPORTED,
                         "only a model that kjt trained can be resumed, and its spec must have its label");
    const kjt_collection_desc *all = kjt_ebc_describe(kjt_model_ebc(model));
    for (int64_t t = 0; t < all->num_tables; t++) {
        const kjt_table_desc *table = kjt_table_describe(all->tables[t]);
        if (table->format > KJT_ROW_BF16)
            return kjti_fail(
                err, KJT_ERR_UNSUPPORTED,
                "table '%s' is quantised, and so cannot train; resume the model that it was made from",
                table->name);
        if (!(table->flags & KJT_TABLE_WRITABLE))
            return kjti_fail(err, KJT_ERR_INVALID, "to resume a model, load it with KJT_LOAD_COPY");
    }
    return kjt_ebc_create(all, &trainer->ebc, err);
}

void kjti_take_state(kjti_trainer *trainer, const kjt_model *model)
{
    for (int64_t t = 0; t < kjt_ebc_describe(trainer->ebc)->num_tables; t++) {
        table_state state;
        const kjt_extra *own = describe_state(trainer, t, &state);
        const float *stored = kjti_find_floats(model, own->name, state.rows);
        if (stored)
            kjti_copy(kjt_optimizer_state(trainer->optimizer, t, 0).data, stored, own->size);
    }
}
