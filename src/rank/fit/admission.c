#include "rank/fit/admission.h"

/* Of the tables with a vocabulary that evicts, or with one that does not. It stays NULL if there are none. */
static kjt_status gather_tables(const kjt_ebc *ebc, bool evicts, kjt_ebc **gathered, kjt_error *err)
{
    const kjt_collection_desc *all = kjt_ebc_describe(ebc);
    kjt_table **tables = kjt_allocate(all->num_tables, sizeof(kjt_table *), err);
    if (!tables)
        return KJT_ERR_NO_MEMORY;
    kjt_collection_desc some = {sizeof some, tables};
    for (int64_t t = 0; t < all->num_tables; t++) {
        const kjt_table_desc *table = kjt_table_describe(all->tables[t]);
        if (table->vocabulary && kjti_evicts(table) == evicts)
            tables[some.num_tables++] = all->tables[t];
    }
    const kjt_status status = some.num_tables > 0 ? kjt_ebc_create(&some, gathered, err) : KJT_OK;
    kjt_free(tables);
    return status;
}

static kjt_status admit_deck(const kjt_ebc *ebc, kjti_deck *deck, int64_t samples_at_once,
                             kjt_workspace *workspace, kjt_error *err)
{
    if (!ebc)
        return KJT_OK;
    KJTI_TRY(kjti_deck_shuffle(deck, 0, err));
    for (;;) {
        KJTI_TRY(kjti_deck_deal(deck, samples_at_once, workspace, err));
        if (!deck->hand.batch)
            return KJT_OK;
        KJTI_TRY(kjt_ebc_admit(ebc, deck->hand.batch, workspace, err));
    }
}

kjt_status kjti_admit_arrivals(kjti_trainer *trainer, kjti_log *log, kjt_error *err)
{
    kjt_ebc *evicting = NULL;
    KJTI_TRY(gather_tables(trainer->ebc, false, &trainer->keeping, err));
    KJTI_TRY(gather_tables(trainer->ebc, true, &evicting, err));
    const kjt_status status = admit_deck(evicting, &log->arrivals.deck, 1, trainer->scoring.workspace, err);
    kjt_ebc_free(evicting);
    return status;
}

kjt_status kjti_admit_hand(const kjti_trainer *trainer, const kjti_log *log, kjt_error *err)
{
    return trainer->keeping
               ? kjt_ebc_admit(trainer->keeping, log->train.hand.batch, trainer->scoring.workspace, err)
               : KJT_OK;
}

kjt_status kjti_admit_all(const kjti_trainer *trainer, kjti_log *log, kjt_error *err)
{
    return admit_deck(trainer->keeping, &log->train, KJTI_ADMITTED_ROWS, trainer->scoring.workspace, err);
}

/* ---- Ids that are left without a row ---- */

static bool is_full(const kjt_table *table)
{
    return kjt_vocabulary_size(table) == kjt_table_describe(table)->num_embeddings;
}

/* Other tables lack only the ids below their min_count, as they should. */
static bool may_have_lost_ids(const kjt_table *table)
{
    const kjt_vocabulary_desc *vocabulary = kjt_table_describe(table)->vocabulary;
    return vocabulary && (vocabulary->max_age > 0 || is_full(table));
}

static kjt_status count_unknown_ids(kjti_trainer *trainer, kjti_deck *deck, int64_t *counts, kjt_error *err)
{
    KJTI_TRY(kjti_deck_shuffle(deck, 0, err));
    for (kjti_block block;;) {
        KJTI_TRY(kjti_deck_deal(deck, trainer->batch_size, trainer->scoring.workspace, err));
        if (!deck->hand.batch)
            return KJT_OK;
        KJTI_TRY(
            kjti_look_up(&trainer->scoring, trainer->ebc, deck->hand.batch, deck->hand.dense, &block, err));
        const kjt_array unknown = kjt_workspace_unknown_ids(trainer->scoring.workspace);
        for (int64_t f = 0; f < unknown.count; f++)
            counts[f] += kjt_int_at(unknown, f);
    }
}

static void warn_of_output(const kjt_output *output, int64_t unknown, kjti_reporter *reporter)
{
    kjti_warn(
        reporter,
        "table '%s' kept %" PRId64 " ids, so %" PRId64 " ids of '%s' in the rows to train on are unknown; %s",
        kjt_table_describe(output->table)->name, kjt_vocabulary_size(output->table), unknown, output->feature,
        is_full(output->table) ? "it is full, and a larger \"num_embeddings\" would keep more"
                               : "its \"max_age\" counts blocks of 4096 rows of the log");
}

kjt_status kjti_warn_of_lost_ids(kjti_trainer *trainer, kjti_log *log, kjti_reporter *reporter,
                                 kjt_error *err)
{
    const int64_t num_fields = trainer->network.num_fields;
    bool any = false;
    for (int64_t f = 0; f < num_fields; f++)
        any |= may_have_lost_ids(kjt_ebc_output(trainer->ebc, f)->table);
    if (!any || reporter->stopped)
        return KJT_OK;
    int64_t *counts = kjti_zeros(num_fields, sizeof *counts, err);
    const kjt_status status =
        counts ? count_unknown_ids(trainer, &log->train, counts, err) : KJT_ERR_NO_MEMORY;
    for (int64_t f = 0; status == KJT_OK && f < num_fields; f++)
        if (counts[f] > 0 && may_have_lost_ids(kjt_ebc_output(trainer->ebc, f)->table))
            warn_of_output(kjt_ebc_output(trainer->ebc, f), counts[f], reporter);
    kjt_free(counts);
    return status;
}
