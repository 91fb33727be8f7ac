#include "cli/embedder.h"

#include <stdio.h>

#include "cli/npy.h"
#include "cli/progress.h"
#include "core/memory.h"
#include "core/names.h"
#include "spec/spec.h"

static struct {
    const char *output, *lines;
    bool raw, stats;
} given;

const cli_option cli_embed_options[] = {
    {"output", 'o', "OUT.npy", .output = &given.output, .binary = true, .required = true,
     .help = "the matrix to write"},
    {"raw", .flag = &given.raw, .help = "leave out the .npy header, so that OUT can be a pipe"},
    {"lines", .value = "OUT.txt", .output = &given.lines,
     .help = "also write each row's line number in FILE"},
    {"stats", .flag = &given.stats, .help = "report the rate on standard error"},
    {0},
};

typedef struct embedder {
    const char *path;
    const kjt_model *model;
    const kjt_ebc *ebc;
    const cli_pooler *pooler;
    kjti_buffer pooled;
    kjti_sink *matrix, *lines;
    int64_t *bad_ids; /* for each output of ebc */
    int64_t rows;
    double lookup_seconds;
} embedder;

kjt_file_desc cli_check_embedding(const char *path)
{
    if (!given.raw && cli_is_pipe(given.output))
        cli_usage_error("a .npy header counts the rows and is written last, so name a file or add --raw");
    return cli_describe_file(path);
}

bool cli_wants_stats(void)
{
    return given.stats;
}

kjt_status cli_load_pooled_model(const char *path, kjt_model **model, kjt_error *err)
{
    KJTI_TRY(cli_load_model(path, model, err));
    if (!kjt_model_ebc(*model))
        return kjti_fail(err, KJT_ERR_INVALID, "%s has no table of kind \"bag\", so there is nothing to pool",
                         path);
    return KJT_OK;
}

static kjt_status start(embedder *e, kjt_error *err)
{
    e->bad_ids = kjti_alloc_zeroed(kjt_ebc_num_outputs(e->ebc), sizeof *e->bad_ids, err);
    if (!e->bad_ids)
        return KJT_ERR_NO_MEMORY;
    if (given.lines)
        KJTI_TRY(kjti_sink_open(given.lines, &e->lines, err));
    KJTI_TRY(kjti_sink_open(given.output, &e->matrix, err));
    return given.raw ? KJT_OK : cli_begin_npy(e->matrix, err);
}

/* ---- The library names a sample of the batch, but the user needs a line of the file ---- */

typedef struct fault_search {
    const kjt_tensor *batch;
    kjti_name_index keys;
    int64_t sample; /* the earliest that is known to fail, or the batch size */
    kjt_error *err; /* why it fails */
} fault_search;

static kjt_jagged find_feature(const fault_search *search, const char *name)
{
    return kjt_tensor_at(search->batch, kjti_name_index_find(&search->keys, name));
}

static void find_unknown_id(fault_search *search, const kjt_output *output)
{
    const kjt_table_desc *table = kjt_table_describe(output->table);
    const kjt_jagged feature = find_feature(search, output->feature);
    for (int64_t sample = 0; sample < search->sample && table->vocabulary->unknown == KJT_UNKNOWN_ERROR;
         sample++) {
        const kjt_array ids = kjt_jagged_values(&feature, sample);
        for (int64_t i = 0, row = 0; i < ids.count; i++) {
            const int64_t id = kjt_int_at(ids, i);
            if (kjt_vocabulary_rows(output->table, kjt_i64(&id, 1), NULL, &row, NULL) != KJT_OK || row >= 0)
                continue;
            kjti_set_error(search->err, KJT_ERR_RANGE,
                           "feature '%s' has the id %" PRId64 ", which table '%s' does not know", feature.key,
                           id, table->name);
            search->sample = sample;
            return;
        }
    }
}

static void find_bad_id(fault_search *search, const kjt_output *output)
{
    const kjt_table_desc *table = kjt_table_describe(output->table);
    const kjt_jagged feature = find_feature(search, output->feature);
    for (int64_t sample = 0; sample < search->sample && table->bad_ids == KJT_BAD_ID_ERROR; sample++) {
        const kjt_array ids = kjt_jagged_values(&feature, sample);
        for (int64_t i = 0; i < ids.count; i++) {
            const int64_t id = kjt_int_at(ids, i);
            if (id >= 0 && id < table->num_embeddings)
                continue;
            kjti_set_error(search->err, KJT_ERR_RANGE,
                           "feature '%s' has the id %" PRId64 ", but table '%s' has rows 0 to %" PRId64
                           "; give the feature \"buckets\" or the table \"bad_ids\" in the spec",
                           feature.key, id, table->name, table->num_embeddings - 1);
            search->sample = sample;
            return;
        }
    }
}

static void find_long_bag(fault_search *search, const char *name, int64_t max_length)
{
    const kjt_jagged feature = find_feature(search, name);
    for (int64_t sample = 0; sample < search->sample; sample++) {
        if (kjt_jagged_length(&feature, sample) <= max_length)
            continue;
        kjti_set_error(search->err, KJT_ERR_RANGE,
                       "feature '%s' has %" PRId64 " ids, but only %" PRId64
                       " position weights; give it \"keep_first\" or \"keep_last\" in the spec",
                       name, kjt_jagged_length(&feature, sample), max_length);
        search->sample = sample;
    }
}

