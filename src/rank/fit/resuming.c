#include "rank/fit/resuming.h"

#include <stdio.h>

#include "rank/stored.h"

enum {
    RECORDED_ROWS = 16
};

/* Adagrad's sums, without which a resumed run would begin with steps that undo what rows have learnt. They
 * need not be exact, so a row keeps two in bf16: its first column's, and the mean of the others'. */
typedef struct table_state {
    kjt_extra extra;
    char name[KJT_MAX_NAME + 32];
    int64_t shape[2];
} table_state;

static uint16_t narrow(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(bits >> 16);
}

static float widen(uint16_t half)
{
    const uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value >= 0 ? value : 0;
}

static void describe_state(const kjti_trainer *trainer, int64_t table, table_state *state)
{
    const kjt_matrix sums = kjt_optimizer_state(trainer->optimizer, table, 0);
    (void)snprintf(state->name, sizeof state->name, KJTI_RANK "adagrad.%s",
                   kjt_table_describe(kjt_ebc_describe(trainer->ebc)->tables[table])->name);
    state->shape[0] = sums.rows;
    state->shape[1] = 2;
    state->extra =
        (kjt_extra){sizeof state->extra, state->name, "BF16",
                    state->shape,        2,           .size = sums.rows * 2 * (int64_t)sizeof(uint16_t)};
}

static kjt_status store_state(const kjti_trainer *trainer, int64_t table, table_state *state, kjt_error *err)
{
    const kjt_matrix sums = kjt_optimizer_state(trainer->optimizer, table, 0);
    describe_state(trainer, table, state);
    uint16_t *stored = kjt_allocate(sums.rows + 1, 2 * sizeof *stored, err);
    if (!(state->extra.data = stored))
        return KJT_ERR_NO_MEMORY;
    for (int64_t r = 0; r < sums.rows; r++) {
        const float *row = (const float *)sums.data + r * sums.stride;
        float others = 0;
        for (int64_t i = 1; i < sums.cols; i++)
            others += row[i];
        *stored++ = narrow(row[0]);
        *stored++ = narrow(others / (float)kjti_max(sums.cols - 1, 1));
    }
    return KJT_OK;
}

kjt_status kjti_model_of_trainer(const kjti_trainer *trainer, kjti_log *log, kjt_model **model,
                                 kjt_error *err)
{
    KJTI_TRY(kjti_deck_shuffle(&log->held_out, 0, err));
    KJTI_TRY(kjti_deck_deal(&log->held_out, RECORDED_ROWS, NULL, err));
    const int64_t count = kjt_ebc_describe(trainer->ebc)->num_tables;
    table_state *states = kjti_zeros(count, sizeof *states, err);
    const kjt_extra **extras = kjt_allocate(count, sizeof(kjt_extra *), err);
    kjt_spec *spec = NULL;
    kjt_status status = states && extras ? kjt_spec_without_tables(log->spec, &spec, err) : KJT_ERR_NO_MEMORY;
    for (int64_t t = 0; status == KJT_OK && t < count; t++) {
        extras[t] = &states[t].extra;
        status = store_state(trainer, t, &states[t], err);
    }
    const kjt_model_desc desc = {
        sizeof desc, trainer->ebc, NULL, spec, extras, count, .recorded_batch = log->held_out.hand.batch};
    if (status == KJT_OK)
        status = kjti_model_with_network(&desc, &trainer->network, model, err);
    kjt_spec_free(spec);
    for (int64_t t = 0; states && t < count; t++)
        kjt_free((void *)states[t].extra.data);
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
        describe_state(trainer, t, &state);
        const kjt_extra *found = NULL;
        if (kjt_model_find_extra(model, state.name, &found, NULL) != KJT_OK ||
            strcmp(found->dtype, state.extra.dtype) != 0 || found->size != state.extra.size)
            continue;
        const kjt_matrix sums = kjt_optimizer_state(trainer->optimizer, t, 0);
        const uint16_t *stored = found->data;
        for (int64_t r = 0; r < sums.rows; r++)
            for (int64_t i = 0; i < sums.cols; i++)
                ((float *)sums.data)[r * sums.stride + i] = widen(stored[2 * r + (i > 0)]);
    }
}
