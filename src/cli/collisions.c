#include "cli/collisions.h"

#include "core/memory.h"

enum {
    MOST_ROWS = 200000,
    ROWS_AT_ONCE = 4000,
};

/* A vocabulary for each of a spec's features, which counts its distinct ids. */
typedef struct census {
    kjt_spec *spec;
    kjt_table **tables;
    kjt_ebc *ebc;
    int64_t num_rows;
} census;

static kjt_status create_tables(census *c, kjt_error *err)
{
    const int64_t count = kjt_spec_num_tables(c->spec);
    c->tables = kjti_alloc_zeroed(count, sizeof(kjt_table *), err);
    if (!c->tables)
        return KJT_ERR_NO_MEMORY;
    const kjt_vocabulary_desc vocabulary = {sizeof vocabulary};
    for (int64_t t = 0; t < count; t++) {
        const kjt_table_desc desc = {sizeof desc, kjt_spec_table(c->spec, t)->name, .embedding_dim = 1,
                                     .vocabulary = &vocabulary};
        KJTI_TRY(kjt_table_create(&desc, &c->tables[t], err));
    }
    return kjt_ebc_create(&(kjt_collection_desc){sizeof(kjt_collection_desc), c->tables, count}, &c->ebc,
                          err);
}

static kjt_status take_census(census *c, kjt_file_desc file, const char *json, kjt_error *err)
{
    KJTI_TRY(kjt_spec_parse(json, (int64_t)strlen(json), &c->spec, err));
    KJTI_TRY(create_tables(c, err));
    file.flags |= KJT_READ_SKIP_BAD_ROWS;
    kjt_reader *reader = NULL;
    kjt_status status = kjt_reader_open(c->spec, &file, &reader, err);
    for (bool more = true; status == KJT_OK && more && c->num_rows < MOST_ROWS;) {
        kjt_tensor *batch = NULL;
        status = kjt_reader_next(reader, ROWS_AT_ONCE, &batch, err);
        more = batch != NULL;
        if (more) {
            status = kjt_ebc_admit(c->ebc, batch, NULL, err);
            c->num_rows += kjt_tensor_batch_size(batch);
        }
        kjt_tensor_free(batch);
    }
    kjt_reader_free(reader);
    return status;
}

static void free_census(census *c)
{
    kjt_ebc_free(c->ebc);
    for (int64_t t = 0; c->tables && t < kjt_spec_num_tables(c->spec); t++)
        kjt_table_free(c->tables[t]);
    kjt_free(c->tables);
    kjt_spec_free(c->spec);
}

static void report(const census *ids, const census *buckets)
{
    bool any = false;
    for (int64_t t = 0; t < kjt_spec_num_tables(ids->spec); t++) {
        const kjt_table_desc *table = kjt_spec_table(buckets->spec, t);
        const int64_t distinct = kjt_vocabulary_size(ids->tables[t]);
        const int64_t colliding = distinct - kjt_vocabulary_size(buckets->tables[t]);
        if (colliding <= 0)
            continue;
        cli_note("feature '%s': %" PRId64 " of its %" PRId64 " ids would collide with another in %" PRId64
                 " buckets",
                 table->name, colliding, distinct, table->num_embeddings);
        any = true;
    }
    if (any)
        cli_note("that is in %s %" PRId64 " rows; with --vocabulary, each id gets a row of its own",
                 ids->num_rows < MOST_ROWS ? "all" : "the first", ids->num_rows);
}

kjt_status cli_note_collisions(const kjt_file_desc *file, const char *bucketed, kjt_error *err)
{
    const kjt_propose_options options = {sizeof options, KJT_PROPOSE_VOCABULARIES};
    char *whole = NULL;
    census ids = {0};
    census buckets = {0};
    kjt_status status = kjt_spec_propose_with(file, &options, &whole, err);
    if (status == KJT_OK)
        status = take_census(&ids, *file, whole, err);
    if (status == KJT_OK)
        status = take_census(&buckets, *file, bucketed, err);
    if (status == KJT_OK)
        report(&ids, &buckets);
    free_census(&ids);
    free_census(&buckets);
    kjt_free(whole);
    return status;
}