static void locate_failure(const embedder *e, const kjt_tensor *batch, kjt_array lines, kjt_error *err)
{
    const kjt_spec *spec = kjt_model_spec(e->model);
    const kjt_collection_desc *ebc = kjt_ebc_describe(e->ebc);
    fault_search search = {.batch = batch, .sample = lines.count, .err = err};
    if (err->status == KJT_ERR_RANGE &&
        kjti_name_index_init(&search.keys, spec->feature_names, spec->num_features, NULL) == KJT_OK) {
        for (int64_t i = 0; i < kjt_ebc_num_outputs(e->ebc); i++) {
            const kjt_output *output = kjt_ebc_output(e->ebc, i);
            (kjt_table_describe(output->table)->vocabulary ? find_unknown_id : find_bad_id)(&search, output);
        }
        for (int64_t i = 0; i < ebc->num_position_features; i++)
            find_long_bag(&search, ebc->position_features[i], ebc->position_weights[i].count);
    }
    kjti_name_index_free(&search.keys);
    if (search.sample < lines.count)
        kjti_prefix_error(err, "%s, line %" PRId64, e->path, kjt_int_at(lines, search.sample));
    else
        kjti_prefix_error(err, "%s, the batch from line %" PRId64, e->path, kjt_int_at(lines, 0));
}

/* ---- Embedding ---- */

static kjt_status write_lines(kjti_sink *sink, kjt_array lines, kjt_error *err)
{
    for (int64_t i = 0; i < lines.count; i++) {
        char text[24];
        const int size = snprintf(text, sizeof text, "%" PRId64 "\n", kjt_int_at(lines, i));
        KJTI_TRY(kjti_sink_write(sink, text, size, err));
    }
    return kjti_sink_flush(sink, err);
}

static kjt_status embed_batch(void *context, const kjt_tensor *batch, const kjt_reader *reader,
                              kjt_error *err)
{
    embedder *e = context;
    const int64_t rows = kjt_tensor_batch_size(batch), cols = kjt_ebc_dim(e->ebc);
    float *pooled = kjti_buffer_reuse(&e->pooled, kjti_mul(rows, cols), sizeof *pooled, err);
    if (!pooled)
        return KJT_ERR_NO_MEMORY;

    const double before = cli_seconds();
    if (e->pooler->pool(e->pooler, batch, kjt_matrix_f32(pooled, rows, cols), e->bad_ids, err)) {
        locate_failure(e, batch, kjt_reader_lines(reader), err);
        return err->status;
    }
    e->lookup_seconds += cli_seconds() - before;
    e->rows += rows;

    KJTI_TRY(kjti_sink_write(e->matrix, pooled, rows * cols * (int64_t)sizeof *pooled, err));
    KJTI_TRY(kjti_sink_flush(e->matrix, err));
    return e->lines ? write_lines(e->lines, kjt_reader_lines(reader), err) : KJT_OK;
}

static void report(const embedder *e, double seconds)
{
    for (int64_t i = 0; i < kjt_ebc_num_outputs(e->ebc); i++) {
        const kjt_output *output = kjt_ebc_output(e->ebc, i);
        const kjt_table_desc *table = kjt_table_describe(output->table);
        if (e->bad_ids[i])
            cli_note("feature '%s' had %" PRId64 " id%s %s table '%s'", output->feature, e->bad_ids[i],
                     cli_plural(e->bad_ids[i]), table->vocabulary ? "unknown to" : "outside", table->name);
    }
    const int64_t threads = kjt_workspace_num_threads(e->pooler->workspace);
    if (given.stats)
        cli_note("%" PRId64 " x %" PRId64 " in %.3f s, %.0f rows/s; lookups took %.4f s on %s with %" PRId64
                 " thread%s",
                 e->rows, kjt_ebc_dim(e->ebc), seconds, (double)e->rows / seconds, e->lookup_seconds,
                 kjt_isa(), threads, cli_plural(threads));
}

kjt_status cli_embed_file(const kjt_model *model, const kjt_file_desc *file, const cli_pooler *pooler,
                          kjt_error *err)
{
    const double started = cli_seconds();
    embedder e = {cli_is_standard(file->path) ? "standard input" : file->path, model, kjt_model_ebc(model),
                  pooler};
    kjt_status status = start(&e, err);
    if (status == KJT_OK)
        status = cli_read_batches(kjt_model_spec(model), file, embed_batch, &e, err);
    if (status == KJT_OK && !given.raw)
        status = cli_finish_npy(e.matrix, e.rows, kjt_ebc_dim(e.ebc), err);
    /* New rows beside old line numbers would be matched to the wrong inputs. */
    if (status == KJT_OK && e.lines)
        status = kjti_sink_sync(e.lines, err);
    status = kjti_sink_finish(e.matrix, status, err);
    status = kjti_sink_finish(e.lines, status, err);
    if (status == KJT_OK)
        report(&e, cli_seconds() - started);

    kjt_free(e.bad_ids);
    kjti_buffer_free(&e.pooled);
    return status;
}
