#include "cli/embedder.h"

#include <stdio.h>

#include "cli/faults.h"
#include "cli/npy.h"
#include "cli/progress.h"
#include "core/clock.h"
#include "core/memory.h"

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

    const double before = kjti_seconds();
    if (e->pooler->pool(e->pooler, batch, kjt_matrix_f32(pooled, rows, cols), e->bad_ids, err)) {
        cli_locate_failure(e->path, e->model, batch, kjt_reader_lines(reader), err);
        return err->status;
    }
    e->lookup_seconds += kjti_seconds() - before;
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
    const double started = kjti_seconds();
    embedder e = {file->path, model, kjt_model_ebc(model), pooler};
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
        report(&e, kjti_seconds() - started);

    kjt_free(e.bad_ids);
    kjti_buffer_free(&e.pooled);
    return status;
}
